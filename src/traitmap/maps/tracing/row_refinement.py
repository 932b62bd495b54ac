"""Select a map's horizontal rows, which are added until the boundaries between them are straight.

Two neighboring rows *match* if they have the same sequence of behaviors; they then bound a slab
of trapezoids. Otherwise an *event* lies between them (a region appears, vanishes or meets
another), and further rows converge on its height: where the width of a region extrapolates to 0,
or else by even subdivision.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, takewhile
from operator import sub

from traitmap.maps.constants import FULL_RESOLUTION
from traitmap.maps.tracing.line_scan import (
    ComplexityLimitError,
    Line,
    ScanLine,
    ScanTolerances,
    create_knots,
)
from traitmap.maps.tracing.space import Precision
from traitmap.maps.tracing.subdivision import FINAL_RADIUS

_MAX_ROWS = 40_000
_EVENT_PART_COUNT = 8
_EXTRAPOLATED_ROW_COUNT = 4  # On each side of an event.

_Point = tuple[float, float]
_ExtraKnots = dict[float, list[float]]  # By a row's height, the positions that its scan must solve.


class RowRefiner:
    """The rows of one variant, and the slabs between them that need refinement.

    Each `list_` method returns lines to scan, whose results go to the matching `store_` method.
    """

    def __init__(self, precision: Precision, variant: int) -> None:
        self._precision, self._variant = precision, variant
        self._knots = create_knots(precision.resolution)
        self._tolerances = ScanTolerances(
            precision.switch_tolerance, precision.path_tolerance, precision.is_coarse
        )
        self._rows: dict[float, ScanLine] = {}
        self._switches: dict[float, list[float]] = {}  # So few that arrays would be slower.
        self._behavior_ids: dict[float, list[int]] = {}
        self._requested_heights: list[float] = []
        self._edge_event_heights: list[float] = []  # Just below and above each switch on a side.
        self._partitions: list[list[float]] = []  # The slabs being divided, with their new rows.
        self._pending: list[tuple[float, float]] = []
        self._mispredicted: set[tuple[float, float]] = set()  # The slabs beside a bracket.

    @property
    def has_pending_slabs(self) -> bool:
        """Whether `list_dividing_rows` has work."""
        return bool(self._pending)

    def get_rows(self) -> dict[float, ScanLine]:
        """Return the rows by height, from the bottom up."""
        return dict(sorted(self._rows.items()))

    def list_initial_rows(self, island_points: Sequence[_Point]) -> list[Line]:
        """Return the inner rows of the grid, and a row through each of `island_points`."""
        extra_knots: _ExtraKnots = {height: [] for height in self._knots}
        for x, y in island_points:
            extra_knots.setdefault(y, []).append(x)
        return self._request_rows({y: xs for y, xs in extra_knots.items() if 0 < y < 1})

    def store_initial_rows(self, edges: dict[str, ScanLine], rows: Sequence[ScanLine]) -> None:
        """Store the first rows. Every other row of the grid tests the curvature of a slab."""
        self._requested_heights += [0.0, 1.0]
        self._store_rows([*rows, edges["bottom"], edges["top"]])
        offset = self._precision.event_tolerance / 4
        switches = [y for edge in ("left", "right") for y in edges[edge].list_switches()[0]]
        self._edge_event_heights = sorted(
            {y + shift for y in switches for shift in (-offset, offset)}
        )
        heights = sorted(self._rows)
        indices = [bisect_left(heights, y) for y in [*self._knots[:-1:2], 1.0]]
        for first, last in pairwise(indices):
            self._queue_parts(heights[first : last + 1])

    def list_dividing_rows(self) -> list[Line]:
        """Return the rows that subdivide each pending slab.

        Raises:
            ComplexityLimitError: If there are too many events or rows.
        """
        max_events = max(self._precision.resolution, FULL_RESOLUTION) ** 2 / 8
        event_count = sum(not self._rows_match(*slab) for slab in self._pending)
        if event_count > max_events and not self._precision.is_coarse:
            raise ComplexityLimitError
        heights = sorted(self._rows) if event_count else []
        self._partitions = [self._divide_slab(*slab, heights) for slab in self._pending]
        extra_knots: _ExtraKnots = {}
        for low, *inner, high in self._partitions:
            extra_knots |= {y: self._predict_knots(low, y, high) for y in inner}
        return self._request_rows(extra_knots)

    def store_dividing_rows(self, rows: Sequence[ScanLine]) -> None:
        """Store the rows. The parts of slabs that are not yet known to be straight are pending."""
        self._store_rows(rows)
        self._pending = []
        for heights in self._partitions:
            self._queue_parts(heights)

    def list_probes(self) -> list[_Point]:
        """Return the points at which a row may have missed a thin region of its neighbor."""
        return [
            (x, height)
            for low, high in pairwise(sorted(self._rows))
            if not self._rows_match(low, high)
            for height in (low, high)
            if 0 < height < 1
            for x in self._predict_knots(low, height, high)
        ]

    def list_rescans(self, probes: Sequence[_Point], behavior_ids: Sequence[int]) -> list[Line]:
        """Return the rows that disagree with the solved `behavior_ids` of `probes`."""
        extra_knots: _ExtraKnots = {}
        for (x, height), behavior_id in zip(probes, behavior_ids, strict=True):
            switches = self._switches[height]
            expected_id = self._behavior_ids[height][bisect_left(switches, x)]
            is_interior = all(abs(at - x) > self._tolerances.switch for at in switches)
            if is_interior and behavior_id != expected_id:
                extra_knots.setdefault(height, _find_midpoints(switches, 1)).append(x)
        return self._request_rows(extra_knots)

    def store_rescans(self, rows: Sequence[ScanLine]) -> None:
        """Replace the rows, which makes their slabs pending."""
        self._store_rows(rows)
        replaced = set(self._requested_heights)
        slabs = (slab for slab in pairwise(sorted(self._rows)) if not replaced.isdisjoint(slab))
        self._pending = [
            (low, high) for low, high in slabs if high - low > self._precision.event_tolerance
        ]

    def _divide_slab(self, low: float, high: float, heights: list[float]) -> list[float]:
        """Return the heights of a slab's parts. `heights` are those of all rows."""
        if known := self._list_edge_events(low, high):
            return [low, *known, high]
        if self._rows_match(low, high):
            return [low, (low + high) / 2, high]
        error, center = self._predict_event(bisect_left(heights, low), heights)
        part_count = 2 if self._precision.is_coarse else _EVENT_PART_COUNT
        if (low, high) in self._mispredicted or 2 * error > (high - low) / _EVENT_PART_COUNT:
            step = (high - low) / part_count
            return [*(low + index * step for index in range(part_count)), high]
        radius = max(2 * error, FINAL_RADIUS * self._precision.event_tolerance)
        below, above = (
            max(center - radius, (low + center) / 2),
            min(center + radius, (high + center) / 2),
        )
        self._mispredicted |= {(low, below), (above, high)}
        return [low, below, above, high]

    def _predict_event(self, index: int, heights: list[float]) -> tuple[float, float]:
        """Return the error and the height of the event between the rows `index` and `index + 1`."""
        low, high, count = heights[index], heights[index + 1], _EXTRAPOLATED_ROW_COUNT
        predictions = [(math.inf, low)]
        for side in (
            heights[max(index + 1 - count, 0) : index + 1][::-1],
            heights[index + 1 :][:count],
        ):
            side = list(takewhile(partial(self._rows_match, side[0]), side))
            widths = [_compute_widths([0, *self._switches[height], 1]) for height in side]
            predictions += [
                _extrapolate_to_zero(side, column) for column in zip(*widths, strict=True)
            ]
        return min((error, y) for error, y in predictions if low < y < high or error == math.inf)

    def _list_edge_events(self, low: float, high: float) -> list[float]:
        heights = self._edge_event_heights
        return heights[bisect_right(heights, low) : bisect_left(heights, high)]

    def _queue_parts(self, heights: list[float]) -> None:
        """Make the slabs between `heights` pending, unless their boundaries are straight."""
        is_measured = (
            len(heights) == 3
            and abs(heights[0] + heights[2] - 2 * heights[1]) < 1e-15
            and self._rows_match(*heights)
        )
        is_curved, may_pinch = self._test_curvature(*heights) if is_measured else (True, False)
        min_curved_height = self._precision.curve_tolerance / 2
        self._pending += [
            (low, high)
            for low, high in pairwise(heights)
            if high - low > self._precision.event_tolerance
            and (
                may_pinch
                or (is_curved and high - low > min_curved_height)
                or not self._rows_match(low, high)
                or self._list_edge_events(low, high)
                or (not is_measured and self._has_tapering_region(low, high))
            )
        ]

    def _test_curvature(self, *heights: float) -> tuple[bool, bool]:
        """Return whether three matching rows show a curved boundary, and a possible pinch."""
        rows, rise = [self._switches[height] for height in heights], heights[2] - heights[0]
        second_differences, is_curved = [], False
        for low, middle, high in zip(*rows, strict=True):
            second_differences.append(low + high - 2 * middle)
            deviation = abs(second_differences[-1]) / 2 * rise / math.hypot(rise, high - low)
            is_curved |= deviation > self._precision.curve_tolerance
        if len(second_differences) < 2:
            return is_curved, False
        regions = zip(*map(_compute_widths, [second_differences, *rows]), strict=True)
        margin = 4 * self._tolerances.switch
        return is_curved, any(min(widths) + margin < change for change, *widths in regions)

    def _has_tapering_region(self, low: float, high: float) -> bool:
        """Return whether some region more than halves in width between two matching rows."""
        widths = (_compute_widths(self._switches[height]) for height in (low, high))
        return any(2 * min(pair) < max(pair) for pair in zip(*widths, strict=True))

    def _predict_knots(self, low: float, height: float, high: float) -> list[float]:
        """Return positions in the thin regions of the row at `height`, and around its switches."""
        lower, upper = self._switches[low], self._switches[high]
        max_width, rise = 1 / self._precision.resolution, high - low
        if not self._rows_match(low, high):
            return [*_find_midpoints(lower, max_width), *_find_midpoints(upper, max_width)]
        switches, knots = [], []
        for a, b in zip(lower, upper, strict=True):
            switches.append(x := a + (b - a) * (height - low) / rise)
            radius = max((abs(b - a) + rise) * rise / 4, FINAL_RADIUS * self._tolerances.switch)
            knots += [max(x - radius, 0), min(x + radius, 1)]
        return knots + _find_midpoints(switches, max_width)

    def _request_rows(self, extra_knots: _ExtraKnots) -> list[Line]:
        if len(self._rows) + len(extra_knots) > _MAX_ROWS:
            raise ComplexityLimitError
        self._requested_heights = list(extra_knots)
        return [
            Line(
                (0, y),
                (1, y),
                sorted({*self._knots, *xs}) if xs else self._knots,
                self._tolerances,
                self._variant,
            )
            for y, xs in extra_knots.items()
        ]

    def _store_rows(self, rows: Sequence[ScanLine]) -> None:
        for height, line in zip(self._requested_heights, rows, strict=True):
            self._rows[height] = line
            self._switches[height], self._behavior_ids[height] = line.list_switches()

    def _rows_match(self, first: float, second: float, third: float | None = None) -> bool:
        ids = self._behavior_ids
        return ids[first] == ids[second] and (third is None or ids[first] == ids[third])


def _find_midpoints(switches: list[float], max_width: float) -> list[float]:
    return [(a + b) / 2 for a, b in pairwise(switches) if b - a < max_width]


def _compute_widths(switches: list[float]) -> list[float]:
    return list(map(sub, switches[1:], switches))


def _extrapolate_to_zero(heights: Sequence[float], widths: Sequence[float]) -> tuple[float, float]:
    """Return the error and the height at which a region vanishes, by Neville's algorithm.

    `heights` lead away from the event. As a function of the width, the height is smooth both at a
    corner of a region and at a rounded tip.
    """
    if len(widths) < 3 or any(near >= far for near, far in pairwise(widths)):
        return math.inf, heights[0]
    estimates = list(heights)
    for order in range(1, len(widths)):
        previous = estimates[0]
        estimates = [
            a + (a - b) * widths[i] / (widths[i + order] - widths[i])
            for i, (a, b) in enumerate(pairwise(estimates))
        ]
    return abs(estimates[0] - previous), estimates[0]
