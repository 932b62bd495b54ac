"""Locate the values of a setting at which a map's class changes, by bisection on its edges."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from traitmap.maps.sweeps.variants import Variants, is_number

_INITIAL_INTERVALS = 4  # Between two neighboring maps.
_RELATIVE_TOLERANCE = 1e-6
_MAX_SWITCH_SHIFT = 0.25  # A switch that moves farther along its edge between probes adds a probe.


class Change(NamedTuple):
    """The class is `below` up to the value `low` of the setting `name`, and `above` from `high`."""

    name: str
    low: Any
    high: Any
    below: list[int]
    above: list[int]


class _Interval(NamedTuple):
    """Two values of a setting. `scale` is the distance between their maps, or None if unordered."""

    low: Any
    high: Any
    scale: float | None

    def bisect(self) -> list[_Interval]:
        """Return the two halves, or the interval itself if it is fully resolved."""
        low, high, scale = self
        if scale is None:
            return [self]
        is_integer = type(low) is int
        midpoint = (low + high) // 2 if is_integer else (low + high) / 2
        tolerance = _RELATIVE_TOLERANCE * min(scale, max(abs(low), abs(high), 1e-6))
        if midpoint in (low, high) or (not is_integer and high - low <= tolerance):
            return [self]
        return [_Interval(low, midpoint, scale), _Interval(midpoint, high, scale)]


class _Probe(NamedTuple):
    """The switch positions and the behaviors of each edge, at one value of a setting."""

    switches: Sequence[list[float]]
    behaviors: list[list[str]]

    @property
    def map_class(self) -> list[int]:
        return [len(positions) for positions in self.switches]

    def is_similar(self, other: _Probe) -> bool:
        """Return whether every edge has the same sequence of behaviors, with nearby switches."""
        return self.behaviors == other.behaviors and all(
            abs(a - b) <= _MAX_SWITCH_SHIFT
            for a, b in zip(chain(*self.switches), chain(*other.switches), strict=True)
        )


def find_class_changes(variants: Variants, name: str, values: list[Any]) -> list[Change]:
    """Return the changes of class between consecutive `values` of the setting `name`.

    Bisection continues wherever the edges differ, even between equal classes: a map on which
    everyone quits and one on which nobody does both have the class [0, 0, 0, 0], and other classes
    lie between them. All intervals are bisected together.
    """
    intervals = [part for pair in pairwise(values) for part in _divide_interval(*pair)]
    probes: dict[Any, _Probe] = {}
    while ends := [x for interval in intervals for x in interval[:2] if x not in probes]:
        probes |= _create_probes(variants, name, list(dict.fromkeys(ends)))
        intervals = [
            part
            for interval in intervals
            if not probes[interval.low].is_similar(probes[interval.high])
            for part in interval.bisect()
        ]
    classes = {value: probe.map_class for value, probe in probes.items()}
    return [
        Change(name, low, high, classes[low], classes[high])
        for low, high, _ in intervals
        if classes[low] != classes[high]
    ]


def _divide_interval(low: Any, high: Any) -> list[_Interval]:
    if not all(is_number(value) and math.isfinite(value) for value in (low, high)):
        return [_Interval(low, high, None)]
    values = sorted(set(map(type(low), np.linspace(low, high, _INITIAL_INTERVALS + 1))))
    return [_Interval(a, b, high - low) for a, b in pairwise(values)]


def _create_probes(variants: Variants, name: str, values: list[Any]) -> dict[Any, _Probe]:
    probes = {}
    for value, (edges, names) in zip(values, variants.scan_edges(name, values), strict=True):
        switches, ids = zip(*(line.list_switches() for line in edges.values()), strict=True)
        probes[value] = _Probe(switches, [[names[index] for index in row] for row in ids])
    return probes
