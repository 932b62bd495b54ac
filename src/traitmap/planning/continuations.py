"""What follows from many points of an episode, for every user: the chain's backward recursion."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from traitmap.planning.endings import Starts, append_unfinished, build_queries
from traitmap.planning.propagation.batches import is_unbounded, iterate_user_tables
from traitmap.planning.propagation.chain import expand_ranges
from traitmap.planning.propagation.kernels import Queries, UserTables
from traitmap.planning.propagation.matrices import MatrixBuilder, sum_matrix_powers
from traitmap.worlds.world import Floats, ParameterValues, World, get_population_shape


class Continuations(NamedTuple):
    """The futures of episodes in progress.

    Attributes:
        endings: The probabilities, as (users, points, `list_endings`).
        next_action: The probabilities, as (users, points, actions). They are all 0 in a terminal
            state and at the horizon.
    """

    endings: Floats
    next_action: Floats


def compute_continuations(
    world: World,
    parameter_values: ParameterValues,
    step: ArrayLike,
    state: ArrayLike,
    previous_action: ArrayLike = -1,
    steps: int | None = None,
) -> Continuations:
    """Compute every planner's exact future from each of many points within an episode.

    Args:
        world: The world.
        parameter_values: The result of `world.resolve_parameters`.
        step: For each point, the number of decisions already made.
        state: For each point, the index of the current state.
        previous_action: For each point, an index into the world's actions, or -1 for none.
        steps: The maximum number of further decisions. By default, the rest of the episode.

    Returns:
        The probabilities of the endings and of the next action, for the flattened users and points.

    Raises:
        InputError: If the agent does not plan, or an index or `steps` is out of range.
    """
    starts = Starts(0, state, previous_action, step)
    chain, queries = build_queries(world, parameter_values, starts, steps, min_state=0)
    builder, absorb = MatrixBuilder(chain), is_unbounded(world, steps)
    shape = math.prod(get_population_shape(parameter_values)), len(queries.node)
    absorbed = np.zeros((*shape, world.terminal.sum()))
    next_action = np.zeros((*shape, len(world.actions)))
    has_choice = queries.first_step < (world.horizon or np.inf)
    user_indices = np.arange(shape[0])
    for first, users in iterate_user_tables(world, parameter_values, user_indices, queries):
        indices = np.arange(len(users.policy), dtype=np.int32)
        stages = np.minimum(queries.first_step, users.policy.shape[1] - 1)
        for stage in np.unique(stages[has_choice]).tolist():
            selected = np.flatnonzero(has_choice & (stages == stage))
            bounds = (builder.pair_nodes.searchsorted(queries.node[selected] + i) for i in (0, 1))
            owners, pairs = expand_ranges(*bounds)
            cells = first + indices[:, None], selected[owners], builder.pair_actions[pairs]
            next_action[cells] = builder.compute_choices(users, indices, stage)[:, pairs]
        absorbed[first + indices] = _run_backward_pass(
            builder, users, queries._replace(first_step=stages), absorb
        )
    return Continuations(append_unfinished(absorbed), next_action)


def _run_backward_pass(
    builder: MatrixBuilder, users: UserTables, queries: Queries, absorb: bool
) -> Floats:
    """Return the terminal nodes' probabilities. Queries that end at one step share a pass."""
    indices, last_stage = np.arange(len(users.policy), dtype=np.int32), users.policy.shape[1] - 1
    terminals = np.flatnonzero(builder.is_terminal)
    shape = len(indices), len(builder.is_terminal), len(terminals)
    indicators = np.zeros((shape[0] * shape[1], shape[2]))
    indicators.reshape(shape)[:, terminals, np.arange(len(terminals))] = 1

    @lru_cache(maxsize=1)
    def build_matrix(stage: int) -> sparse.csr_array:
        return builder.build_matrix(users, indices, builder.compute_choices(users, indices, stage))

    final_values, end_steps = indicators, queries.first_step + queries.step_count
    if absorb:
        matrix, is_terminal = build_matrix(last_stage), np.tile(builder.is_terminal, len(indices))
        final_values = indicators + sum_matrix_powers(matrix, is_terminal, matrix @ indicators)
        end_steps = np.full(len(end_steps), last_stage)
    result = np.empty((len(indices), len(end_steps), len(terminals)))
    for end_step in np.unique(end_steps).tolist():
        values, group = final_values, np.flatnonzero(end_steps == end_step)
        for step in range(end_step, queries.first_step[group].min() - 1, -1):
            if step < end_step:
                values = build_matrix(min(step, last_stage)) @ values + indicators
            rows = group[queries.first_step[group] == step]
            result[:, rows] = values.reshape(shape)[:, queries.node[rows]]
    return result
