"""A behavior map: which users of a world do what."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.maps.constants import FULL_RESOLUTION, MAX_UNDECIDED_PROPORTION
from traitmap.maps.diagnostics.atomic_worlds import AtlasEntry, look_up_map
from traitmap.maps.diagnostics.information import (
    Revealed,
    find_ignored_axes,
    format_ignored_axis,
    reveals,
)
from traitmap.maps.diagnostics.margins import Margin, compute_wide_class, measure_margin
from traitmap.maps.formatting import format_behaviors, format_switches
from traitmap.maps.geometry.traced_map import TracedMap
from traitmap.maps.tracing.boundary_tracing import trace_boundaries
from traitmap.maps.tracing.space import Axis, Precision, TraitSpace
from traitmap.maps.tracing.trace import Trace
from traitmap.parameters import get_default_ranges, validate_count
from traitmap.planning import undecided
from traitmap.results import Overview, Result, ResultWarning
from traitmap.storage import FilePath, check_not_input, track_inputs
from traitmap.worlds import World, load_world
from traitmap.worlds.formatting import build_glossary, format_largest, format_percent, format_trait

_MIN_RESOLUTION, _MAX_RESOLUTION = 4, 1024
_UNDECIDED_GRID_SIZE = 33
_DOMINANT_INFORMATION_RATIO = 2


@dataclass(frozen=True, eq=False, repr=False)
class BehaviorMap(TracedMap, Result):
    """The regions of users with the same behavior, and the boundaries between them.

    Attributes:
        world: The world, with the settings that all users share.
        x: The horizontal axis.
        y: The vertical axis.
        undecided: For fitted rewards, where on an even (y, x) grid they leave the behavior open.
        wide_class: As in `Margin`. None in a map that is part of another result.
    """

    undecided: NDArray[np.bool_] | None = None
    wide_class: list[int] | None = None

    @classmethod
    def from_trace(cls, world: World, x: Axis, y: Axis, trace: Trace) -> BehaviorMap:
        """Create the map of a finished trace.

        Args:
            world: The traced world. If its rewards were fitted, it is solved for `undecided`.
            x: The horizontal axis.
            y: The vertical axis.
            trace: The scanned lines.

        Returns:
            The map, without its `wide_class`.
        """
        if world.reward_draws is None:
            return cls(world, x, y, trace)
        ticks = np.linspace(0, 1, _UNDECIDED_GRID_SIZE)
        grid = {x.name: x.denormalize(ticks), y.name: y.denormalize(ticks)[:, None]}
        return cls(world, x, y, trace, undecided(world, **grid))

    @classmethod
    def load(cls, path: FilePath) -> BehaviorMap:
        """Read a saved map.

        Args:
            path: A file that `save` wrote.

        Returns:
            The map.

        Raises:
            InputError: If the file is missing, damaged, of another kind or of a later version.
        """
        from traitmap.maps.serialization import load_map

        return _add_wide_class(cls.from_trace(*load_map(path)))

    def save(self, path: FilePath) -> None:
        """Store the map, with its world, as netCDF.

        Args:
            path: The file to write.

        Raises:
            InputError: If `path` is an input of this map, or cannot be written.
        """
        from traitmap.maps.serialization import save_map

        check_not_input(self, path)
        save_map(self, path, self.warnings)

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """Whether the rewards are uncertain, and whether the resolution is coarse."""
        warnings = []
        if self.undecided is not None:
            proportion = float(self.undecided.mean())
            message = (
                f"The rewards were fitted, and the data leave {format_percent(proportion)} of the "
                "map undecided."
            )
            warnings.append(ResultWarning("fitted_rewards", message, {"undecided": proportion}))
        if self.resolution < FULL_RESOLUTION:
            tolerance = self.trace.precision.curve_tolerance
            message = (
                f"At resolution {self.resolution}, boundaries inside the map are accurate to "
                f"{tolerance:.2%} of its ranges, and small regions may be missed."
            )
            values = {"resolution": self.resolution, "tolerance": tolerance}
            warnings.append(ResultWarning("coarse_resolution", message, values))
        return tuple(warnings)

    @cached_property
    def _diagnostics(self) -> tuple[Margin, AtlasEntry, Revealed]:
        return measure_margin(self, self.wide_class), look_up_map(self), reveals(self)

    def _build_overview(self) -> Overview:
        areas, ignored = self.behaviors, find_ignored_axes(self)
        if len(areas) == 1:
            answer = (
                f'Every user on this map intends "{next(iter(areas))}", whatever their '
                f"{format_trait(self.x.name)} and {format_trait(self.y.name)}. To change that, "
                "change the task, or widen the ranges."
            )
        else:
            answer = (
                f"Users differ in what they intend: by area, this map is {format_largest(areas)}. "
                f"{self._format_deciding_axis()}These are kinds of user, not rates: run a forecast "
                "to see what will really happen to yours."
            )
        facts = [*format_behaviors(self), *(format_ignored_axis(self, name) for name in ignored)]
        return Overview(answer, [*facts, *self.world.notes], build_glossary(self.world))

    def _format_deciding_axis(self) -> str:
        if not self._is_decided:
            return ""
        bits = self._diagnostics[2].bits
        minor, major = sorted(bits, key=bits.__getitem__)
        if bits[major] <= _DOMINANT_INFORMATION_RATIO * bits[minor]:
            return f"Both {format_trait(major)} and {format_trait(minor)} decide who does what. "
        return f"Who does what depends mostly on {format_trait(major)}. "

    @property
    def _is_decided(self) -> bool:
        return self.undecided is None or bool(self.undecided.mean() <= MAX_UNDECIDED_PROPORTION)

    def _format_summary(self) -> str:
        lines = [*format_behaviors(self), *format_switches(self)]
        if self._is_decided:
            margin, entry, revealed = self._diagnostics
            lines += [margin._format_summary(), entry.format_finding(), revealed._format_summary()]
        lines += [format_ignored_axis(self, name) for name in find_ignored_axes(self)]
        return "\n".join([*lines, self.format_assumptions()])

    def _build_dict(self) -> dict[str, Any]:
        margin, entry, revealed = self._diagnostics
        content = {
            "world": self.world.name,
            "x": self.x._asdict(),
            "y": self.y._asdict(),
            "class": self.map_class,
            "behaviors": self.behaviors,
            "switches": {
                edge: [switch._asdict() for switch in switches]
                for edge, switches in self.switches.items()
            },
            "paths": {name: path.states for name, path in self.paths.items()},
            "regions": [
                {"behavior": region.behavior, "area": region.area, "point": region.point}
                for region in self.regions
            ],
            "ignored_axes": find_ignored_axes(self),
            "resolution": self.resolution,
            "margin": margin._build_dict(),
            "atlas": entry._build_dict(),
            "reveals": revealed._build_dict(),
        }
        return content | ({} if self.undecided is None else {"undecided": self.undecided.mean()})


MapSource = BehaviorMap | World | FilePath


@track_inputs
def behavior_map(
    world: World | FilePath, /, *, resolution: int | None = None, **settings: Any
) -> BehaviorMap:
    """Map which users do what, over two traits or parameters.

    Args:
        world: A world, its name or its file.
        resolution: The intervals in the initial grid: 32, or fewer in a very large world.
        settings: The world's settings. One given as `(low, high)` is an axis, the horizontal one
            first. Missing axes are discount and then confidence, each from 0.4 to 0.99.

    Returns:
        The map.

    Raises:
        InputError: If a setting or a range is invalid, or the behavior changes too often to trace.
    """
    ranges, fixed = split_settings(settings)
    world = load_world(world, **fixed)
    return _add_wide_class(_trace_map(world, _select_axes(ranges, fixed), resolution))


def as_map(source: MapSource, /, **settings: Any) -> BehaviorMap:
    """Map a world, or adapt a map. It is traced again only if a setting changes what it shows.

    Args:
        source: A map, a world, its name or its file.
        settings: As for `behavior_map`, except that one value for an axis describes a user, and
            leaves the axis as it is. The default `resolution` is that of a given map.

    Returns:
        The map.

    Raises:
        InputError: As for `behavior_map`.
    """
    resolution = settings.pop("resolution", None)
    ranges, fixed = split_settings(settings)
    if not isinstance(source, BehaviorMap):
        return _trace_map(load_world(source, **fixed), _select_axes(ranges, {}), resolution)
    world, axes = source.world.set(**fixed), {axis.name: axis.bounds for axis in source.axes}
    if ranges or resolution or fixed.keys() - axes.keys():
        return _trace_map(world, _select_axes(axes | ranges, {}), resolution or source.resolution)
    return replace(source, world=world) if fixed else source


def split_settings(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the settings that are ranges, and those that are single values."""
    ranges = {name: value for name, value in settings.items() if isinstance(value, tuple | list)}
    return ranges, {name: value for name, value in settings.items() if name not in ranges}


def _select_axes(ranges: dict[str, Any], fixed: dict[str, Any]) -> list[Axis]:
    defaults = get_default_ranges(ranges | fixed)
    names = [*ranges, *defaults][: max(len(ranges), 2)]
    if len(names) != 2:
        raise InputError(
            f"A map needs two axes, and has {' and '.join(names) or 'none'}. A trait that is set "
            "is no axis. Give a range for each, such as discount from 0.4 to 0.99."
        )
    if list(ranges) == ["confidence"]:  # It stays on its default, vertical axis.
        names.reverse()
    return [Axis.from_range(name, (ranges | defaults)[name]) for name in names]


def _trace_map(world: World, axes: list[Axis], resolution: int | None) -> BehaviorMap:
    x, y = axes
    space = TraitSpace(world, x, y)
    resolution = space.default_resolution if resolution is None else resolution
    resolution = validate_count("resolution", resolution, _MIN_RESOLUTION, _MAX_RESOLUTION)
    return BehaviorMap.from_trace(world, x, y, trace_boundaries(space, Precision(resolution)))


def _add_wide_class(result: BehaviorMap) -> BehaviorMap:
    return replace(result, wide_class=compute_wide_class(result))
