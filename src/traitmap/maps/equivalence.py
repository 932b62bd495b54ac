"""Whether a world divides its users like another one, or like an atomic world of the atlas."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

from traitmap.maps.diagnostics.atomic_worlds import AtlasEntry, look_up_counts, look_up_map
from traitmap.maps.geometry.topology import Topology
from traitmap.maps.mapping import BehaviorMap, MapSource, as_map
from traitmap.results import Overview, Result, ResultWarning
from traitmap.storage import track_inputs
from traitmap.worlds import World
from traitmap.worlds.formatting import build_glossary, format_names

_MAX_LISTED_FEATURES = 4


@track_inputs
def atlas(source: MapSource | Sequence[int], /) -> AtlasEntry:
    """Name the atomic world of a class, and give its advice.

    Args:
        source: A world, a map, or the switch counts on the bottom, right, top and left edges of a
            map with discount on the horizontal axis and confidence on the vertical one.

    Returns:
        The atlas's entry.

    Raises:
        InputError: If the world is invalid, or no map can have the counts.
    """
    if not isinstance(source, BehaviorMap | World | str | PathLike):
        return look_up_counts(source)
    behavior_map = as_map(source)
    return look_up_map(behavior_map, behavior_map.warnings)


@track_inputs
def compare(first: MapSource, second: MapSource, /, **settings: Any) -> Equivalence:
    """Tell whether two worlds divide their users alike. No map is rotated or mirrored.

    Args:
        first: A map, a world, its name or its file.
        second: Another.
        settings: The axes and other settings of both, as for `behavior_map`.

    Returns:
        Whether the classes and the topologies are equal, and where the maps differ.

    Raises:
        InputError: If a world or a setting is invalid.
    """
    return Equivalence(as_map(first, **settings), as_map(second, **settings))


@dataclass(frozen=True, eq=False, repr=False)
class Equivalence(Result):
    """The comparison of the maps `first` and `second`."""

    first: BehaviorMap
    second: BehaviorMap

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """Those of both maps, each with its world's name."""
        return tuple(
            ResultWarning(warning.code, f"In {name}: {warning.message}", warning.values)
            for name, behavior_map in zip(self.names, self.maps, strict=True)
            for warning in behavior_map.warnings
        )

    @property
    def maps(self) -> tuple[BehaviorMap, BehaviorMap]:
        """Both maps."""
        return self.first, self.second

    @property
    def names(self) -> tuple[str, str]:
        """The worlds' names, disambiguated if they are equal."""
        first, second = self.first.world.name, self.second.world.name
        return (
            (first, second) if first != second else (f"the first {first}", f"the second {second}")
        )

    @property
    def same_class(self) -> bool:
        """Whether the behavior changes equally often along each edge."""
        return self.first.map_class == self.second.map_class

    @cached_property
    def same_topology(self) -> bool:
        """Whether one map deforms into the other, with its behaviors renamed one to one."""
        if not self.same_class or len(self.first.regions) != len(self.second.regions):
            return False
        first, second = self._topologies
        return first.canonical_form.code == second.canonical_form.code

    @cached_property
    def counterparts(self) -> dict[int, int]:
        """By region index in the first map, the corresponding region of the second.

        If only the classes are equal, regions pair up by the pieces of the frame that they touch.
        """
        if self.same_topology:
            return dict(zip(*(t.canonical_form.regions for t in self._topologies), strict=True))
        frames = [[curve.left for curve in topology.frame] for topology in self._topologies]
        if not self.same_class or len(frames[0]) != len(frames[1]):
            return {}
        pairs = sorted(set(zip(*frames, strict=True)))
        pair_counts = Counter(region for region, _ in pairs)
        return {region: counterpart for region, counterpart in pairs if pair_counts[region] == 1}

    @property
    def matches(self) -> dict[str, list[str]]:
        """For each behavior of the first map, the behaviors of its regions' counterparts."""
        matches: dict[str, set[str]] = defaultdict(set)
        for region, counterpart in self.counterparts.items():
            behavior = self.first.regions[region].behavior
            matches[behavior].add(self.second.regions[counterpart].behavior)
        return {behavior: sorted(names) for behavior, names in matches.items()}

    @cached_property
    def differences(self) -> list[str]:
        """Where the maps differ, one sentence each."""
        if self.same_topology:
            return []
        features = map(_iterate_features, self.maps, self._topologies)
        return [
            f"{first.name}: {first.text} in {self.names[0]}; {second.text} in {self.names[1]}."
            for first, second in zip(*features, strict=True)
            if first.invariant != second.invariant
        ] or ["The regions inside the maps lie in another order, or share behaviors differently."]

    def _build_overview(self) -> Overview:
        names = " and ".join(self.names)
        if self.same_topology:
            answer = (
                f"Users divide in the same way in {names}. An intervention that changes behavior "
                "in one should carry over to the other."
            )
        else:
            extent = "similarly, but not identically," if self.same_class else "differently"
            answer = (
                f"Users divide {extent} in {names}. Do not assume that an intervention carries "
                "over: find a nudge for each."
            )
        notes = dict.fromkeys(note for each in self.maps for note in each.world.notes)
        return Overview(answer, [*self._format_matches(), *notes], build_glossary(self.first.world))

    def _format_matches(self) -> list[str]:
        pairs = [f"{name} is {' or '.join(names)}" for name, names in self.matches.items()]
        return [f"In {self.names[1]}, {format_names(pairs)}."] if pairs else []

    def _format_summary(self) -> str:
        if self.same_topology:
            verdict = "have the same class and the same topology: interventions carry over."
        elif self.same_class:
            verdict = "have the same class, but not the same topology."
        else:
            verdict = "differ in class and in topology."
        lines = [f"{' and '.join(self.names)} {verdict}"]
        lines += [f"  {difference}" for difference in self.differences]
        lines += self._format_matches()
        for name, behavior_map in zip(self.names, self.maps, strict=True):
            lines.append(
                f"Class {behavior_map.map_class} for {name}, over {behavior_map.x} and "
                f"{behavior_map.y}. {behavior_map.format_assumptions()}"
            )
        return "\n".join(lines)

    def _build_dict(self) -> dict[str, Any]:
        return {
            "worlds": [behavior_map.world.name for behavior_map in self.maps],
            "axes": [[axis._asdict() for axis in behavior_map.axes] for behavior_map in self.maps],
            "classes": [behavior_map.map_class for behavior_map in self.maps],
            "same_class": self.same_class,
            "same_topology": self.same_topology,
            "differences": self.differences,
            "matches": self.matches,
        }

    @cached_property
    def _topologies(self) -> tuple[Topology, Topology]:
        return Topology(self.first), Topology(self.second)


class _Feature(NamedTuple):
    name: str
    invariant: Any  # Equal in maps with the same topology.
    text: str


def _iterate_features(behavior_map: BehaviorMap, topology: Topology) -> Iterator[_Feature]:
    for edge, switches in behavior_map.switches.items():
        values = [f"at {switch.at:.4g}" for switch in switches]
        yield _count_feature(f"Switches on the {edge} edge", values)
    yield _count_feature("Behaviors", list(behavior_map.behaviors))
    connections = topology.find_connections()
    yield _Feature("Boundaries from edge to edge", connections, format_names(connections))
    yield _count_feature("Junctions", list(map(_format_point, topology.find_junctions())))

    regions, depths = behavior_map.regions, topology.find_islands()
    islands = {i: f"{regions[i].behavior} {_format_point(regions[i].point)}" for i in depths}
    yield _count_feature("Islands", list(islands.values()))
    yield _count_feature("Islands within islands", [islands[i] for i in depths if depths[i] > 1])

    region_counts = Counter(region.behavior for region in regions)
    repeated = {
        name: region_counts[name] for name in behavior_map.behaviors if region_counts[name] > 1
    }
    text = format_names([f"{name} has {count}" for name, count in repeated.items()])
    yield _Feature("Behaviors with several regions", sorted(repeated.values()), text)


def _count_feature(name: str, items: list[str]) -> _Feature:
    text = f"{len(items)} ({format_names(items, _MAX_LISTED_FEATURES)})" if items else "none"
    return _Feature(name, len(items), text)


def _format_point(point: tuple[float, float]) -> str:
    return f"at ({point[0]:.3g}, {point[1]:.3g})"
