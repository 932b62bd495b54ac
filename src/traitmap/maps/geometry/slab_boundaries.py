"""The vertices on the boundary between two slabs, where curves continue, end or meet."""

from itertools import pairwise
from operator import sub
from typing import Literal, NamedTuple

from traitmap.maps.geometry.slabs import CONTACT_DISTANCE, Slab
from traitmap.maps.tracing.space import Precision

SegmentKind = Literal["interior", "boundary", "degenerate"]


class BoundaryVertex(NamedTuple):
    """A point where a cell's side meets a slab boundary, and the segment to the next such point.

    Attributes:
        x: The position.
        from_below: Whether a side arrives from the lower slab.
        from_above: Whether one arrives from the upper slab.
        lower_cell: The cell below the segment.
        upper_cell: The cell above it.
        segment_kind: Whether the segment lies inside a region, separates two, or is one point.
    """

    x: float
    from_below: bool
    from_above: bool
    lower_cell: int
    upper_cell: int
    segment_kind: SegmentKind


class _Corner(NamedTuple):
    x: float
    from_below: bool
    from_above: bool


def is_continuation(lower: Slab, upper: Slab, precision: Precision) -> bool:
    """Return whether every cell continues from `lower` into `upper`, with no degenerate segment."""
    if lower.behavior_ids != upper.behavior_ids or lower.top != upper.bottom:
        return False
    if min(map(sub, lower.top[1:], lower.top)) >= 8 * precision.curve_tolerance:
        return True
    vertices = find_boundary_vertices(lower, upper, precision)
    return all(vertex.segment_kind == "interior" for vertex in vertices)


def find_boundary_vertices(
    lower: Slab | None, upper: Slab | None, precision: Precision
) -> list[BoundaryVertex]:
    """Return the vertices between two slabs, from left to right. None is outside the frame."""
    if lower is None or upper is None:
        positions = upper.bottom if upper else lower.top if lower else []
        return [
            BoundaryVertex(x, upper is None, lower is None, cell, cell, "boundary")
            for cell, x in enumerate(positions)
        ]
    sliver_size = min(100 * precision.event_tolerance, precision.curve_tolerance / 4)
    vertices, lower_cell, upper_cell = [], -1, -1
    for corner, following in pairwise(_merge_corners(lower, upper, 4 * precision.curve_tolerance)):
        width = following.x - corner.x
        lower_cell, upper_cell = lower_cell + corner.from_below, upper_cell + corner.from_above
        is_same_behavior = lower.behavior_ids[lower_cell] == upper.behavior_ids[upper_cell]
        kind: SegmentKind = "interior" if is_same_behavior else "boundary"
        if width < 8 * precision.curve_tolerance:
            apexes = (
                _has_apex(lower, lower_cell, sliver_size, at_top=True),
                _has_apex(upper, upper_cell, sliver_size, at_top=False),
            )
            is_apex = all(apexes) if is_same_behavior else any(apexes)
            cell_continues = is_same_behavior and all(corner[1:] + following[1:])
            if is_apex or (width <= sliver_size and not cell_continues):
                kind = "degenerate"
        vertices.append(BoundaryVertex(*corner, lower_cell, upper_cell, kind))
    return [*vertices, BoundaryVertex(1, True, True, lower_cell, upper_cell, "interior")]


def _has_apex(slab: Slab, cell: int, distance: float, *, at_top: bool) -> bool:
    """Return whether a cell's width reaches 0 within `distance` of its top or bottom."""
    bottom_width, top_width = slab.compute_widths(cell)
    near, far = (top_width, bottom_width) if at_top else (bottom_width, top_width)
    if near < CONTACT_DISTANCE <= far and 0 < cell < len(slab) - 1:
        return True
    return far > CONTACT_DISTANCE and near * (slab.high - slab.low) < (far - near) * distance


def _merge_corners(lower: Slab, upper: Slab, max_shift: float) -> list[_Corner]:
    """Return both slabs' corners in order. A curve that continues has one, even if it shifts."""
    if lower.behavior_ids == upper.behavior_ids and lower.top == upper.bottom:
        return [_Corner(x, True, True) for x in lower.top]
    corners = [_Corner(0, True, True)]
    previous_i = previous_j = 0
    for i, j in [*_align_corners(lower, upper, max_shift), (len(lower), len(upper))]:
        left, right = corners[-1].x, (lower.top[i] + upper.bottom[j]) / 2
        unmatched = [_Corner(x, True, False) for x in lower.top[previous_i + 1 : i]]
        unmatched += [_Corner(x, False, True) for x in upper.bottom[previous_j + 1 : j]]
        corners += [c._replace(x=min(max(c.x, left), right)) for c in sorted(unmatched)]
        corners.append(_Corner(right, True, True))
        previous_i, previous_j = i, j
    return corners


def _align_corners(lower: Slab, upper: Slab, max_shift: float) -> list[tuple[int, int]]:
    """Return the longest ordered matching of nearby corners that separate the same behaviors."""
    alignments: list[tuple[float, list[tuple[int, int]]]] = [(0, [])]
    for i in range(1, len(lower)):
        for j in range(1, len(upper)):
            shift = abs(lower.top[i] - upper.bottom[j])
            if (
                shift < max_shift
                and lower.behavior_ids[i - 1 : i + 1] == upper.behavior_ids[j - 1 : j + 1]
            ):
                score, pairs = max(
                    (score, pairs)
                    for score, pairs in alignments
                    if not pairs or (pairs[-1][0] < i and pairs[-1][1] < j)
                )
                alignments.append((score + 1 - shift, [*pairs, (i, j)]))
    return max(alignments)[1]
