"""The lines of a map's summary that list its behaviors and its switches."""

from traitmap.maps.geometry.traced_map import TracedMap
from traitmap.worlds.formatting import format_intended_path, format_names, format_percent

_MAX_LISTED_BEHAVIORS = 10
_MAX_LISTED_SWITCHES = 6


def format_behaviors(traced_map: TracedMap) -> list[str]:
    """Return the heading, and a line for each behavior with its area and its path."""
    areas, (x, y) = traced_map.behaviors, traced_map.axes
    noun = "behavior" if len(areas) == 1 else "behaviors"
    lines = [f"{traced_map.world.name}: {len(areas)} {noun} over {x} and {y}."]
    for name, area in list(areas.items())[:_MAX_LISTED_BEHAVIORS]:
        path = format_intended_path(traced_map.world, traced_map.paths[name])
        lines.append(f"  {name} ({format_percent(area)}): {path}")
    if len(areas) > _MAX_LISTED_BEHAVIORS:
        lines.append(f"  ... and {len(areas) - _MAX_LISTED_BEHAVIORS} more")
    return lines


def format_switches(traced_map: TracedMap) -> list[str]:
    """Return the class, and a line for each edge on which the behavior changes."""
    x, y = traced_map.axes
    edges = [(x, y, y.low), (y, x, x.high), (x, y, y.high), (y, x, x.low)]
    lines = [
        f"Class {traced_map.map_class} on these ranges: "
        "the switches along the bottom, right, top and left edges."
    ]
    for (axis, fixed_axis, value), switches in zip(
        edges, traced_map.switches.values(), strict=True
    ):
        if switches:
            changes = [f"{switch.above} from {switch.at:.6g}" for switch in switches]
            sequence = format_names([switches[0].below, *changes], _MAX_LISTED_SWITCHES)
            lines.append(f"  At {fixed_axis.name} {value:g}, as {axis.name} rises: {sequence}.")
    return lines
