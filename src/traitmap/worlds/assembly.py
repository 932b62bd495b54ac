"""The last step of building any world: add the details that every source accepts, and validate."""

import keyword
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np

from traitmap.errors import InputError, format_unknown_name
from traitmap.parameters import (
    TRAITS,
    ParameterizedAgent,
    ParameterSpec,
    get_trait_specs,
    validate_agent,
    validate_array,
    validate_horizon,
    validate_scalar,
)
from traitmap.worlds.behaviors import find_rule_errors, parse_behaviors
from traitmap.worlds.data import Floats
from traitmap.worlds.formulas import EXPRESSION_TRAITS, ScaledFormulas
from traitmap.worlds.validation import (
    CONSTANT_SUM_TOLERANCE,
    find_inexact_sums,
    find_value_errors,
    format_true_probability_error,
)
from traitmap.worlds.world import STRUCTURAL_SETTINGS, World

MAX_STATE_COUNT = 1_000_000
_RESERVED_NAMES = ("min", "max", "exp", "log", *STRUCTURAL_SETTINGS)

# A state-action that is invalid with all traits at each of these values is invalid for any user.
_TRAIT_PROBES = (0.03, 0.3, 0.55, 0.97)


class WorldDetails(TypedDict, total=False):
    """The keyword arguments that every `world_from_...` function accepts.

    Attributes:
        name: The name in summaries.
        description: A sentence for reports.
        parameters: The default of each parameter, or None for one that must be set.
        traits: The trait values to assume.
        horizon: The number of decisions in an episode, or None for no limit.
        agent: The default agent: a built-in agent's name, or an agent object.
        behaviors: Rules by name, or a function from a `Path` to its name.
        positions: Each state's (row, column) in figures.
    """

    name: str
    description: str
    parameters: Mapping[str, float | None] | None
    traits: Mapping[str, float] | None
    horizon: int | None
    agent: str | ParameterizedAgent
    behaviors: Any
    positions: Any


def assemble_world(
    pattern: dict[str, Any], start: Any, errors: list[str], **details: Unpack[WorldDetails]
) -> World:
    """Make a validated world from its arrays.

    Args:
        pattern: The fields of `World` that hold its states, actions and outcomes.
        start: A state, probabilities by state, or one probability for each state.
        errors: The messages that the source has collected so far.
        details: See `WorldDetails`.

    Returns:
        The world.

    Raises:
        InputError: With `errors` and every error that is found here, if there are any.
    """
    for key in details.keys() - WorldDetails.__annotations__.keys():
        raise InputError(format_unknown_name("argument", key, WorldDetails.__annotations__))

    def collect_errors(validate: Callable[..., Any], *arguments: Any, fallback: Any = None) -> Any:
        try:
            return validate(*arguments)
        except InputError as error:
            errors.extend(error.args)
            return fallback

    states = pattern["states"]
    agent = collect_errors(validate_agent, details.get("agent", "naive"), fallback="naive")
    parameters = details.get("parameters") or {}
    specs = {
        name: spec
        for name, spec in get_trait_specs(agent).items()
        if name in EXPRESSION_TRAITS or name not in parameters
    }
    world = World(
        **pattern,
        name=details.get("name", "world"),
        description=details.get("description", ""),
        start=collect_errors(_parse_start, start, states, fallback=np.ones(len(states))),
        parameters={
            name: collect_errors(_validate_parameter, name, value, fallback=1.0)
            for name, value in parameters.items()
        },
        traits={
            name: validated
            for name, value in (details.get("traits") or {}).items()
            if (validated := collect_errors(_validate_trait, name, value, specs)) is not None
        },
        horizon=collect_errors(validate_horizon, details.get("horizon")),
        agent=agent,
        behaviors=collect_errors(parse_behaviors, details.get("behaviors"), fallback={}),
        positions=collect_errors(_validate_positions, details.get("positions"), len(states)),
    )
    world = _normalize_constant_probabilities(world)
    errors += find_rule_errors(world.behaviors, world.states, world.actions, world.variable_specs)
    errors += _find_unconditional_errors(world)
    if world.true_probability is not None and not errors:
        true_world = replace(world, probability=world.true_probability)
        errors += map(format_true_probability_error, _find_unconditional_errors(true_world))
    if errors:
        raise InputError(*dict.fromkeys(errors))
    return world


def validate_setting_name(name: str, kind: str = "parameter") -> None:
    """Raise InputError unless a parameter, or another `kind` of name, may be called `name`."""
    if name in EXPRESSION_TRAITS:
        remedy = "List it under traits, not parameters." if kind == "parameter" else "Rename it."
        raise InputError(f"{name!r} is a trait. {remedy}")
    if keyword.iskeyword(name) or name in _RESERVED_NAMES or not name.isidentifier():
        raise InputError(f"A {kind} cannot be called {name!r}. Use a name like daily_cost.")


def append_notes(world: World, notes: Iterable[str]) -> World:
    """Return `world` with `notes` added to its `source_notes`."""
    return world.replace_details(source_notes=(*world.source_notes, *notes))


def validate_state_count(state_count: int) -> None:
    """Raise InputError if `state_count` exceeds `MAX_STATE_COUNT`."""
    if state_count > MAX_STATE_COUNT:
        raise InputError(f"The world is over the limit of {MAX_STATE_COUNT:,} states. Merge some.")


def _parse_start(start: Any, states: Sequence[str]) -> Floats:
    if isinstance(start, list | np.ndarray):
        probabilities = validate_array("start", start)
        if probabilities.shape != (len(states),):
            raise InputError(f"start must be a state, or {len(states)} probabilities.")
    else:
        by_state = start if isinstance(start, Mapping) else {start: 1}
        indices = {state: index for index, state in enumerate(states)}
        if unknown_states := [state for state in by_state if str(state) not in indices]:
            raise InputError(
                *(f"start: {format_unknown_name('state', s, states)}" for s in unknown_states)
            )
        probabilities = np.zeros(len(states))
        for state, value in by_state.items():
            probabilities[indices[str(state)]] = validate_scalar("A start probability", value)
    if probabilities.min() < 0 or abs(probabilities.sum() - 1) > CONSTANT_SUM_TOLERANCE:
        raise InputError(
            f"start: the probabilities sum to {probabilities.sum():.10g}, and their minimum is "
            f"{probabilities.min():g}. They must sum to 1, and none may be negative."
        )
    return probabilities / probabilities.sum()


def _validate_parameter(name: str, value: Any) -> float:
    validate_setting_name(name)
    return math.nan if value is None else ParameterSpec(name).validate_scalar(value)


def _validate_trait(name: str, value: Any, trait_specs: Mapping[str, ParameterSpec]) -> float:
    if name not in trait_specs:
        raise InputError(format_unknown_name("trait", name, trait_specs))
    return trait_specs[name].validate_scalar(value)


def _validate_positions(positions: Any, state_count: int) -> Floats | None:
    if positions is None:
        return None
    if np.shape(positions) != (state_count, 2):
        raise InputError(
            f"positions must give a row and a column for each of {state_count} states."
        )
    return np.asarray(positions, float)


def _normalize_constant_probabilities(world: World) -> World:
    """Rescale constants that nearly sum to 1, since a high discount magnifies the error."""
    if world.true_probability is None and not world.validator.has_inexact_sums:
        return world
    offsets = world.outcome_offsets[:-1]
    changes: dict[str, Any] = {}
    for field in ("probability", "true_probability"):
        if not isinstance(values := getattr(world, field), ScaledFormulas):
            continue
        with np.errstate(invalid="ignore"):
            sums = np.add.reduceat(values.scale, offsets)
        is_inexact = find_inexact_sums(sums)
        if is_inexact.any():
            is_constant = np.add.reduceat(values.formula, offsets) == 0
            divisors = np.where(is_constant & is_inexact, sums, 1)[world.outcome_state_actions]
            changes[field] = ScaledFormulas(values.scale / divisors, values.formula)
    return replace(world, **changes) if changes else world


def _has_valid_scales(world: World) -> bool:
    """Return whether the scales are finite and, as `ValueValidator` assumes, not negative."""
    probability = world.probability
    terms = world.reward.terms + probability.terms * (len(probability.terms) > 1)
    with np.errstate(all="ignore"):
        is_finite = all(np.isfinite(term.scale.sum()) for term in terms)
    return is_finite and (
        len(probability.terms) > 1 or probability.terms[0].scale.min(initial=0) >= 0
    )


def _find_unconditional_errors(world: World) -> list[str]:
    """Describe what is invalid whatever the traits. The rest is validated for each solved user."""
    traits = {name: world.traits.get(name, TRAITS[name].default) for name in EXPRESSION_TRAITS}
    traits["ability"] = world.traits.get("ability", traits["confidence"])
    values: dict[str, Any] = traits
    if len(world.formulas) > 1:
        values = {name: np.array([x, *_TRAIT_PROBES]) for name, x in traits.items()}
    values |= world.parameters
    table = world.evaluate_formulas(values, check=False)
    if world.validator.is_valid(table[:, :1]) and _has_valid_scales(world):
        return []
    unset = {name for name, value in world.parameters.items() if math.isnan(value)}
    is_unknown = np.array([not unset.isdisjoint(formula.names) for formula in world.formulas])
    table[is_unknown] = 1
    # A sum with an unset parameter is unknown, but its constant terms can be validated.
    has_known_sum = not unset or ~np.logical_or.reduceat(
        world.probability.find_dependents(is_unknown), world.outcome_offsets[:-1]
    )
    return find_value_errors(world, table, values, for_all_users=True, has_known_sum=has_known_sum)
