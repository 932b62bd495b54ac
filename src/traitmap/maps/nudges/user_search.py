"""Search for the changes of levers that lead one user to a target behavior."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from traitmap.maps.nudges.joint_change import BOUNDARY_OFFSET, find_joint_changes
from traitmap.maps.nudges.target import BIAS_TRAITS, Target
from traitmap.maps.tracing.segments import Segments, trace_segments
from traitmap.maps.tracing.space import Axis
from traitmap.planning import classify

_JOINT_CHANGE_PENALTY = 1e-5  # A joint change must beat a single one by more than their errors.


class Reach(NamedTuple):
    """The interval of signed changes of one lever that give the target behavior.

    Attributes:
        least: The near end. It is 0 for a user who has the behavior already.
        most: The far end.
        crosses: The behaviors on the way, from the user's to the target.
        beyond: The behavior past `most`, or None if the lever's range ends there.
        back: For a user who has the behavior already, how far it holds in the other direction.
    """

    least: float
    most: float
    crosses: list[str]
    beyond: str | None
    back: float


class Move(NamedTuple):
    """The changes by lever that together end just inside the target behavior, and their cost."""

    change: dict[str, float]
    cost: float


class UserSearch:
    """The searches for the user of `target`.

    Attributes:
        target: The behavior, the user and the levers.
        region_index: The region to enter, or None for any with the behavior.
        world: The world with that user's settings, and with ability fixed.
        behavior: What the user intends without a nudge.
    """

    def __init__(self, target: Target, region_index: int | None = None) -> None:
        self.target, self.region_index = target, region_index
        self.world = target.map.world.set(**target.user)
        if "confidence" in self.world.resolve_parameters():
            self.world = self.world.set(ability=target.get_initial_value("ability"))
        behavior_id, names = classify(self.world)
        self.behavior: str = names[int(behavior_id)]

    def find_reaches(self) -> dict[str, Reach | None]:
        """Return each lever's nearest interval with the target behavior, if it has any."""
        # One scan serves all levers, except those that change how all of its lines are solved.
        shared_names = {*self.world.parameters, *self.target.user} - {*BIAS_TRAITS}
        groups = [[lever for lever in self.target.levers if lever.name in shared_names]]
        groups += [[lever] for lever in self.target.levers if lever.name not in shared_names]
        reaches = {}
        for levers in filter(None, groups):
            initial = np.array([self.target.get_initial_value(lever.name) for lever in levers])
            lines = list(map(Axis.extend_to, levers, initial))
            positions = np.array(list(map(Axis.normalize, lines, initial)))
            is_moved, names = np.eye(len(lines), dtype=bool), [line.name for line in lines]
            starts, ends = (
                dict(zip(names, np.where(is_moved, bounds, initial).T, strict=True))
                for bounds in np.transpose([line.bounds for line in lines])
            )
            traced = trace_segments(self.world, starts, ends, extra_knots=positions)
            for lever, line, segments in zip(levers, lines, traced, strict=True):
                reaches[lever.name] = self._select_reach(lever, line, segments)
        return reaches

    def _select_reach(self, lever: Axis, line: Axis, segments: Segments) -> Reach | None:
        name, initial = lever.name, self.target.get_initial_value(lever.name)
        behaviors, initial_index = segments.behaviors, segments.find_index(line.normalize(initial))
        bounds = line.denormalize(segments.bounds).clip(*lever.bounds).tolist()
        reaches = []
        for index, (low, high) in enumerate(pairwise(bounds)):
            midpoint = self.target.user | {name: (low + high) / 2}
            if low >= high or not self._is_target(midpoint, behaviors[index]):
                continue
            near, far = sorted([low - initial, high - initial], key=abs)
            far_end, next_index = (high, index + 1) if far > 0 else (low, index - 1)
            crossed = behaviors[min(initial_index, index) : max(initial_index, index) + 1]
            contains_user = index == initial_index and low <= initial <= high
            reach = Reach(
                least=0.0 if contains_user else near,
                most=far,
                crosses=crossed if initial_index <= index else crossed[::-1],
                beyond=behaviors[next_index] if lever.low < far_end < lever.high else None,
                back=near if contains_user else 0.0,
            )
            reaches.append(reach)
        return min(reaches, key=lambda reach: abs(reach.least), default=None)

    def find_cheapest_move(self, reaches: Mapping[str, Reach | None]) -> Move | None:
        """Return the cheapest change of both axes, or of one lever in `reaches` that has a cost."""
        target, costs = self.target, self.target.costs
        if self._is_target(target.user, self.behavior):
            return Move({}, 0.0)
        changes = find_joint_changes(target, self.world, self.region_index)
        for lever in target.levers:
            if lever.name in costs and (reach := reaches[lever.name]):
                half_width = (reach.most - reach.least) / 2
                offset = min(abs(half_width), BOUNDARY_OFFSET * lever.width)
                just_inside = reach.least + math.copysign(offset, half_width)
                changes += [{lever.name: just_inside}, {lever.name: reach.most}]
        if not changes:
            return None
        end_points = {
            name: target.get_initial_value(name) + np.array([c.get(name, 0) for c in changes])
            for name in costs
        }
        behavior_ids, names = classify(self.world, **end_points)
        moves = [
            Move(change, sum(costs[name] * abs(shift) for name, shift in change.items()))
            for change, behavior_id in zip(changes, behavior_ids, strict=True)
            if names[behavior_id] == target.behavior
        ]
        return min(
            moves, key=lambda m: m.cost * (1 + _JOINT_CHANGE_PENALTY * len(m.change)), default=None
        )

    def _is_target(self, user: Mapping[str, float], behavior: str) -> bool:
        return behavior == self.target.behavior and (
            self.region_index is None
            or self.target.find_region(user, behavior) == self.region_index
        )
