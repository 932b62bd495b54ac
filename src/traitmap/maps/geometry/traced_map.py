"""The geometry of a behavior map: its switches, regions and curves, and the lookup of points."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from traitmap.errors import InputError
from traitmap.maps.geometry.regions import Curve, Region, find_regions
from traitmap.maps.geometry.slabs import PointLocator, Slab, build_slabs
from traitmap.maps.tracing.space import Axis
from traitmap.maps.tracing.trace import Trace
from traitmap.parameters import validate_count
from traitmap.planning import classify
from traitmap.worlds import Path, World
from traitmap.worlds.behaviors import create_unsaved_behaviors
from traitmap.worlds.world import Indices

if TYPE_CHECKING:
    import xarray as xr

_MAX_RASTER_SIZE = 10_000
_RANGE_TOLERANCE = 1e-12


class Switch(NamedTuple):
    """A change of behavior on an edge, from `below` to `above` the value `at` of its axis."""

    at: float
    below: str
    above: str


@dataclass(frozen=True, eq=False, repr=False)
class TracedMap:
    """A world's trace over the axes `x` and `y`, and all that derives from it."""

    world: World
    x: Axis
    y: Axis
    trace: Trace

    @property
    def axes(self) -> tuple[Axis, Axis]:
        """The horizontal and the vertical axis."""
        return self.x, self.y

    @property
    def resolution(self) -> int:
        """The number of intervals in the initial grid."""
        return self.trace.precision.resolution

    @cached_property
    def switches(self) -> dict[str, list[Switch]]:
        """The changes of behavior along each edge, in increasing order."""
        switches = {}
        for (edge, line), axis in zip(self.trace.edges.items(), self.axes * 2, strict=True):
            positions, behavior_ids = line.find_switches()
            values = axis.denormalize(positions).tolist()
            names = [self.trace.behaviors[index] for index in behavior_ids]
            switches[edge] = list(map(Switch, values, names, names[1:]))
        return switches

    @property
    def map_class(self) -> list[int]:
        """The number of switches on the bottom, right, top and left edges."""
        return [len(switches) for switches in self.switches.values()]

    @property
    def regions(self) -> list[Region]:
        """The connected regions, largest first."""
        return self._geometry[0]

    @property
    def curves(self) -> list[Curve]:
        """The boundaries between regions, and the pieces of the frame."""
        return self._geometry[1]

    @property
    def boundaries(self) -> list[Curve]:
        """The curves that are not on the frame."""
        return [curve for curve in self.curves if not curve.is_frame]

    @cached_property
    def behaviors(self) -> dict[str, float]:
        """Each behavior's proportion of the map's area, largest first."""
        areas: dict[str, float] = defaultdict(float)
        for region in self.regions:
            areas[region.behavior] += region.area
        return dict(sorted(areas.items(), key=lambda item: -item[1]))

    @cached_property
    def paths(self) -> dict[str, Path]:
        """For each behavior, the path of a user well inside its largest region."""
        paths = {}
        heights = np.array(list(self.trace.rows))
        for name in self.behaviors:
            x, y = next(region.point for region in self.regions if region.behavior == name)
            row = self.trace.rows[heights[abs(heights - self.y.normalize(y)).argmin()]]
            path_id = row.path_ids[np.searchsorted(row.breakpoints, self.x.normalize(x))]
            paths[name] = self.world.build_path(self.trace.paths[path_id])
        return paths

    def label(self, x: ArrayLike, y: ArrayLike, *, exact: bool = True) -> Any:
        """Look up the behavior at points of the map.

        Args:
            x: Values on the horizontal axis.
            y: Values on the vertical axis, which broadcast with `x`.
            exact: Whether to solve the points very near an edge or a traced boundary.

        Returns:
            The behavior's name, or an array of names.

        Raises:
            InputError: If a point lies outside the map.
        """
        behavior_ids, names = self.classify_points(x, y, exact=exact)
        return np.array(names, object)[behavior_ids]

    def classify_points(
        self, x: ArrayLike, y: ArrayLike, *, exact: bool = True
    ) -> tuple[Indices, list[str]]:
        """Look up behaviors as `label` does, without building an array of names.

        Args:
            x: Values on the horizontal axis.
            y: Values on the vertical axis, which broadcast with `x`.
            exact: As for `label`.

        Returns:
            An index for each point, and the behavior names that it indexes.

        Raises:
            InputError: If a point lies outside the map.
        """
        x_positions, y_positions = self.x.normalize(x), self.y.normalize(y)
        for axis, positions in zip(self.axes, (x_positions, y_positions), strict=True):
            if not (abs(positions - 0.5) <= 0.5 + _RANGE_TOLERANCE).all():
                raise InputError(f"This map covers only {axis}. Use solve for other users.")
        y_positions = y_positions.clip(0, 1)
        locator, names = self._locator, list(self.trace.behaviors)
        behavior_ids = np.array(locator.find_behavior_ids(x_positions, y_positions))
        if not exact or self.world.behaviors is create_unsaved_behaviors:
            return behavior_ids, names
        tolerance = self.trace.precision.curve_tolerance
        is_uncertain = locator.is_near_boundary(x_positions, y_positions, tolerance)
        # At the end of a range, such as confidence 0 or 1, a behavior may hold on the edge alone.
        for positions in (x_positions, y_positions):
            is_uncertain |= abs(positions - 0.5) > 0.5 - tolerance
        if is_uncertain.any():
            users = {
                axis.name: values[is_uncertain]
                for axis, values in zip(self.axes, np.broadcast_arrays(x, y), strict=True)
            }
            solved_ids, solved_names = classify(self.world, **users)
            names += [name for name in solved_names if name not in names]
            behavior_ids[is_uncertain] = np.array(list(map(names.index, solved_names)))[solved_ids]
        return behavior_ids, names

    def raster(
        self, width: int = 200, height: int | None = None, *, exact: bool = True
    ) -> xr.DataArray:
        """Label an even grid that includes the edges.

        Args:
            width: The number of columns.
            height: The number of rows. By default, `width`.
            exact: As for `label`.

        Returns:
            The behaviors' names, as (y, x).

        Raises:
            InputError: If `width` or `height` is not an integer from 2 to 10,000.
        """
        import xarray as xr

        width = validate_count("width", width, 2, _MAX_RASTER_SIZE)
        height = validate_count("height", width if height is None else height, 2, _MAX_RASTER_SIZE)
        x, y = np.linspace(*self.x.bounds, width), np.linspace(*self.y.bounds, height)
        labels = self.label(x, y[:, None], exact=exact)
        return xr.DataArray(labels, [(self.y.name, y), (self.x.name, x)])

    def format_assumptions(self) -> str:
        """Describe the settings that all users of the map share.

        Returns:
            One line for a summary.
        """
        return self.world.format_assumptions(**{self.x.name: None, self.y.name: None})

    @cached_property
    def _geometry(self) -> tuple[list[Region], list[Curve], list[Slab]]:
        slabs = build_slabs(self.trace)
        return *find_regions(slabs, self.trace, self.x, self.y), slabs

    @cached_property
    def _locator(self) -> PointLocator:
        return PointLocator(self._geometry[2])
