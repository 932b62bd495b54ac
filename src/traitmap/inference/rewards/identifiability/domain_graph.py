"""The graph tests of Kim, Garg, Shiragur and Ermon (2021).

The domain graph has a vertex for each state-action pair, and an edge to each pair that can follow.
It is never built, since the graph of states has the same connectivity and period.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from traitmap.compiling import compile_kernel
from traitmap.inference.rewards.domain import Domain

# The search for the cover time stops after about this many edges, and keeps the best so far.
_MAX_EDGES_SEARCHED = 40_000_000


@dataclass(frozen=True)
class DomainGraph:
    """The properties that follow from the sparsity pattern of the transitions alone."""

    strongly_connected: bool
    period: int | None
    """The greatest common divisor of all cycles' lengths, if the graph is strongly connected."""
    coverable: bool
    """Whether walks of one and the same length lead from an initial pair to every pair."""
    cover_time: int | None
    """The minimum such length, or None if there is none or the search was past its limit."""
    cover_time_exact: bool
    """False if the search stopped early, so that the minimum length may be smaller."""

    @property
    def horizon_bound(self) -> int | None:
        """From this many decisions on, weak identifiability implies strong."""
        return None if self.cover_time is None else 2 * self.cover_time + 1


def analyze_domain_graph(domain: Domain) -> DomainGraph:
    """Return the connectivity, period and cover time of `domain`."""
    graph = domain.graph
    component_count, component = connected_components(graph, connection="strong")
    tail, head = graph.tocoo().coords
    crossing = component[tail] != component[head]
    roots = np.flatnonzero(np.bincount(component[head[crossing]], minlength=component_count) == 0)
    if len(roots) > 1:
        return DomainGraph(False, None, False, None, True)
    in_root = component == roots[0]
    depth = _compute_walk_lengths(
        graph.indptr, graph.indices, graph.indices.dtype.type([in_root.argmax()]), 1
    )[0]
    inside = in_root[head]
    period = int(np.gcd.reduce(depth[tail[inside]] + 1 - depth[head[inside]]))
    initial_state_actions = np.flatnonzero(
        (in_root & (domain.world.start > 0))[domain.state_indices]
    )
    coverable = period == 1 and len(initial_state_actions) > 0
    time, exact = _compute_cover_time(domain, initial_state_actions) if coverable else (None, True)
    return DomainGraph(
        component_count == 1, period if component_count == 1 else None, coverable, time, exact
    )


def _compute_cover_time(
    domain: Domain, initial_state_actions: NDArray[np.intp]
) -> tuple[int | None, bool]:
    """Return the minimum cover time, and whether the search was complete.

    A vertex on a cycle of c edges reaches in t + c edges all that it reaches in t. So one
    breadth-first search over lengths modulo c finds when the reached set is the whole graph.
    """
    edges, outcomes = (domain.graph.indptr, domain.graph.indices), domain.transitions
    times, edges_searched = [], 0
    for state_action in initial_state_actions:
        sources = outcomes.indices[
            outcomes.indptr[state_action] : outcomes.indptr[state_action + 1]
        ]
        sources = sources.astype(edges[1].dtype)
        cycle_length = 1 + int(
            _compute_walk_lengths(*edges, sources, 1)[0, domain.state_indices[state_action]]
        )
        edges_searched += (1 + cycle_length) * domain.graph.nnz
        if edges_searched > _MAX_EDGES_SEARCHED:
            break
        if cycle_length:
            times.append(
                1 + int(_compute_walk_lengths(*edges, sources, cycle_length).max(axis=1).min())
            )
    return min(times, default=None), edges_searched <= _MAX_EDGES_SEARCHED


@compile_kernel(nogil=True)
def _compute_walk_lengths(
    indptr: NDArray, indices: NDArray, sources: NDArray, modulus: int
) -> NDArray[np.int32]:
    """Return the shortest walk to each state for each length modulo `modulus`, or -1 if none."""
    state_count = len(indptr) - 1
    depth = np.full(modulus * state_count, -1, np.int32)
    queue = np.empty(modulus * state_count, np.int32)
    dequeued, queued = 0, len(sources)
    for index in range(queued):
        queue[index] = sources[index]
        depth[sources[index]] = 0
    while dequeued < queued:
        state, length = queue[dequeued] % state_count, depth[queue[dequeued]] + 1
        dequeued += 1
        for edge in range(indptr[state], indptr[state + 1]):
            vertex = length % modulus * state_count + indices[edge]
            if depth[vertex] < 0:
                depth[vertex] = length
                queue[queued] = vertex
                queued += 1
    return depth.reshape(modulus, state_count)
