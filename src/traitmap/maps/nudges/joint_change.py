"""The cheapest change of both axes together.

The traced outlines give its approximate end point. Short rays across that part of the outline then
locate the true boundary, so that the result is a user who has the behavior.
"""

import numpy as np

from traitmap.maps.constants import FULL_RESOLUTION
from traitmap.maps.nudges.target import Target
from traitmap.maps.tracing.segments import trace_segments
from traitmap.worlds.world import Floats, World

BOUNDARY_OFFSET = 1e-7  # How far past a boundary a change ends, as a proportion of the range.

_OUTLINE_SPACING = 1 / 512


def find_joint_changes(
    target: Target, world: World, region_index: int | None
) -> list[dict[str, float]]:
    """Find candidates for the cheapest change.

    Args:
        target: The behavior, the user and the costs.
        world: The world with that user's settings.
        region_index: The region to enter, or None for any with the behavior.

    Returns:
        Changes by axis that reach the behavior. The cheapest is among them.
    """
    names = [axis.name for axis in target.map.axes]
    lows, widths = np.array([[axis.low, axis.width] for axis in target.map.axes]).T
    initial_values = np.array(list(target.user.values()))
    origin, unit_costs = (initial_values - lows) / widths, widths * [target.costs[n] for n in names]
    # Arc lengths from an outline's cheapest point, densest near that point.
    arc_offsets = np.linspace(-1, 1, min(target.map.resolution, FULL_RESOLUTION) | 1) ** 3 / 16
    arcs = [
        _sample_cheapest_arc(polygon, origin, unit_costs, arc_offsets)
        for polygon in target.iterate_polygons(region_index)
    ]
    if not arcs:
        return []
    _, centers = min(arcs, key=lambda arc: arc[0])
    # A ray can miss a corner of the region, so two axis-parallel rays cross the cheapest point.
    cheapest = centers[len(centers) // 2]
    directions = np.vstack([centers - origin, np.diag(np.copysign(1, cheapest - origin))])
    centers = np.vstack([centers, cheapest, cheapest])
    half_length = 8 * target.map.trace.precision.curve_tolerance
    steps = half_length * directions / np.maximum(np.hypot(*directions.T), 1e-300)[:, None]
    starts, ends = (lows + widths * (centers + sign * steps).clip(0, 1) for sign in (-1, 1))
    offset = BOUNDARY_OFFSET / half_length / 2  # As a position along a ray.
    endpoints = (dict(zip(names, points.T, strict=True)) for points in (starts, ends))
    rays = trace_segments(world, *endpoints, tolerance=offset / 2)
    changes = []
    for start, end, (bounds, behaviors) in zip(starts, ends, rays, strict=True):
        if target.behavior in behaviors:
            low, high = bounds[behaviors.index(target.behavior) :][:2]
            point = start + (end - start) * min(low + offset, (low + high) / 2)
            changes.append(dict(zip(names, (point - initial_values).tolist(), strict=True)))
    return changes


def _sample_cheapest_arc(
    polygon: Floats, origin: Floats, unit_costs: Floats, arc_offsets: Floats
) -> tuple[float, Floats]:
    """Return the minimum cost of reaching `polygon`, and its points at `arc_offsets` from there."""
    arc_lengths = np.append(0, np.hypot(*np.diff(polygon, axis=0).T).cumsum())
    perimeter = arc_lengths[-1]

    def interpolate_points(lengths: Floats) -> Floats:
        return np.column_stack([np.interp(lengths % perimeter, arc_lengths, v) for v in polygon.T])

    candidates = np.union1d(arc_lengths, np.arange(0, perimeter, _OUTLINE_SPACING))
    costs = abs(interpolate_points(candidates) - origin) @ unit_costs
    return costs.min(), interpolate_points(candidates[costs.argmin()] + arc_offsets)
