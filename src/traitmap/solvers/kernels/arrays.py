"""The arrays that the kernels read and write."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Index = NDArray[np.uint32]
Flags = NDArray[np.uint8]

# Values of `Schedule.score`: the quantity that is recorded for each state-action pair.
NO_SCORE, ACTION_GAP, LOG_PROBABILITY, ACTION_VALUE = range(4)
# Rows of `traits`. Row `FIRST_RATIO + d` holds weight(d + 1) / weight(d) for the delay d.
RATIONALITY, DISCOUNT, FIRST_RATIO = range(3)
# Rows of `Workspace.scalars`.
REWARD_SCALE, UNCONVERGED, DRIFT, MARGIN, PREVIOUS_DISCOUNT, RELAXATION = range(6)
INPUT_CHANGE = 6  # The largest relative change of an input since the last block.
INVERSE_NORM, MEMORY_DEPTH = 7, 5  # One row for each step that `acceleration` remembers.
SCALAR_COUNT = INVERSE_NORM + MEMORY_DEPTH


class Graph(NamedTuple):
    """A world's states, renumbered so that each follows the components that it can reach.

    All terminal states share the last index. A *segment* is a range of states: one strongly
    connected component, or a run of states that lie on no cycle but a self-loop.
    """

    state_action_offsets: Index
    intended_state: Index
    state_index: Index  # Per state of the `World`: its index here.
    world_state_actions: Index  # Per state-action: its index in the `World`.
    segment_offsets: Index
    segment_is_cyclic: Flags
    height_offsets: Index  # The states with a longest path of h + 1 components start at entry h.
    has_self_loops: bool
    has_exits: bool  # Whether any outcome is terminal.


class Terms(NamedTuple):
    """The transitions, and the terms that sum to each state-action's expected reward.

    An *edge* is one term of an outcome's probability. In a dense world, each state-action has one
    edge per state, in order, then one for all exits if there are any, and `next_state` is empty.
    """

    edge_offsets: Index
    self_loop_offsets: Index  # A state-action's self-loops are its last edges, from this index.
    next_state: Index
    probability_scale: Floats
    probability_formula: Index  # Empty if all probabilities are constants.
    total_probability: Floats  # Per state-action of a dense world, and otherwise empty.
    constant_reward: Floats  # Per state-action: the sum of the terms without a formula.
    constant_magnitude: Floats
    term_offsets: Index
    term_scale: Floats  # A term is the product of its scale and its two formulas.
    term_probability_formula: Index
    term_reward_formula: Index
    max_term_scale: Floats  # Per formula: the largest absolute scale of its reward terms.


class Equations(NamedTuple):
    """The sparsity pattern of a policy's linear system. A segment's rows are its states, permuted.

    Elimination runs from a segment's last row to its first: `lower` lists the rows that are
    substituted into a row, and `upper` the states that may remain in it. For Gauss-Seidel sweeps
    both are empty, and `upper_offsets` only reserves memory.
    """

    state: Index
    lower_offsets: Index
    lower: Index
    upper_offsets: Index
    upper: Index
    is_direct: bool  # Whether the system is solved by elimination.
    is_packed: bool  # Whether rows are much shorter than reserved, and so are stored contiguously.
    is_relaxed: bool  # Whether sweeps use successive over-relaxation.
    min_row_length: int  # Shorter rows are padded, since loops of one length are twice as fast.
    chunk_count: int  # Sweeps skip those of this many ranges of rows that have converged.
    max_iterations: int


class Schedule(NamedTuple):
    """The steps and delays that backward induction covers."""

    infinite_horizon: bool  # Whether it starts from the stationary values instead of zero.
    step_count: int  # 0 if the stationary policy is the result.
    stage_count: int  # The policy is recorded for this many initial steps.
    max_delay: int  # From this delay on, the discount ratio is constant.
    committed: bool
    sophisticated: bool
    time_indexed: bool  # Whether a path continues through a repeated state.
    by_height: bool = False  # Whether the steps follow the heights of an acyclic world.
    score: int = NO_SCORE

    @property
    def layer_count(self) -> int:
        """The number of delays whose values are stored at each step."""
        return 1 if self.committed else self.max_delay + 1


class Workspace(NamedTuple):
    """Scratch arrays. Those of floats have the shape (rows, lanes), or (rows,) for one lane.

    A value's magnitude is the same sum over absolute rewards. Tolerances are relative to it.
    """

    formulas: Floats  # The inputs of the current block of users.
    traits: Floats
    scalars: Floats
    reward: Floats  # Per state-action, or empty if rewards are summed on each use.
    reward_magnitude: Floats
    value: Floats  # Per step parity, delay and state.
    magnitude: Floats
    greedy_action: Floats  # Per stage and state.
    score: Floats  # Per stage and state-action.
    action_value: Floats  # Per action of the current state.
    action_magnitude: Floats
    action_probability: Floats
    action_pivot: Floats
    next_value: Floats
    next_magnitude: Floats
    bound: Floats  # Per state-action, or empty if no action is eliminated; see `action_values`.
    reference: Floats  # Per state: the values for which `bound` holds.
    action: Floats  # Per state: the stationary policy, which warm-starts the next block.
    policy: Floats  # Per state-action: the same, if any user of the block is noisy.
    entropy_cost: Floats  # Per state.
    row: Floats
    response: Floats
    history: Floats  # See `acceleration`.
    relaxation: Floats  # Per equation: ω - 1 for over-relaxation.
    constant: Floats  # Per equation.
    constant_magnitude: Floats
    exit_probability: Floats
    factor: Floats
    weight: Floats  # Per entry of an equation.
    shared_scale: Floats  # Likewise, but with one lane.
    shared_formula: Index
    column: Index
    row_start: Index  # Per equation: the range of its entries.
    row_stop: Index
    is_shared: Flags
    best_action: Index  # Per state: the action to evaluate first.
    stale: Flags  # Per state, for all lanes: whether its equation must be rebuilt.
    marked: Flags  # Per state. Each function that sets it clears it again.
    cancelled: Flags  # One flag, which another thread sets to make the kernels return.


class Outputs(NamedTuple):
    """Results per user, indexed as in the `World`. An output that was not requested has no rows."""

    start_values: Floats
    path_hashes: NDArray[np.uint64]
    path_lengths: NDArray[np.int32]  # -1 if the user's values did not converge.
    values: Floats
    greedy_policy: NDArray[np.int32]
    scores: Floats
    action_gaps: Floats
