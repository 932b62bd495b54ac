"""A target behavior on a map, and the levers: the traits and parameters that a nudge may shift."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from traitmap.errors import InputError, format_unknown_name
from traitmap.maps.constants import FULL_RESOLUTION
from traitmap.maps.mapping import BehaviorMap, as_map
from traitmap.maps.tracing.space import Axis
from traitmap.parameters import TRAITS, validate_scalar
from traitmap.worlds.behaviors import OTHER
from traitmap.worlds.formatting import format_names
from traitmap.worlds.world import Floats

_MAX_DEFAULT_LEVERS = 12
BIAS_TRAITS = ("present_bias", "impatience")
_VALIDATION_POSITIONS = np.linspace(0, 1, 129)


@dataclass(frozen=True)
class Target:
    """What a nudge aims at, and by which means.

    Attributes:
        map: The map. Its world holds the user's settings, and its axes are levers.
        behavior: The behavior to reach.
        extra_levers: The levers besides the axes.
        costs: The cost per unit of change of the axes, and of some other levers.
    """

    map: BehaviorMap
    behavior: str
    extra_levers: tuple[Axis, ...]
    costs: dict[str, float]

    @property
    def levers(self) -> list[Axis]:
        """The axes, followed by the extra levers."""
        return [*self.map.axes, *self.extra_levers]

    @property
    def user(self) -> dict[str, float]:
        """The user's value on each axis."""
        return {axis.name: self.get_initial_value(axis.name) for axis in self.map.axes}

    def get_initial_value(self, name: str) -> float:
        """Return a lever's value before any nudge, or raise InputError if it has no finite one."""
        world = self.map.world
        values = {trait: spec.default for trait, spec in TRAITS.items()} | dict(world.traits)
        values["ability"] = world.traits.get("ability", values["confidence"])
        values |= world.parameters
        if name not in values:
            raise InputError(format_unknown_name("trait or parameter to move", name, values))
        if (value := values[name]) is None or not math.isfinite(value):
            raise InputError(f"Give the user's {name}, as in `{name}=1`.")
        return value

    def extend_map(self, users: Mapping[str, ArrayLike]) -> Target:
        """Return the target on a map that contains `users`, which is traced again if necessary."""
        axes = tuple(axis.extend_to(users[axis.name]) for axis in self.map.axes)
        if axes == self.map.axes:
            return self
        return replace(self, map=as_map(self.map, **{axis.name: axis.bounds for axis in axes}))

    def iterate_polygons(self, region_index: int | None = None) -> Iterator[Floats]:
        """Yield the outlines of the target behavior, or of one region, in the unit square."""
        x, y = self.map.axes
        for index, region in enumerate(self.map.regions):
            if region.behavior == self.behavior if region_index is None else index == region_index:
                for points in region.polygons:
                    yield np.column_stack([x.normalize(points[:, 0]), y.normalize(points[:, 1])])

    def find_region(self, user: Mapping[str, float], behavior: str) -> int | None:
        """Return the index of the region with `behavior` that contains `user`, or is nearest."""
        x, y = (axis.normalize(user[axis.name]).clip(1e-9, 1 - 1e-9) for axis in self.map.axes)

        def score_region(index: int) -> tuple[bool, float]:
            loops = [points @ [1, 1j] - (x + 1j * y) for points in self.iterate_polygons(index)]
            winding_angle = sum(np.angle(loop[1:] * loop[:-1].conj()).sum() for loop in loops)
            return winding_angle > math.pi, -min(abs(loop).min() for loop in loops)

        candidates = [i for i, region in enumerate(self.map.regions) if region.behavior == behavior]
        return max(candidates, key=score_region, default=None)

    def format_absence(self) -> str:
        """Return why nobody on the map has the behavior, or "" if somebody does."""
        if self.behavior in self.map.behaviors:
            return ""
        return (
            f"Nobody with {self.map.x} and {self.map.y} intends {self.behavior}: they intend "
            f"{format_names(list(self.map.behaviors))}. Widen the ranges, or change the task."
        )


def create_target(
    behavior_map: BehaviorMap,
    behavior: str,
    levers: Mapping[str, Any] | None = None,
    costs: Mapping[str, float] | None = None,
    *,
    use_default_levers: bool = False,
) -> Target:
    """Validate the arguments of `nudge`.

    Args:
        behavior_map: The map, with the user's settings.
        behavior: The behavior to reach.
        levers: The range of each lever besides the axes.
        costs: The cost per unit of change. That of an axis is 1 by default.
        use_default_levers: Whether, without `levers`, the world's parameters are levers.

    Returns:
        The target.

    Raises:
        InputError: If the behavior or a lever is unknown, or a range or a cost is invalid.
    """
    world, axis_names = behavior_map.world, [axis.name for axis in behavior_map.axes]
    defined = [] if callable(world.behaviors) else list(world.behaviors) or list(world.states)
    behaviors = [*behavior_map.behaviors, *defined]
    if behavior not in (*behaviors, OTHER):
        if behavior in world.terminal_states:
            names = [n for n, path in behavior_map.paths.items() if path.states[-1] == behavior]
            raise InputError(
                f"{behavior!r} is an ending, but `to` takes a behavior"
                + (" whose path ends there" if names else "")
                + f": {format_names(names or list(dict.fromkeys(behaviors)))}."
            )
        raise InputError(format_unknown_name("behavior", behavior, behaviors))
    levers = levers or {}
    for name in levers:
        if name in axis_names:
            raise InputError(f"{name} is an axis of the map. Give its range there.")
    extra_levers = tuple(Axis.from_range(name, bounds) for name, bounds in levers.items())
    target = Target(behavior_map, behavior, extra_levers, dict.fromkeys(axis_names, 1.0))
    for lever in target.levers:
        target.get_initial_value(lever.name)
    default_levers = () if levers or not (use_default_levers or costs) else _select_levers(target)
    names = [lever.name for lever in (*target.levers, *default_levers)]
    for name, cost in (costs or {}).items():
        if name not in names:
            raise InputError(format_unknown_name("lever", name, names))
        target.costs[name] = validate_scalar(f"The cost of {name}", cost)
        if target.costs[name] <= 0:
            raise InputError(f"The cost of {name} must be above 0, not {cost}.")
    return (
        replace(target, extra_levers=default_levers)
        if use_default_levers and not levers
        else target
    )


def _select_levers(target: Target) -> tuple[Axis, ...]:
    """Return the parameters and biases in use. A coarse map's world is too slow to have any."""
    if target.map.resolution < FULL_RESOLUTION:
        return ()
    world, user = target.map.world, target.user
    names = [name for name in world.parameters if name in world.used_names]
    names += [n for n in BIAS_TRAITS if target.get_initial_value(n) != TRAITS[n].default]
    names = [name for name in names if name not in user][:_MAX_DEFAULT_LEVERS]
    return tuple(lever for name in names if (lever := _select_lever_range(target, name)))


def _select_lever_range(target: Target, name: str) -> Axis | None:
    """Return 0 to twice the value and at least to ±1, or less if probabilities become invalid."""
    world, value = target.map.world, target.get_initial_value(name)
    sign = math.copysign(1, value)
    widest = (0 if value or name in BIAS_TRAITS else -1, sign * max(2 * abs(value), 1))
    for bounds in (widest, (0, sign), (0, value), (value / 2, value * 2)):
        with suppress(InputError):
            lever = Axis.from_range(name, sorted(bounds))
            users = {**target.user, name: lever.denormalize(_VALIDATION_POSITIONS)}
            world.evaluate_formulas(world.resolve_parameters(**users))
            if lever.low <= value <= lever.high:
                return lever
    return None
