"""The distinct histories of a log with hidden state variables, and the forward filter over them.

A *node* is a history since the last known state, and an *entry* is one of its candidate states.
With b the belief over a node's entries, π the policy and P the true transition probabilities, the
action a has probability Σ_s b(s) π(a | s), and the next node's belief is proportional to
Σ_s b(s) π(a | s) P(s' | s, a) on the states s' that match the logged variables.
"""

from typing import NamedTuple

import numpy as np

from traitmap.compiling import compile_kernel

_POINTS_PER_CHUNK = 64
_MIN_WEIGHT = 1e-200  # Keeps a belief defined where a point gives the history probability 0.


class BeliefTree(NamedTuple):
    """Nodes, in which a parent precedes its children. Entries are counted within their node.

    Attributes:
        parent: Each node's parent, or -1 if the previous state is known or there is none.
        parent_cell: The cell that was chosen at the parent.
        entry_offsets: The range of each node's entries.
        prior: Each entry's probability, which applies in a node without edges.
        edge_offsets: The range of each node's incoming edges.
        edge_source: The parent's entry.
        edge_policy: The row of the policy table for the action at that entry.
        edge_transition: The row of the table of transition probabilities.
        edge_target: The node's entry.
        term_offsets: The range of each cell's terms b(s) π(a | s).
        term_entry: The entry of each term.
        term_policy: Its row of the policy table.
    """

    parent: np.ndarray
    parent_cell: np.ndarray
    entry_offsets: np.ndarray
    prior: np.ndarray
    edge_offsets: np.ndarray
    edge_source: np.ndarray
    edge_policy: np.ndarray
    edge_transition: np.ndarray
    edge_target: np.ndarray
    term_offsets: np.ndarray
    term_entry: np.ndarray
    term_policy: np.ndarray


def run_forward_filter(
    tree: BeliefTree,
    policy: np.ndarray,
    transitions: np.ndarray,
    node: np.ndarray,
    term_ranges: tuple[np.ndarray, np.ndarray],
    with_variables: bool = False,
) -> np.ndarray:
    """Return sums of terms, with shape (sums, points).

    Args:
        tree: The histories.
        policy: π, with shape (rows, points).
        transitions: P, with shape (rows, points).
        node: The node of each sum, in ascending order.
        term_ranges: The first term of each sum, and the one after its last.
        with_variables: Whether to multiply by the probability of the node's logged variables.
    """
    is_needed, level = np.zeros(len(tree.parent), bool), node
    while len(level):
        is_needed[level] = True
        level = tree.parent[level]
        level = level[(level >= 0) & ~is_needed[level]]
    nodes = np.flatnonzero(is_needed)
    sizes = tree.entry_offsets[nodes + 1] - tree.entry_offsets[nodes]
    first_rows = np.concatenate([[0], sizes.cumsum()])
    parent_rows = first_rows[nodes.searchsorted(tree.parent[nodes])]
    sums = np.empty((len(node), policy.shape[1]), np.float32)
    requests = node.searchsorted(nodes), node.searchsorted(nodes, "right"), *term_ranges
    rows = nodes, first_rows, parent_rows
    _filter_nodes(tree, policy, transitions, rows, requests, with_variables, sums)
    return sums


@compile_kernel(nogil=True, error_model="numpy")
def _filter_nodes(
    tree: BeliefTree,
    policy: np.ndarray,
    transitions: np.ndarray,
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    requests: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    with_variables: bool,
    sums: np.ndarray,
) -> None:
    nodes, first_rows, parent_rows = rows
    first_sums, sum_stops, term_starts, term_stops = requests
    beliefs = np.empty((first_rows[-1], _POINTS_PER_CHUNK))
    factor, total = np.empty(_POINTS_PER_CHUNK), np.empty(_POINTS_PER_CHUNK)
    for start in range(0, policy.shape[1], _POINTS_PER_CHUNK):
        width = min(_POINTS_PER_CHUNK, policy.shape[1] - start)
        for index, node in enumerate(nodes):
            first, stop, source = first_rows[index], first_rows[index + 1], parent_rows[index]
            has_edges = tree.edge_offsets[node] < tree.edge_offsets[node + 1]
            for row in range(first, stop):
                prior = tree.prior[tree.entry_offsets[node] + row - first]
                beliefs[row, :] = _MIN_WEIGHT if has_edges else prior
            for edge in range(tree.edge_offsets[node], tree.edge_offsets[node + 1]):
                target = beliefs[first + tree.edge_target[edge]]
                transition = transitions[tree.edge_transition[edge], start:]
                if tree.parent[node] < 0:
                    for point in range(width):
                        target[point] += transition[point]
                else:
                    belief = beliefs[source + tree.edge_source[edge]]
                    choice = policy[tree.edge_policy[edge], start:]
                    for point in range(width):
                        target[point] += belief[point] * choice[point] * transition[point]
            factor[:] = 0
            for row in range(first, stop):
                for point in range(width):
                    factor[point] += beliefs[row, point]
            for point in range(width):
                total[point] = 1 / factor[point]
            for row in range(first, stop):
                for point in range(width):
                    beliefs[row, point] *= total[point]
            if not with_variables:
                factor[:] = 1
            elif tree.parent[node] >= 0:
                cell = tree.parent_cell[node]
                terms = tree.term_offsets[cell], tree.term_offsets[cell + 1]
                _sum_terms(tree, terms, beliefs, source, policy, start, width, total)
                for point in range(width):
                    factor[point] /= total[point]
            for output in range(first_sums[index], sum_stops[index]):
                terms = term_starts[output], term_stops[output]
                _sum_terms(tree, terms, beliefs, first, policy, start, width, total)
                result = sums[output, start:]
                for point in range(width):
                    result[point] = total[point] * factor[point]


@compile_kernel(inline="always")
def _sum_terms(
    tree: BeliefTree,
    terms: tuple[int, int],
    beliefs: np.ndarray,
    first_row: int,
    policy: np.ndarray,
    start: int,
    width: int,
    total: np.ndarray,
) -> None:
    total[:] = _MIN_WEIGHT
    for term in range(terms[0], terms[1]):
        belief = beliefs[first_row + tree.term_entry[term]]
        choice = policy[tree.term_policy[term], start:]
        for point in range(width):
            total[point] += belief[point] * choice[point]
