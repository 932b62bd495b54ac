"""Where each user of a population enters and leaves the target behavior, as one lever rises."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from traitmap.maps.nudges.target import Target
from traitmap.maps.tracing.segments import trace_segments
from traitmap.maps.tracing.space import Axis
from traitmap.planning import Population
from traitmap.worlds.world import Floats

_SWITCH_TOLERANCE = 1e-5  # Far below the sampling error of a population.


class Crossings(NamedTuple):
    """The first three fields have one entry per user, and the others one per crossing.

    Attributes:
        initial_values: The lever's value without a nudge.
        weights: The user's weight.
        has_behavior: Whether the user intends the target behavior without a nudge.
        user_indices: The user who crosses.
        values: The lever's value at the crossing.
        signs: 1 if the user enters the behavior as the lever rises, and -1 if they leave it.
    """

    initial_values: Floats
    weights: Floats
    has_behavior: NDArray[np.bool_]
    user_indices: np.ndarray
    values: Floats
    signs: np.ndarray


def intersect_outlines(target: Target, axis_index: int, population: Population) -> Crossings:
    """Intersect the users' lines along one axis with the traced outlines of the behavior."""
    lever, other_axis = target.map.axes[axis_index], target.map.axes[1 - axis_index]
    heights = other_axis.normalize(population.draws[other_axis.name]).clip(0, 1 - 1e-12)
    order = np.argsort(heights)
    heights, initial_values = heights[order], population.draws[lever.name][order]
    polygons = [points[:, [axis_index, 1 - axis_index]] for points in target.iterate_polygons()]
    sides = [np.hstack([points[:-1], points[1:]]) for points in polygons]
    x0, y0, x1, y1 = np.vstack([np.empty((0, 4)), *sides]).T
    # Each side spans a contiguous run of the sorted users.
    starts, stops = np.searchsorted(heights, np.sort([y0, y1], axis=0))
    side = np.repeat(np.arange(len(x0)), stops - starts)
    user = np.arange(len(side)) + (stops - np.cumsum(stops - starts))[side]
    slopes = np.divide(x1 - x0, y1 - y0, out=np.zeros(len(x0)), where=y1 != y0)
    values = lever.denormalize(x0[side] + (heights[user] - y0[side]) * slopes[side])
    signs = np.where((y1 > y0) == bool(axis_index), 1, -1)[side]
    is_below_user = (values < initial_values[user]) | (values <= lever.low)
    has_behavior = np.bincount(user, signs * is_below_user, len(order)) > 0
    return Crossings(initial_values, population.weights[order], has_behavior, user, values, signs)


def scan_users(
    target: Target, lever: Axis, population: Population, varying_names: Collection[str]
) -> Crossings:
    """Solve along each user's line. `varying_names` are all the draws in which users differ."""
    initial_values = population.draws[lever.name]
    line = lever.extend_to(initial_values)
    positions = line.normalize(initial_values)
    starts = {name: population.draws[name] for name in [*varying_names, *target.user]}
    starts[lever.name] = np.full(len(population), line.low)
    ends = {lever.name: np.full(len(population), line.high)}
    lines = trace_segments(
        target.map.world, starts, ends, extra_knots=positions, tolerance=_SWITCH_TOLERANCE
    )
    has_behavior, columns = np.empty(len(lines), bool), [np.empty((3, 0))]
    for user, segments in enumerate(lines):
        is_target = np.array([name == target.behavior for name in segments.behaviors], int)
        has_behavior[user] = is_target[segments.find_index(positions[user])]
        switches = segments.bounds[1:-1]
        columns.append(np.array([np.full(len(switches), user), switches, np.diff(is_target)]))
    users, switches, signs = np.hstack(columns)
    values = line.denormalize(switches)
    return Crossings(
        initial_values, population.weights, has_behavior, users.astype(int), values, signs
    )
