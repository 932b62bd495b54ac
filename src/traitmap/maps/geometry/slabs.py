"""The slab decomposition of a traced map into trapezoids, and point location in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import sub

import numpy as np
from numpy.typing import NDArray

from traitmap.maps.tracing.trace import Trace
from traitmap.worlds.world import Floats, Indices

CONTACT_DISTANCE = 1e-8  # Boundaries that come this close and then diverge count as touching.

_MAX_TANGENCY_HEIGHT = 5e-4


@dataclass
class Slab:
    """A horizontal strip of trapezoidal cells.

    Attributes:
        low: The height of its bottom.
        high: The height of its top.
        bottom: The x positions of the cells' bottom corners, from 0 to 1.
        top: Those of their top corners.
        behavior_ids: The behavior of each cell.
        row_height: The height of the scanned row that gave `bottom`.
    """

    low: float
    high: float
    bottom: list[float]
    top: list[float]
    behavior_ids: list[int]
    row_height: float

    def __len__(self) -> int:
        return len(self.behavior_ids)

    def compute_area(self, cell: int) -> float:
        """Return the area of a cell."""
        bottom_width, top_width = self.compute_widths(cell)
        return (self.high - self.low) * (bottom_width + top_width) / 2

    def compute_widths(self, cell: int) -> tuple[float, float]:
        """Return a cell's width at the bottom and at the top."""
        return self.bottom[cell + 1] - self.bottom[cell], self.top[cell + 1] - self.top[cell]

    def remove_cell(self, cell: int) -> None:
        """Merge a cell into its left neighbor, or into the right one if it is the first."""
        del self.behavior_ids[cell], self.bottom[max(cell, 1)], self.top[max(cell, 1)]
        if 0 < cell < len(self) and self.behavior_ids[cell - 1] == self.behavior_ids[cell]:
            self.remove_cell(cell)


def build_slabs(trace: Trace) -> list[Slab]:
    """Return the slabs from the bottom up. Slivers around events are merged into neighbors."""
    rows = [(height, *line.list_switches()) for height, line in trace.rows.items()]
    # Where boundaries are tangent, rows find and miss the region between them at random.
    contacts = [y for y, xs, _ in rows if min(map(sub, xs[1:], xs), default=1) < CONTACT_DISTANCE]
    tangencies = [(a, b) for a, b in pairwise(contacts) if b - a < _MAX_TANGENCY_HEIGHT]
    slabs = [
        Slab(low, high, [0, *bottom, 1], [0, *top, 1], behavior_ids, low)
        for (low, bottom, behavior_ids), (high, top, _) in pairwise(rows)
        if high - low > trace.precision.event_tolerance
        and not (tangencies and any(a <= low < b for a, b in tangencies))
    ]
    for lower, upper in pairwise(slabs):
        lower.high = upper.low = (lower.high + upper.low) / 2
    slabs[0].low, slabs[-1].high = 0, 1
    return slabs


class PointLocator:
    """Vectorized lookup of behaviors in the unit square. The positions `x` and `y` broadcast."""

    def __init__(self, slabs: Sequence[Slab]) -> None:
        max_cells = max(map(len, slabs))
        self._lows = np.array([slab.low for slab in slabs])
        self._behavior_ids = np.zeros((len(slabs), max_cells), np.int32)
        self._intercepts = np.full((max_cells - 1, len(slabs)), np.inf)
        self._slopes = np.zeros((max_cells - 1, len(slabs)))
        for index, slab in enumerate(slabs):
            self._behavior_ids[index, : len(slab)] = slab.behavior_ids
            self._intercepts[: len(slab) - 1, index] = slab.bottom[1:-1]
            shifts = np.subtract(slab.top, slab.bottom)[1:-1]
            self._slopes[: len(slab) - 1, index] = shifts / (slab.high - slab.low)

    def find_behavior_ids(self, x: Floats, y: Floats) -> Indices:
        """Return the behavior at each point."""
        return self._locate_points(x, y, 0)[0]

    def is_near_boundary(self, x: Floats, y: Floats, distance: float) -> NDArray[np.bool_]:
        """Return whether each point lies within about `distance` of a boundary."""
        behavior_ids, is_near = self._locate_points(x, y, distance)
        for shift in (-distance, distance):
            is_near |= self.find_behavior_ids(x, (y + shift).clip(0, 1)) != behavior_ids
        return is_near

    def _locate_points(
        self, x: Floats, y: Floats, distance: float
    ) -> tuple[Indices, NDArray[np.bool_]]:
        slab = np.searchsorted(self._lows, y, side="right") - 1
        rise = y - self._lows[slab]
        cell = np.zeros(np.broadcast_shapes(x.shape, y.shape), np.int32)
        is_near = np.zeros(cell.shape, bool)
        for intercepts, slopes in zip(self._intercepts, self._slopes, strict=True):
            switch = intercepts[slab] + slopes[slab] * rise
            cell += x > switch
            if distance:
                x_distance = distance * np.hypot(1, slopes)[slab]
                is_near |= (x > switch - x_distance) & (x < switch + x_distance)
        return self._behavior_ids[slab, cell], is_near
