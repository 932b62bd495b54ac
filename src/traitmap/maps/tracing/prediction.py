"""Predict where the path changes between two samples, from the action gaps on both sides.

The two paths diverge at one state, and the gap between their actions there reaches zero at the
change. Where states recur, the gap has a kink at that point, so each side is extrapolated alone.

A *stencil* holds the indices of consecutive samples on a line: the interval's ends at `LOW` and
`HIGH`, and two more on each side. A sample that is missing repeats its inner neighbor.
"""

import numpy as np

from traitmap.maps.tracing.space import PathTable, Samples
from traitmap.solvers.kernels.compilation import compile_subroutine
from traitmap.worlds.world import Floats

LOW, HIGH, STENCIL_SIZE = 2, 3, 6

_MAX_SLOPE_RATIO = 3  # Between neighboring secants of a gap that is smooth enough to extrapolate.
_AGREEMENT_WEIGHT = 0.25  # The error shrinks to no less than this if both sides agree.
_MAX_UNCONFIRMED_ERROR = 1 / 32  # Of a prediction by one side, relative to the interval.


@compile_subroutine
def predict_change(
    samples: Samples, positions: Floats, paths: PathTable, stencil: np.ndarray
) -> tuple[float, float]:
    """Return the position of the change in `stencil`, and its error, which is inf if unknown."""
    path_ids, gaps, low, high = samples.path_ids, samples.action_gaps, stencil[LOW], stencil[HIGH]
    center, error, other_center = np.nan, np.inf, np.nan
    for end, step, opposite in ((LOW, -1, high), (HIGH, 1, low)):
        codes = _find_divergence(paths, path_ids[stencil[end]], path_ids[opposite])
        count = 1
        while count <= LOW and codes == _find_divergence(
            paths, path_ids[stencil[end + count * step]], path_ids[opposite]
        ):
            count += 1
        gap_slot = (codes[1] - (codes[1] > codes[0])) % paths.slot_count
        side = stencil[end], stencil[end + step * (count > 1)], stencil[end + step * (count - 1)]
        zero, side_error = _extrapolate_zero(gaps, positions, gap_slot, side, opposite)
        for slot in range(paths.slot_count, gaps.shape[1]):  # A gap jumps where a reward is 0.
            if side_error == np.inf and (gaps[low, slot] < 0) != (gaps[high, slot] < 0):
                zero, side_error = _extrapolate_zero(gaps, positions, slot, side, opposite)
        if side_error < error or np.isnan(center):
            center, error, other_center = zero, side_error, center
        else:
            other_center = zero
    disagreement = abs(center - other_center)
    if disagreement < error == np.inf:
        error = disagreement
    elif disagreement < error:
        error = max(disagreement, _AGREEMENT_WEIGHT * error)
    elif error > _MAX_UNCONFIRMED_ERROR * (positions[high] - positions[low]):
        error = np.inf
    return center, error


@compile_subroutine
def _find_divergence(paths: PathTable, first_id: int, second_id: int) -> tuple[int, int]:
    """Return the codes of two paths at the first step where they differ."""
    first, second = paths.offsets[first_id], paths.offsets[second_id]
    while first < paths.offsets[first_id + 1] and second < paths.offsets[second_id + 1]:
        if paths.codes[first] != paths.codes[second]:
            return paths.codes[first], paths.codes[second]
        first, second = first + 1, second + 1
    return 0, 0


@compile_subroutine
def _extrapolate_zero(
    gaps: Floats, positions: Floats, slot: int, side: tuple[int, int, int], opposite: int
) -> tuple[float, float]:
    """Return where a gap reaches 0 between the samples `side[0]` and `opposite`, and the error.

    The position is extrapolated as a quadratic function of the gap, whose last term is the error.
    Where only a linear one is possible, the error is inf. A zero outside the interval is NaN.
    """
    x0, x1, x2 = positions[side[0]], positions[side[1]], positions[side[2]]
    g0, g1, g2 = gaps[side[0], slot], gaps[side[1], slot], gaps[side[2], slot]
    near_slope, far_slope = (x1 - x0) / (g1 - g0), (x2 - x1) / (g2 - g1)
    zero, error = x0 - near_slope * g0, np.inf
    if 1 / _MAX_SLOPE_RATIO < far_slope / near_slope < _MAX_SLOPE_RATIO:
        correction = (far_slope - near_slope) * (g0 / (g2 - g0)) * g1
        zero, error = zero + correction, abs(correction)
    is_inside = 0 <= (zero - x0) / (positions[opposite] - x0) <= 1
    return (zero, error) if is_inside else (np.nan, np.inf)
