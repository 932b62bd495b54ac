"""Simulate the same users under the coach, under baselines, and under an oracle."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from traitmap.coaching.coach import MAX_EPISODES, Coach
from traitmap.coaching.evaluation.baselines import Strategy
from traitmap.coaching.evaluation.comparison import Comparison
from traitmap.coaching.evaluation.episode_study import EpisodeStudy
from traitmap.coaching.evaluation.step_study import StepStudy
from traitmap.coaching.evaluation.study import Conditions
from traitmap.coaching.menu import MenuSource
from traitmap.coaching.simulation.cohort import Cohort, load_population
from traitmap.coaching.simulation.program import count_max_steps
from traitmap.errors import InputError
from traitmap.parameters import validate_count, validate_scalar
from traitmap.storage import FilePath, track_inputs
from traitmap.worlds import World

_MAX_DECISIONS = 1_000_000


@track_inputs
def compare_strategies(
    world: World | FilePath,
    to: str,
    *,
    decision_point: str = "episode",
    population: Any = None,
    menu: MenuSource = None,
    people: int = 2000,
    episodes: int = 5,
    explore: float = 0.1,
    users: Any = None,
    effect_scale: float = 1.0,
    drift: float = 0.0,
    learning: float = 0.0,
    disengagement: float = 0.0,
    wear_off: float = 0.0,
    batch_size: int = 50,
    rivals: Mapping[str, Strategy] | None = None,
    seed: int = 0,
    **settings: Any,
) -> Comparison:
    """Compare a personalizing coach with baselines and an oracle, on simulated users.

    An episode scores 1 for the target, less the costs. Strategies learn from behavior that is
    sampled with common random numbers. Each is credited with the expected score of its decisions,
    given the user's true traits, which removes most of the variance.

    Args:
        world: A world, its name or its file.
        to: The target behavior or, with decisions at each step, the target terminal state.
        decision_point: "episode" to decide before each episode, or "step" before each step of one.
        population: The coach's prior. By default, discount and confidence are uniform from 0.4 to
            0.99.
        menu: A table of interventions, with the columns name, shifts, mean, spread and cost.
        people: The number of users.
        episodes: The number of episodes per user, with a decision before each.
        explore: The proportion of decisions made at random, by the coach and by the baselines. A
            trial's analysis of the logs needs more than 0.
        users: The true population, if it differs from `population`.
        effect_scale: The true shifts, as a multiple of those on the menu. Try 0 and -1.
        drift: The standard deviation of a permanent change in each shifted trait or parameter, per
            decision.
        learning: The rise in each user's confidence and ability, per decision.
        disengagement: The fall in each user's discount, per decision.
        wear_off: The proportion of an intervention's effect on a user that each delivery removes.
            The oracle does not plan for it.
        batch_size: The number of users who get a decision before any of their outcomes is known.
        rivals: Further strategies by name. Each maps the past interventions and successes, both
            (people, decisions so far), and a generator to each person's index into the menu.
        seed: The seed of all random draws.
        **settings: Traits, parameters and options that hold for everyone.

    Returns:
        Each strategy's scores, and the coach in its final state.

    Raises:
        InputError: If an argument is invalid, nobody in `population` can show `to`, or a strategy
            in `rivals` returns an invalid index.
    """
    episodes = validate_count("episodes", episodes, 1, MAX_EPISODES)
    people = validate_count("people", people, 2, _MAX_DECISIONS // episodes)
    batch_size = validate_count("batch_size", batch_size, 1, _MAX_DECISIONS)
    conditions = Conditions(
        effect_scale=_validate_range("effect_scale", effect_scale, -100, 100),
        drift=_validate_range("drift", drift, 0, np.inf),
        learning=_validate_range("learning", learning, 0, 1),
        disengagement=_validate_range("disengagement", disengagement, 0, 1),
        wear_off=_validate_range("wear_off", wear_off, 0, 1),
    )
    is_stepwise = decision_point == "step"
    coach = Coach(
        world,
        to,
        decision_point=decision_point,
        population=population,
        menu=menu,
        episodes=None if is_stepwise else episodes,
        explore=explore,
        seed=seed,
        **settings,
    )
    round_count = count_max_steps(coach.world) if is_stepwise else episodes
    validate_count("people", people, 2, _MAX_DECISIONS // round_count)
    rng, scale = np.random.default_rng(seed), conditions.effect_scale
    source = population if users is None else users
    true_population = load_population(source, coach.world, settings, people, seed + 1)
    true_users = true_population.sample(people, seed=rng, stratify=True)
    true_menu = [replace(x, mean=x.mean * scale, spread=x.spread * abs(scale)) for x in coach.menu]
    cohort = Cohort(coach.world, true_menu, true_users)
    study_type = StepStudy if is_stepwise else EpisodeStudy
    study = study_type(coach, cohort, conditions, round_count, rivals or {}, rng)
    study.run(batch_size)
    return Comparison(
        strategies=study.summarize_strategies(),
        scores=study.summarize_scores(),
        offers=study.summarize_offers(),
        retention=study.summarize_retention(),
        people=pd.DataFrame(true_users.draws, pd.Index(study.person_ids, name="person")),
        coach=coach,
        effects=coach.effects,
        noise=coach.noise,
        population=true_population,
        batch_size=batch_size,
        **asdict(conditions),
    )


def _validate_range(name: str, value: float, low: float, high: float) -> float:
    if not low <= (value := validate_scalar(name, value)) <= high:
        allowed = f"from {low:g} to {high:g}" if np.isfinite(high) else f"at least {low:g}"
        raise InputError(f"`{name}` must be {allowed}, not {value:g}.")
    return value
