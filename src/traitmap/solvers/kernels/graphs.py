"""Algorithms on a graph of states in compressed sparse row form.

The kernels allocate nothing, since NumPy's functions take long to compile.
"""

import numpy as np
from numpy.typing import NDArray

from traitmap.solvers.kernels.arrays import Floats, Index
from traitmap.solvers.kernels.compilation import compile_entry_point
from traitmap.solvers.kernels.lanes import load, store

Indices = NDArray[np.int32]


def list_successors(
    outcome_offsets: Indices, next_state: Indices
) -> tuple[Indices, Indices, NDArray[np.intp], bool]:
    """Reduce the outcomes of each state, from `outcome_offsets`, to its distinct successors.

    Returns:
        The offsets and the list of the other nonterminal successors, the states that have a
        terminal one, and whether any state has a self-loop.
    """
    offsets, listed_by, has_exit = np.zeros((3, len(outcome_offsets)), np.int32)
    successors = np.empty(len(next_state), np.int32)
    has_self_loops = _fill_successors(
        outcome_offsets, next_state, offsets, successors, listed_by, has_exit
    )
    return offsets, successors[: offsets[-1]], np.flatnonzero(has_exit), has_self_loops


def reverse_edges(offsets: Indices, successors: Indices) -> tuple[Indices, Indices]:
    """Return the offsets and the list of each state's predecessors."""
    starts, predecessors = np.zeros(len(offsets), np.int32), np.empty_like(successors)
    _fill_predecessors(offsets, successors, starts, predecessors)
    return starts, predecessors


def search_breadth_first(
    offsets: Indices, successors: Indices, *seed_sets: NDArray[np.intp]
) -> tuple[Indices, int]:
    """Search from each of `seed_sets` in turn. Return the visited states, and the most levels."""
    distance, queue = np.zeros((2, len(offsets)), np.int32)
    count = 0
    for seeds in seed_sets:
        count = _extend_search(offsets, successors, seeds, distance, queue, count)
    return queue[:count], int(distance.max())


def find_components(offsets: Indices, successors: Indices) -> tuple[Indices, Indices]:
    """Return each state's strongly connected component, from 1, and its height.

    The height is the number of components on a longest path from the state.
    """
    component, height, *scratch = np.zeros((7, len(offsets)), np.int32)
    _run_tarjan(offsets, successors, component, height, *scratch)
    return component[:-1], height[:-1]


def find_positive_ranges(offsets: Indices, values: Floats) -> NDArray[np.intp]:
    """Return the indices of the ranges, delimited by `offsets`, that have a positive value."""
    indices = np.empty(len(offsets), np.intp)
    return indices[: _fill_positive_ranges(offsets, values, indices)]


def renumber_states(
    order: NDArray[np.intp], action_offsets: Indices, outcome_offsets: Indices, next_state: Indices
) -> tuple[Index, ...]:
    """Return the first four fields of `Graph`, for a world's nonterminal states in `order`."""
    fields = (
        np.zeros(len(order) + 1, np.uint32),
        np.empty(len(outcome_offsets) - 1, np.uint32),
        np.full(len(action_offsets) - 1, len(order), np.uint32),
        np.empty(len(outcome_offsets) - 1, np.uint32),
    )
    _fill_renumbered(order, action_offsets, outcome_offsets, next_state, *fields)
    return fields


@compile_entry_point
def _fill_positive_ranges(offsets: Indices, values: Floats, indices: NDArray[np.intp]) -> int:
    count = 0
    for index in range(len(offsets) - 1):
        is_positive = False
        for position in range(load(offsets, index), load(offsets, index + 1)):
            is_positive |= load(values, position) > 0
        store(indices, count, index)
        count += is_positive
    return count


@compile_entry_point
def _fill_renumbered(
    order: NDArray[np.intp],
    action_offsets: Indices,
    outcome_offsets: Indices,
    next_state: Indices,
    new_offsets: Index,
    intended_state: Index,
    state_index: Index,
    state_actions: Index,
) -> None:
    for index in range(len(order)):
        store(state_index, load(order, index), index)
    count = 0
    for index in range(len(order)):
        state = load(order, index)
        for state_action in range(load(action_offsets, state), load(action_offsets, state + 1)):
            successor = load(next_state, load(outcome_offsets, state_action))
            store(intended_state, count, load(state_index, successor))
            store(state_actions, count, state_action)
            count += 1
        store(new_offsets, index + 1, count)


@compile_entry_point
def _fill_successors(
    outcome_offsets: Indices,
    next_state: Indices,
    offsets: Indices,
    successors: Indices,
    listed_by: Indices,
    has_exit: Indices,
) -> bool:
    count, has_self_loops = 0, False
    for state in range(len(offsets) - 1):
        unlisted_count = len(offsets) - 1
        for outcome in range(load(outcome_offsets, state), load(outcome_offsets, state + 1)):
            successor = load(next_state, outcome)
            if load(listed_by, successor) == state + 1:
                continue
            store(listed_by, successor, state + 1)
            if successor == state:
                has_self_loops = True
            elif load(outcome_offsets, successor) == load(outcome_offsets, successor + 1):
                store(has_exit, state, 1)
            else:
                store(successors, count, successor)
                count += 1
            unlisted_count -= 1
            if not unlisted_count:
                break
        store(offsets, state + 1, count)
    return has_self_loops


@compile_entry_point
def _fill_predecessors(
    offsets: Indices, successors: Indices, stops: Indices, predecessors: Indices
) -> None:
    """Fill each state's range from its end, which turns `stops`, initially 0, into the offsets."""
    for successor in successors:
        store(stops, successor, load(stops, successor) + 1)
    for state in range(1, len(stops)):
        store(stops, state, load(stops, state) + load(stops, state - 1))
    for state in range(len(offsets) - 2, -1, -1):
        for edge in range(load(offsets, state), load(offsets, state + 1)):
            successor = load(successors, edge)
            store(stops, successor, load(stops, successor) - 1)
            store(predecessors, load(stops, successor), state)


@compile_entry_point
def _extend_search(
    offsets: Indices,
    successors: Indices,
    seeds: NDArray[np.intp],
    distance: Indices,
    queue: Indices,
    count: int,
) -> int:
    position = count
    for state in seeds:
        if not load(distance, state):
            store(distance, state, 1)
            store(queue, count, state)
            count += 1
    while position < count:
        state = load(queue, position)
        position += 1
        for edge in range(load(offsets, state), load(offsets, state + 1)):
            successor = load(successors, edge)
            if not load(distance, successor):
                store(distance, successor, load(distance, state) + 1)
                store(queue, count, successor)
                count += 1
    return count


@compile_entry_point
def _run_tarjan(
    offsets: Indices,
    successors: Indices,
    component: Indices,
    height: Indices,
    position: Indices,
    low_link: Indices,
    stack: Indices,
    path: Indices,
    next_edge: Indices,
) -> None:
    """Tarjan's algorithm, with each state's `position` on the stack as its index."""
    stack_size = component_count = 0
    for root in range(len(offsets) - 1):
        store(path, 0, root)
        depth = -1 if load(position, root) else 0
        while depth >= 0:
            state = load(path, depth)
            if not load(position, state):
                stack_size += 1
                store(stack, stack_size, state)
                store(position, state, stack_size)
                store(low_link, state, stack_size)
                store(next_edge, state, load(offsets, state))
            edge, stop = load(next_edge, state), load(offsets, state + 1)
            while edge < stop and load(position, load(successors, edge)):
                successor = load(successors, edge)
                if load(component, successor):
                    store(height, state, max(load(height, state), load(height, successor)))
                elif load(low_link, successor) < load(low_link, state):
                    store(low_link, state, load(low_link, successor))
                edge += 1
            store(next_edge, state, edge)
            if edge < stop:
                depth += 1
                store(path, depth, load(successors, edge))
                continue
            depth -= 1
            if load(low_link, state) == load(position, state):
                component_count, max_height = component_count + 1, 0
                for index in range(load(position, state), stack_size + 1):
                    max_height = max(max_height, load(height, load(stack, index)))
                for index in range(load(position, state), stack_size + 1):
                    store(component, load(stack, index), component_count)
                    store(height, load(stack, index), max_height + 1)
                stack_size = load(position, state) - 1
