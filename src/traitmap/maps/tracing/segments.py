"""The behaviors along arbitrary straight lines between users."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from traitmap.maps.tracing.edges import compute_exact_tolerances, create_complexity_error
from traitmap.maps.tracing.line_scan import (
    MAX_BATCH_LINES,
    ComplexityLimitError,
    Line,
    ScanTolerances,
    create_knots,
    scan_lines,
)
from traitmap.maps.tracing.space import Axis, Precision, TraitSpace
from traitmap.progress import track_progress
from traitmap.worlds.world import Floats, World


class Segments(NamedTuple):
    """One line: `behaviors[i]` holds from `bounds[i]` to `bounds[i + 1]`, which span 0 to 1."""

    bounds: Floats
    behaviors: list[str]

    def find_index(self, position: float) -> int:
        """Return the index of the segment that contains `position`."""
        return int(np.searchsorted(self.bounds[1:-1], position))


def trace_segments(
    world: World,
    starts: Mapping[str, Floats],
    ends: Mapping[str, Floats],
    *,
    extra_knots: Floats | None = None,
    tolerance: float | None = None,
) -> list[Segments]:
    """Split lines into segments of constant behavior.

    Args:
        world: The world, with the settings that all lines share.
        starts: By name, the value at the start of each line.
        ends: The values at the end. A name that is absent is constant along each line.
        extra_knots: One position per line that must be solved.
        tolerance: The error of a switch's position. By default, 1e-9 in each name's units.

    Returns:
        The segments of each line.

    Raises:
        InputError: If a value is invalid, or the behavior changes too often.
    """
    spans = {name: np.array([start, ends.get(name, start)]) for name, start in starts.items()}
    axes = [Axis(name, span.min(), span.max()) for name, span in spans.items()]
    space = TraitSpace(world, *axes)
    positions = [(spans[axis.name] - axis.low) / (axis.width or 1) for axis in axes]
    endpoints = np.transpose(positions).tolist()  # As (lines, 2, axes).
    line_count, precision = len(endpoints), Precision(space.default_resolution)
    if tolerance is None:
        tolerances = compute_exact_tolerances(precision, *axes)
        knots = create_knots(4 * precision.resolution)
    else:
        tolerances = ScanTolerances(tolerance, precision.path_tolerance, precision.is_coarse)
        knots = create_knots(precision.resolution)

    def scan_batch(batch: range) -> list[Segments]:
        requests = [
            Line(
                endpoints[index][0],
                endpoints[index][1],
                knots if extra_knots is None else sorted({*knots, float(extra_knots[index])}),
                tolerances,
            )
            for index in batch
        ]
        try:
            lines = scan_lines(space, requests)
        except ComplexityLimitError:
            raise create_complexity_error(space) from None
        names = space.solver.behaviors
        return [
            Segments(np.array([0, *switches, 1]), [names[index] for index in behavior_ids])
            for switches, behavior_ids in (line.list_switches() for line in lines)
        ]

    result = []
    with track_progress("Scanning users", line_count) as advance:
        for offset in range(0, line_count, MAX_BATCH_LINES):
            batch = range(offset, min(offset + MAX_BATCH_LINES, line_count))
            result += scan_batch(batch)
            advance(len(batch))
    return result
