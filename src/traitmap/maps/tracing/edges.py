"""Scan the four edges of a map, which alone determine its class."""

from collections.abc import Sequence

from traitmap.errors import InputError
from traitmap.maps.constants import FULL_RESOLUTION
from traitmap.maps.tracing.line_scan import (
    ComplexityLimitError,
    Line,
    ScanLine,
    ScanTolerances,
    create_knots,
    scan_lines,
)
from traitmap.maps.tracing.space import Axis, Precision, TraitSpace

EDGES = ("bottom", "right", "top", "left")

_EDGE_ENDS = [((0, 0), (1, 0)), ((1, 0), (1, 1)), ((0, 1), (1, 1)), ((0, 0), (0, 1))]
_SWITCH_ERROR = 1e-9  # In the axes' units: a tenth of what the manual guarantees.
_MIN_TOLERANCE = 2**-50  # Narrower intervals cannot be subdivided in double precision.


def list_edges(
    space: TraitSpace, precision: Precision, tolerances: ScanTolerances | None = None
) -> list[Line]:
    """Return the edges of each variant in turn, in the order of `EDGES`.

    Args:
        space: The users, on two axes.
        precision: Sets the density of the first samples.
        tolerances: By default, those of `compute_exact_tolerances`.

    Returns:
        The lines, each in the increasing direction of its axis.
    """
    knots = create_knots(precision.resolution * max(precision.resolution // 8, 1))
    tolerances = tolerances or compute_exact_tolerances(precision, *space.axes)
    return [
        Line(start, end, knots, tolerances, variant)
        for variant in range(space.variant_count)
        for start, end in _EDGE_ENDS
    ]


def group_edges(lines: Sequence[ScanLine]) -> list[dict[str, ScanLine]]:
    """Return the scanned edges of each variant by name."""
    starts = range(0, len(lines), len(EDGES))
    return [dict(zip(EDGES, lines[i : i + len(EDGES)], strict=True)) for i in starts]


def scan_edges(
    space: TraitSpace, precision: Precision, tolerances: ScanTolerances | None = None
) -> list[dict[str, ScanLine]]:
    """Scan the lines of `list_edges`, or raise InputError if the behavior changes too often."""
    try:
        return group_edges(scan_lines(space, list_edges(space, precision, tolerances)))
    except ComplexityLimitError:
        raise create_complexity_error(space) from None


def compute_exact_tolerances(precision: Precision, *axes: Axis) -> ScanTolerances:
    """Return the tolerances that locate a switch to 1e-9 in the units of every axis."""
    switch = max(_SWITCH_ERROR / max(1, *(axis.width for axis in axes)), _MIN_TOLERANCE)
    is_full = precision.resolution >= FULL_RESOLUTION
    return ScanTolerances(
        switch, switch if is_full else precision.path_tolerance, precision.is_coarse
    )


def create_complexity_error(space: TraitSpace) -> InputError:
    """Return the error for a space whose behavior changes too often to be traced."""
    return InputError(
        f"The behavior in {space.solver.world.name} changes too often to trace. "
        "Narrow the ranges, or group its paths into fewer behaviors."
    )
