"""How close a map's class is to changing with its ranges."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from traitmap.errors import TraitmapError
from traitmap.maps.constants import FRAGILE_MARGIN, FULL_RESOLUTION, WIDE_RANGE
from traitmap.maps.geometry.traced_map import TracedMap
from traitmap.maps.tracing.edges import scan_edges
from traitmap.maps.tracing.line_scan import ScanTolerances
from traitmap.maps.tracing.space import Precision, TraitSpace
from traitmap.parameters import get_default_ranges
from traitmap.results import Overview, Result
from traitmap.worlds.formatting import build_glossary, format_percent

_COUNTING_TOLERANCES = ScanTolerances(1e-5, 1e-5)  # A class needs no exact switch positions.


@dataclass(frozen=True, eq=False, repr=False)
class Margin(Result):
    """The smallest narrowing of one range that changes the class, and the class on wider ranges.

    Attributes:
        map_class: The class on the map's ranges.
        wide_class: The class when discount and confidence span 0.001 to 0.999. None if that
            would be slow, or if a Python function names the behaviors.
        axis: The range to narrow, or None if no narrowing changes the class.
        end: "low" or "high".
        at: The value of that end at which the class changes.
        share: The proportion of the range that this removes.
    """

    map_class: list[int]
    wide_class: list[int] | None
    axis: str | None = None
    end: str | None = None
    at: float | None = None
    share: float | None = None

    def _build_overview(self) -> Overview:
        answer = "This map's pattern of behavior survives small changes of its ranges."
        if self.share is not None and self.share < FRAGILE_MARGIN:
            answer = (
                f"This map's pattern of behavior depends on the exact range of {self.axis}. "
                "Measure that range among your users before you rely on it."
            )
        return Overview(answer, glossary=build_glossary())

    def _format_summary(self) -> str:
        if self.share is None:
            text = "No narrowing of one range changes the class."
        else:
            subject = "The class is fragile: it" if self.share < FRAGILE_MARGIN else "The class"
            text = (
                f"{subject} changes if {self.axis} {'starts' if self.end == 'low' else 'stops'} "
                f"at {self.at:.6g}, which cuts {format_percent(self.share)} off its range."
            )
        if self.wide_class is not None:
            verdict = "holds" if self.wide_class == self.map_class else f"is {self.wide_class}"
            text += f" With traits from {WIDE_RANGE[0]} to {WIDE_RANGE[1]}, it {verdict}."
        return text

    def _build_dict(self) -> dict[str, Any]:
        return {
            "axis": self.axis,
            "end": self.end,
            "at": self.at,
            "share": self.share,
            "wide_class": self.wide_class,
        }


def margin(behavior_map: TracedMap, /) -> Margin:
    """Measure how far a map's ranges can shrink before its class changes, and try wider ones.

    Args:
        behavior_map: The map.

    Returns:
        The smallest narrowing that changes the class, and the class on wider ranges.
    """
    return measure_margin(behavior_map, compute_wide_class(behavior_map))


def measure_margin(traced_map: TracedMap, wide_class: list[int] | None) -> Margin:
    """Return the margin from the map's geometry alone, without solving."""
    depth, axis, end = min(
        (_find_first_event(traced_map, axis_index, end), axis, end)
        for axis_index, axis in enumerate(traced_map.axes)
        for end in ("low", "high")
    )
    if depth >= 1:
        return Margin(traced_map.map_class, wide_class)
    value = float(axis.denormalize(depth if end == "low" else 1 - depth))
    return Margin(traced_map.map_class, wide_class, axis.name, end, value, depth)


def compute_wide_class(traced_map: TracedMap) -> list[int] | None:
    """Solve for `Margin.wide_class`."""
    axes = tuple(
        axis.extend_to(WIDE_RANGE) if axis.name in get_default_ranges() else axis
        for axis in traced_map.axes
    )
    is_coarse = traced_map.resolution < FULL_RESOLUTION
    if is_coarse or axes == traced_map.axes or callable(traced_map.world.behaviors):
        return None
    try:
        space = TraitSpace(traced_map.world, *axes)
        if space.default_resolution < FULL_RESOLUTION:
            return None
        (edges,) = scan_edges(space, Precision(FULL_RESOLUTION), _COUNTING_TOLERANCES)
    except TraitmapError:  # The world's expressions need not be valid beyond the map's ranges.
        return None
    return [len(edge.find_switches()[0]) for edge in edges.values()]


def _find_first_event(traced_map: TracedMap, axis_index: int, end: str) -> float:
    """Return how far an edge moves inward before it passes a switch or its crossings change."""
    axis = traced_map.axes[axis_index]

    def compute_depths(values: Any) -> Any:
        return axis.normalize(values) if end == "low" else 1 - axis.normalize(values)

    parallel_edges = list(traced_map.switches.values())[axis_index::2]
    switch_values = [switch.at for switches in parallel_edges for switch in switches]
    events = [1.0, *compute_depths(switch_values).tolist()]
    if boundaries := traced_map.boundaries:
        depths = [compute_depths(curve.points[:, axis_index]) for curve in boundaries]
        segments = np.hstack([[values[:-1], values[1:]] for values in depths])
        starts, stops = np.sort(np.sort(segments, axis=0))
        tolerance = traced_map.trace.precision.vertex_tolerance
        vertices = np.union1d([0], [starts, stops])
        counts = starts.searchsorted(vertices + tolerance) - stops.searchsorted(
            vertices + tolerance
        )
        events += vertices[(counts != counts[0]) & (vertices < 1 - 2 * tolerance)][:1].tolist()
    return min(events)
