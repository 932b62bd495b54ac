"""The canonical form of a map's plane graph, independent of its geometry and its names.

A breadth-first traversal from the bottom left corner encodes the component that contains the frame
in exactly one way. An island has no such root, and the islands of a region have no order, so their
encodings are the lexicographic minimum over all choices. So is the numbering of behaviors.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from traitmap.maps.geometry.cell_graph import OUTSIDE
from traitmap.maps.geometry.regions import Curve
from traitmap.maps.geometry.traced_map import TracedMap
from traitmap.maps.tracing.edges import EDGES

_CORNER_NODES = range(4)


class CanonicalForm(NamedTuple):
    """Two maps have equal `code` if and only if they have one topology. Then `regions` pair up."""

    code: tuple[Any, ...]
    regions: list[int]


class Topology:
    """The plane graph of one map's curves.

    Attributes:
        regions: The map's regions.
        frame: The pieces of the frame, counterclockwise from the bottom left corner.
    """

    def __init__(self, traced_map: TracedMap) -> None:
        self.regions = traced_map.regions
        self._boundaries = traced_map.boundaries
        self._successors = {
            curve.index: successor
            for region in self.regions
            for walk in region.outlines
            for curve, successor in pairwise([*walk, walk[0]])
        }
        self._curves = {curve.index: curve for curve in self._successors.values()}
        frame_by_start = {c.start: c for c in self._curves.values() if c.right == OUTSIDE}
        self.frame = [frame_by_start[0]]
        while self.frame[-1].end != 0:
            self.frame.append(frame_by_start[self.frame[-1].end])

    @cached_property
    def canonical_form(self) -> CanonicalForm:
        """The encoding of the whole map."""
        curves = self._traverse_component(self.frame[0])
        names = dict.fromkeys(self.regions[curve.left].behavior for curve in curves)
        return self._minimize_over_labels({name: label for label, name in enumerate(names)})

    def find_connections(self) -> list[str]:
        """Return the pairs of edge switches that one boundary joins, as in "bottom 1 to top 2"."""
        names = self._name_switches()
        return sorted(
            " to ".join(sorted([names[curve.start], names[curve.end]]))
            for curve in self._boundaries
            if curve.start in names and curve.end in names
        )

    def find_junctions(self) -> list[tuple[float, float]]:
        """Return the points inside the map at which boundaries meet."""
        points = {curve.start: tuple(curve.points[0]) for curve in self._curves.values()}
        excluded = {None, *(curve.start for curve in self.frame)}
        return sorted(point for node, point in points.items() if node not in excluded)

    def find_islands(self) -> dict[int, int]:
        """Return the nesting depth of each region outside the frame's component."""
        depths: dict[int, int] = {}
        queue = [(self.frame[0], 0)]
        for root, depth in queue:
            for region in {curve.left for curve in self._traverse_component(root)} - depths.keys():
                depths[region] = depth
                queue += [(walk[0], depth + 1) for walk in self.regions[region].outlines]
        return {region: depth for region, depth in sorted(depths.items()) if depth}

    def _name_switches(self) -> dict[int | None, str]:
        """Name the nodes on the frame. Each edge's switches count upward along its axis."""
        corners = [i for i, curve in enumerate(self.frame) if curve.start in _CORNER_NODES]
        names: dict[int | None, str] = {}
        for edge, (start, stop) in zip(EDGES, pairwise([*corners, None]), strict=True):
            pieces = self.frame[start:stop][1:][:: 1 if edge in ("bottom", "right") else -1]
            names |= {curve.start: f"{edge} {rank}" for rank, curve in enumerate(pieces, 1)}
        return names

    def _minimize_over_labels(self, labels: dict[str, int]) -> CanonicalForm:
        """Extend `labels` to the behaviors of islands, in every order that may give the minimum."""
        behaviors = dict.fromkeys(region.behavior for region in self.regions)
        unlabeled = [name for name in behaviors if name not in labels]
        if not unlabeled:
            return self._encode_component(self.frame[0], OUTSIDE, labels)

        def encode_with(*names: str) -> tuple[Any, ...]:
            added = {name: label for label, name in enumerate(names, len(labels))}
            return self._encode_component(self.frame[0], OUTSIDE, labels | added).code

        def is_symmetric(first: str, second: str) -> bool:
            swap = {first: second, second: first}
            return encode_with(*unlabeled) == encode_with(*(swap.get(n, n) for n in unlabeled))

        codes = {name: encode_with(name) for name in unlabeled}
        best, *tied = (name for name in unlabeled if codes[name] == min(codes.values()))
        candidates = [best, *(name for name in tied if not is_symmetric(best, name))]
        return min(self._minimize_over_labels(labels | {name: len(labels)}) for name in candidates)

    def _encode_component(
        self, root: Curve, enclosing_region: int, labels: dict[str, int]
    ) -> CanonicalForm:
        """Encode the component of `root`, and recursively the islands within its regions."""
        curves = list(self._traverse_component(root))
        ranks = {curve.index: rank for rank, curve in enumerate(curves)}
        adjacency = tuple(
            (
                ranks[self._successors[curve.index].index],
                ranks.get(~curve.index, OUTSIDE),
                curve.start in _CORNER_NODES,
            )
            for curve in curves
        )
        code: list[Any] = [adjacency]
        regions = []
        for region in dict.fromkeys(c.left for c in curves if c.left != enclosing_region):
            islands = sorted(
                min(self._encode_component(start, region, labels) for start in walk)
                for walk in self.regions[region].outlines
                if walk[0].index not in ranks
            )
            label = labels.get(self.regions[region].behavior, len(self.regions))
            code.append((label, tuple(island.code for island in islands)))
            regions += [region, *(nested for island in islands for nested in island.regions)]
        return CanonicalForm(tuple(code), regions)

    def _traverse_component(self, root: Curve) -> Iterator[Curve]:
        queue, visited = [root], {root.index}
        for curve in queue:
            yield curve
            for neighbor in (self._successors[curve.index], self._curves.get(~curve.index)):
                if neighbor is not None and neighbor.index not in visited:
                    visited.add(neighbor.index)
                    queue.append(neighbor)
