"""Solve a policy's equations, by back substitution or by Gauss-Seidel sweeps."""

import math
from typing import Any

from traitmap.solvers.kernels.acceleration import accelerate_values
from traitmap.solvers.kernels.action_values import load_probability
from traitmap.solvers.kernels.arithmetic import UNDERFLOW, compute_dot_product
from traitmap.solvers.kernels.arrays import RELAXATION, Floats, Workspace
from traitmap.solvers.kernels.compilation import compile_inline, compile_subroutine
from traitmap.solvers.kernels.equations import Rows
from traitmap.solvers.kernels.lanes import (
    Lanes,
    absolute,
    any_lane,
    count_lanes,
    load,
    maximum,
    splat,
    store,
    where,
)

MAX_CHUNK_COUNT = 62  # The chunks that have not converged are the bits of an integer.

_ALL_CHUNKS = -1
_MIN_CHUNK_ROWS = 128
_SWEEPS_PER_NEW_POLICY = 10
_SWEEPS_PER_STABLE_POLICY = 30
_ACCELERATED_SWEEPS, _SWEEPS_PER_ACCELERATION = 54, 5
_RELAXED_PASS_DEPTH = 5  # The number of sweeps between tests of convergence.
_MIN_SLOW_RATE = 0.5  # The factor by which a sweep shrinks the changes.
_MIN_STATES_PER_CHANGE = 100  # Where the chain mixes quickly, rarer changes cause no further ones.
# A sweep's change is nearly constant if its mean is at least this fraction of its maximum.
_MIN_MEAN_CHANGE = 0.15


@compile_inline
def back_substitute(rows: Rows, constants: Floats, values: Floats) -> None:
    """Back substitution, which on equations without elimination is a Gauss-Seidel sweep."""
    zero = splat(0.0, values)
    _sweep_rows(rows, rows.first, rows.stop, constants, values, zero, zero, False)


@compile_subroutine
def _sweep_rows(
    rows: Rows,
    first: int,
    stop: int,
    constants: Floats,
    values: Floats,
    tolerance: Lanes,
    relaxation: Lanes,
    is_measured: bool,
) -> tuple[Lanes, Lanes, Lanes]:
    """Sweep the rows `first` to `stop`, with this proportion of each row's `relaxation`.

    Returns:
        If `is_measured`, the largest excess of a change over the relative `tolerance`, and without
        relaxation also the sum of the changes and the largest absolute one.
    """
    arguments = rows, first, stop, constants, values, tolerance, relaxation
    if rows.is_dense:  # Each call is inlined, without the branches of the others.
        return _run_sweep(arguments, True, False, True)
    is_relaxed = any_lane(relaxation > 0.0)
    if is_relaxed and is_measured:
        return _run_sweep(arguments, False, True, True)
    if is_relaxed:
        return _run_sweep(arguments, False, True, False)
    if is_measured:
        return _run_sweep(arguments, False, False, True)
    return _run_sweep(arguments, False, False, False)


@compile_inline
def _run_sweep(
    arguments: tuple[Any, ...], is_dense: bool, is_relaxed: bool, is_measured: bool
) -> tuple[Lanes, Lanes, Lanes]:
    rows, first, stop, constants, values, tolerance, relaxation = arguments
    total = max_change = excess = splat(0.0, values)
    for row in range(first, stop):
        value, state = load(constants, row), load(rows.state, row)
        entry, end = load(rows.row_start, row), load(rows.row_stop, row)
        if count_lanes(values) > 1 and load(rows.is_shared, row):
            mean = splat(0.0, values)
            if is_dense:
                mean = compute_dot_product(rows.probability_scale, entry, values, 0, rows.stop)
                mean -= load(rows.probability_scale, entry + state) * load(values, state)
            while entry < end:
                probability = load_probability(rows, rows.formulas, entry, True)
                mean += probability * load(values, load(rows.column, entry))
                entry += 1
            value += load(rows.factor, row) * mean
        else:
            if is_dense:
                value += compute_dot_product(rows.weight, entry, values, 0, rows.stop)
            while entry < end:
                value += load(rows.weight, entry) * load(values, load(rows.column, entry))
                entry += 1
        change = value - load(values, state)
        if is_relaxed:
            value += relaxation * load(rows.relaxation, row) * change
        store(values, state, value)
        if is_measured:
            excess = maximum(absolute(change) - tolerance * absolute(value), excess)
        if is_measured and not is_relaxed:
            total, max_change = total + change, maximum(absolute(change), max_change)
    return excess, total, max_change


@compile_subroutine
def run_sweeps(
    workspace: Workspace,
    rows: Rows,
    tolerance: Lanes,
    stale_count: int,
    may_shift: bool,
    is_accelerated: bool,
) -> bool:
    """Improve the values by Gauss-Seidel sweeps, after the policy changed in `stale_count` states.

    Where the chain mixes quickly, the error soon has a small span, and sweeps shrink its constant
    part only by about γ. With `may_shift`, that part is estimated and removed at once: an error of
    -1 in every state would make a sweep change the values by `response`.

    In a deep world, sweeps are over-relaxed, and less so after each call without progress.
    They skip a chunk of rows if it and its two neighbors have converged.

    Returns:
        Whether the sweeps converge so slowly that `is_accelerated` pays.
    """
    size, zero = rows.stop - rows.first, splat(0.0, tolerance)
    response_total, target, shifted_change = zero, zero, splat(math.inf, tolerance)
    has_shifted, relaxation = False, load(workspace.scalars, RELAXATION)
    pass_depth = _RELAXED_PASS_DEPTH if any_lane(relaxation > 0.0) else 1
    is_stable = stale_count == 0 or (may_shift and _MIN_STATES_PER_CHANGE * stale_count < size)
    sweep_count = _SWEEPS_PER_STABLE_POLICY if is_stable else _SWEEPS_PER_NEW_POLICY
    sweep_count = _ACCELERATED_SWEEPS if is_accelerated else sweep_count
    first_excess, excess, active_chunks = zero, zero, _ALL_CHUNKS
    for sweep in range(0, sweep_count, pass_depth):
        if is_accelerated and sweep % _SWEEPS_PER_ACCELERATION == 0:
            accelerate_values(workspace, rows.first, rows.stop, sweep // _SWEEPS_PER_ACCELERATION)
            active_chunks = _ALL_CHUNKS
        changed_chunks, excess, total, max_change = _sweep_chunks(
            workspace, rows, active_chunks, pass_depth, tolerance, relaxation
        )
        active_chunks = changed_chunks | changed_chunks >> 1 | changed_chunks << 1
        first_excess = first_excess if sweep else excess
        if not changed_chunks or (has_shifted and not any_lane(max_change > target)):
            return False
        if sweep == 0 and not is_stable:  # A policy that may change again needs no exact values.
            target = max_change * (1e-2 if 50 * stale_count > size else 1e-4)
        total = where(absolute(total) > _MIN_MEAN_CHANGE * size * max_change, total, 0.0)
        total = where(max_change < shifted_change, total, 0.0)
        if not (may_shift and any_lane(absolute(total) > 0.0)):
            continue
        if not has_shifted:
            response_total = _compute_response(workspace, rows)
        has_shifted, shift = True, total / response_total
        shifted_change = where(absolute(total) > 0.0, max_change, shifted_change)
        for state in range(rows.first, rows.stop):
            correction = shift * (1.0 - load(workspace.response, state))
            store(workspace.value, state, load(workspace.value, state) + correction)
    store(workspace.scalars, RELAXATION, where(excess > first_excess, 0.5, 1.0) * relaxation)
    return any_lane(excess > first_excess * math.pow(_MIN_SLOW_RATE, sweep_count) + UNDERFLOW)


@compile_inline
def _sweep_chunks(
    workspace: Workspace,
    rows: Rows,
    active_chunks: int,
    pass_depth: int,
    tolerance: Lanes,
    relaxation: Lanes,
) -> tuple[int, Lanes, Lanes, Lanes]:
    """Sweep `active_chunks` `pass_depth` times, each one chunk behind the last, while it is cached.

    Returns:
        The chunks that the last sweep changed, and its results of `_sweep_rows`.
    """
    size = max((rows.stop - rows.first) // rows.chunk_count + 1, _MIN_CHUNK_ROWS)
    constants, values = workspace.constant, workspace.value
    max_excess = total_change = max_change = splat(0.0, values)
    changed_chunks, chunk_count = 0, (rows.stop - rows.first + size - 1) // size
    for lead in range(chunk_count + pass_depth - 1):
        for lag in range(pass_depth):
            chunk = lead - lag
            if not (0 <= chunk < chunk_count and active_chunks >> chunk & 1):
                continue
            first, is_last = rows.first + chunk * size, lag == pass_depth - 1
            stop = min(first + size, rows.stop)
            excess, total, change = _sweep_rows(
                rows, first, stop, constants, values, tolerance, relaxation, is_last
            )
            total_change += total
            max_excess, max_change = maximum(excess, max_excess), maximum(change, max_change)
            changed_chunks |= any_lane(excess > UNDERFLOW) << chunk
    return changed_chunks, max_excess, total_change, max_change


@compile_inline
def _compute_response(workspace: Workspace, rows: Rows) -> Lanes:
    """Set `response`, and return its sum."""
    total = splat(0.0, workspace.response)
    for state in range(rows.first, rows.stop):
        store(workspace.response, state, 0.0)
    back_substitute(rows, workspace.exit_probability, workspace.response)
    for state in range(rows.first, rows.stop):
        total += load(workspace.response, state)
    return total
