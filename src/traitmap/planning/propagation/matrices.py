"""The chains of many users as one block-diagonal matrix, for linear systems and backward passes."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import bicgstab, spsolve

from traitmap.planning.propagation.chain import Chain, expand_ranges
from traitmap.planning.propagation.kernels import (
    NEGLIGIBLE_MASS,
    Distributions,
    UserTables,
    compute_choice_probabilities,
)
from traitmap.worlds.world import Floats, Indices

# Each step is truncated with this probability. Rounding cannot tell a rarer exit from none.
_TRUNCATION_PROBABILITY = 1e-14
_MAX_ITERATIONS = 100
_MAX_RESIDUAL = 1e-10
_BATCH_EDGES = 2_000_000


class MatrixBuilder:
    """Builds transition matrices on a chain. A *pair* is a node with one of its state-actions.

    Attributes:
        is_terminal: Whether each node is terminal.
        pair_nodes: The node of each pair.
        pair_actions: The action of each pair.
        batch_size: The number of users whose matrix has a moderate size.
    """

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        first, stop = (chain.state_action_offsets[chain.state + i] for i in (0, 1))
        self.is_terminal = first == stop
        self.pair_nodes, state_actions = expand_ranges(first, stop)
        self.pair_actions = chain.action_indices[state_actions]
        bounds = (chain.outcome_offsets[state_actions + i] for i in (0, 1))
        self._pairs, self._outcomes = expand_ranges(*bounds)
        sources = self.pair_nodes[self._pairs]
        self._targets = chain.next_node[chain.edge_offset[sources] + self._outcomes]
        self._edge_counts = np.bincount(sources, minlength=len(chain.state))
        self.batch_size = max(_BATCH_EDGES // (len(sources) + 1), 1)

    def compute_choices(self, users: UserTables, user_indices: Indices, step: int) -> Floats:
        """Return the probability of each pair's action at `step`, as (`user_indices`, pairs)."""
        stage, pair_count = min(step, users.policy.shape[1] - 1), len(self.pair_nodes)
        return compute_choice_probabilities(self._chain, users, user_indices, stage, pair_count)

    def build_matrix(
        self, users: UserTables, user_indices: Indices, choices: Floats
    ) -> sparse.csr_array:
        """Return the probabilities as (sources, targets), with one block per user index."""
        entries = choices.take(self._pairs, axis=1)
        entries *= users.outcome_probabilities[user_indices].take(self._outcomes, axis=1)
        size = len(choices) * len(self.is_terminal)
        columns = np.arange(0, size, len(self.is_terminal), dtype=np.int32)[:, None] + self._targets
        row_offsets = np.append(0, np.tile(self._edge_counts, len(choices)).cumsum())
        arrays = entries.ravel(), columns.ravel(), row_offsets.astype(np.int32)
        return sparse.csr_array(arrays, shape=(size, size))


def absorb_remaining_mass(
    chain: Chain, users: UserTables, user_indices: Indices, rows: np.ndarray, result: Distributions
) -> None:
    """Move the nonterminal mass in the `rows` of `result` to the terminal nodes that it reaches.

    Mass that never reaches one is dropped, and its actions are counted only while it still could.
    `user_indices` holds the user of every row of `result`.
    """
    builder = MatrixBuilder(chain)
    for batch in np.split(rows, range(builder.batch_size, len(rows), builder.batch_size)):
        choices = builder.compute_choices(users, user_indices[batch], users.policy.shape[1])
        matrix = builder.build_matrix(users, user_indices[batch], choices)
        mass, is_terminal = result.mass[batch].ravel(), np.tile(builder.is_terminal, len(batch))
        visits = sum_matrix_powers(matrix, is_terminal, mass[:, None], transpose=True)[:, 0]
        result.mass[batch] = ((mass + visits @ matrix) * is_terminal).reshape(len(batch), -1)
        flows = visits.reshape(len(batch), -1)[:, builder.pair_nodes] * choices
        np.add.at(result.action_counts, (batch[:, None], builder.pair_actions), flows)


def sum_matrix_powers(
    matrix: sparse.csr_array,
    is_terminal: NDArray[np.bool_],
    right_sides: Floats,
    *,
    transpose: bool = False,
) -> Floats:
    """Return (I + M + M² + ...) `right_sides` on the nonterminal nodes that can reach a terminal.

    M is `matrix` restricted to those nodes, or its transpose. The other nodes get 0.
    """
    sums, reverse = np.zeros(right_sides.shape), matrix.T.tocsr()
    reverse.eliminate_zeros()
    if is_terminal.any():
        terminals = np.flatnonzero(is_terminal)
        distances = dijkstra(reverse, indices=terminals, min_only=True, unweighted=True)
        if len(transient := np.flatnonzero(np.isfinite(distances) & ~is_terminal)):
            identity = (1 + _TRUNCATION_PROBABILITY) * sparse.eye_array(len(transient))
            system = identity - reverse[transient][:, transient]
            system = (system if transpose else system.T).tocsc()
            sums[transient] = _solve_linear_system(system, right_sides[transient])
    return sums


def _solve_linear_system(matrix: sparse.csc_array, right_sides: Floats) -> Floats:
    """Try BiCGSTAB, which is fast where LU factors fill in, and fall back to LU where it stalls."""
    solutions = np.empty(right_sides.shape)
    for right_side, solution in zip(right_sides.T, solutions.T, strict=True):
        with np.errstate(all="ignore"):
            solution[:], _ = bicgstab(
                matrix, right_side, rtol=NEGLIGIBLE_MASS, maxiter=_MAX_ITERATIONS
            )
            if not abs(matrix @ solution - right_side).sum() < _MAX_RESIDUAL:
                return spsolve(matrix, right_sides).reshape(right_sides.shape)
    return solutions
