"""Find regions so small that no line of a map's initial grid intersects them."""

import numpy as np

from traitmap.maps.tracing.space import (
    GAP_ROUNDING_ERROR,
    Precision,
    Samples,
    SolvedGrid,
    TraitSpace,
)
from traitmap.solvers.kernels.compilation import compile_entry_point
from traitmap.worlds.world import Floats, Indices

_PATCH_OFFSETS = np.indices((5, 5))[:, None] - 2
# A gap that keeps its size and its curvature, within this proportion, for this many halvings of the
# spacing has a jump and no minimum. Its magnitude jumps wherever the plan changes off the path.
_JUMP_TOLERANCE, _JUMP_ROUND_COUNT = 0.1, 2


def find_island_points(
    space: TraitSpace, grid: SolvedGrid, precision: Precision
) -> list[tuple[int, float, float]]:
    """Return points, as (variant, x, y), whose behavior differs from the surrounding grid's.

    Wherever an action gap has enough curvature to reach zero between grid points, 5 x 5 patches
    of halving size follow its minimum.
    """
    spacing, max_count = 1 / precision.resolution, 4 * precision.resolution
    ratios, _ = _compute_gap_ratios(grid.samples, grid.points.shape[1:])
    inner_points = grid.points[:, 0, 1:-1, 1:-1].reshape(2, -1)
    ranking = np.argsort(ratios, axis=1)[:, :max_count]
    variants, ranks = np.nonzero(np.take_along_axis(ratios, ranking, 1) < 1)
    centers = inner_points[:, ranking[variants, ranks]]
    minima, jump_counts = np.zeros((2, len(variants))), np.zeros(len(variants), int)
    islands: list[tuple[int, float, float]] = []
    while len(variants) and spacing > 16 * precision.event_tolerance:
        spacing /= 2
        centers = centers.clip(2 * spacing, 1 - 2 * spacing)
        _, distinct = np.unique([variants, *centers], axis=1, return_index=True)
        variants, indices = variants[distinct], np.arange(len(distinct))
        patches = centers[:, distinct, None, None] + spacing * _PATCH_OFFSETS
        points = patches.reshape(2, len(variants), -1)
        samples = space.solve_points(points.reshape(2, -1), variants.repeat(points.shape[2]))
        behavior_ids = samples.behavior_ids.reshape(len(variants), -1)
        differs = behavior_ids != behavior_ids[:, points.shape[2] // 2, None]
        has_island = differs.any(axis=1)
        xs, ys = points[:, indices, differs.argmax(axis=1)][:, has_island].tolist()
        islands += zip(variants[has_island].tolist(), xs, ys, strict=True)

        table = _compute_gap_ratios(samples, patches.shape[1:])
        best = table[0].argmin(axis=1)
        previous, minima = minima[:, distinct], table[:, indices, best]
        is_jump = (abs(minima - previous) < _JUMP_TOLERANCE * previous).all(axis=0)
        is_jump &= (table[0] < 1).sum(axis=1) > 1  # One point alone may lie in a narrow pit.
        jump_counts = np.where(is_jump, jump_counts[distinct] + 1, 0)
        is_open = ~has_island & (minima[0] < 1) & (jump_counts < _JUMP_ROUND_COUNT)
        centers = patches[:, :, 1:-1, 1:-1].reshape(2, len(variants), -1)[:, indices, best]
        variants, jump_counts = variants[is_open], jump_counts[is_open]
        centers, minima = centers[:, is_open], minima[:, is_open]
    return islands


def _compute_gap_ratios(samples: Samples, shape: tuple[int, ...]) -> Floats:
    """Return each inner point's minimum ratio of a gap to its curvature, and that gap.

    The result is (2, patches, inner points), for `samples` of `shape`. The ratio is at most 1, and
    is 1 unless the 3 x 3 points around share a path.
    """
    table = np.ones((2, shape[0], shape[1] - 2, shape[2] - 2))
    gaps = samples.action_gaps.reshape(*shape, -1)
    _write_gap_ratios(samples.path_ids.reshape(shape), gaps, *table)
    return table.reshape(2, shape[0], -1)


@compile_entry_point
def _write_gap_ratios(path_ids: Indices, gaps: Floats, ratios: Floats, min_gaps: Floats) -> None:
    for patch in range(len(ratios)):
        for x in range(1, ratios.shape[1] + 1):
            for y in range(1, ratios.shape[2] + 1):
                has_one_path = True
                for i in range(x - 1, x + 2):
                    for j in range(y - 1, y + 2):
                        has_one_path &= path_ids[patch, i, j] == path_ids[patch, x, y]
                for slot in range(gaps.shape[3] if has_one_path else 0):
                    left, right = gaps[patch, x - 1, y, slot], gaps[patch, x + 1, y, slot]
                    below, above = gaps[patch, x, y - 1, slot], gaps[patch, x, y + 1, slot]
                    center = gaps[patch, x, y, slot]
                    curvature = abs(right + left - 2 * center) + abs(above + below - 2 * center)
                    may_cross = curvature - GAP_ROUNDING_ERROR > abs(center)
                    may_cross = may_cross and right * left > 0 and above * below > 0
                    if may_cross and abs(center) < curvature * ratios[patch, x - 1, y - 1]:
                        ratios[patch, x - 1, y - 1] = abs(center) / curvature
                        min_gaps[patch, x - 1, y - 1] = abs(center)
