"""The connected regions of a map, and the curves that bound them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from traitmap.maps.geometry.cell_graph import OUTSIDE, Bearing, Cell, CellGraph
from traitmap.maps.geometry.slabs import Slab
from traitmap.maps.tracing.space import Axis, Precision
from traitmap.maps.tracing.trace import Trace
from traitmap.worlds.world import Floats


@dataclass(frozen=True, eq=False)
class Curve:
    """A directed boundary between two regions, or a piece of the frame.

    Attributes:
        index: Its index in the map's `curves`, or the bitwise complement if it is reversed.
        points: Its polyline as (points, 2), in the axes' units.
        left: The index of the region on its left, or -1 beyond the frame.
        right: The same on its right.
        start: Its first node, or None for a closed curve that meets no other. Nodes 0 to 3 are the
            corners, counterclockwise from the bottom left; the others are junctions.
        end: Its last node, or None.
    """

    index: int
    points: Floats
    left: int
    right: int
    start: int | None
    end: int | None

    @property
    def is_frame(self) -> bool:
        """Whether it lies on an edge of the map."""
        return OUTSIDE in (self.left, self.right)

    def reversed(self) -> Curve:
        """Reverse the direction.

        Returns:
            The same curve, with its sides and its ends swapped.
        """
        return Curve(~self.index, self.points[::-1], self.right, self.left, self.end, self.start)


@dataclass(frozen=True, eq=False)
class Region:
    """A connected set of users with the same behavior.

    Attributes:
        behavior: The behavior's name.
        area: Its proportion of the map.
        point: A solved user well inside it.
        outlines: Closed walks, each with the region on its left.
    """

    behavior: str
    area: float
    point: tuple[float, float]
    outlines: list[list[Curve]]

    @property
    def polygons(self) -> list[Floats]:
        """The points of each outline, as (points, 2)."""
        return [np.concatenate([curve.points for curve in walk]) for walk in self.outlines]


def find_regions(
    slabs: list[Slab], trace: Trace, x: Axis, y: Axis
) -> tuple[list[Region], list[Curve]]:
    """Return the regions, largest first, and the curves. Slivers are removed from `slabs`."""
    graph = CellGraph(slabs, trace.precision)
    if _remove_slivers(slabs, graph, trace.precision):
        graph = CellGraph(slabs, trace.precision)

    curves, bearings = [], {}
    for index, chain in enumerate(graph.iterate_chains()):
        xs, ys = np.transpose(chain.points)
        points = np.column_stack([x.denormalize(xs), y.denormalize(ys)])
        curves.append(Curve(index, points, chain.left, chain.right, chain.start, chain.end))
        bearings[index], bearings[~index] = chain.start_bearing, chain.end_bearing
    outlines = defaultdict(list)
    for walk in _walk_faces(curves, bearings):
        outlines[walk[0].left].append(walk)

    regions = []
    for index, cells in enumerate(graph.regions):
        level, cell = cells[0]
        behavior = trace.behaviors[slabs[level].behavior_ids[cell]]
        x_position, y_position = _find_interior_point(slabs, cells)
        point = float(x.denormalize(x_position)), float(y.denormalize(y_position))
        regions.append(Region(behavior, graph.areas[index], point, outlines[index]))
    return regions, curves


def _remove_slivers(slabs: list[Slab], graph: CellGraph, precision: Precision) -> bool:
    """Remove the regions too small for `precision` to resolve. Return whether there were any."""
    min_area = min(
        30_000 * precision.switch_tolerance * precision.event_tolerance,
        precision.curve_tolerance**2 / 100,
    )
    regions = zip(graph.regions, graph.areas, strict=True)
    slivers = [cell for cells, area in regions if area < min_area for cell in cells]
    for level, cell in sorted(slivers, reverse=True):
        slab = slabs[level]
        if cell < len(slab) > 1 and slab.compute_area(cell) < min_area:
            slab.remove_cell(cell)
    return bool(slivers)


def _walk_faces(curves: list[Curve], bearings: dict[int, Bearing]) -> Iterator[list[Curve]]:
    """Walk each curve in both directions, taking the leftmost turn at every node."""
    unvisited = {half.index: half for curve in curves for half in (curve, curve.reversed())}
    outgoing = defaultdict(list)
    for index in sorted(unvisited, key=bearings.__getitem__):
        outgoing[unvisited[index].start].append(index)
    successors = {index: index for index in outgoing.pop(None, [])}
    for rotation in outgoing.values():
        successors |= {~index: rotation[i - 1] for i, index in enumerate(rotation)}
    while unvisited:
        walk = [unvisited.popitem()[1]]
        while successors[walk[-1].index] in unvisited:
            walk.append(unvisited.pop(successors[walk[-1].index]))
        yield walk


def _find_interior_point(slabs: list[Slab], cells: list[Cell]) -> tuple[float, float]:
    """Return the position on a scanned row with approximately the largest clearance."""
    low, high = slabs[cells[0][0]].low, slabs[cells[-1][0]].high

    def estimate_clearance(cell: Cell) -> float:
        slab = slabs[cell[0]]
        return slab.compute_widths(cell[1])[0] * (slab.low - low + 1e-9) * (high - slab.low)

    level, index = max(cells, key=estimate_clearance)
    slab = slabs[level]
    return (slab.bottom[index] + slab.bottom[index + 1]) / 2, slab.row_height
