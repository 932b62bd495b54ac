"""The compiled entry point: solve blocks of users, and write their outputs."""

import math

import numpy as np
from numpy.typing import NDArray

from traitmap.solvers.kernels.action_values import sum_reward_terms, update_drift
from traitmap.solvers.kernels.arrays import (
    DISCOUNT,
    DRIFT,
    FIRST_RATIO,
    INPUT_CHANGE,
    NO_SCORE,
    PREVIOUS_DISCOUNT,
    RATIONALITY,
    REWARD_SCALE,
    UNCONVERGED,
    Equations,
    Floats,
    Graph,
    Index,
    Outputs,
    Schedule,
    Terms,
    Workspace,
)
from traitmap.solvers.kernels.backward_induction import (
    Backup,
    copy_next_policy,
    count_stationary_states,
    run_backup,
)
from traitmap.solvers.kernels.choice_rule import TIE_TOLERANCE
from traitmap.solvers.kernels.compilation import compile_entry_point, compile_inline
from traitmap.solvers.kernels.lanes import (
    absolute,
    any_lane,
    count_lanes,
    load,
    load_lane,
    maximum,
    store,
    store_lane,
    where,
)
from traitmap.solvers.kernels.policy_iteration import run_policy_iteration
from traitmap.solvers.kernels.references import create_reference

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Each user's rewards are scaled by a power of two to about 2^830, which is exact and delays
# underflow until a value is 1e-540 times as large.
_REWARD_EXPONENT = 830
_MIN_RATIONALITY = 1e-280  # In scaled units: equivalent to 0, but a valid divisor.
_CHUNK_ROWS = 256


@compile_entry_point
def solve_blocks(
    graph_record: Graph,
    terms_record: Terms,
    equations: Equations | None,
    schedule: Schedule,
    workspace_record: Workspace,
    is_warm: bool,
    formulas: Floats,
    traits: Floats,
    users: NDArray[np.intp],
    starts: Index,
    start_probabilities: Floats,
    paths: NDArray[np.int32],
    outputs_record: Outputs,
) -> tuple[int, int]:
    """Solve for `users`, with as many in each block as `workspace` has lanes.

    Args:
        graph_record: The states.
        terms_record: The transitions and rewards.
        equations: The method for the cyclic segments. With None, policy iteration is not compiled.
        schedule: The steps and delays.
        workspace_record: The scratch arrays.
        is_warm: Whether to start from the solution that is left in `workspace`.
        formulas: The formulas' values, with one column per user or one for all.
        traits: The rows that `arrays` names, with one column per user.
        users: Each user's row in `outputs`.
        starts: The start states. Paths begin at the first.
        start_probabilities: The probability of each of `starts`.
        paths: Receives the state-actions of each user's intended path.
        outputs_record: Receives the other results.

    Returns:
        The number of users whose values did not converge, and of those whose values overflowed.
    """
    graph, terms = create_reference(graph_record), create_reference(terms_record)
    workspace, outputs = create_reference(workspace_record), create_reference(outputs_record)
    lane_count, state_count = count_lanes(workspace.value), len(graph.state_action_offsets) - 1
    segment_count = len(graph.segment_is_cyclic) if schedule.infinite_horizon else 0
    buffer_size = (state_count + 1) * (1 if schedule.committed else schedule.max_delay + 1)
    unconverged_count = overflow_count = 0
    for block_start in range(0, len(users), lane_count):
        was_noisy = any_lane(load(workspace.traits, RATIONALITY) < math.inf)
        _load_block(terms, workspace, formulas, traits, block_start, is_warm)
        is_noisy = any_lane(load(workspace.traits, RATIONALITY) < math.inf)
        is_warm &= is_noisy == was_noisy  # Each stores its policy in another array.
        if schedule.step_count:  # The steps overwrite the stationary values.
            store(workspace.scalars, INPUT_CHANGE, math.inf)
        may_bound = len(workspace.bound) > 0 and not is_noisy
        for row in range(0 if schedule.infinite_horizon else buffer_size):
            store(workspace.value, row, 0.0)
            store(workspace.magnitude, row, 0.0)
        source = stationary_count = 0
        for index in range(segment_count + schedule.step_count):
            if load(workspace.cancelled, 0):
                return 0, 0
            if index < segment_count:
                first, stop = (
                    load(graph.segment_offsets, index),
                    load(graph.segment_offsets, index + 1),
                )
                is_cyclic = load(graph.segment_is_cyclic, index) > 0
                # Updating the drift reads every state, which pays only for a large component.
                is_bounded = may_bound and is_cyclic and 4 * (stop - first) >= state_count
                if equations is not None and is_cyclic:
                    method = create_reference(equations)
                    run_policy_iteration(
                        graph, terms, method, workspace, first, stop, is_warm, is_bounded
                    )
                if is_cyclic and schedule.step_count:
                    continue
                stage = -1 if schedule.step_count else 0
                is_bounded &= schedule.score == NO_SCORE
                has_loops = graph.has_self_loops and not is_cyclic
                backup = Backup(first, stop, 0, 0, DISCOUNT, 1, stage, is_bounded, has_loops)
            else:
                step = segment_count + schedule.step_count - 1 - index
                backup = _describe_step(
                    graph, schedule, step, stationary_count, source, buffer_size, may_bound
                )
            if backup.is_bounded:
                update_drift(graph, workspace, source)
            run_backup(graph, terms, schedule, workspace, backup)
            source = backup.target
            if schedule.time_indexed and not schedule.committed:
                copy_next_policy(graph, workspace, backup.stage, stationary_count)
                stationary_count = count_stationary_states(graph, workspace, backup)
        is_warm = True
        store(workspace.scalars, PREVIOUS_DISCOUNT, load(workspace.traits, DISCOUNT))

        user_count = min(lane_count, len(users) - block_start)
        for lane in range(user_count):
            user, total = load(users, block_start + lane), 0.0
            for start in range(len(starts)):
                value = load_lane(workspace.value, source + load(starts, start), lane)
                total += load(start_probabilities, start) * value
            total /= load_lane(workspace.scalars, REWARD_SCALE, lane)
            store(outputs.start_values, user, total)
            overflow_count += not abs(total) < math.inf
            path = paths[block_start + lane]
            _trace_path(graph, schedule, workspace, load(starts, 0), lane, path, outputs, user)
            if load_lane(workspace.scalars, UNCONVERGED, lane) > 0:
                store(outputs.path_lengths, user, -1)
                unconverged_count += 1
        _copy_outputs(graph, schedule, workspace, source, outputs, users, block_start, user_count)
    return unconverged_count, overflow_count


@compile_inline
def _load_block(
    terms: Terms,
    workspace: Workspace,
    formulas: Floats,
    traits: Floats,
    block_start: int,
    is_warm: bool,
) -> None:
    """Copy one block's inputs to `workspace`. The last user is repeated to fill the lanes."""
    old_rationality = load(workspace.traits, RATIONALITY)
    old_scale, old_discount = (
        load(workspace.scalars, REWARD_SCALE),
        load(workspace.traits, DISCOUNT),
    )
    for lane in range(count_lanes(workspace.value)):
        user, max_reward, max_change = min(block_start + lane, traits.shape[1] - 1), 0.0, 0.0
        for row in range(len(formulas)):
            value = formulas[row, min(user, formulas.shape[1] - 1)]
            difference = value - load_lane(workspace.formulas, row, lane)
            max_change = maximum(abs(difference / value), max_change)  # NaN is ignored.
            store_lane(workspace.formulas, row, lane, value)
            reward = abs(value) * load(terms.max_term_scale, row)
            max_reward = maximum(reward, max_reward)
        scale = math.ldexp(1.0, min(_REWARD_EXPONENT - math.frexp(max_reward)[1], 1023))
        store_lane(workspace.scalars, REWARD_SCALE, lane, scale)
        store_lane(workspace.scalars, INPUT_CHANGE, lane, max_change)
        for row in range(len(traits)):
            store_lane(workspace.traits, row, lane, traits[row, user])
    reward_scale = load(workspace.scalars, REWARD_SCALE)
    rationality = load(workspace.traits, RATIONALITY) / reward_scale
    store(workspace.traits, RATIONALITY, maximum(rationality, _MIN_RATIONALITY))
    store(workspace.scalars, UNCONVERGED, 0.0)
    discount = load(workspace.traits, DISCOUNT)
    change = absolute(discount - old_discount) / (discount * (1.0 - discount))
    change = maximum(change, load(workspace.scalars, INPUT_CHANGE))
    change = where(rationality < math.inf, math.inf, change)
    change = where(old_rationality < math.inf, math.inf, change)
    store(workspace.scalars, INPUT_CHANGE, where(reward_scale == old_scale, change, math.inf))
    for state_action in range(len(workspace.reward)):
        total, magnitude = sum_reward_terms(terms, workspace.formulas, reward_scale, state_action)
        store(workspace.reward, state_action, total)
        store(workspace.reward_magnitude, state_action, magnitude)
    if len(terms.probability_formula) or not is_warm:
        store(workspace.scalars, DRIFT, 0.0)
        for state_action in range(len(workspace.bound)):
            store(workspace.bound, state_action, 0.0)
        for state in range(len(workspace.reference)):
            store(workspace.reference, state, 0.0)
            if not is_warm:
                store(workspace.best_action, state, 0)
                store(workspace.value, state, 0.0)
                store(workspace.magnitude, state, 0.0)


@compile_inline
def _describe_step(
    graph: Graph,
    schedule: Schedule,
    step: int,
    first: int,
    source: int,
    buffer_size: int,
    may_bound: bool,
) -> Backup:
    """Return the backup for `step` from the state `first`, which reads values at row `source`."""
    stop, target = len(graph.state_action_offsets) - 1, buffer_size - source
    stage = step if step < schedule.stage_count else -1
    if schedule.by_height:  # After `step` steps, no state is higher than this.
        stop = load(graph.height_offsets, schedule.step_count - step)
        if schedule.sophisticated:  # Its policy does not depend on the step, so one pass suffices.
            first = load(graph.height_offsets, schedule.step_count - step - 1)
            target, stage = source, 0
    delay = min(step, schedule.max_delay)
    ratio_row = FIRST_RATIO + (delay if schedule.committed else 0)
    delay_count = 1 if schedule.committed else delay + 1
    is_bounded = may_bound and (stage < 0 or schedule.score == NO_SCORE)
    return Backup(first, stop, source, target, ratio_row, delay_count, stage, is_bounded, False)


@compile_inline
def _trace_path(
    graph: Graph,
    schedule: Schedule,
    workspace: Workspace,
    start: int,
    lane: int,
    path: NDArray[np.int32],
    outputs: Outputs,
    user: int,
) -> None:
    """Record one user's intended path, its hash, and the action gaps along it."""
    state_count, action_gaps = len(graph.state_action_offsets) - 1, outputs.action_gaps
    state, path_hash, slot_count = start, _HASH_MULTIPLIER, action_gaps.shape[1]
    length = gap_count = 0
    while state < state_count and length < len(path) and not load(workspace.marked, state):
        store(workspace.marked, state, not schedule.time_indexed)
        stage = min(length, schedule.stage_count - 1)
        offset = load(graph.state_action_offsets, state)
        chosen = offset + int(load_lane(workspace.greedy_action, stage * state_count + state, lane))
        stop = load(graph.state_action_offsets, state + 1) if len(action_gaps) else offset
        for state_action in range(offset, stop):
            if state_action != chosen:
                row, slot = stage * len(graph.intended_state) + state_action, gap_count % slot_count
                action_gap = load_lane(workspace.score, row, lane)
                if gap_count >= slot_count:  # An exact tie must not mask another gap in its slot.
                    min_gap = min(action_gap, action_gaps[user, slot])
                    max_gap = max(action_gap, action_gaps[user, slot])
                    action_gap = min_gap if min_gap > 2 * TIE_TOLERANCE else max_gap
                action_gaps[user, slot] = action_gap
                gap_count += 1
        store(path, length, chosen)
        path_hash = (path_hash ^ (path_hash >> np.uint64(32))) + np.uint64(chosen)
        path_hash *= _HASH_MULTIPLIER
        state, length = load(graph.intended_state, chosen), length + 1
    for slot in range(gap_count, slot_count if len(action_gaps) else 0):
        action_gaps[user, slot] = 1.0
    store(outputs.path_hashes, user, path_hash)
    store(outputs.path_lengths, user, length)
    state = start
    for step in range(length):
        store(workspace.marked, state, 0)
        state = load(graph.intended_state, load(path, step))
        store(path, step, load(graph.world_state_actions, load(path, step)))


@compile_inline
def _copy_outputs(
    graph: Graph,
    schedule: Schedule,
    workspace: Workspace,
    source: int,
    outputs: Outputs,
    users: NDArray[np.intp],
    block_start: int,
    user_count: int,
) -> None:
    """Write the block's requested arrays, in chunks whose rows stay cached for all its users."""
    state_count, state_action_count = len(graph.state_action_offsets) - 1, len(graph.intended_state)
    world_state_count = len(graph.state_index) if len(outputs.values) else 0
    for chunk in range(0, world_state_count, _CHUNK_ROWS):
        for lane in range(user_count):
            values = outputs.values[load(users, block_start + lane)]
            scale = 1 / load_lane(workspace.scalars, REWARD_SCALE, lane)
            for state in range(chunk, min(chunk + _CHUNK_ROWS, world_state_count)):
                row = source + load(graph.state_index, state)
                store(values, state, load_lane(workspace.value, row, lane) * scale)
    world_state_count = len(graph.state_index) if len(outputs.greedy_policy) else 0
    score_count = state_action_count if len(outputs.scores) else 0
    for stage in range(schedule.stage_count):
        for chunk in range(0, world_state_count, _CHUNK_ROWS):
            for lane in range(user_count):
                policy = outputs.greedy_policy[load(users, block_start + lane), stage]
                for state in range(chunk, min(chunk + _CHUNK_ROWS, world_state_count)):
                    index, chosen = load(graph.state_index, state), -1
                    if index < state_count:
                        offset = load(graph.state_action_offsets, index)
                        row = stage * state_count + index
                        chosen = load(graph.world_state_actions, offset)
                        chosen += int(load_lane(workspace.greedy_action, row, lane))
                    store(policy, state, chosen)
        for chunk in range(0, score_count, _CHUNK_ROWS):
            for lane in range(user_count):
                scores = outputs.scores[load(users, block_start + lane), stage]
                for index in range(chunk, min(chunk + _CHUNK_ROWS, score_count)):
                    score = load_lane(workspace.score, stage * score_count + index, lane)
                    store(scores, load(graph.world_state_actions, index), score)
