"""The mean outcomes of groups of users: exact for planners, and sampled for learners."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from traitmap.agents import Rollouts, roll_out
from traitmap.planning.endings import Starts, append_unfinished, build_queries
from traitmap.planning.forecasts.occupancy import StateCategories
from traitmap.planning.propagation.batches import is_unbounded, iterate_batches
from traitmap.planning.propagation.kernels import Occupancy
from traitmap.progress import track_progress
from traitmap.worlds.world import Floats, World

_BATCH_CELLS = 4_000_000


class Measures(NamedTuple):
    """The quantities that a forecast gives with their uncertainty, each along its last axis.

    Attributes:
        endings: One probability for each of `list_endings`.
        retention: The probability of a nonterminal state after step 1, 2, ...
        action_counts: The expected count of each action.
    """

    endings: Floats
    retention: Floats
    action_counts: Floats


class Users(NamedTuple):
    """Consecutive groups of equal size, in each of which the `weights` sum to 1."""

    draws: Mapping[str, Floats]
    weights: Floats
    group_count: int = 1


class Estimate(NamedTuple):
    """The means by group, their standard errors if sampled, and the arrivals in each category."""

    means: Measures
    standard_errors: Measures | None
    occupancy: Floats


def propagate_users(
    world: World, users: Users, categories: StateCategories, step_count: int, steps: int | None
) -> Estimate:
    """Propagate planners for `steps` or to the end, and record the first `step_count` steps."""
    values = world.resolve_parameters(**users.draws)
    chain, queries = build_queries(world, values, Starts(np.arange(len(users.weights))), steps)
    totals = np.zeros((step_count + 1, categories.count))
    occupancy, absorb = (
        Occupancy(categories.table, users.weights, totals),
        is_unbounded(world, steps),
    )
    means = _create_zeros(world, users.group_count, step_count)
    for rows, result in iterate_batches(
        world, values, chain, queries, absorb=absorb, occupancy=occupancy
    ):
        endings = append_unfinished(result.mass[:, np.flatnonzero(world.terminal)])
        _add_by_group(means, Measures(endings, result.retention, result.action_counts), users, rows)
    return Estimate(means, None, totals)


def sample_users(
    world: World,
    users: Users,
    categories: StateCategories,
    step_count: int,
    episode: int,
    rng: np.random.Generator,
) -> Estimate:
    """Simulate each of the equally weighted `users` once, and measure their `episode`."""
    means, squares = (_create_zeros(world, users.group_count, step_count) for _ in range(2))
    totals, user_count = np.zeros((step_count + 1, categories.count)), len(users.weights)
    recorded_steps = world.horizon or step_count  # `roll_out` always runs to a horizon.
    cell_count = episode * recorded_steps + world.terminal.sum() + len(world.actions)
    batch_size = max(int(_BATCH_CELLS // cell_count), 1)
    with track_progress("Forecasting", user_count) as advance:
        for rows in np.split(np.arange(user_count), range(batch_size, user_count, batch_size)):
            draws = {name: values[rows] for name, values in users.draws.items()}
            log = roll_out(world, rng, episodes=episode, steps=step_count, **draws)
            is_measured = (log.episode == episode - 1) & (log.step < step_count)
            log = Rollouts._make(column[is_measured] for column in log)
            first_states = _find_first_states(world, log, len(rows), rng)
            samples = _measure_episodes(world, log, first_states, step_count)
            _add_by_group(means, samples, users, rows)
            _add_by_group(squares, Measures._make(x * x for x in samples), users, rows)
            codes = categories.table[np.append(first_states, log.next_state)]
            steps = np.append(np.zeros(len(rows), int), log.step + 1)[:, None]
            counts = np.bincount((steps * categories.count + codes)[codes >= 0], None, totals.size)
            totals += counts.reshape(totals.shape) * users.weights[0]
            advance(len(rows))
    variances = ((square - mean**2).clip(0) for mean, square in zip(means, squares, strict=True))
    errors = Measures._make(np.sqrt(variance * users.weights[0]) for variance in variances)
    return Estimate(means, errors, totals)


def _find_first_states(
    world: World, log: Rollouts, person_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each person's start. Those without a decision started in a terminal state."""
    states = np.zeros(person_count, int)
    if (terminal_starts := world.start * world.terminal).any():
        probabilities = terminal_starts / terminal_starts.sum()
        states = rng.choice(len(world.states), person_count, p=probabilities)
    states[log.person[log.step == 0]] = log.state[log.step == 0]
    return states


def _measure_episodes(
    world: World, log: Rollouts, first_states: np.ndarray, step_count: int
) -> Measures:
    """Return one row for each person's episode."""
    lengths, last_states = np.bincount(log.person, None, len(first_states)), first_states.copy()
    last_states[lengths > 0] = log.next_state[lengths.cumsum()[lengths > 0] - 1]
    has_ended = world.terminal[last_states, None]
    endings = np.hstack([last_states[:, None] == np.flatnonzero(world.terminal), ~has_ended])
    retention = ~has_ended | (np.arange(1, step_count + 1) < lengths[:, None])
    cells = log.person * len(world.actions) + world.action_indices[log.state_action]
    action_counts = np.bincount(cells, None, len(lengths) * len(world.actions))
    return Measures._make(x.reshape(len(lengths), -1) for x in (endings, retention, action_counts))


def _create_zeros(world: World, group_count: int, step_count: int) -> Measures:
    widths = world.terminal.sum() + 1, step_count, len(world.actions)
    return Measures._make(np.zeros((group_count, width)) for width in widths)


def _add_by_group(sums: Measures, values: Measures, users: Users, rows: np.ndarray) -> None:
    """Add the weighted `values` of the users with the increasing indices `rows`."""
    group_size = len(users.weights) // users.group_count
    groups, offsets = np.unique(rows // group_size, return_index=True)
    for total, table in zip(sums, values, strict=True):
        total[groups] += np.add.reduceat(users.weights[rows, None] * table, offsets)
