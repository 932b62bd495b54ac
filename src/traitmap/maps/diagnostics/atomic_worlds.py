"""The atlas: the simplest worlds of the common classes, and what a class means for design."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from traitmap.errors import InputError
from traitmap.maps.geometry.topology import Topology
from traitmap.maps.geometry.traced_map import TracedMap
from traitmap.maps.tracing.edges import EDGES
from traitmap.parameters import get_default_ranges, validate_count
from traitmap.results import Overview, Result, ResultWarning
from traitmap.worlds.formatting import build_glossary

_MAX_SWITCH_COUNT = 1_000_000


class AtomicWorld(NamedTuple):
    """A built-in world with two behaviors that represents its class."""

    map_class: list[int]
    connections: list[str]  # As `Topology.find_connections` returns them.
    description: str
    advice: str  # A template with the axes' names as {x} and {y}.


ATOMIC_WORLDS = {
    "big_small": AtomicWorld(
        [1, 0, 1, 0],
        ["bottom 1 to top 1"],
        "a small prize now against a big one later",
        "Move {x} first: it can convert any user, and cannot overshoot. Moving {y} converts "
        "only users near the boundary.",
    ),
    "cliff": AtomicWorld(
        [1, 1, 0, 0],
        ["bottom 1 to right 1"],
        "a quick, risky way against a slow, safe one",
        "One behavior needs high {x} and low {y} together. Lowering {x} or raising {y} leads out "
        "of it, and leading users into it may take both.",
    ),
    "wall": AtomicWorld(
        [2, 0, 2, 0],
        ["bottom 1 to top 1", "bottom 2 to top 2"],
        "a short, costly way against a long, free one",
        "Move {x} first, by a measured amount: the middle behavior is a band, and too large or "
        "too variable an effect carries users past it.",
    ),
}


@dataclass(frozen=True, eq=False, repr=False)
class AtlasEntry(Result):
    """The atlas's entry for a class.

    Attributes:
        map_class: The switch counts.
        atom: The atomic world with this class, or None if the class is new.
        parts: The atomic worlds whose counts add up to the class, each with its multiplicity.
        advice: What the class means for the design of an intervention.
        same_topology: Whether the map has the atomic world's topology. None without both.
        source: The map that was looked up, if any.
        warnings: Those of that map.
    """

    map_class: list[int]
    atom: str | None
    parts: dict[str, int]
    advice: str
    same_topology: bool | None = None
    source: TracedMap | None = None
    warnings: tuple[ResultWarning, ...] = ()

    def format_finding(self) -> str:
        """Describe the entry without its map.

        Returns:
            One line with the atomic world, and one with the advice.
        """
        if self.atom is not None:
            text = f"Atomic world: {self.atom}, {ATOMIC_WORLDS[self.atom].description}."
            if self.same_topology is False:
                text += " Only the edge counts match, so check the advice on the map."
        elif not any(self.map_class):
            text = "Atomic world: none, since no edge has a switch."
        else:
            text = f"Atomic world: none. The class {self.map_class} is new"
            parts = [name if n == 1 else f"{n} times {name}" for name, n in self.parts.items()]
            text += f"; its counts are those of {' plus '.join(parts)}." if parts else "."
        return f"{text}\n  {self.advice}"

    def _build_overview(self) -> Overview:
        answer = "No basic type of task has this pattern of behavior."
        if self.atom is not None:
            answer = f"This pattern is that of {ATOMIC_WORLDS[self.atom].description}."
        facts = [line for line in self._format_summary().splitlines() if self.advice not in line]
        glossary = build_glossary(self.source.world if self.source else None)
        return Overview(f"{answer} {self.advice}", facts, glossary)

    def _format_summary(self) -> str:
        if (source := self.source) is None:
            return self.format_finding()
        heading = f"{source.world.name}: class {source.map_class} over {source.x} and {source.y}."
        return "\n".join([heading, self.format_finding(), source.format_assumptions()])

    def _build_dict(self) -> dict[str, Any]:
        return {
            "class": self.map_class,
            "atom": self.atom,
            "parts": self.parts,
            "same_topology": self.same_topology,
            "advice": self.advice,
        }


def look_up_counts(counts: Sequence[int]) -> AtlasEntry:
    """Return the entry for a class on the default axes, or raise InputError if no map has it."""
    if not hasattr(counts, "__len__") or len(counts) != len(EDGES):
        raise InputError(f"Give a world, a behavior map, or four counts: {', '.join(EDGES)}.")
    map_class = [
        validate_count(f"The {edge} edge's count", count, 0, _MAX_SWITCH_COUNT)
        for edge, count in zip(EDGES, counts, strict=True)
    ]
    if sum(map_class) == 1:
        raise InputError(
            f"No map has the class {map_class}: a walk around the edges ends at the user with whom "
            "it began, so the behavior cannot change just once. Check the corners."
        )
    return AtlasEntry(map_class, *_match_class(map_class, *get_default_ranges()))


def look_up_map(traced_map: TracedMap, warnings: tuple[ResultWarning, ...] = ()) -> AtlasEntry:
    """Return the entry for a map's class, which carries `warnings`."""
    atom, parts, advice = _match_class(traced_map.map_class, traced_map.x.name, traced_map.y.name)
    same_topology = None
    if atom is not None:
        connections = ATOMIC_WORLDS[atom].connections
        same_topology = (
            len(traced_map.behaviors) == 2
            and len(traced_map.regions) == len(connections) + 1
            and Topology(traced_map).find_connections() == connections
        )
    return AtlasEntry(
        traced_map.map_class, atom, parts, advice, same_topology, traced_map, warnings
    )


def _match_class(map_class: list[int], x: str, y: str) -> tuple[str | None, dict[str, int], str]:
    """Return the `atom`, `parts` and `advice` of an entry."""
    for name, atom in ATOMIC_WORLDS.items():
        if atom.map_class == map_class:
            return name, {name: 1}, atom.advice.format(x=x, y=y)
    return None, _decompose_class(*map_class), _compose_advice(map_class, x, y)


def _decompose_class(bottom: int, right: int, top: int, left: int) -> dict[str, int]:
    if left or bottom != right + top:
        return {}
    parts = {"wall": top // 2, "big_small": top % 2, "cliff": right}
    return {name: count for name, count in parts.items() if count}


def _compose_advice(map_class: list[int], x: str, y: str) -> str:
    bottom, right, top, left = map_class
    x_count, y_count = bottom + top, left + right
    if not any(map_class):
        return "All extreme users act alike. Change the task, or look at other traits or ranges."
    if x_count == y_count:
        advice = f"Behavior changes as often with {x} as with {y}, so choose for each user."
    else:
        first, second = (x, y) if x_count > y_count else (y, x)
        advice = (
            f"On the edges, behavior changes more often with {first} than with {second}, so try "
            f"{first} first. For a given population, nudge measures which converts more."
        )
    max_counts = {x: max(bottom, top), y: max(left, right)}
    if nonmonotonic := [name for name, count in max_counts.items() if count > 1]:
        advice += f" A large change of {' or '.join(nonmonotonic)} can overshoot."
    if sum(map_class) % 2:
        advice += " Three or more behaviors compete, so leaving one does not ensure another."
    return advice
