"""The plane graph of all cells' sides, without those that lie inside a region."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from traitmap.maps.geometry.slab_boundaries import (
    BoundaryVertex,
    find_boundary_vertices,
    is_continuation,
)
from traitmap.maps.geometry.slabs import Slab
from traitmap.maps.tracing.space import Precision

OUTSIDE = -1  # The region index beyond the frame.

Cell = tuple[int, int]  # The index of a slab, and of a cell in it.
Bearing = tuple[int, int]  # Sorts the sides that leave a node counterclockwise, from the right.

_Vertex = tuple[int, int]  # The index of a slab boundary, and of a vertex on it.


class Chain(NamedTuple):
    """A maximal run of sides between two nodes, with the fields of a `Curve`."""

    points: list[tuple[float, float]]
    left: int
    right: int
    start: int | None
    end: int | None
    start_bearing: Bearing
    end_bearing: Bearing


class CellGraph:
    """The sides that separate regions.

    Attributes:
        regions: The cells of each connected region, largest first.
        areas: The area of each region.
    """

    def __init__(self, slabs: list[Slab], precision: Precision) -> None:
        self._slabs = slabs
        self._cell_sets, self._vertex_sets = _DisjointSets(), _DisjointSets()
        self._positions: dict[_Vertex, tuple[float, float]] = {}
        self._corner_indices: dict[_Vertex, int] = {}  # In the `bottom` of the slab above.
        # Each side's tail, head, left cell and right cell. None is beyond the frame.
        self._sides: list[tuple[_Vertex, _Vertex, Cell | None, Cell | None]] = []
        tails: list[_Vertex] = []
        for level, (lower, upper) in enumerate(pairwise([None, *slabs, None])):
            if lower and upper and is_continuation(lower, upper, precision):
                for index in range(len(upper)):  # The sides pass through, without a vertex.
                    self._cell_sets.merge_sets((level - 1, index), (level, index))
                continue
            vertices = find_boundary_vertices(lower, upper, precision)
            self._add_slab_boundary(level, vertices)
            heads = [(level, i) for i, vertex in enumerate(vertices) if vertex.from_below]
            cells = [None, *((level - 1, i) for i in range(len(tails) - 1)), None]
            self._sides += zip(tails, heads, cells, cells[1:], strict=False)
            tails = [(level, i) for i, vertex in enumerate(vertices) if vertex.from_above]
            self._corner_indices |= {tail: index for index, tail in enumerate(tails)}
        top = len(slabs)
        self._corners = [(0, 0), (0, len(slabs[0])), (top, len(vertices) - 1), (top, 0)]
        members = defaultdict(list)
        for level, slab in enumerate(slabs):
            for index in range(len(slab)):
                members[self._cell_sets.find_root((level, index))].append((level, index))
        areas = {
            root: sum([slabs[level].compute_area(index) for level, index in cells])
            for root, cells in members.items()
        }
        roots = sorted(areas, key=areas.__getitem__, reverse=True)
        self.regions: list[list[Cell]] = [members[root] for root in roots]
        self.areas: list[float] = [areas[root] for root in roots]

    def iterate_chains(self) -> Iterator[Chain]:
        """Yield every chain once. The nodes are the four corners, followed by the junctions."""
        find_root = self._vertex_sets.find_root
        region_of: dict[Cell | None, int] = {
            cell: index for index, cells in enumerate(self.regions) for cell in cells
        }
        region_of[None] = OUTSIDE
        outgoing: dict[_Vertex, dict[int, tuple[_Vertex, _Vertex, int, int]]] = defaultdict(dict)
        for side, (tail, head, left_cell, right_cell) in enumerate(self._sides):
            left, right = region_of[left_cell], region_of[right_cell]
            outgoing[find_root(tail)][side] = tail, head, left, right
            outgoing[find_root(head)][side] = head, tail, right, left
        junctions = (vertex for vertex, sides in outgoing.items() if len(sides) > 2)
        node_vertices = dict.fromkeys([*map(find_root, self._corners), *junctions])
        nodes = {vertex: index for index, vertex in enumerate(node_vertices)}
        for start in [*nodes, *outgoing]:
            while outgoing[start]:
                vertex, points = start, [self._positions[start]]
                start_bearing = _compute_bearing(*next(reversed(outgoing[start].values()))[:2])
                while len(points) == 1 or (vertex not in nodes and outgoing[vertex]):
                    side, (tail, head, left, right) = outgoing[vertex].popitem()
                    vertex = find_root(head)
                    del outgoing[vertex][side]
                    points += [*self._list_inner_points(tail, head), self._positions[vertex]]
                ends = nodes.get(start), nodes.get(vertex)
                yield Chain(points, left, right, *ends, start_bearing, _compute_bearing(head, tail))

    def _list_inner_points(self, tail: _Vertex, head: _Vertex) -> list[tuple[float, float]]:
        """Return the points at which a side passes through slab boundaries, from its tail."""
        lower, upper = sorted([tail, head])
        slabs = self._slabs[lower[0] + 1 : upper[0]]
        points = [(slab.bottom[self._corner_indices[lower]], slab.low) for slab in slabs]
        return points if lower == tail else points[::-1]

    def _add_slab_boundary(self, level: int, vertices: list[BoundaryVertex]) -> None:
        is_top = level == len(self._slabs)
        height = 1 if is_top else self._slabs[level].low
        self._positions |= {(level, i): (vertex.x, height) for i, vertex in enumerate(vertices)}
        for index, vertex in enumerate(vertices[:-1]):
            below = (level - 1, vertex.lower_cell) if level else None
            above = None if is_top else (level, vertex.upper_cell)
            tail, head = (level, index), (level, index + 1)
            if vertex.segment_kind == "interior":
                self._cell_sets.merge_sets(below, above)
            elif vertex.segment_kind == "boundary":
                self._sides.append((tail, head, above, below))
            elif index + 2 == len(vertices):  # The merged vertex must stay on the frame.
                self._vertex_sets.merge_sets(head, tail)
            else:
                self._vertex_sets.merge_sets(tail, head)


class _DisjointSets:
    """Union-find in which the first argument of `merge_sets` supplies the root.

    SciPy's `DisjointSet` selects the root by size, and is slow to import.
    """

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def find_root(self, item: Hashable) -> Any:
        parents, root = self._parents, item
        while root in parents:
            root = parents[root]
        while item != root:
            parents[item], item = root, parents[item]
        return root

    def merge_sets(self, first: Hashable, second: Hashable) -> None:
        if (root := self.find_root(first)) != (other := self.find_root(second)):
            self._parents[other] = root


def _compute_bearing(tail: _Vertex, head: _Vertex) -> Bearing:
    if head[0] == tail[0]:
        return (0, 0) if head > tail else (2, 0)
    return (1, -tail[1]) if head > tail else (3, tail[1])
