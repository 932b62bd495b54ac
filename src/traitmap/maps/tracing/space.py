"""The space of users that a map covers, and the tolerances to which it is traced.

A *position* is a coordinate normalized to run from 0 to 1 along an axis.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from traitmap.errors import InputError
from traitmap.maps.constants import COARSE_RESOLUTION
from traitmap.parameters import TRAITS, validate_array
from traitmap.planning.policies import create_solver
from traitmap.worlds.world import Floats, Indices, World

GAP_ROUNDING_ERROR = 3e-13  # A second difference of action gaps below this is not curvature.

_MAX_TRACKED_REWARDS = 48
# Gaps that share a slot hide each other, which costs a large world more than storing them all.
_COSTLY_GAP_SLOT_COUNT = 4096
# The default resolution, by the maximum `solve_cost`.
_DEFAULT_RESOLUTIONS = {30_000: 32, 100_000: 16, 500_000: 8, float("inf"): 4}


class Axis(NamedTuple):
    """A trait or parameter with its range."""

    name: str
    low: float
    high: float

    @classmethod
    def from_range(cls, name: str, bounds: Any) -> Axis:
        """Create a validated axis.

        Args:
            name: The trait or parameter.
            bounds: Its `(low, high)`.

        Returns:
            The axis.

        Raises:
            InputError: If `bounds` is not an increasing pair of finite values that `name` allows.
        """
        values = validate_array(name, bounds)
        if values.shape != (2,) or not 0 < values[1] - values[0] < np.inf:
            raise InputError(f"{name} needs a finite range from low to high, not {bounds}.")
        return cls(name, float(values[0]), float(values[1]))

    @property
    def bounds(self) -> tuple[float, float]:
        """The pair `(low, high)`."""
        return self.low, self.high

    @property
    def width(self) -> float:
        """The length of the range."""
        return self.high - self.low

    def normalize(self, values: ArrayLike) -> Any:
        """Convert values to positions.

        Args:
            values: Values of this trait or parameter.

        Returns:
            Their positions: 0 at `low` and 1 at `high`.
        """
        return (np.asarray(values, float) - self.low) / self.width

    def denormalize(self, positions: ArrayLike) -> Any:
        """Convert positions to values.

        Args:
            positions: 0 at `low` and 1 at `high`.

        Returns:
            The values, clipped to the range.
        """
        positions = np.asarray(positions)
        return (self.low * (1 - positions) + self.high * positions).clip(self.low, self.high)

    def extend_to(self, values: ArrayLike) -> Axis:
        """Widen the range.

        Args:
            values: The values to include.

        Returns:
            The narrowest axis that contains this one and `values`.
        """
        low, high = float(np.min(values)), float(np.max(values))
        return Axis(self.name, min(self.low, low), max(self.high, high))

    def __str__(self) -> str:
        return f"{self.name} {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class Precision:
    """A map's tolerances, as proportions of its ranges. All derive from its resolution."""

    resolution: int

    @property
    def is_coarse(self) -> bool:
        """Whether the trace economizes on samples."""
        return self.resolution <= COARSE_RESOLUTION

    @cached_property
    def curve_tolerance(self) -> float:
        """The maximum distance between a traced boundary and the true one."""
        return 0.25 / self.resolution**2

    @cached_property
    def switch_tolerance(self) -> float:
        """The error of a change of behavior on a line inside the map."""
        return max(self.resolution**-6, 2**-30)

    @cached_property
    def event_tolerance(self) -> float:
        """The error of the height of an event: regions that appear, vanish or meet."""
        return max(self.resolution**-5, 2**-25)

    @property
    def path_tolerance(self) -> float:
        """The error of a change of path that leaves the behavior unchanged."""
        return 1 / self.resolution if self.is_coarse else self.resolution**-2

    @property
    def vertex_tolerance(self) -> float:
        """The distance below which two vertices count as having the same coordinate."""
        return 4 * max(self.event_tolerance, self.switch_tolerance)


class Samples(NamedTuple):
    """The solutions at some points.

    An action gap is how far an alternative action on the path trails the chosen one. It is
    relative, so it stays at 1 while a gain competes with a loss or with 0. The signed rewards that
    vary with the axes are therefore appended to `action_gaps`.
    """

    path_ids: Indices
    behavior_ids: Indices
    action_gaps: Floats


class PathTable(NamedTuple):
    """The solved paths, encoded so that a kernel can find the gap between any two.

    Attributes:
        codes: For each step, the number of action gaps at earlier steps plus the action's rank.
        offsets: The index in `codes` of each path ID, and then their count.
        slot_count: The number of columns of `Samples.action_gaps` that precede the rewards.
    """

    codes: np.ndarray
    offsets: np.ndarray
    slot_count: int


class TraitSpace:
    """The users of a world who differ along some axes.

    Args:
        world: The world, with the settings that all users share.
        axes: The traits and parameters that vary continuously.
        variants: The value of further traits or parameters in each *variant* of the space. The
            variants are solved together, which divides the overhead of a solver call among them.

    Attributes:
        solve_cost: The approximate number of outcomes that the solver evaluates per user.
        path_table: The paths of all users solved so far.
    """

    def __init__(
        self, world: World, *axes: Axis, variants: Mapping[str, Sequence[float]] | None = None
    ) -> None:
        self.axes = axes
        self.solver = create_solver(world)
        self._variants = {name: np.array(x, float) for name, x in (variants or {}).items()}
        self.variant_count = max(map(len, self._variants.values()), default=1)
        corners = {axis.name: np.array(axis.bounds) for axis in axes}
        columns = {name: values[:, None] for name, values in self._variants.items()}
        self._parameter_values = world.resolve_parameters(**corners, **columns)
        schedule = self.solver.select_schedule(self._parameter_values)
        backup_count = max(schedule.step_count * schedule.layer_count / 8, 1)
        self.solve_cost = len(world.next_state) * backup_count
        rewards = (world.formulas[i] for i in world.reward.list_formula_indices())
        varying = [formula for formula in rewards if not formula.names.isdisjoint(corners)]
        self._tracked_rewards = varying[:_MAX_TRACKED_REWARDS]
        if self.default_resolution <= COARSE_RESOLUTION:
            self.solver.max_gap_slots = _COSTLY_GAP_SLOT_COUNT
        self.path_table = PathTable(np.empty(0, np.intp), np.zeros(1, np.intp), 0)

    @property
    def default_resolution(self) -> int:
        """The finest resolution at which a map of this world takes seconds, but at least 4."""
        return next(
            resolution
            for max_cost, resolution in _DEFAULT_RESOLUTIONS.items()
            if self.solve_cost <= max_cost
        )

    def solve_points(self, points: Floats, variants: np.ndarray) -> Samples:
        """Solve the users at the positions `points`, of (axes, users), each in its variant."""
        parameter_values = self._parameter_values | {
            axis.name: axis.denormalize(positions)
            for axis, positions in zip(self.axes, points, strict=True)
        }
        parameter_values |= {name: values[variants] for name, values in self._variants.items()}
        solution = self.solver.solve(parameter_values, "action_gaps")
        path_ids, action_gaps = solution.path_ids, solution.action_gaps
        if len(self.solver.paths) >= len(self.path_table.offsets):
            self._extend_path_table(action_gaps.shape[1])
        if self._tracked_rewards:
            confidence = parameter_values.get("confidence", TRAITS["confidence"].default)
            scope = {"confidence": confidence, "ability": confidence, **parameter_values}
            rewards = [formula(scope)[:, None] for formula in self._tracked_rewards]
            action_gaps = np.concatenate([action_gaps, *rewards], axis=1)
        action_gaps = np.ascontiguousarray(action_gaps)
        return Samples(path_ids, self.solver.classify_paths(path_ids), action_gaps)

    def _extend_path_table(self, slot_count: int) -> None:
        world, (codes, offsets, _) = self.solver.world, self.path_table
        paths = self.solver.paths[len(offsets) - 1 :]
        state_actions, lengths = np.concatenate(paths), np.array(list(map(len, paths)))
        states, stops = world.state_indices[state_actions], lengths.cumsum()
        first, stop = world.state_action_offsets[states], world.state_action_offsets[states + 1]
        gap_offsets = np.append(0, (stop - first - 1).cumsum())
        gap_counts = gap_offsets[:-1] - gap_offsets[stops - lengths].repeat(lengths)
        codes = np.append(codes, gap_counts + state_actions - first)
        self.path_table = PathTable(codes, np.append(offsets, offsets[-1] + stops), slot_count)


class SolvedGrid:
    """The solutions on an even grid over each variant of a two-dimensional space.

    Attributes:
        points: The positions, as (axes, variants, x, y).
        samples: The solutions, in the flat order of (variants, x, y).
    """

    def __init__(self, space: TraitSpace, resolution: int) -> None:
        self._space, self._resolution = space, resolution
        indices = np.indices((space.variant_count, resolution + 1, resolution + 1))
        self.points = indices[1:] / resolution
        self.samples = space.solve_points(self.points.reshape(2, -1), indices[0].ravel())

    def solve_points(self, points: Floats, variants: np.ndarray) -> Samples:
        """Like `TraitSpace.solve_points`, but only for the points that are off the grid."""
        indices = np.rint(points * self._resolution).astype(np.intp)
        rows = np.ravel_multi_index((variants, *indices), self.points.shape[1:])
        samples: Any = Samples._make([field.take(rows, 0) for field in self.samples])
        if len(new := np.flatnonzero((indices / self._resolution != points).any(axis=0))):
            solved: Any = self._space.solve_points(points[:, new], variants[new])
            for field, values in zip(samples, solved, strict=True):
                field[new] = values
        return samples
