"""Solve users in batches that fit in memory, and propagate their distributions."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from traitmap.planning.policies import create_solver
from traitmap.planning.propagation.chain import Chain
from traitmap.planning.propagation.kernels import (
    NEGLIGIBLE_MASS,
    Distributions,
    Occupancy,
    Queries,
    UserTables,
    propagate_queries,
)
from traitmap.progress import track_progress
from traitmap.solvers.layout import get_layout
from traitmap.worlds.world import Floats, ParameterValues, World, get_population_shape

PROPAGATION_STEPS = 300  # After these, a linear system gives the rest of an unbounded episode.

_BATCH_CELLS = 1_000_000
_MIN_BATCH_USERS = 8
_MAX_PERSEVERATION = 700  # Its exponential is still finite.
_NO_OCCUPANCY = Occupancy(np.empty((0, 0), np.int32), np.empty(0), np.empty((0, 0)))


class Batch(NamedTuple):
    """The indices of some queries, and their results."""

    rows: np.ndarray
    distributions: Distributions


def has_perseveration(world: World, parameter_values: ParameterValues) -> bool:
    """Return whether the previous action affects any user's choice."""
    return bool(np.any(world.select_traits(parameter_values).get("perseveration", 0)))


def find_max_episode_length(world: World) -> int | None:
    """Return the maximum decision count of an episode, or None if it is unbounded."""
    lengths = world.horizon, get_layout(world).max_episode_length
    return min((length for length in lengths if length is not None), default=None)


def create_queries(
    world: World, user: ArrayLike, node: ArrayLike, first_step: ArrayLike, steps: int | None
) -> Queries:
    """Broadcast the fields. Each query runs for `steps`, or else to the end of the episode."""
    limit = steps if steps is not None else find_max_episode_length(world) or PROPAGATION_STEPS
    step_count = np.asarray(limit)
    if world.horizon is not None:
        step_count = (world.horizon - np.asarray(first_step)).clip(0, limit)
    columns = np.broadcast_arrays(user, node, first_step, step_count)
    return Queries._make(column.astype(np.int32).ravel() for column in columns)


def is_unbounded(world: World, steps: int | None) -> bool:
    """Return whether the queries for `steps` can stop before the episode's end."""
    return steps is None and find_max_episode_length(world) is None


def iterate_batches(
    world: World,
    parameter_values: ParameterValues,
    chain: Chain,
    queries: Queries,
    *,
    absorb: bool,
    occupancy: Occupancy = _NO_OCCUPANCY,
) -> Iterator[Batch]:
    """Solve each queried user once, and yield the results of all `queries`.

    Args:
        world: The world, whose agent must plan.
        parameter_values: Every trait and parameter. Queries index their flattened broadcast.
        chain: A chain of `world`.
        queries: The distributions to propagate.
        absorb: Whether to continue each query until it is absorbed.
        occupancy: Accumulates the occupancy. Its step count is also that of the retention.

    Raises:
        InputError: If the agent does not plan, or the users' values are invalid.
    """
    rows_per_batch = max(4 * _BATCH_CELLS // (len(chain.state) + len(occupancy.totals)), 1)
    order = np.argsort(queries.user, kind="stable")
    users, ranks = np.unique(queries.user[order], return_inverse=True)
    for first, tables in iterate_user_tables(world, parameter_values, users, queries):
        low, high = ranks.searchsorted([first, first + len(tables.policy)])
        for start in range(low, high, rows_per_batch):
            span = slice(start, min(start + rows_per_batch, high))
            rows, local_users = order[span], (ranks[span] - first).astype(np.int32)
            batch = Queries(local_users, *(column[rows] for column in queries[1:]))
            weights = occupancy.weights[rows] if len(occupancy.totals) else occupancy.weights
            recorder = occupancy._replace(weights=weights)
            yield Batch(
                rows, propagate_distributions(world, chain, tables, batch, absorb, recorder)
            )


def iterate_user_tables(
    world: World, parameter_values: ParameterValues, user_indices: np.ndarray, queries: Queries
) -> Iterator[tuple[int, UserTables]]:
    """Solve `user_indices` for the steps of `queries`. Yield each batch's offset and its tables."""
    if not len(user_indices):
        return
    shape = get_population_shape(parameter_values)
    flat_values = {
        name: values.reshape(()) if values.size == 1 else np.broadcast_to(values, shape).ravel()
        for name, values in parameter_values.items()
    }
    last_step = int((queries.first_step + queries.step_count).max(initial=0))
    solver = create_solver(world, steps=last_step + 1)
    policy_size = solver.select_schedule(flat_values).stage_count * len(world.action_indices)
    batch_size = max(_BATCH_CELLS // (policy_size + len(world.next_state) + 1), _MIN_BATCH_USERS)
    with track_progress("Forecasting", len(user_indices)) as advance:
        for first in range(0, len(user_indices), batch_size):
            selected = user_indices[first : first + batch_size]
            values = {name: x[selected] if x.ndim else x for name, x in flat_values.items()}
            policy = np.exp(solver.solve(values, "log_policy").log_policy)
            yield first, build_user_tables(world, values, policy)
            advance(len(selected))


def build_user_tables(world: World, values: ParameterValues, policy: Floats) -> UserTables:
    """Collect the kernels' inputs for the users whose parameter `values` give `policy`."""
    user_count = math.prod(get_population_shape(values))
    traits = world.select_traits(values)
    perseveration = np.ravel(traits.get("perseveration", 0.0))
    tables = (
        policy,
        world.compute_true_probabilities(**values).reshape(user_count, len(world.next_state)),
        np.full(user_count, np.ravel(traits["lapse"])),
        np.full(user_count, np.exp(perseveration.clip(-_MAX_PERSEVERATION, _MAX_PERSEVERATION))),
    )
    return UserTables._make(np.require(table, float, ["C", "W"]) for table in tables)


def propagate_distributions(
    world: World,
    chain: Chain,
    users: UserTables,
    queries: Queries,
    absorb: bool,
    occupancy: Occupancy = _NO_OCCUPANCY,
) -> Distributions:
    """Propagate `queries` for users who are already solved. See `iterate_batches`."""
    node_count = len(chain.state)
    widths = node_count, len(world.actions), max(len(occupancy.totals) - 1, 0)
    result = Distributions._make(np.zeros((len(queries.user), width)) for width in widths)
    buffers = (
        np.empty((2, node_count), np.int32),
        *np.zeros((2, node_count)),
        np.empty(len(world.action_indices)),
    )
    if absorb:  # The linear system needs a stationary policy, and records nothing.
        step_count = np.maximum(users.policy.shape[1] - queries.first_step, queries.step_count)
        queries = queries._replace(step_count=step_count.astype(np.int32))
    propagate_queries(chain, users, queries, result, occupancy, *buffers)
    if absorb:
        remaining = result.mass @ ~world.terminal[chain.state]
        if len(rows := np.flatnonzero(remaining >= NEGLIGIBLE_MASS)):
            from traitmap.planning.propagation.matrices import absorb_remaining_mass  # SciPy.

            absorb_remaining_mass(chain, users, queries.user, rows, result)
    return result
