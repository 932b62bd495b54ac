"""One step of backward induction for naive, sophisticated and committed planners.

Values are indexed by the step t and by the delay d since the step at which they are evaluated:

    Q[t, d] = r + ρ(d) P V[t + 1, d + 1],      ρ(d) = weight(d + 1) / weight(d)

A naive agent expects the self at (t, d) to choose by Q[t, d]; a sophisticated one knows that it
will choose by Q[t, 0]. Both act by Q[t, 0]. A committed agent acts by Q[t, t].

States follow their successors, so a step that overwrites its own input solves an acyclic segment.
"""

import math
from typing import NamedTuple

from traitmap.solvers.kernels.action_values import (
    CONSTANTS,
    FORMULAS,
    GENERAL,
    compute_action_values,
    load_probability,
    select_variant,
)
from traitmap.solvers.kernels.arrays import (
    ACTION_GAP,
    LOG_PROBABILITY,
    NO_SCORE,
    RATIONALITY,
    REWARD_SCALE,
    Floats,
    Graph,
    Schedule,
    Terms,
    Workspace,
)
from traitmap.solvers.kernels.choice_rule import (
    TIE_TOLERANCE,
    apply_choice_rule,
    compute_expectation,
    select_greedy_action,
)
from traitmap.solvers.kernels.compilation import compile_inline, compile_subroutine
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

_MAX_NEWTON_STEPS = 100
_NEWTON_TOLERANCE = 1e-14


class Backup(NamedTuple):
    """One pass over a range of states."""

    first_state: int
    stop_state: int
    source: int  # The first row of `Workspace.value` that is read.
    target: int  # The first row that is written.
    ratio_row: int  # The row of `Workspace.traits` with the discount ratio of the first layer.
    delay_count: int  # The number of layers to compute.
    stage: int  # The stage whose policy is recorded, or -1.
    is_bounded: bool  # Whether actions are eliminated.
    solves_self_loops: bool  # Whether a self-loop leads to the new value instead of the old one.


@compile_subroutine
def run_backup(
    graph: Graph, terms: Terms, schedule: Schedule, workspace: Workspace, backup: Backup
) -> None:
    """Compute the values of the states in `backup`, and record their policy."""
    noisy = any_lane(load(workspace.traits, RATIONALITY) < math.inf)
    has_options = backup.is_bounded or backup.solves_self_loops or backup.delay_count > 1
    variant = select_variant(terms, noisy or has_options or schedule.sophisticated)
    if variant == CONSTANTS:
        _back_up_states(graph, terms, schedule, workspace, backup, CONSTANTS)
    elif variant == FORMULAS:
        _back_up_states(graph, terms, schedule, workspace, backup, FORMULAS)
    else:
        _back_up_states(graph, terms, schedule, workspace, backup, GENERAL)


@compile_inline
def _back_up_states(
    graph: Graph,
    terms: Terms,
    schedule: Schedule,
    workspace: Workspace,
    backup: Backup,
    variant: int,
) -> None:
    rationality, is_general = load(workspace.traits, RATIONALITY), variant == GENERAL
    max_only = not (is_general and (schedule.sophisticated or any_lane(rationality < math.inf)))
    solves_self_loops = is_general and backup.solves_self_loops
    state_count = len(graph.state_action_offsets) - 1
    last_layer = 0 if schedule.committed else schedule.max_delay
    values, magnitudes = workspace.action_value, workspace.action_magnitude
    probabilities, zero = workspace.action_probability, splat(0.0, rationality)
    for state in range(backup.first_state, backup.stop_state):
        offset = load(graph.state_action_offsets, state)
        action_count = load(graph.state_action_offsets, state + 1) - offset
        entropy_cost = zero
        if solves_self_loops:
            store(workspace.value, state, 0.0)
            store(workspace.magnitude, state, 0.0)
        for layer in range(backup.delay_count if is_general else 1):
            ratio = load(workspace.traits, backup.ratio_row + layer)
            source = backup.source + (layer + (layer < last_layer)) * (state_count + 1)
            is_repeated = layer > 0 and layer == last_layer
            value, magnitude, _ = compute_action_values(
                terms,
                workspace,
                state,
                offset,
                action_count,
                source,
                ratio,
                zero,
                variant,
                backup.is_bounded,
                is_repeated,
                False,
            )
            if solves_self_loops:
                value, magnitude = _solve_self_loops(terms, workspace, offset, action_count, ratio)
            recorded = layer == 0 and backup.stage >= 0
            if layer > 0 and schedule.sophisticated:
                value = compute_expectation(probabilities, values, action_count) + entropy_cost
            elif recorded or not max_only:
                greedy = select_greedy_action(values, magnitudes, action_count, value, magnitude)
                if not max_only:
                    value = apply_choice_rule(
                        values, probabilities, action_count, value, greedy, rationality
                    )
                    mean = compute_expectation(probabilities, values, action_count)
                    entropy_cost = where(rationality < math.inf, value - mean, 0.0)
                if recorded:
                    _record_policy(graph, schedule, workspace, backup.stage, state, greedy, value)
            if not max_only:
                magnitude = compute_expectation(probabilities, magnitudes, action_count)
                magnitude += absolute(entropy_cost)
            row = backup.target + layer * (state_count + 1) + state
            store(workspace.value, row, value)
            store(workspace.magnitude, row, magnitude)


@compile_inline
def _solve_self_loops(
    terms: Terms, workspace: Workspace, offset: int, action_count: int, discount: Lanes
) -> tuple[Lanes, Lanes]:
    """Add the self-loops to action values that omit them. Return the maximum and its magnitude.

    With c for the given action values, the state's value V is the root of choice(c - pivot V): the
    largest c / pivot for a greedy user, and from there by Newton's method for a noisy one.
    """
    values, magnitudes = workspace.action_value, workspace.action_magnitude
    pivots, zero = workspace.action_pivot, splat(0.0, discount)
    value, magnitude, best_action = splat(-math.inf, discount), zero, zero
    for action in range(action_count):
        loop_start = load(terms.self_loop_offsets, offset + action)
        pivot = splat(1.0, discount)
        candidate, candidate_magnitude = load(values, action), load(magnitudes, action)
        if loop_start < load(terms.edge_offsets, offset + action + 1):
            move_probability = zero
            for edge in range(load(terms.edge_offsets, offset + action), loop_start):
                move_probability += load_probability(terms, workspace.formulas, edge, True)
            pivot = (1.0 - discount) + discount * move_probability
            scale = 1.0 / pivot
            candidate, candidate_magnitude = candidate * scale, candidate_magnitude * scale
        store(pivots, action, pivot)
        magnitude = where(candidate > value, candidate_magnitude, magnitude)
        best_action = where(candidate > value, action, best_action)
        value = maximum(candidate, value)
    rationality = load(workspace.traits, RATIONALITY)
    advantages, probabilities = workspace.next_value, workspace.action_probability
    for _ in range(_MAX_NEWTON_STEPS if any_lane(rationality < math.inf) else 0):
        max_advantage = splat(-math.inf, discount)
        for action in range(action_count):
            advantage = load(values, action) - load(pivots, action) * value
            store(advantages, action, advantage)
            max_advantage = maximum(advantage, max_advantage)
        gain = apply_choice_rule(
            advantages, probabilities, action_count, max_advantage, best_action, rationality
        )
        gain = where(rationality < math.inf, gain, 0.0)
        entropy_cost = gain - compute_expectation(probabilities, advantages, action_count)
        scale = 1.0 / compute_expectation(probabilities, pivots, action_count)
        mean_magnitude = compute_expectation(probabilities, magnitudes, action_count)
        magnitude = (mean_magnitude + absolute(entropy_cost)) * scale
        value += gain * scale
        if not any_lane(absolute(gain * scale) > _NEWTON_TOLERANCE * magnitude):
            break
    max_value, max_magnitude = splat(-math.inf, discount), zero
    for action in range(action_count):
        loop_weight = 1.0 - load(pivots, action)
        action_value = load(values, action) + loop_weight * value
        action_magnitude = load(magnitudes, action) + loop_weight * magnitude
        store(values, action, action_value)
        store(magnitudes, action, action_magnitude)
        max_magnitude = where(action_value > max_value, action_magnitude, max_magnitude)
        max_value = maximum(action_value, max_value)
    return max_value, max_magnitude


@compile_inline
def _record_policy(
    graph: Graph,
    schedule: Schedule,
    workspace: Workspace,
    stage: int,
    state: int,
    greedy_action: Lanes,
    value: Lanes,
) -> None:
    offsets = graph.state_action_offsets
    store(workspace.greedy_action, stage * (len(offsets) - 1) + state, greedy_action)
    if schedule.score != NO_SCORE:
        row = stage * len(graph.world_state_actions) + load(offsets, state)
        action_count = load(offsets, state + 1) - load(offsets, state)
        _record_scores(workspace, schedule.score, row, action_count, greedy_action, value)


@compile_inline
def count_stationary_states(graph: Graph, workspace: Workspace, backup: Backup) -> int:
    """Return how many leading states `backup` left unchanged, with all that they can reach.

    If the earlier steps apply the same recursion, they do not change these states either.
    """
    layer_size, stop = len(graph.state_action_offsets), backup.stop_state
    for layer in range(backup.delay_count):
        state = backup.first_state
        while state < stop:
            old = backup.source + layer * layer_size + state
            new = backup.target + layer * layer_size + state
            change = absolute(load(workspace.value, new) - load(workspace.value, old))
            change += absolute(load(workspace.magnitude, new) - load(workspace.magnitude, old))
            stop = state if any_lane(change > 0.0) else stop
            state += 1
    for segment in range(len(graph.segment_is_cyclic)):
        if stop < load(graph.segment_offsets, segment + 1):
            is_cyclic = load(graph.segment_is_cyclic, segment)
            return load(graph.segment_offsets, segment) if is_cyclic else stop
    return stop


@compile_inline
def copy_next_policy(graph: Graph, workspace: Workspace, stage: int, stop_state: int) -> None:
    """Give the states before `stop_state` the policy and scores of the stage after `stage`."""
    size = len(graph.state_action_offsets) - 1
    _copy_later_rows(workspace.greedy_action, stage * size, stop_state, size)
    if len(workspace.score):
        size, count = len(graph.world_state_actions), load(graph.state_action_offsets, stop_state)
        _copy_later_rows(workspace.score, stage * size, count, size)


@compile_inline
def _copy_later_rows(array: Floats, first: int, count: int, distance: int) -> None:
    for row in range(first, first + count):
        store(array, row, load(array, row + distance))


@compile_subroutine
def _record_scores(
    workspace: Workspace, kind: int, row: int, action_count: int, greedy_action: Lanes, value: Lanes
) -> None:
    """Record each action's value, log probability or relative action gap, by `kind`."""
    rationality = load(workspace.traits, RATIONALITY)
    greedy_value = greedy_magnitude = splat(0.0, value)
    for action in range(action_count if kind == ACTION_GAP else 0):
        is_greedy = greedy_action == action
        greedy_value = where(is_greedy, load(workspace.action_value, action), greedy_value)
        greedy_magnitude = where(
            is_greedy, load(workspace.action_magnitude, action), greedy_magnitude
        )
    log_action_count = math.log(action_count) if kind == LOG_PROBABILITY else 0.0
    for action in range(action_count):
        action_value = load(workspace.action_value, action)
        if kind == ACTION_GAP:
            magnitude = greedy_magnitude + load(workspace.action_magnitude, action)
            action_gap = where(magnitude > 0.0, (greedy_value - action_value) / magnitude, 0.0)
            score = absolute(action_gap + TIE_TOLERANCE)
        elif kind == LOG_PROBABILITY:
            noisy = rationality * (action_value - value) - log_action_count
            deterministic = where(greedy_action == action, 0.0, -math.inf)
            score = where(rationality < math.inf, noisy, deterministic)
        else:
            score = action_value / load(workspace.scalars, REWARD_SCALE)
        store(workspace.score, row + action, score)
