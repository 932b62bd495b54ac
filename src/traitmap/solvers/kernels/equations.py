"""The equations of a policy's values in one strongly connected component: V = b + γ P V.

Each equation is stored as weights on other states and an exit probability (1 - γ, plus the weight
on states outside the component), which sum to its pivot. As in the method of Grassmann, Taksar and
Heyman, weights are never subtracted, so a value of 1e-40 keeps its precision beside one of 1e8.
"""

import math
from typing import NamedTuple

from traitmap.solvers.kernels.action_values import load_probability, load_reward
from traitmap.solvers.kernels.arithmetic import add_scaled_rows
from traitmap.solvers.kernels.arrays import (
    DISCOUNT,
    RATIONALITY,
    Equations,
    Flags,
    Floats,
    Graph,
    Index,
    Terms,
    Workspace,
)
from traitmap.solvers.kernels.compilation import (
    compile_inline,
    compile_reduction,
    compile_subroutine,
)
from traitmap.solvers.kernels.lanes import (
    Lanes,
    absolute,
    any_lane,
    count_lanes,
    get_first_lane,
    load,
    splat,
    store,
    where,
)


class Rows(NamedTuple):
    """The equations of one component, without their constants.

    If all lanes take the same action, a row for sweeps is *shared*: each weight is the row's
    `factor` times a probability that is stored as in `Terms`, in a fraction of the memory.
    """

    first: int
    stop: int
    state: Index
    row_start: Index
    row_stop: Index
    column: Index
    weight: Floats
    is_shared: Flags
    factor: Floats
    probability_scale: Floats
    probability_formula: Index
    formulas: Floats
    relaxation: Floats
    chunk_count: int
    is_dense: bool  # Whether each row has one entry per state, in order.


@compile_subroutine
def build_equations(
    graph: Graph, terms: Terms, equations: Equations, workspace: Workspace, rows: Rows, pack: bool
) -> None:
    """Rebuild the stale equations of the current policy; with `pack`, all, and contiguously."""
    discount, entries = load(workspace.traits, DISCOUNT), workspace.row
    noisy = any_lane(load(workspace.traits, RATIONALITY) < math.inf)
    first, stop, column = rows.first, rows.stop, rows.column
    packed_start = load(equations.upper_offsets, len(equations.state))
    packed_start += load(equations.upper_offsets, first)
    for position in range(stop - first):
        row = stop - 1 - position if equations.is_direct else first + position
        state = load(equations.state, row)
        lower_start = lower_stop = 0
        if equations.is_direct:
            lower_start = load(equations.lower_offsets, row)
            lower_stop = load(equations.lower_offsets, row + 1)
        is_stale = load(workspace.stale, state)
        for index in range(lower_start, lower_start if is_stale else lower_stop):
            is_stale |= load(workspace.stale, load(equations.state, load(equations.lower, index)))
        if not (is_stale or pack):
            continue
        store(workspace.stale, state, 1)
        start = end = packed_start if pack else load(equations.upper_offsets, row)

        action, offset = load(workspace.action, state), load(graph.state_action_offsets, state)
        is_uniform = not (noisy or any_lane(absolute(action - get_first_lane(action)) > 0.0))
        state_action = offset + int(get_first_lane(action))
        if count_lanes(entries) > 1 and is_uniform and not equations.is_direct:
            edge_count = load(terms.self_loop_offsets, state_action) if not rows.is_dense else 0
            edge_count -= load(terms.edge_offsets, state_action)
            capacity = load(equations.upper_offsets, row + 1) - load(equations.upper_offsets, row)
            if edge_count <= capacity:
                packed_start = _build_shared_row(
                    graph, terms, equations, workspace, rows, state, state_action, start
                )
                continue

        constant = load(workspace.entropy_cost, state) if noisy else splat(0.0, discount)
        constant_magnitude, exit_probability = absolute(constant), 1.0 - discount
        for state_action in range(offset, load(graph.state_action_offsets, state + 1)):
            probability = (
                load(workspace.policy, state_action)
                if noisy
                else where(action == state_action - offset, 1.0, 0.0)
            )
            if not any_lane(probability > 0.0):
                continue
            reward, reward_magnitude = load_reward(terms, workspace, state_action)
            constant += probability * reward
            constant_magnitude += probability * reward_magnitude
            probability *= discount
            edge = load(terms.edge_offsets, state_action)
            if len(terms.total_probability):
                add_scaled_rows(entries, 0, probability, terms.probability_scale, edge, stop)
                if graph.has_exits:
                    exit_probability += probability * load(terms.probability_scale, edge + stop)
                continue
            while edge < load(terms.self_loop_offsets, state_action):
                successor = load(terms.next_state, edge)
                weight = probability * load_probability(terms, workspace.formulas, edge, True)
                edge += 1
                if successor < first or successor >= stop:
                    constant += weight * load(workspace.value, successor)
                    constant_magnitude += weight * load(workspace.magnitude, successor)
                    exit_probability += weight
                    continue
                store(entries, successor, load(entries, successor) + weight)
                if not (equations.is_direct or load(workspace.marked, successor)):
                    store(workspace.marked, successor, 1)
                    store(column, end, successor)
                    end += 1

        for index in range(lower_start, lower_stop):
            lower_row = load(equations.lower, index)
            lower_state = load(equations.state, lower_row)
            factor = load(entries, lower_state)
            if not any_lane(absolute(factor) > 0.0):
                continue
            store(entries, lower_state, 0.0)
            constant += factor * load(workspace.constant, lower_row)
            constant_magnitude += factor * load(workspace.constant_magnitude, lower_row)
            exit_probability += factor * load(workspace.exit_probability, lower_row)
            for entry in range(load(rows.row_start, lower_row), load(rows.row_stop, lower_row)):
                successor = load(column, entry)
                weight = factor * load(rows.weight, entry)
                store(entries, successor, load(entries, successor) + weight)
        store(entries, state, 0.0)

        pivot, earlier_weight = exit_probability, splat(0.0, discount)
        if equations.is_direct:
            for entry in range(start, load(equations.upper_offsets, row + 1)):
                successor = load(equations.upper, entry)
                pivot += load(entries, successor)
                store(column, end, successor)
                end += any_lane(absolute(load(entries, successor)) > 0.0)
        elif rows.is_dense:
            pivot += _sum_rows(entries, stop)
        else:
            for entry in range(start, end):
                successor = load(column, entry)
                pivot += load(entries, successor)
                earlier_weight += load(entries, successor) * (1.0 if successor < state else 0.0)
                store(workspace.marked, successor, 0)
        scale = 1.0 / pivot
        while end < start + equations.min_row_length:
            store(column, end, state)
            end += 1
        if equations.is_relaxed:
            later_weight = pivot - exit_probability - earlier_weight
            store(rows.relaxation, row, _estimate_relaxation(earlier_weight, later_weight, scale))
        for entry in range(start, end):
            store(rows.weight, entry, load(entries, load(column, entry)) * scale)
            store(entries, load(column, entry), 0.0)
        for successor in range(stop if rows.is_dense else 0):
            store(rows.weight, start + successor, load(entries, successor) * scale)
            store(entries, successor, 0.0)
        store(rows.is_shared, row, 0)
        _store_row(
            workspace, row, start, end, constant, constant_magnitude, exit_probability, scale
        )
        packed_start = end


@compile_inline
def _build_shared_row(
    graph: Graph,
    terms: Terms,
    equations: Equations,
    workspace: Workspace,
    rows: Rows,
    state: int,
    state_action: int,
    start: int,
) -> int:
    """Make `state_action` the equation of `state`, from entry `start`. Return the next entry."""
    discount = load(workspace.traits, DISCOUNT)
    constant, constant_magnitude = load_reward(terms, workspace, state_action)
    edge, end = load(terms.edge_offsets, state_action), start
    inside = outside = earlier = splat(0.0, discount)
    if rows.is_dense:  # The row is read in place.
        start = end = edge
        outside += load(terms.probability_scale, edge + rows.stop) if graph.has_exits else 0.0
        inside += load(terms.total_probability, state_action) - outside
        inside -= load(terms.probability_scale, edge + state)
    while not rows.is_dense and edge < load(terms.self_loop_offsets, state_action):
        successor = load(terms.next_state, edge)
        probability = load_probability(terms, workspace.formulas, edge, True)
        if successor < rows.first or successor >= rows.stop:
            constant += discount * probability * load(workspace.value, successor)
            constant_magnitude += discount * probability * load(workspace.magnitude, successor)
            outside += probability
        else:
            inside += probability
            earlier += probability * (1.0 if successor < state else 0.0)
            store(rows.column, end, successor)
            store(rows.probability_scale, end, load(terms.probability_scale, edge))
            if len(rows.probability_formula):
                store(rows.probability_formula, end, load(terms.probability_formula, edge))
            end += 1
        edge += 1
    while end < start + equations.min_row_length:
        store(rows.column, end, state)
        store(rows.probability_scale, end, 0.0)
        if len(rows.probability_formula):
            store(rows.probability_formula, end, 0)
        end += 1
    exit_probability = (1.0 - discount) + discount * outside
    scale = 1.0 / (exit_probability + discount * inside)
    store(rows.is_shared, state, 1)
    store(rows.factor, state, discount * scale)
    store(rows.relaxation, state, _estimate_relaxation(earlier, inside - earlier, discount * scale))
    _store_row(workspace, state, start, end, constant, constant_magnitude, exit_probability, scale)
    return end


@compile_inline
def _estimate_relaxation(earlier_weight: Lanes, later_weight: Lanes, scale: Lanes) -> Lanes:
    """Return ω - 1. On a line of such states, ω = 2 / (1 + √(1 - 4x)) is optimal."""
    x = earlier_weight * scale * (later_weight * scale)
    return x * (1.0 + x * (2.0 + x * (5.0 + x * (14.0 + x * 42.0))))


@compile_inline
def _store_row(
    workspace: Workspace,
    row: int,
    start: int,
    end: int,
    constant: Lanes,
    constant_magnitude: Lanes,
    exit_probability: Lanes,
    scale: Lanes,
) -> None:
    store(workspace.row_start, row, start)
    store(workspace.row_stop, row, end)
    store(workspace.constant, row, constant * scale)
    store(workspace.constant_magnitude, row, constant_magnitude * scale)
    store(workspace.exit_probability, row, exit_probability * scale)


@compile_reduction
def _sum_rows(array: Floats, count: int) -> Lanes:
    total = splat(0.0, array)
    for index in range(count):
        total += load(array, index)
    return total
