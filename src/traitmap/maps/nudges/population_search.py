"""Evaluate every lever for a population, and select the intervention to try first."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from traitmap.errors import InputError, format_unknown_name
from traitmap.maps.constants import GAIN_TIE_TOLERANCE, MAX_SOLVED_USERS, SMALL_POPULATION_SIZE
from traitmap.maps.nudges.crossings import intersect_outlines, scan_users
from traitmap.maps.nudges.outcomes import predict_outcomes
from traitmap.maps.nudges.response_curves import MIN_GAIN, Impact, Response, compute_response
from traitmap.maps.nudges.target import Target
from traitmap.maps.nudges.uptake import Uptake
from traitmap.parameters import validate_scalar
from traitmap.planning import Intervention, Population
from traitmap.worlds import World
from traitmap.worlds.world import Floats

PerLever = float | Mapping[str, float] | None

# In solved outcomes: the limit for the users whose endings are computed, and for their repeats.
_MAX_SAMPLE_OUTCOMES, _MAX_REPEAT_OUTCOMES = 50_000_000, 1_000_000
_PREVIEW_SIZE = 600


def compute_uptake(
    target: Target,
    population: Population,
    noise: Mapping[str, Floats],
    effect: PerLever,
    spread: PerLever,
    seed: int,
) -> Uptake:
    """Nudge a population.

    Args:
        target: The behavior, the levers, and the map of the typical user.
        population: The draws that determine the intended behaviors.
        noise: Further draws, which affect only the real outcomes.
        effect: The mean shift.
        spread: Its standard deviation.
        seed: The seed of all sampling.

    Returns:
        The response to each lever, and the outcomes of the advised intervention.

    Raises:
        InputError: If `effect` or `spread` is invalid.
    """
    levers = {lever.name: lever for lever in target.levers}
    means = _expand_per_lever("effect", effect, target)
    deviations = _expand_per_lever("spread", spread, target)
    if (deviation := min(deviations.values(), default=0)) < 0:
        raise InputError(f"`spread` is {deviation:g}. Give 0 or more.")
    varying = [name for name, values in population.draws.items() if (values != values[0]).any()]
    if "ability" in varying and "ability" not in {*target.map.world.used_names, *levers}:
        varying.remove("ability")  # It changes outcomes, but no intention.
    initial_values = {name: target.get_initial_value(name) for name in levers}
    population = population.replace_draws({**initial_values, **population.draws})

    uses_map = len(population) > SMALL_POPULATION_SIZE and set(varying) <= target.user.keys()
    extended = target.extend_map(population.draws) if uses_map else target
    crossings = {}
    if uses_map:
        crossings = {
            n: intersect_outlines(extended, i, population) for i, n in enumerate(target.user)
        }
    solved_levers = [lever for name, lever in levers.items() if name not in crossings]
    is_subsampled = bool(solved_levers) and len(population) > MAX_SOLVED_USERS
    solved = population.sample(MAX_SOLVED_USERS, seed=seed) if is_subsampled else population
    crossings |= {lever.name: scan_users(target, lever, solved, varying) for lever in solved_levers}
    responses = {
        name: compute_response(crossings[name], lever, means.get(name), deviations.get(name, 0.0))
        for name, lever in levers.items()
    }
    first, advised = _select_lever(responses, target.costs)

    rng = np.random.default_rng(seed)
    population = population.replace_draws({**population.draws, **noise})
    users, shifted = _sample_outcome_users(target.map.world, population, rng), {}
    if first and advised:
        intervention = Intervention(
            name=first, shifts=first, mean=advised.effect, spread=responses[first].spread
        )
        z_scores = rng.standard_normal(len(users))
        shifted[first] = intervention.apply(users.draws[first], z_scores, levers[first].bounds)
    outcomes = predict_outcomes(target.map.world, users, shifted, seed)
    baseline = crossings[target.map.x.name]
    return Uptake(
        target=target,
        population=population,
        share=min(float(baseline.weights @ baseline.has_behavior), 1.0),
        responses=responses,
        first=first,
        advised=advised,
        endings=outcomes.endings,
        real_rates=outcomes.real_rates,
        is_subsampled=is_subsampled,
        preview=users.sample(min(len(users), _PREVIEW_SIZE)),
        extended_map=extended.map,
    )


def _expand_per_lever(argument: str, value: Any, target: Target) -> dict[str, float]:
    if value is None:
        return {}
    names = [lever.name for lever in target.levers]
    by_lever = value if isinstance(value, Mapping) else dict.fromkeys(names, value)
    for name in by_lever.keys() - set(names):
        raise InputError(f"`{argument}`: {format_unknown_name('lever', name, names)}")
    return {name: validate_scalar(f"`{argument}`", amount) for name, amount in by_lever.items()}


def _select_lever(
    responses: Mapping[str, Response], costs: Mapping[str, float]
) -> tuple[str, Impact] | tuple[None, None]:
    """Return the lever with the largest gain, and its impact. A tie goes to the cheapest."""
    given = {name: response.given for name, response in responses.items() if response.given}
    best = {name: response.best for name, response in responses.items()}
    for impacts in (given, best):
        max_gain = max((impact.gain for impact in impacts.values()), default=0)
        if max_gain > MIN_GAIN:
            tied_costs = {
                name: costs.get(name, 1) * abs(impact.effect)
                for name, impact in impacts.items()
                if impact.gain >= max_gain * (1 - GAIN_TIE_TOLERANCE)
            }
            name = min(tied_costs, key=tied_costs.__getitem__)
            return name, impacts[name]
    return None, None


def _sample_outcome_users(
    world: World, population: Population, rng: np.random.Generator
) -> Population:
    """Sample a large population, or repeat a small one so that each user gets several shifts."""
    max_size, repeated_size = (
        min(max(limit // (len(world.next_state) + 1), SMALL_POPULATION_SIZE), MAX_SOLVED_USERS)
        for limit in (_MAX_SAMPLE_OUTCOMES, _MAX_REPEAT_OUTCOMES)
    )
    if len(population) > max_size:
        return population.sample(max_size, seed=rng)
    repeats = max(repeated_size // len(population), 1)
    draws = {name: values.repeat(repeats) for name, values in population.draws.items()}
    return Population(draws, population.weights.repeat(repeats))
