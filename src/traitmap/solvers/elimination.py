"""Select how a policy's linear system is solved: by elimination, or by Gauss-Seidel sweeps.

All users share the sparsity pattern, and so the elimination order and its fill-in. The cost of
elimination does not depend on the discount, but finding its order pays only for many users.
"""

import heapq
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from traitmap.solvers.kernels.arrays import Equations, Graph, Index
from traitmap.solvers.kernels.graphs import Indices
from traitmap.solvers.kernels.sweeps import MAX_CHUNK_COUNT
from traitmap.worlds.offsets import compute_offsets, concatenate_ranges

# Up to this many cyclic states, elimination is tried first: for any user, and for a batch.
_MAX_STATES_ALWAYS_ELIMINATED = 32
_MAX_STATES_ELIMINATED_FIRST = 1_000
_MAX_SWEPT_DISCOUNT = 0.99  # Above it, even one user's sweeps are slower or less accurate.
# Limits on the multiplications of one elimination. A cheap one beats sweeps for any user.
_CHEAP_COST_PER_STATE = 250
_MAX_ELIMINATION_COST = 300_000_000
_INITIAL_MAX_ITERATIONS = 120
_FALLBACK_MAX_ITERATIONS = 100_000
_MIN_PACKED_SUCCESSORS = 8
_MAX_PADDED_ROW_LENGTH = 6
MIN_RELAXED_DEPTH = 20  # A random graph, on which over-relaxation diverges, is shallower.


class EquationSelector:
    """The solution methods for one sparsity pattern, each built on first use.

    Args:
        graph: The renumbered pattern.
        order: The index in the world of each state of `graph`.
        offsets: The index in `successors` of each of the world's states, then their count.
        successors: The distinct nonterminal successors of each state, as the world numbers them.
        depth: The largest distance of a state to a reward.
        outcome_count: The mean number of outcomes of an action.
        is_dense: Whether an equation may have an entry for every state.
    """

    def __init__(
        self,
        graph: Graph,
        order: NDArray[np.intp],
        offsets: Indices,
        successors: Indices,
        *,
        depth: int,
        outcome_count: float,
        is_dense: bool,
    ) -> None:
        self._graph, self._order, self._is_dense = graph, order, is_dense
        self._offsets, self._successors = offsets, successors
        sizes = graph.segment_offsets[1:] - graph.segment_offsets[:-1]
        self._segment = np.arange(len(sizes)).repeat(sizes)
        self._is_cyclic = graph.segment_is_cyclic[self._segment] > 0
        self._cyclic_states = self._is_cyclic.nonzero()[0]
        self._depth = depth
        self._row_length = round(outcome_count) if outcome_count <= _MAX_PADDED_ROW_LENGTH else 0
        self._sweeps_failed = False

    def iterate_methods(self, user_count: int, max_discount: float) -> Iterator[Equations]:
        """Yield the methods to try, each on the users for whom the previous ones failed."""
        prefers_elimination = user_count > 1 or max_discount > _MAX_SWEPT_DISCOUNT
        limit = (
            _MAX_STATES_ELIMINATED_FIRST if prefers_elimination else _MAX_STATES_ALWAYS_ELIMINATED
        )
        if (len(self._cyclic_states) <= limit or self._sweeps_failed) and self._cheap_elimination:
            yield self._cheap_elimination
            return
        yield self.gauss_seidel
        self._sweeps_failed = True
        yield (
            self._cheap_elimination
            or self._full_elimination
            or self.gauss_seidel._replace(max_iterations=_FALLBACK_MAX_ITERATIONS)
        )

    @cached_property
    def gauss_seidel(self) -> Equations:
        """The system without elimination."""
        state_count, no_indices = len(self._order), np.zeros(0, np.uint32)
        counts = state_count if self._is_dense else np.diff(self._offsets)[self._order]
        counts = np.maximum(counts, self._row_length)
        offsets = compute_offsets(counts * self._is_cyclic).astype(np.uint32)
        is_long = int(offsets[-1]) > _MIN_PACKED_SUCCESSORS * len(self._cyclic_states)
        is_relaxed = self._depth >= MIN_RELAXED_DEPTH and not is_long
        return Equations(
            state=np.arange(state_count, dtype=np.uint32),
            lower_offsets=no_indices,
            lower=no_indices,
            upper_offsets=offsets,
            upper=no_indices,
            is_direct=False,
            is_packed=is_long and not self._is_dense,
            is_relaxed=is_relaxed,
            min_row_length=self._row_length,
            chunk_count=min(self._depth // 2, MAX_CHUNK_COUNT) if is_relaxed else 1,
            max_iterations=_INITIAL_MAX_ITERATIONS,
        )

    @cached_property
    def _cheap_elimination(self) -> Equations | None:
        entry_count = int(self.gauss_seidel.upper_offsets[-1])
        budget = _CHEAP_COST_PER_STATE * len(self._cyclic_states) + 10 * entry_count
        return None if self._is_dense else self._plan_elimination(budget)

    @cached_property
    def _full_elimination(self) -> Equations | None:
        return self._plan_elimination(_MAX_ELIMINATION_COST)

    def _list_inner_edges(self) -> Iterator[tuple[int, int]]:
        """Return the pairs of states that are edges within a component."""
        world_states = self._order[self._cyclic_states]
        source = np.repeat(self._cyclic_states, np.diff(self._offsets)[world_states])
        edges = concatenate_ranges(self._offsets, world_states)
        target = self._graph.state_index[self._successors[edges]]
        is_inner = self._segment[source] == self._segment[target]
        return zip(source[is_inner].tolist(), target[is_inner].tolist(), strict=True)

    def _plan_elimination(self, budget: int) -> Equations | None:
        """Return the pattern in Markowitz order, or None if its cost exceeds `budget`."""
        states = self._cyclic_states.tolist()
        outgoing: dict[int, set[int]] = {state: set() for state in states}
        incoming: dict[int, set[int]] = {state: set() for state in states}
        for state, successor in self._list_inner_edges():
            outgoing[state].add(successor)
            incoming[successor].add(state)

        def compute_cost(state: int) -> int:
            return len(incoming[state]) * len(outgoing[state])

        queue = sorted((compute_cost(state), state) for state in states)
        lower: dict[int, list[int]] = {state: [] for state in states}
        free_rows, segment = self._graph.segment_offsets[1:].tolist(), self._segment.tolist()
        row_by_state: dict[int, int] = {}
        while queue:
            queued_cost, state = heapq.heappop(queue)
            if state in row_by_state or queued_cost != compute_cost(state):
                continue
            budget -= queued_cost
            # Each of the next few pivots costs about as much as this one.
            if budget < queued_cost * len(outgoing[state]) // 3:
                return None
            free_rows[segment[state]] -= 1
            row_by_state[state] = free_rows[segment[state]]
            for predecessor in incoming[state]:
                lower[predecessor].append(row_by_state[state])
                outgoing[predecessor] |= outgoing[state]
                outgoing[predecessor] -= {state, predecessor}
            for successor in outgoing[state]:
                incoming[successor] |= incoming[state]
                incoming[successor] -= {state, successor}
            for neighbor in incoming[state] | outgoing[state]:
                heapq.heappush(queue, (compute_cost(neighbor), neighbor))
        states.sort(key=row_by_state.__getitem__)
        row_states = self.gauss_seidel.state.copy()
        row_states[self._cyclic_states] = states
        return Equations(
            row_states,
            *self._compress_rows([lower[state] for state in states]),
            *self._compress_rows([sorted(outgoing[state]) for state in states]),
            is_direct=True,
            is_packed=False,
            is_relaxed=False,
            min_row_length=0,
            chunk_count=1,
            max_iterations=len(states) + _INITIAL_MAX_ITERATIONS,
        )

    def _compress_rows(self, cyclic_rows: Sequence[Sequence[int]]) -> tuple[Index, Index]:
        counts = np.zeros(len(self._order), np.intp)
        counts[self._cyclic_states] = [len(row) for row in cyclic_rows]
        entries = np.fromiter(chain.from_iterable(cyclic_rows), np.uint32)
        return compute_offsets(counts).astype(np.uint32), entries
