"""Simulate any agent's episodes as arrays, in batches that fit in memory."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from traitmap.agents.agent import Rollouts
from traitmap.agents.choice_rule import get_lapse
from traitmap.agents.registry import get_agent
from traitmap.errors import InputError
from traitmap.parameters import MAX_HORIZON, validate_count
from traitmap.progress import track_progress
from traitmap.solvers.solver import LANE_COUNT
from traitmap.worlds.world import Indices, ParameterValues, World, get_population_shape

MAX_ROWS = 200_000_000
MAX_PILOT_EPISODES = 4096

_BATCH_VALUE_COUNT = 4_000_000
_MIN_PILOT_EPISODES = 32
_PILOT_STEP_COUNT = 30_000_000


def roll_out(
    world: World, rng: np.random.Generator, /, *, episodes: int, steps: int, **settings: Any
) -> Rollouts:
    """Simulate the world's agent, with one person for each user that `settings` broadcast to.

    Args:
        world: The world to act in.
        rng: The source of randomness.
        episodes: The episode count per person.
        steps: The maximum decision count per episode, if the world has no horizon.
        settings: Traits (`lapse` among them), parameters and other settings of the world.

    Returns:
        The decisions.

    Raises:
        InputError: If a setting is invalid, or the row count exceeds `MAX_ROWS`.
    """
    world, parameter_values = world.apply_settings(**settings)
    shape = get_population_shape(parameter_values)
    users = {name: np.broadcast_to(x, shape).ravel() for name, x in parameter_values.items()}
    person_count = math.prod(shape)
    episodes, steps = validate_row_count(world, users, person_count, episodes, steps)
    batches, row_count = [np.empty((len(Rollouts._fields), 0), np.int32)], 0
    for batch in _simulate_batches(world, users, episodes, steps, rng):
        batches.append(batch)
        if (row_count := row_count + batch.shape[1]) > MAX_ROWS:
            raise _create_limit_error(f"over {row_count:,}", person_count, episodes, steps)
    return Rollouts(*np.concatenate(batches, axis=1))


def validate_row_count(
    world: World, users: ParameterValues, people: int, episodes: int, steps: int
) -> tuple[int, int]:
    """Reject a simulation that would exceed `MAX_ROWS`, before any of its rows is stored.

    If full-length episodes would exceed the limit, a pilot run measures the mean episode length.

    Args:
        world: The world to act in.
        users: Every trait and parameter, for the people or for an equally weighted sample of them.
        people: The person count.
        episodes: The episode count per person.
        steps: The maximum decision count per episode, if the world has no horizon.

    Returns:
        The validated `episodes` and `steps`.

    Raises:
        InputError: If a count is invalid, or the estimate is four standard errors over the limit.
    """
    steps = world.horizon or validate_count("steps", steps, 1, 100 * MAX_HORIZON)
    episodes = validate_count("episodes", episodes, 1, MAX_ROWS)
    episode_count = people * episodes
    if episode_count > MAX_ROWS:
        raise _create_limit_error(f"at least {episode_count:,}", people, episodes, steps)
    if episode_count * steps > MAX_ROWS:
        lengths = _sample_episode_lengths(world, users, steps)
        standard_error = lengths.std() / math.sqrt(len(lengths))
        if (lengths.mean() - 4 * standard_error) * episode_count > MAX_ROWS:
            estimate = f"about {lengths.mean() * episode_count:,.0f}"
            raise _create_limit_error(estimate, people, episodes, steps)
    return episodes, steps


def _sample_episode_lengths(world: World, users: ParameterValues, step_limit: int) -> np.ndarray:
    rng = np.random.default_rng(0)  # The caller's random stream is not consumed.
    size = min(max(_PILOT_STEP_COUNT // step_limit, _MIN_PILOT_EPISODES), MAX_PILOT_EPISODES)
    user_count = math.prod(get_population_shape(users))
    indices = rng.integers(user_count, size=size)
    sample = {name: np.broadcast_to(x, user_count)[indices] for name, x in users.items()}
    lengths = np.zeros(size)
    for batch in _simulate_batches(world, sample, 1, step_limit, rng):
        lengths += np.bincount(Rollouts(*batch).person, minlength=size)
    return lengths


def _create_limit_error(row_count: str, people: int, episodes: int, steps: int) -> InputError:
    return InputError(
        f"With `people={people}`, `episodes={episodes}` and up to {steps:,} steps, the log would "
        f"have {row_count} rows, over the limit of {MAX_ROWS:,} rows. Lower one of the three."
    )


def _simulate_batches(
    world: World, users: ParameterValues, episodes: int, step_limit: int, rng: np.random.Generator
) -> Iterator[Indices]:
    """Yield chunks of the columns of `Rollouts`, for consecutive batches of people."""
    agent, (person_count,) = get_agent(world.agent), get_population_shape(users)
    lapses = np.full(person_count, get_lapse(world.select_traits(users)), float)
    unplanned = world.trait_specs.keys() & {"lapse"}  # A world may have a parameter of that name.
    users = {name: x[:1] if name in unplanned else x for name, x in users.items()}
    are_identical = all((values == values[:1]).all() for values in users.values())
    state_size = 0 if are_identical else agent.count_state_values(world, users, step_limit)
    batch_size = max(_BATCH_VALUE_COUNT // (state_size + episodes * step_limit), LANE_COUNT)
    with track_progress("Simulating", person_count) as advance:
        for start in range(0, person_count, batch_size):
            stop = min(start + batch_size, person_count)
            if start == 0 or not are_identical:
                rows = slice(1) if are_identical else slice(start, stop)
                batch = {name: x if name in unplanned else x[rows] for name, x in users.items()}
                simulate = agent.build_simulator(world, batch, step_limit)
            yield from simulate(start, lapses[start:stop], episodes, rng)
            advance(stop - start)
