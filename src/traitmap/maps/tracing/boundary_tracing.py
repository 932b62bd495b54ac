"""Trace the maps of a space's variants together, so that they share each solver call."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from traitmap.maps.constants import COARSE_RESOLUTION
from traitmap.maps.tracing.edges import create_complexity_error, group_edges, list_edges
from traitmap.maps.tracing.island_search import find_island_points
from traitmap.maps.tracing.line_scan import ComplexityLimitError, Line, ScanLine, scan_lines
from traitmap.maps.tracing.row_refinement import RowRefiner
from traitmap.maps.tracing.space import Precision, SolvedGrid, TraitSpace
from traitmap.maps.tracing.trace import Trace
from traitmap.progress import track_progress

_MAX_RESCANS = 3
_FALLBACK_RESOLUTIONS = (COARSE_RESOLUTION, 4)


def trace_boundaries(space: TraitSpace, precision: Precision) -> Trace:
    """Trace a two-dimensional space with one variant.

    Args:
        space: The users.
        precision: The tolerances. If there are too many events, the rows use coarser ones.

    Returns:
        The scanned lines.

    Raises:
        InputError: If the behavior changes too often even for the coarsest resolution.
    """
    fallbacks = [Precision(n) for n in _FALLBACK_RESOLUTIONS if n < precision.resolution]
    for row_precision in (precision, *fallbacks):
        with suppress(ComplexityLimitError):
            return trace_variants(space, precision, row_precision)[0]
    raise create_complexity_error(space)


def trace_variants(
    space: TraitSpace, edge_precision: Precision, precision: Precision
) -> list[Trace]:
    """Trace each variant, or raise ComplexityLimitError if any has too many events."""
    refiners = [RowRefiner(precision, variant) for variant in range(space.variant_count)]
    with track_progress("Tracing the map") as advance:
        edges = _scan_initial_lines(space, edge_precision, precision, refiners)
        _refine_rows(space, refiners, advance)
        for _ in range(_MAX_RESCANS):
            if not _rescan_missed_regions(space, refiners):
                break
            _refine_rows(space, refiners, advance)
    return [
        Trace(precision, lines, refiner.get_rows(), space.solver.paths, space.solver.behaviors)
        for lines, refiner in zip(edges, refiners, strict=True)
    ]


def _scan_initial_lines(
    space: TraitSpace, edge_precision: Precision, precision: Precision, refiners: list[RowRefiner]
) -> list[dict[str, ScanLine]]:
    """Scan the edges, the grid's rows and a row through each island. Return the edges."""
    grid = SolvedGrid(space, precision.resolution)
    islands = find_island_points(space, grid, precision)
    requests = [
        refiner.list_initial_rows([(x, y) for index, x, y in islands if index == variant])
        for variant, refiner in enumerate(refiners)
    ]
    edge_lines, *groups = _scan_groups(space, [list_edges(space, edge_precision), *requests], grid)
    edges = group_edges(edge_lines)
    for refiner, variant_edges, rows in zip(refiners, edges, groups, strict=True):
        refiner.store_initial_rows(variant_edges, rows)
    return edges


def _refine_rows(
    space: TraitSpace, refiners: list[RowRefiner], advance: Callable[[], None]
) -> None:
    while refiners := [refiner for refiner in refiners if refiner.has_pending_slabs]:
        advance()
        requests = [refiner.list_dividing_rows() for refiner in refiners]
        for refiner, rows in zip(refiners, _scan_groups(space, requests), strict=True):
            refiner.store_dividing_rows(rows)


def _rescan_missed_regions(space: TraitSpace, refiners: list[RowRefiner]) -> bool:
    """Rescan each row that missed a thin region of its neighbor. Return whether any did."""
    probes = [refiner.list_probes() for refiner in refiners]
    if not any(probes):
        return False
    points = np.transpose([point for group in probes for point in group])
    variants = np.arange(len(probes)).repeat(list(map(len, probes)))
    behavior_ids = iter(space.solve_points(points, variants).behavior_ids.tolist())
    requests = [
        refiner.list_rescans(group, list(islice(behavior_ids, len(group))))
        for refiner, group in zip(refiners, probes, strict=True)
    ]
    for refiner, rows in zip(refiners, _scan_groups(space, requests), strict=True):
        refiner.store_rescans(rows)
    return any(requests)


def _scan_groups(
    space: TraitSpace, groups: Sequence[list[Line]], grid: SolvedGrid | None = None
) -> Iterator[list[ScanLine]]:
    results = iter(scan_lines(space, [line for group in groups for line in group], grid))
    return (list(islice(results, len(group))) for group in groups)
