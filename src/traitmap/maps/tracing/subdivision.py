"""The compiled parts of one round of a line scan: where to sample, and what the samples imply.

An interval is subdivided evenly, unless it holds a change of path whose position the action gaps
predict. The samples then bracket that prediction.
"""

from typing import NamedTuple

import numpy as np

from traitmap.maps.tracing.prediction import HIGH, LOW, STENCIL_SIZE, predict_change
from traitmap.maps.tracing.space import GAP_ROUNDING_ERROR, PathTable, Samples
from traitmap.solvers.kernels.compilation import compile_entry_point, compile_subroutine
from traitmap.worlds.world import Floats

# The columns of `Intervals.targets`. The center is NaN if there is no prediction.
CENTER, RADIUS, TOLERANCE, MISS_COUNT, TARGET_COLUMN_COUNT = range(5)
FINAL_RADIUS = 0.45  # Of a bracket that resolves a change, as a proportion of the tolerance.

_CURVATURE_SAFETY_FACTOR = 8  # A gap's true curvature may exceed the sampled one by this factor.
_MAX_EVEN_SAMPLES = 7
_INNER_RADIUS_RATIO = 1 / 8
_MAX_RELATIVE_RADIUS = 1 / 8  # A less certain prediction is no better than even subdivision.
_MIN_BRACKET_SHRINKAGE = 4  # A prediction that achieves less has missed.
_MAX_MISS_COUNT = 1  # More misses in a row are followed by even subdivision.
_MIN_BRACKET_WIDTH = 1e-13


class Intervals(NamedTuple):
    """Parts of lines.

    Attributes:
        lines: The line of each interval.
        stencils: Its stencil in a table of samples.
        targets: Where its path changes, the error of that position, the width to reach, and
            how many predictions in a row have missed.
    """

    lines: np.ndarray
    stencils: np.ndarray
    targets: Floats


@compile_entry_point
def allocate_samples(
    intervals: Intervals, positions: Floats, budget: int, granularity: int, counts: np.ndarray
) -> None:
    """Write the number of inner samples of each interval to `counts`.

    Each gets the minimum with which it progresses. The rest of `budget`, or of a multiple of
    `granularity` if that is more, goes to those that are furthest from their tolerance.
    """
    total, total_weight = 0, 0.0
    for index in range(len(counts)):
        counts[index] = 1 if np.isnan(intervals.targets[index, CENTER]) else 2
        total += counts[index]
        total_weight += _compute_log_excess(intervals, positions, index)
    spare = -(-max(total, budget) // granularity) * granularity - total
    for index in range(len(counts)):
        weight = _compute_log_excess(intervals, positions, index)
        extra = min(int(spare * weight / total_weight + 0.5), spare) if weight > 0 else 0
        if counts[index] == 1:
            extra = min(extra, _MAX_EVEN_SAMPLES - 1, int(np.exp(weight)))
        else:
            extra = min(extra // 2 * 2, 2)
        counts[index] += extra
        spare, total_weight = spare - extra, max(total_weight - weight, 1e-9)


@compile_subroutine
def _compute_log_excess(intervals: Intervals, positions: Floats, index: int) -> float:
    """Return the log of the factor by which a change's uncertainty exceeds its tolerance."""
    width = intervals.targets[index, RADIUS] / FINAL_RADIUS
    if np.isnan(intervals.targets[index, CENTER]):
        width = (
            positions[intervals.stencils[index, HIGH]] - positions[intervals.stencils[index, LOW]]
        )
    return max(np.log(width / intervals.targets[index, TOLERANCE]) - 1e-9, 0.0)


@compile_entry_point
def write_inner_positions(intervals: Intervals, spans: np.ndarray, positions: Floats) -> None:
    """Fill `positions` from `spans[0, i]` to `spans[1, i]` for each interval i."""
    for index in range(len(intervals.lines)):
        low, high = (
            positions[intervals.stencils[index, LOW]],
            positions[intervals.stencils[index, HIGH]],
        )
        first, count = spans[0, index], spans[1, index] - spans[0, index]
        center, radius = intervals.targets[index, CENTER], intervals.targets[index, RADIUS]
        if np.isnan(center):
            for inner in range(count):
                positions[first + inner] = low + (high - low) * (inner + 1) / (count + 1)
            continue
        margin = FINAL_RADIUS * intervals.targets[index, TOLERANCE]
        center = min(max(center, low + margin), high - margin)
        left, right = max(center - radius, (low + center) / 2), center + radius
        right = min(right, (high + center) / 2)
        positions[first], positions[first + count - 1] = left, right
        if count > 2:
            radius = max(_INNER_RADIUS_RATIO * radius, margin)
            positions[first + 1] = max(center - radius, (left + center) / 2)
            positions[first + 2] = min(center + radius, (right + center) / 2)


@compile_entry_point
def classify_parts(
    intervals: Intervals,
    spans: np.ndarray,
    positions: Floats,
    samples: Samples,
    path_table: PathTable,
    tolerances: Floats,
    parts: Intervals,
) -> tuple[int, int]:
    """Split `intervals` at their inner samples, which `spans` delimits.

    The unresolved parts are written to the start of `parts`, and the resolved changes of path to
    its end, backwards. `tolerances` has the `ScanTolerances` of each line.

    Returns:
        The count of each.
    """
    paths, gaps = samples.path_ids, samples.action_gaps
    unresolved_count = change_count = 0
    for index in range(len(intervals.lines)):
        line, parent = intervals.lines[index], intervals.stencils[index]
        switch_tolerance, path_tolerance = tolerances[line, 0], tolerances[line, 1]
        is_coarse = tolerances[line, 2] > 0
        first, count = spans[0, index], spans[1, index] - spans[0, index]
        is_even = np.isnan(intervals.targets[index, CENTER])
        parent_width = positions[parent[HIGH]] - positions[parent[LOW]]
        for part in range(count + 1):
            stencil = parts.stencils[unresolved_count]
            for column in range(STENCIL_SIZE):
                inner = part + column - HIGH
                outer = HIGH + (inner if inner < 0 else inner - count)
                stencil[column] = first + inner if 0 <= inner < count else parent[outer]
            before, low = stencil[LOW - 1], stencil[LOW]
            high, after = stencil[HIGH], stencil[HIGH + 1]
            width, is_change = positions[high] - positions[low], paths[low] != paths[high]
            if is_change:
                # Where both the path and a reward's sign change, a third path may lie between.
                is_exact = samples.behavior_ids[low] != samples.behavior_ids[high]
                for slot in range(path_table.slot_count, gaps.shape[1]):
                    is_exact |= (gaps[low, slot] < 0) != (gaps[high, slot] < 0)
                tolerance = switch_tolerance if is_exact else path_tolerance
            else:
                has_before = paths[before] == paths[low] and positions[before] < positions[low]
                has_after = paths[after] == paths[high] and positions[after] > positions[high]
                neighbors = before if has_before else -1, after if has_after else -1
                # The parent's neighbors are far away: they give curvature only if no sibling does.
                if (has_before and part > 0) or (has_after and part < count):
                    has_before, has_after = has_before and part > 0, has_after and part < count
                indices = before if has_before else -1, low, high, after if has_after else -1
                if not (has_before or has_after):
                    tolerance = path_tolerance
                elif _may_reach_zero(gaps, positions, indices, is_even, is_coarse, neighbors):
                    tolerance = switch_tolerance
                else:
                    continue
            if width <= tolerance:
                if is_change:
                    change_count += 1
                    parts.lines[-change_count] = line
                    parts.stencils[-change_count, LOW] = low
                    parts.stencils[-change_count, HIGH] = high
                continue
            has_missed = not is_even and width * _MIN_BRACKET_SHRINKAGE > parent_width
            miss_count = intervals.targets[index, MISS_COUNT] + 1 if has_missed else 0.0
            center, radius = np.nan, np.inf
            is_wide = width > max(2 * tolerance, _MIN_BRACKET_WIDTH)
            if is_change and is_wide and miss_count <= _MAX_MISS_COUNT:
                center, radius = predict_change(samples, positions, path_table, stencil)
                center = center if radius < _MAX_RELATIVE_RADIUS * width else np.nan
                radius = max(radius, FINAL_RADIUS * tolerance, 1e-15)
            target = parts.targets[unresolved_count]
            target[CENTER], target[RADIUS] = center, radius
            target[TOLERANCE], target[MISS_COUNT] = tolerance, miss_count
            parts.lines[unresolved_count] = line
            unresolved_count += 1
    return unresolved_count, change_count


@compile_subroutine
def _may_reach_zero(
    gaps: Floats,
    positions: Floats,
    indices: tuple[int, int, int, int],
    is_even: bool,
    is_coarse: bool,
    neighbors: tuple[int, int],
) -> bool:
    """Return whether a gap has enough curvature to reach 0 between the middle two of `indices`.

    An outer index is -1 if no sample there continues the path. With `is_coarse`, the gap must also
    rise toward both `neighbors`.
    """
    before, low, high, after = indices
    width = positions[high] - positions[low]
    for far, near, other in ((before, low, high), (after, high, low)):
        if far < 0:
            continue
        ratio = width / abs(positions[near] - positions[far])
        scale = 2 * ratio / (1 + ratio)  # Gives the second difference at a spacing of `width`.
        for slot in range(gaps.shape[1]):
            first, second = gaps[near, slot], gaps[other, slot]
            if is_coarse and not _has_minimum(gaps, (neighbors[0], low, high, neighbors[1]), slot):
                continue
            curvature = scale * abs(second - first - ratio * (first - gaps[far, slot]))
            curvature -= GAP_ROUNDING_ERROR * ratio
            if curvature <= 0 or (first < 0) != (second < 0):
                continue
            # A parabola through g0 and g1 with second difference c reaches 0 if
            # c / 2 > (√g0 + √g1)², and a kink near one end does if c exceeds the gap there. Next
            # to a bracketed zero, the gap is small by construction.
            first, second = abs(first), abs(second)
            if is_even and curvature > min(first, second):
                return True
            margin = curvature * (_CURVATURE_SAFETY_FACTOR / 2) - first - second
            if margin > 0 and margin > 2 * np.sqrt(first) * np.sqrt(second):
                return True
    return False


@compile_subroutine
def _has_minimum(gaps: Floats, indices: tuple[int, int, int, int], slot: int) -> bool:
    """Return whether a gap rises outward at each of `indices` that exists."""
    before, low, high, after = indices
    first, second = abs(gaps[low, slot]), abs(gaps[high, slot])
    rises_before = before < 0 or abs(gaps[before, slot]) > first
    return rises_before and (after < 0 or abs(gaps[after, slot]) > second)
