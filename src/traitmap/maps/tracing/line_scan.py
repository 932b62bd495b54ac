"""Find every change of path along straight lines, by adaptive subdivision.

An interval is subdivided if the paths at its ends differ, or if some action gap on the path has
enough curvature to reach zero inside it. The second test finds a thin band that has the same
policy on both sides.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from traitmap.maps.tracing.prediction import HIGH, LOW, STENCIL_SIZE
from traitmap.maps.tracing.space import Samples, SolvedGrid, TraitSpace
from traitmap.maps.tracing.subdivision import (
    TARGET_COLUMN_COUNT,
    Intervals,
    allocate_samples,
    classify_parts,
    write_inner_positions,
)
from traitmap.solvers.solver import LANE_COUNT
from traitmap.worlds.world import Floats, Indices

MAX_BATCH_LINES = 512

_MAX_INTERVALS = 50_000
# In outcomes: the work that equals the overhead of one solver call, and that of one user.
_CALL_OVERHEAD, _USER_OVERHEAD = 400_000, 300
# Fewer users take as long on two threads. A constant keeps maps equal on all machines.
_BATCH_GRANULARITY = 2 * LANE_COUNT


class ScanLine(NamedTuple):
    """The paths along one line: `path_ids[i]` holds from `breakpoints[i - 1]` to `[i]`."""

    breakpoints: Floats
    path_ids: Indices
    behavior_ids: Indices

    def find_switches(self) -> tuple[Floats, Indices]:
        """Return the positions where the behavior changes, and the behaviors between them."""
        switches, behavior_ids = self.list_switches()
        return np.array(switches, float), np.array(behavior_ids, np.int32)

    def list_switches(self) -> tuple[list[float], list[int]]:
        """Like `find_switches`, as lists."""
        if not len(self.breakpoints):
            return [], self.behavior_ids.tolist()
        first, *later = self.behavior_ids.tolist()
        switches, behavior_ids = [], [first]
        for position, behavior_id in zip(self.breakpoints.tolist(), later, strict=True):
            if behavior_id != behavior_ids[-1]:
                switches.append(position)
                behavior_ids.append(behavior_id)
        return switches, behavior_ids


class ScanTolerances(NamedTuple):
    """When subdivision stops.

    Attributes:
        switch: The error to which a change of behavior is located.
        path: That of any other change of path.
        is_coarse: Whether a gap is searched for a thin band only where its samples have a minimum.
    """

    switch: float
    path: float
    is_coarse: bool = False


class Line(NamedTuple):
    """A line to scan, along which positions run from 0 to 1.

    Attributes:
        start: Its first point, with one coordinate per axis.
        end: Its last point.
        knots: The increasing positions that are solved first: 0, at least one more, and 1.
        tolerances: When subdivision stops.
        variant: The index of the space's variant in which it lies.
    """

    start: Sequence[float]
    end: Sequence[float]
    knots: Sequence[float]
    tolerances: ScanTolerances
    variant: int = 0


class ComplexityLimitError(Exception):
    """The behavior changes too often to be traced."""


def create_knots(interval_count: int) -> list[float]:
    """Return the ends of `interval_count` equal intervals from 0 to 1."""
    return (np.arange(interval_count + 1) / interval_count).tolist()


def scan_lines(
    space: TraitSpace, lines: Sequence[Line], grid: SolvedGrid | None = None
) -> list[ScanLine]:
    """Scan several lines together, with one solver call per round of subdivision.

    Args:
        space: The users.
        lines: The lines.
        grid: Solutions that some knots may reuse.

    Returns:
        One result per line.

    Raises:
        ComplexityLimitError: If a round has more than `_MAX_INTERVALS` intervals.
    """
    if len(lines) <= MAX_BATCH_LINES:
        return _scan_batch(space, lines, grid) if lines else []
    middle = len(lines) // 2
    return scan_lines(space, lines[:middle], grid) + scan_lines(space, lines[middle:], grid)


def _scan_batch(
    space: TraitSpace, lines: Sequence[Line], grid: SolvedGrid | None
) -> list[ScanLine]:
    starts, ends, knots, tolerances, variants = zip(*lines, strict=True)
    origins, variant_indices = np.array(starts, float).T, np.array(variants)
    directions, tolerance_table = np.transpose(ends) - origins, np.array(tolerances, float)

    def locate_points(line_indices: np.ndarray, positions: Floats) -> tuple[Floats, np.ndarray]:
        points = origins.take(line_indices, 1) + directions.take(line_indices, 1) * positions
        return points, variant_indices[line_indices]

    # At first, each line is one interval, with its knots as inner samples.
    counts = np.array(list(map(len, knots)))
    positions, stops = np.fromiter(chain.from_iterable(knots), float), counts.cumsum()
    spans = np.array([stops - counts + 1, stops - 1])
    intervals = _allocate_intervals(len(lines))
    intervals.lines[:], intervals.targets[:] = np.arange(len(lines)), np.nan
    intervals.stencils[:] = np.column_stack([stops - counts, stops - 1]).repeat(HIGH, axis=1)
    samples = (grid or space).solve_points(
        *locate_points(intervals.lines.repeat(counts), positions)
    )
    initial_path_ids = samples.path_ids[stops - counts]

    budget, changes = int(_CALL_OVERHEAD // (space.solve_cost + _USER_OVERHEAD)), []
    while True:
        parts = _allocate_intervals(len(positions))
        count, change_count = classify_parts(
            intervals, spans, positions, samples, space.path_table, tolerance_table, parts
        )
        resolved = slice(len(positions) - change_count, None)
        low, high = parts.stencils[resolved, LOW : HIGH + 1].T
        midpoints = (positions[low] + positions[high]) / 2
        changes.append((parts.lines[resolved].copy(), midpoints, samples.path_ids[high]))
        if count == 0:
            return _assemble_lines(space, initial_path_ids, changes)
        if count > _MAX_INTERVALS:
            raise ComplexityLimitError

        kept, counts = parts.stencils[:count].ravel(), np.empty(count, np.intp)
        stencils = np.arange(len(kept)).reshape(count, -1)
        intervals = Intervals(parts.lines[:count], stencils, parts.targets[:count])
        positions = positions[kept]
        allocate_samples(intervals, positions, budget, _BATCH_GRANULARITY, counts)
        stops = len(kept) + counts.cumsum()
        spans = np.array([stops - counts, stops])
        positions = np.concatenate([positions, np.empty(stops[-1] - len(kept))])
        write_inner_positions(intervals, spans, positions)
        points = locate_points(intervals.lines.repeat(counts), positions[len(kept) :])
        pairs: Any = zip(samples, space.solve_points(*points), strict=True)
        samples = Samples._make([np.concatenate([old[kept], new]) for old, new in pairs])


def _allocate_intervals(count: int) -> Intervals:
    indices = np.empty(count, np.intp), np.empty((count, STENCIL_SIZE), np.intp)
    return Intervals(*indices, np.empty((count, TARGET_COLUMN_COUNT)))


def _assemble_lines(
    space: TraitSpace, initial_path_ids: Indices, changes: Sequence[tuple[np.ndarray, ...]]
) -> list[ScanLine]:
    """Group each round's (line indices, breakpoints, following path IDs) by line."""
    line_indices, breakpoints, path_ids = map(np.concatenate, zip(*changes, strict=True))
    order = np.lexsort((breakpoints, line_indices))
    offsets = np.searchsorted(line_indices[order], np.arange(len(initial_path_ids) + 1))
    path_ids = np.insert(path_ids[order], offsets[:-1], initial_path_ids)
    breakpoints, behavior_ids = breakpoints[order], space.solver.classify_paths(path_ids)
    lines = []
    for index, (start, stop) in enumerate(pairwise(offsets.tolist())):
        segments = slice(start + index, stop + index + 1)
        lines.append(ScanLine(breakpoints[start:stop], path_ids[segments], behavior_ids[segments]))
    return lines
