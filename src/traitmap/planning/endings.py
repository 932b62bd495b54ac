"""The true probability of each ending: users choose by confidence, and outcomes follow ability."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from traitmap.errors import InputError
from traitmap.parameters import MAX_HORIZON, validate_count
from traitmap.planning.propagation.batches import PROPAGATION_STEPS as PROPAGATION_STEPS
from traitmap.planning.propagation.batches import (
    build_user_tables,
    create_queries,
    has_perseveration,
    is_unbounded,
    iterate_batches,
    propagate_distributions,
)
from traitmap.planning.propagation.chain import NO_ACTION, Chain, build_state_chain, find_nodes
from traitmap.planning.propagation.kernels import Queries
from traitmap.worlds.formatting import disambiguate_name
from traitmap.worlds.world import Floats, ParameterValues, World, get_population_shape

MAX_STEPS = 100 * MAX_HORIZON


class Starts(NamedTuple):
    """Points within episodes. The fields are integers, or arrays of them that broadcast.

    Attributes:
        user: An index into the flattened parameter values.
        state: The current state's index, or -1 for the world's start distribution.
        previous_action: An index into the world's actions, or -1 for none.
        step: The number of decisions already made.
    """

    user: ArrayLike
    state: ArrayLike = -1
    previous_action: ArrayLike = NO_ACTION
    step: ArrayLike = 0


def list_endings(world: World) -> list[str]:
    """Return the terminal states, followed by a name for reaching none of them."""
    names = list(world.terminal_states)
    unfinished = "never ends" if world.horizon is None else "out of time"
    return [*names, disambiguate_name(unfinished, names)]


def compute_ending_probabilities(
    world: World,
    parameter_values: ParameterValues,
    starts: Starts | None = None,
    *,
    steps: int | None = None,
) -> Floats:
    """Compute the exact probability of each ending for planners.

    Args:
        world: The world.
        parameter_values: The result of `world.resolve_parameters`.
        starts: Where the episodes stand. By default, each user is at the world's start.
        steps: The maximum number of further decisions. By default, the rest of the episode.

    Returns:
        The probabilities, as (flattened `starts`, `list_endings`).

    Raises:
        InputError: If the agent does not plan, or an index or `steps` is out of range.
    """
    starts = starts or Starts(np.arange(math.prod(get_population_shape(parameter_values))))
    chain, queries = build_queries(world, parameter_values, starts, steps)
    absorbed = np.empty((len(queries.user), world.terminal.sum()))
    absorb = is_unbounded(world, steps)
    for rows, result in iterate_batches(world, parameter_values, chain, queries, absorb=absorb):
        absorbed[rows] = result.mass[:, np.flatnonzero(world.terminal)]
    return append_unfinished(absorbed)


def propagate_to_endings(world: World, parameter_values: ParameterValues, policy: Floats) -> Floats:
    """Like `compute_ending_probabilities`, for a `policy` of (users, stages, state-actions)."""
    chain, queries = build_queries(world, parameter_values, Starts(np.arange(len(policy))), None)
    users = build_user_tables(world, parameter_values, policy)
    result = propagate_distributions(world, chain, users, queries, is_unbounded(world, None))
    return append_unfinished(result.mass[:, np.flatnonzero(world.terminal)])


def build_queries(
    world: World,
    parameter_values: ParameterValues,
    starts: Starts,
    steps: int | None,
    *,
    min_state: int = -1,
) -> tuple[Chain, Queries]:
    """Return the users' state chain and the queries of `starts`, or raise InputError."""
    user, state, previous_action, step = columns = np.broadcast_arrays(*starts)
    user_count = math.prod(get_population_shape(parameter_values))
    stops = user_count, len(world.states), len(world.actions), MAX_STEPS
    lows = 0, min_state, NO_ACTION, 0
    for name, values, low, stop in zip(Starts._fields, columns, lows, stops, strict=True):
        if not ((low <= values) & (values < stop)).all():
            raise InputError(f"Each {name} in `starts` must be from {low} to {stop - 1:,}.")
    steps = None if steps is None else validate_count("steps", steps, 0, MAX_STEPS)
    is_perseverative = has_perseveration(world, parameter_values)
    nodes = find_nodes(world, state, previous_action) if is_perseverative else state
    queries = create_queries(world, user, nodes, step, steps)
    return build_state_chain(world, is_perseverative), queries


def append_unfinished(absorbed: Floats) -> Floats:
    """Append the probability of no terminal state to the last axis of `absorbed`."""
    unfinished = np.maximum(1 - absorbed.sum(axis=-1, keepdims=True), 0).round(12)
    return np.concatenate([absorbed, unfinished], axis=-1)
