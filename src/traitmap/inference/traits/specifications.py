"""Turn the arguments of `fit` into the list of models to compare."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from traitmap.agents import Agent, get_agent
from traitmap.agents.registry import AGENTS
from traitmap.errors import InputError, format_unknown_name
from traitmap.inference.traits.constants import HYPERBOLIC_DISCOUNT
from traitmap.parameters import PLANNER_KINDS, Range
from traitmap.worlds import World

MODELS = {
    "exponential": ("discount",),
    "hyperbolic": ("impatience",),
    "present_biased": ("discount", "present_bias"),
}
_NO_DISCOUNTING = {"discount": 1.0, "present_bias": 1.0, "impatience": 0.0}

Ranges = Mapping[str, Range | None]


class ModelSpecification(NamedTuple):
    """A model's name, what it fits for each person and as shared, and the settings it implies."""

    name: str
    traits: Ranges
    settings: dict[str, Any]
    shared: Ranges


def select_agents(models: Sequence[str], agents: Sequence[str]) -> list[Agent]:
    """Return the `agents`, and the learners among `models`."""
    learners = [name for name, agent in AGENTS.items() if not agent.is_planner]
    valid_names = [*MODELS, *learners]
    if unknown_names := [name for name in models if name not in valid_names]:
        raise InputError(*(format_unknown_name("model", n, valid_names) for n in unknown_names))
    return list(dict.fromkeys(map(get_agent, [*agents, *(n for n in models if n in learners)])))


def list_model_specifications(
    world: World,
    traits: Ranges | None,
    shared: Ranges,
    models: Sequence[str],
    agents: Sequence[Agent],
    settings: Mapping[str, Any],
) -> list[ModelSpecification]:
    """Return each discounting model for each planner, and one model for each learner.

    A name in `traits`, `shared` or `settings` applies to the models whose agent has it.
    """
    default = get_agent(world.agent)
    agents, discounting = list(agents or [default]), [name for name in models if name in MODELS]
    if discounting and not any(agent.is_planner for agent in agents):
        agents.append(default if default.is_planner else get_agent(PLANNER_KINDS[0]))
    names = {a: {*a.parameter_specs, *(world.parameters if a.is_planner else ())} for a in agents}

    def select_names(agent: Agent, given: Mapping[str, Any]) -> dict[str, Any]:
        """A name that no agent has is kept, so that it is reported."""
        others = set().union(*names.values()) - names[agent]
        return {name: value for name, value in given.items() if name not in others}

    def select_traits(agent: Agent) -> Ranges:
        selected = select_names(agent, traits or {})
        if selected or traits == {}:
            return selected
        if agent.is_planner:
            return dict.fromkeys(agent.default_traits)
        defaults = agent.select_default_traits(world)
        return {name: None for name in defaults if name not in {*shared, *settings}}

    planners = [agent for agent in agents if agent.is_planner]
    specifications = [
        specification._replace(shared=select_names(planners[0], shared))
        for model in (discounting or [""] if planners else [])
        for specification in _specify_planners(
            world, select_traits(planners[0]), model, planners, settings
        )
    ]
    for agent in (agent for agent in agents if not agent.is_planner):
        known = {name: x for name, x in settings.items() if name in agent.parameter_specs}
        known["agent"] = agent.name if AGENTS.get(agent.name) is agent else agent
        specifications.append(
            ModelSpecification(agent.name, select_traits(agent), known, select_names(agent, shared))
        )
    for specification in specifications:
        fitted = [*specification.traits, *specification.shared]
        for name in (name for name in fitted if fitted.count(name) > 1 or name in settings):
            raise InputError(f"{name} can be set, fitted for each person, or shared. Choose one.")
    return specifications


def _specify_planners(
    world: World, traits: Ranges, model: str, planners: list[Agent], set_names: Collection[str]
) -> list[ModelSpecification]:
    implied: dict[str, Any] = {}
    if model:
        others = {name: bounds for name, bounds in traits.items() if name not in _NO_DISCOUNTING}
        traits = {name: traits.get(name) for name in MODELS[model]} | others
        neutral = _NO_DISCOUNTING | ({} if world.horizon else {"discount": HYPERBOLIC_DISCOUNT})
        implied = {name: x for name, x in neutral.items() if name not in [*traits, *set_names]}
    values = {**_NO_DISCOUNTING, **world.traits, **implied, **dict.fromkeys(traits)}
    if values["present_bias"] == 1 and values["impatience"] == 0:  # All planners then act alike.
        if not get_agent(world.agent).is_planner:
            implied["agent"] = planners[0].name
        return [ModelSpecification("exponential", traits, implied, {})]
    return [
        ModelSpecification(
            f"{model or 'biased'} ({p.name})", traits, implied | {"agent": p.name}, {}
        )
        for p in planners
    ]
