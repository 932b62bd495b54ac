"""Policy iteration in one strongly connected component, for an exponential discounter.

Convergence is tested on each state's Bellman residual, relative to the magnitude of its value. So
ties cannot cause a cycle, and no heuristic of the evaluation affects the accuracy.
"""

import math
from typing import Any

from traitmap.solvers.kernels.action_values import (
    CONSTANTS,
    FORMULAS,
    GENERAL,
    compute_action_values,
    load_reward,
    select_variant,
    update_drift,
)
from traitmap.solvers.kernels.arithmetic import UNDERFLOW
from traitmap.solvers.kernels.arrays import (
    DISCOUNT,
    INPUT_CHANGE,
    PREVIOUS_DISCOUNT,
    RATIONALITY,
    RELAXATION,
    UNCONVERGED,
    Equations,
    Graph,
    Terms,
    Workspace,
)
from traitmap.solvers.kernels.choice_rule import (
    TIE_TOLERANCE,
    apply_choice_rule,
    compute_expectation,
)
from traitmap.solvers.kernels.compilation import compile_inline, compile_subroutine
from traitmap.solvers.kernels.equations import Rows, build_equations
from traitmap.solvers.kernels.lanes import (
    Lanes,
    absolute,
    any_lane,
    load,
    maximum,
    splat,
    store,
    where,
)
from traitmap.solvers.kernels.references import create_reference
from traitmap.solvers.kernels.sweeps import back_substitute, run_sweeps

_MIN_TOLERANCE = 1e-14
# As a fraction of the tolerance. At 1, gains just below it would cross it one iteration at a time.
_CHANGE_THRESHOLD = 0.2
_ZERO_THRESHOLD = 1e-292  # Sweeps can leave this much of a value that is exactly 0.
# After these iterations, sweeps are plain, and so certain to converge.
_MAX_SHIFTED_ITERATIONS = 20
_MAX_RELAXED_ITERATIONS = 100
_MAX_ACCELERATED_ITERATIONS = 2_000
# Before these iterations, the policy changes too much for acceleration to pay.
_MIN_ACCELERATED_ITERATIONS, _MIN_ACCELERATED_RELAXED_ITERATIONS = 5, 60
_MIN_REVERSED_CHANGES = 0.01  # As a proportion of the states.
_MAX_WARM_START_RANGE = 1e3  # Values that span more than this factor are a poor initial guess,
_MAX_WARM_START_CHANGE = 3e-3  # unless no input has changed by more than this fraction.


@compile_subroutine
def run_policy_iteration(
    graph: Graph,
    terms: Terms,
    equations: Equations,
    workspace: Workspace,
    first: int,
    stop: int,
    is_warm: bool,
    is_bounded: bool,
) -> None:
    """Store the optimal values of the states `first` to `stop`, and flag the unconverged lanes.

    With `is_warm`, `workspace` holds the solution for similar users. With `is_bounded`, actions
    are eliminated.
    """
    discount = load(workspace.traits, DISCOUNT)
    tolerance = maximum(0.5 * TIE_TOLERANCE * (1.0 - discount), _MIN_TOLERANCE)
    is_dense = len(terms.total_probability) > 0 and not equations.is_direct
    rows_record = Rows(
        first,
        stop,
        equations.state,
        workspace.row_start,
        workspace.row_stop,
        workspace.column,
        workspace.weight,
        workspace.is_shared,
        workspace.factor,
        terms.probability_scale if is_dense else workspace.shared_scale,
        workspace.shared_formula,
        workspace.formulas,
        workspace.relaxation,
        equations.chunk_count,
        is_dense,
    )
    rows = create_reference(rows_record)
    if not (is_warm and equations.is_direct):
        _initialize_values(graph, terms, workspace, first, stop, is_warm)
    for state in range(first, stop):
        store(workspace.stale, state, 1)
    unconverged, stale_count, is_slow = splat(1.0, discount), stop - first, False
    store(workspace.scalars, RELAXATION, equations.is_relaxed)
    for iteration in range(equations.max_iterations):
        if iteration == _MAX_RELAXED_ITERATIONS:
            store(workspace.scalars, RELAXATION, 0.0)
        has_policy = is_warm or iteration > 0
        if has_policy and stale_count:
            pack = equations.is_packed and 8 * stale_count > stop - first
            build_equations(graph, terms, equations, workspace, rows, pack)
        if has_policy and equations.is_direct:
            _substitute_values(workspace, rows, stale_count)
        elif has_policy:
            is_slow |= _sweep_values(
                equations, workspace, rows, tolerance, iteration, stale_count, is_slow
            )
        if is_bounded:
            update_drift(graph, workspace, 0)
        # Changes of policy spread far only in the direction of the sweep.
        has_many_changes = stale_count > _MIN_REVERSED_CHANGES * (stop - first)
        is_reversed = equations.is_relaxed and has_many_changes and iteration % 2 > 0
        unconverged, stale_count = _improve_policy(
            graph, terms, workspace, first, stop, is_reversed, tolerance, has_policy, is_bounded
        )
        if not any_lane(unconverged > 0.0) or load(workspace.cancelled, 0):
            break
    store(workspace.scalars, UNCONVERGED, load(workspace.scalars, UNCONVERGED) + unconverged)
    for state in range(first, stop):
        nonzero = load(workspace.magnitude, state) > _ZERO_THRESHOLD
        store(workspace.value, state, where(nonzero, load(workspace.value, state), 0.0))


@compile_inline
def _substitute_values(workspace: Workspace, rows: Rows, stale_count: int) -> None:
    """Evaluate the policy from its eliminated equations, unless it is unchanged."""
    if stale_count:
        back_substitute(rows, workspace.constant, workspace.value)
        back_substitute(rows, workspace.constant_magnitude, workspace.magnitude)
        return
    # The weight of a long path can underflow. Improvement then restores the values one by one.
    for state in range(rows.first, rows.stop):
        magnitude = maximum(
            absolute(load(workspace.value, state)), load(workspace.magnitude, state)
        )
        store(workspace.magnitude, state, magnitude)


@compile_inline
def _sweep_values(
    equations: Equations,
    workspace: Workspace,
    rows: Rows,
    tolerance: Lanes,
    iteration: int,
    stale_count: int,
    is_slow: bool,
) -> bool:
    """Approach the policy's values by sweeps, and return whether they converge slowly."""
    if equations.is_relaxed:
        may_shift, is_due = False, iteration >= _MIN_ACCELERATED_RELAXED_ITERATIONS
    else:
        may_shift = iteration < _MAX_SHIFTED_ITERATIONS and not is_slow
        is_due = iteration >= _MIN_ACCELERATED_ITERATIONS or not stale_count
    is_accelerated = is_slow and is_due and iteration < _MAX_ACCELERATED_ITERATIONS
    is_slow = run_sweeps(workspace, rows, 0.5 * tolerance, stale_count, may_shift, is_accelerated)
    for state in range(rows.first, rows.stop):
        store(workspace.magnitude, state, absolute(load(workspace.value, state)))
    back_substitute(rows, workspace.constant_magnitude, workspace.magnitude)
    return is_slow


@compile_inline
def _initialize_values(
    graph: Graph, terms: Terms, workspace: Workspace, first: int, stop: int, is_warm: bool
) -> None:
    """Start from the value of remaining in the state farthest from a reward, or from the last."""
    discount = load(workspace.traits, DISCOUNT)
    max_reward = splat(-math.inf, discount)
    offset = load(graph.state_action_offsets, stop - 1)
    for state_action in range(offset, load(graph.state_action_offsets, stop)):
        max_reward = maximum(load_reward(terms, workspace, state_action)[0], max_reward)
    shift, kept = max_reward / (1.0 - discount), splat(0.0, discount)
    growth = (discount - load(workspace.scalars, PREVIOUS_DISCOUNT)) / (1.0 - discount)
    if is_warm and not graph.has_exits:
        max_magnitude, negated_min = splat(0.0, discount), splat(-math.inf, discount)
        for state in range(first, stop):
            max_magnitude = maximum(load(workspace.magnitude, state), max_magnitude)
            negated_min = maximum(0.0 - load(workspace.magnitude, state), negated_min)
        kept = where(max_magnitude + _MAX_WARM_START_RANGE * negated_min < 0.0, 1.0, 0.0)
        kept = where(absolute(growth) < 0.5, kept, 0.0)
        shift = where(kept > 0.0, growth * load(workspace.value, stop - 1), shift)
    if is_warm:
        is_close = load(workspace.scalars, INPUT_CHANGE) < _MAX_WARM_START_CHANGE
        # Distant states have the value of remaining. Adding its change keeps their ties exact.
        shift = where(kept > 0.0, shift, where(is_close, shift * growth / (1.0 + growth), shift))
        kept = where(is_close, 1.0, kept)
    for state in range(first, stop):
        value = where(kept > 0.0, load(workspace.value, state), 0.0) + shift
        store(workspace.value, state, value)
        store(workspace.magnitude, state, absolute(value))


@compile_subroutine
def _improve_policy(
    graph: Graph,
    terms: Terms,
    workspace: Workspace,
    first: int,
    stop: int,
    is_reversed: bool,
    tolerance: Lanes,
    has_policy: bool,
    is_bounded: bool,
) -> tuple[Lanes, int]:
    """Improve each state's action. Flag the unconverged lanes, and count the changed equations."""
    noisy = any_lane(load(workspace.traits, RATIONALITY) < math.inf)
    variant = select_variant(terms, noisy or is_bounded)
    states = range(stop - 1, first - 1, -1) if is_reversed else range(first, stop, 1)
    arguments = graph, terms, workspace, states, tolerance, has_policy, is_bounded
    if variant == CONSTANTS:
        return _improve_states(arguments, CONSTANTS)
    if variant == FORMULAS:
        return _improve_states(arguments, FORMULAS)
    return _improve_states(arguments, GENERAL)


@compile_inline
def _improve_states(arguments: tuple[Any, ...], variant: int) -> tuple[Lanes, int]:
    graph, terms, workspace, states, tolerance, has_policy, is_bounded = arguments
    discount, rationality = load(workspace.traits, DISCOUNT), load(workspace.traits, RATIONALITY)
    values, probabilities = workspace.action_value, workspace.action_probability
    noisy = variant == GENERAL and any_lane(rationality < math.inf)
    is_bounded &= variant == GENERAL
    tolerance, underflow = (tolerance, UNDERFLOW) if has_policy else (0.0 * tolerance, 0.0)
    unconverged = increase = splat(0.0, discount)
    stale_count = 0
    for state in states:
        value, offset = load(workspace.value, state), load(graph.state_action_offsets, state)
        action_count = load(graph.state_action_offsets, state + 1) - offset
        new_value, _, best_action = compute_action_values(
            terms,
            workspace,
            state,
            offset,
            action_count,
            0,
            discount,
            increase,
            variant,
            is_bounded,
            False,
            True,
        )
        if noisy:
            new_value = apply_choice_rule(
                values, probabilities, action_count, new_value, best_action, rationality
            )
        gain = new_value - value
        max_gain = tolerance * load(workspace.magnitude, state) + underflow
        unconverged = where(absolute(gain) < max_gain, unconverged, 1.0)
        changed = where(absolute(gain) < _CHANGE_THRESHOLD * max_gain, 0.0, 1.0)
        if noisy:
            is_stale = any_lane(changed > 0.0)
            if is_stale:
                cost = new_value - compute_expectation(probabilities, values, action_count)
                store(workspace.entropy_cost, state, cost)
                for action in range(action_count):
                    store(workspace.policy, offset + action, load(probabilities, action))
        else:
            old_action = load(workspace.action, state)
            best_action = where(changed > 0.0, best_action, old_action)
            store(workspace.action, state, best_action)
            is_stale = any_lane(absolute(best_action - old_action) > 0.0) | (not has_policy)
        store(workspace.stale, state, is_stale)
        stale_count += is_stale
        step = changed * gain
        if is_bounded:  # The new bounds hold for the reference only if no value is below it.
            step = maximum(step, 0.0)
            increase = maximum(step, increase)
        store(workspace.value, state, value + step)
    return unconverged, stale_count
