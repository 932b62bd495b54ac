"""Copy a world's probabilities and rewards into the kernels' order."""

from typing import NamedTuple

import numpy as np

from traitmap.solvers.kernels.arrays import Floats, Graph, Index, Terms
from traitmap.solvers.kernels.compilation import compile_entry_point
from traitmap.solvers.kernels.graphs import Indices
from traitmap.solvers.kernels.lanes import load, maximum, store
from traitmap.worlds.formulas import OutcomeValues
from traitmap.worlds.world import World

_MAX_MERGE_DISTANCE = 8  # A reward term is merged only with one of this many previous terms.


class _Slots(NamedTuple):
    """The terms of each outcome's value. Slot s of outcome o has the index o * `width` + s."""

    scale: Floats
    formula: Indices
    width: int


def build_terms(world: World, graph: Graph, probabilities: OutcomeValues, is_dense: bool) -> Terms:
    """Return the edges and reward terms of `world`, as a matrix if it is dense and constant."""
    probability, reward = _flatten_slots(probabilities), _flatten_slots(world.reward)
    row_count, no_indices = len(graph.world_state_actions), np.zeros(0, np.uint32)
    is_constant = len(world.formulas) == 1 or not probability.formula.any()
    pattern = graph.world_state_actions, world.outcome_offsets
    successors = graph.state_index, world.next_state
    if is_dense and is_constant:
        matrix = probability.scale
        column_count = len(graph.state_action_offsets) - 1 + graph.has_exits
        if not (len(matrix) == row_count * column_count and _has_full_rows(world, graph)):
            matrix = np.zeros(row_count * column_count)
            _fill_matrix(*pattern, *successors, probability, matrix, column_count)
        offsets = np.arange(0, len(matrix) + 1, column_count, dtype=np.uint32)
        totals = matrix.reshape(row_count, column_count) @ np.ones(column_count)
        edges = offsets, no_indices, no_indices, matrix, no_indices, totals
    else:
        offsets, loop_offsets = np.zeros((2, row_count + 1), np.uint32)
        scale, next_state, formula = _allocate_entries(len(probability.scale))
        entries = scale, next_state, no_indices if is_constant else formula
        states = graph.state_action_offsets, graph.has_self_loops
        _fill_edges(*pattern, *successors, *states, probability, offsets, loop_offsets, *entries)
        count = offsets[-1]
        formula = no_indices if is_constant else formula[:count]
        edges = offsets, loop_offsets, next_state[:count], scale[:count], formula, np.zeros(0)
    offsets, max_scale = np.zeros(row_count + 1, np.uint32), np.zeros(len(world.formulas))
    constants = np.empty(row_count), np.empty(row_count)
    entries = _allocate_entries(len(probability.scale) * reward.width * (len(max_scale) > 1))
    _fill_reward_terms(*pattern, probability, reward, *constants, offsets, *entries, max_scale)
    terms = [array[: offsets[-1]].copy() for array in entries]
    return Terms._make((*edges, *constants, offsets, *terms, max_scale))


def _has_full_rows(world: World, graph: Graph) -> bool:
    """Return whether each state-action lists every state once, in the order of `graph`."""
    states = np.arange(len(world.states), dtype=np.int32)
    return bool(
        len(states) == len(graph.state_action_offsets) - 1 + graph.has_exits
        and len(world.next_state) == len(world.action_indices) * len(states)
        and (graph.state_index == states).all()
        and (np.diff(world.outcome_offsets) == len(states)).all()
        and (world.next_state.reshape(-1, len(states)) == states).all()
    )


def _flatten_slots(values: OutcomeValues) -> _Slots:
    scale, formula = values.stack_terms()
    return _Slots(_flatten_array(scale, float), _flatten_array(formula, np.int32), scale.shape[1])


def _flatten_array(array: np.ndarray, dtype: type) -> np.ndarray:
    """Return one array type, so that a read-only array causes no second compilation."""
    return array.astype(dtype, "C", copy=not array.flags.writeable).ravel()


def _allocate_entries(capacity: int) -> tuple[Floats, Index, Index]:
    return np.empty(capacity), np.empty(capacity, np.uint32), np.empty(capacity, np.uint32)


@compile_entry_point
def _fill_matrix(
    state_actions: Index,
    outcome_offsets: Indices,
    state_index: Index,
    next_state: Indices,
    probability: _Slots,
    matrix: Floats,
    column_count: int,
) -> None:
    for row, state_action in enumerate(state_actions):
        for slot in range(probability.width):
            for outcome in range(
                load(outcome_offsets, state_action), load(outcome_offsets, state_action + 1)
            ):
                index = row * column_count + load(state_index, load(next_state, outcome))
                scale = load(probability.scale, outcome * probability.width + slot)
                store(matrix, index, load(matrix, index) + scale)


@compile_entry_point
def _fill_edges(
    state_actions: Index,
    outcome_offsets: Indices,
    state_index: Index,
    next_state: Indices,
    state_action_offsets: Index,
    has_self_loops: bool,
    probability: _Slots,
    offsets: Index,
    loop_offsets: Index,
    scales: Floats,
    successors: Index,
    formulas: Index,
) -> None:
    """List each state-action's nonzero probability terms, with the self-loops last."""
    count = 0
    for state in range(len(state_action_offsets) - 1):
        for row in range(load(state_action_offsets, state), load(state_action_offsets, state + 1)):
            state_action = load(state_actions, row)
            first, stop = (
                load(outcome_offsets, state_action),
                load(outcome_offsets, state_action + 1),
            )
            for lists_self_loops in range(2):
                store(loop_offsets, row, count)
                for slot in range(probability.width if has_self_loops >= lists_self_loops else 0):
                    for outcome in range(first, stop):
                        successor = load(state_index, load(next_state, outcome))
                        index = outcome * probability.width + slot
                        if (successor == state) == lists_self_loops and load(
                            probability.scale, index
                        ):
                            store(successors, count, successor)
                            store(scales, count, load(probability.scale, index))
                            if len(formulas):
                                store(formulas, count, load(probability.formula, index))
                            count += 1
            store(offsets, row + 1, count)


@compile_entry_point
def _fill_reward_terms(
    state_actions: Index,
    outcome_offsets: Indices,
    probability: _Slots,
    reward: _Slots,
    constants: Floats,
    constant_magnitudes: Floats,
    offsets: Index,
    scales: Floats,
    probability_formulas: Index,
    reward_formulas: Index,
    max_scale: Floats,
) -> None:
    """List the products of each state-action's probability terms and reward terms."""
    count = 0
    for row in range(len(state_actions)):
        state_action = load(state_actions, row)
        first, stop = load(outcome_offsets, state_action), load(outcome_offsets, state_action + 1)
        constant = magnitude = 0.0
        for slot in range(reward.width):
            # A reward that all outcomes share needs one term, with probability 1.
            is_shared, first_index = True, first * reward.width + slot
            if len(max_scale) == reward.width == 1:  # LLVM vectorizes this loop.
                for index in range(first + 1, stop):
                    is_shared &= load(reward.scale, index) == load(reward.scale, first)
            else:
                for index in range(first_index, stop * reward.width, reward.width):
                    is_shared &= load(reward.scale, index) == load(reward.scale, first_index)
                    is_shared &= load(reward.formula, index) == load(reward.formula, first_index)
            first_entry = first * probability.width
            for entry in range(
                first_entry, first_entry + 1 if is_shared else stop * probability.width
            ):
                outcome = entry if probability.width == 1 else entry // probability.width
                index = outcome * reward.width + slot
                scale = load(reward.scale, index) * (
                    1.0 if is_shared else load(probability.scale, entry)
                )
                probability_formula = reward_formula = 0
                if len(max_scale) > 1 and scale != 0:
                    probability_formula = 0 if is_shared else load(probability.formula, entry)
                    reward_formula = load(reward.formula, index)
                if probability_formula == reward_formula == 0:
                    constant, magnitude = constant + scale, magnitude + abs(scale)
                    continue
                # Only terms of one sign merge, so that magnitudes still show cancellation.
                term = max(load(offsets, row), count - _MAX_MERGE_DISTANCE)
                while term < count and not (
                    load(probability_formulas, term) == probability_formula
                    and load(reward_formulas, term) == reward_formula
                    and (load(scales, term) < 0) == (scale < 0)
                ):
                    term += 1
                scale += load(scales, term) if term < count else 0.0
                store(scales, term, scale)
                store(probability_formulas, term, probability_formula)
                store(reward_formulas, term, reward_formula)
                store(
                    max_scale, reward_formula, maximum(abs(scale), load(max_scale, reward_formula))
                )
                count += term == count
        store(constants, row, constant)
        store(constant_magnitudes, row, magnitude)
        store(max_scale, 0, maximum(magnitude, load(max_scale, 0)))
        store(offsets, row + 1, count)
