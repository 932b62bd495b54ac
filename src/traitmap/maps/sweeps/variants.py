"""The worlds and axes that differ from a base map's in one setting."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from traitmap.errors import InputError
from traitmap.maps.constants import FULL_RESOLUTION
from traitmap.maps.tracing.boundary_tracing import trace_boundaries, trace_variants
from traitmap.maps.tracing.edges import scan_edges
from traitmap.maps.tracing.line_scan import ComplexityLimitError, ScanLine
from traitmap.maps.tracing.space import Axis, Precision, TraitSpace
from traitmap.maps.tracing.trace import Trace
from traitmap.worlds import World

_MAX_BATCH_MAPS = 12
_BATCH_COST = 24_000  # The sum of `solve_cost` over the maps of a batch.


@dataclass(frozen=True)
class Variants:
    """A base map's world and axes. `resolution` is None if each variant has its default."""

    world: World
    axes: tuple[Axis, Axis]
    resolution: int | None

    def expand_values(self, name: str, requested: Any, count: int) -> list[Any]:
        """Validate the values of one setting.

        Args:
            name: The setting.
            requested: A list of values, or a range `(low, high)`.
            count: The number of evenly spaced values in a range.

        Returns:
            The distinct values, sorted if they are numeric.

        Raises:
            InputError: If `name` cannot vary, or a value is invalid.
        """
        if name in (axis.name for axis in self.axes):
            raise InputError(f"{name} is an axis. Vary {name}.low or {name}.high, or another name.")
        option_type = type(self.world.options.get(name))
        is_integer = name == "horizon" or option_type is int
        if isinstance(requested, tuple) and len(requested) == 2:
            requested = np.linspace(*Axis.from_range(name, requested).bounds, count)
            requested = requested.round(0 if is_integer else 14)
        values = np.ravel(requested).tolist()
        if not values:
            raise InputError(f"Give at least one value of {name}.")
        if name in ("agent", "start") or option_type is bool:
            return list(dict.fromkeys(values))
        for value in np.ravel(np.array(requested, object)):
            self.build_variant(name, value)
        return sorted(set(map(int if is_integer else float, values)))

    def get_base_value(self, name: str) -> Any:
        """Return the setting's value in the base map, or None if it is unset."""
        world = self.world
        values: dict[str, Any] = {trait: spec.default for trait, spec in world.trait_specs.items()}
        if world.default_probability is not None:
            values["confidence"] = None
        values |= {**world.traits, **world.parameters}
        for axis in self.axes:
            values |= {f"{axis.name}.low": axis.low, f"{axis.name}.high": axis.high}
        values = {key: None if value is None else float(value) for key, value in values.items()}
        start = world.states[world.start_state]
        values |= {**world.options, "horizon": world.horizon, "agent": world.agent, "start": start}
        return values[name]

    def insert_base_value(self, name: str, values: list[Any]) -> list[Any]:
        """Return `values` with the base map's value, sorted if it is numeric."""
        if (base := self.get_base_value(name)) in values:
            return values
        return sorted([*values, base]) if is_number(base) else [*values, base]

    def build_variant(self, name: str, value: Any) -> tuple[World, Axis, Axis]:
        """Return the world and the axes with `name` set to `value`, or raise InputError."""
        can_be_unset = name in (*self.world.trait_specs, "horizon")
        if value is None and can_be_unset and self.get_base_value(name) is None:
            return self.world, *self.axes
        x, y = (_move_axis_end(axis, name, value) for axis in self.axes)
        is_axis_end = any(name in (f"{a.name}.low", f"{a.name}.high") for a in self.axes)
        return self.world if is_axis_end else self.world.set(**{name: value}), x, y

    def count_batch_values(self, name: str) -> int:
        """Return how many values of `name` to trace together: 1 in a costly world."""
        if name not in (*self.world.parameters, "discount", "confidence"):
            return 1
        scale = min((FULL_RESOLUTION / (self.resolution or FULL_RESOLUTION)) ** 2, 1)
        count = min(
            _BATCH_COST / (TraitSpace(self.world, *self.axes).solve_cost + 1), _MAX_BATCH_MAPS
        )
        return max(int(count * scale), 1)

    def trace_maps(self, name: str, values: list[Any]) -> list[Trace]:
        """Return the trace of each variant, or raise InputError."""
        if batch := self._build_batch(name, values):
            with suppress(ComplexityLimitError):  # Each map then selects its own resolution.
                return trace_variants(*batch, batch[1])
        return [trace_boundaries(*self._build_space(name, value)) for value in values]

    def scan_edges(
        self, name: str, values: list[Any]
    ) -> list[tuple[dict[str, ScanLine], list[str]]]:
        """Return each variant's edges and the names of their behavior IDs."""
        batch = self._build_batch(name, values)
        spaces = [batch] if batch else (self._build_space(name, value) for value in values)
        return [
            (edges, space.solver.behaviors)
            for space, precision in spaces
            for edges in scan_edges(space, precision)
        ]

    def _build_space(self, name: str, value: Any) -> tuple[TraitSpace, Precision]:
        space = TraitSpace(*self.build_variant(name, value))
        return space, Precision(self.resolution or space.default_resolution)

    def _build_batch(self, name: str, values: list[Any]) -> tuple[TraitSpace, Precision] | None:
        """Return one space with all `values` as its variants, if they can share a solver."""
        if len(values) < 2 or not all(map(is_number, values)) or self.count_batch_values(name) == 1:
            return None
        space = TraitSpace(self.world, *self.axes, variants={name: values})
        if self.resolution is None and space.default_resolution < FULL_RESOLUTION:
            return None  # With hyperbolic discounting, the default differs between discounts.
        return space, Precision(self.resolution or FULL_RESOLUTION)


def is_number(value: Any) -> bool:
    """Return whether a setting's value is ordered. A Boolean is not."""
    return type(value) in (int, float)


def _move_axis_end(axis: Axis, name: str, value: Any) -> Axis:
    if name == f"{axis.name}.low":
        return Axis.from_range(axis.name, (value, axis.high))
    if name == f"{axis.name}.high":
        return Axis.from_range(axis.name, (axis.low, value))
    return axis
