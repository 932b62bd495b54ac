"""Fit people's traits to a log of what they did in a world."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from traitmap.agents import get_agent
from traitmap.inference.traits.candidates import CandidateBuilder, Study
from traitmap.inference.traits.estimation import fit_candidates
from traitmap.inference.traits.priors import Names, parse_covariates, parse_ranges, validate_noise
from traitmap.inference.traits.result import Fit
from traitmap.inference.traits.specifications import list_model_specifications, select_agents
from traitmap.inference.traits.world_sets import (
    WorldSources,
    get_first_world,
    list_other_world_notes,
    load_worlds,
)
from traitmap.logs import BehaviorLog, read_behavior_log
from traitmap.logs.baselines import find_choice_sets
from traitmap.logs.hold_out import parse_hold_out
from traitmap.parameters import TRAITS
from traitmap.results import Result
from traitmap.storage import track_inputs
from traitmap.tables import Source
from traitmap.worlds import World


@track_inputs
def fit(
    world: WorldSources,
    log: Source | Result,
    *,
    traits: Names | None = None,
    shared: Names = (),
    models: str | Sequence[str] = (),
    agents: str | Sequence[str] = (),
    group: str | None = None,
    people_table: Source | None = None,
    covariates: str | Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    hold_out: int | str | None = None,
    seed: int = 0,
    **settings: Any,
) -> Fit:
    """Estimate each person's traits, together with their distribution in the population.

    Args:
        world: The task. Given several by name, the log's column world selects one.
        log: A behavior log, with a row per step or per trial. A column named after a parameter,
            option or trait that is not fitted sets it, and one named NAME_shift adds to it.
        traits: The traits or parameters in which people differ, each with an optional range. By
            default, discount and confidence for a planner, and a learner's own parameters.
        shared: Parameters with one unknown value for everyone. Rationality, lapse and
            perseveration are among them unless they are set or fitted for each person. So is
            ability, if the log has hidden variables.
        models: The models to compare. The planners exponential, hyperbolic and present_biased
            replace the discounting traits in `traits`. The learners are q_learning, hybrid and
            confidence_learner. The result describes the one with the best leave-one-out log loss.
        agents: The agents to compare. Planners differ only in a model with a bias.
        group: A column that assigns each person to a group. Group differences are estimated.
        people_table: A table with one row per person, which holds the `covariates`. Without it,
            they are columns of the log.
        covariates: Numbers or categories, one value per person, on which to regress the traits.
        columns: The log's own names for person, episode, step, state, action, choice, reward and
            the other roles.
        hold_out: The choices to exclude from the fit and score afterward: 5 for every fifth of each
            person, last:0.2 for their last fifth, or people:0.2 for a fifth of the people.
        seed: The seed of all sampling.
        settings: What is known, such as `burden=2`, `horizon=10` or `lapse=0`.

    Returns:
        The fit. Unless rationality is set or listed, it averages over a finite and an infinite
        one, by their marginal likelihoods.

    Raises:
        InputError: If a name or setting is invalid, or the log does not match the world.
    """
    models, rule = list(parse_ranges(models)), parse_hold_out(hold_out)
    covariates, selected = (
        parse_covariates(covariates, people_table),
        select_agents(models, list(parse_ranges(agents))),
    )
    learner_names = {name for agent in selected for name in agent.parameter_specs} - TRAITS.keys()
    worlds = load_worlds(world, {n: x for n, x in settings.items() if n not in learner_names})
    first, ranges = get_first_world(worlds), None if traits is None else parse_ranges(traits)
    specifications = list_model_specifications(
        first, ranges, parse_ranges(shared), models, selected, settings
    )
    fitted = [name for model in specifications for name in (*model.traits, *model.shared)]
    validate_noise({name: x for name, x in first.traits.items() if name not in fitted})

    are_planners = all(
        get_agent(m.settings.get("agent", first.agent)).is_planner for m in specifications
    )
    decisions = read_behavior_log(
        worlds,
        log,
        columns=columns,
        extra_columns=[*([group] if group else []), *(covariates if people_table is None else [])],
        require_order=not are_planners or (rule is not None and rule.kind != "people"),
        allow_hidden=are_planners,
    )
    conditions = decisions.list_condition_columns(fitted)
    builder = CandidateBuilder(
        log=decisions,
        study=Study.from_log(decisions, rule, group, people_table, covariates, seed),
        worlds=worlds,
        reference_world=_build_reference_world(first, decisions, conditions),
        condition_columns=conditions,
    )
    candidates = [builder.build_candidate(specification) for specification in specifications]
    notes = [f"Conditions from the log's columns: {', '.join(conditions)}."] if conditions else []
    if (
        are_planners
        and not builder.identifies_perseveration
        and "perseveration" not in {*fitted, *first.traits, *conditions}
    ):
        notes.append(
            "Perseveration is assumed to be 0: the previous action never varies within a state."
        )
    notes += [*list_other_world_notes(worlds), *decisions.notes]
    task, choice_sets = builder.reference_world.name, find_choice_sets(decisions)
    return fit_candidates(task, builder.study, candidates, choice_sets, notes, columns)


def _build_reference_world(world: World, log: BehaviorLog, columns: Sequence[str]) -> World:
    """Return the world in which behaviors are described, with the settings of the log.

    A constant column sets its parameter. One that varies sets its median only if `world` has no
    value that could represent the log.
    """
    if len(log.worlds) == 1:
        world = log.worlds[0]
    settings = {}
    for name in [*columns, "ability"]:
        if name in log.table and name in {*world.trait_specs, *world.parameters}:
            if name == "ability" and not log.table.holds_numbers(name):
                continue
            values = pd.Series(log.read_column(name))
            if name == "ability" and not values.dropna().between(0, 1).all():
                continue  # A covariate of that name, such as a test score.
            is_unset = math.isnan(world.parameters.get(name, 0)) or (
                name in ("rationality", "ability") and name not in world.traits
            )
            if values.notna().any() and (is_unset or values.nunique(dropna=False) == 1):
                settings[name] = values.median()
    return world.set(**settings)
