"""What users will do in a world: `solve`, and its result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from traitmap.planning.endings import (
    PROPAGATION_STEPS,
    compute_ending_probabilities,
    list_endings,
    propagate_to_endings,
)
from traitmap.planning.policies import create_solver
from traitmap.results import Overview, Result
from traitmap.solvers.discounting import discount_weight as discount_weight
from traitmap.solvers.layout import cache_by_identity
from traitmap.solvers.solver import OutputName, Solution, Solver
from traitmap.storage import FilePath, attach_inputs, record_input
from traitmap.worlds import World, load_world
from traitmap.worlds.formatting import (
    build_glossary,
    format_intended_path,
    format_largest,
    format_percentages,
)
from traitmap.worlds.world import Floats, ParameterValues, get_population_shape

if TYPE_CHECKING:
    import xarray as xr
    from gymnasium import Env
    from xarray.indexes import PandasIndex

# Above this product of users, states and steps, values and policies are computed on first access.
_MAX_STORED_CELLS = 20_000_000


def solve(world: World | FilePath | Env, /, **settings: Any) -> Plan:
    """Plan for one user, or for many at once.

    Args:
        world: A world, or anything else that `load_world` accepts.
        settings: Traits and parameters, whose arrays broadcast; also `agent`, `horizon`, `start`
            and the world's options.

    Returns:
        Each user's values, policy, intended path and behavior.

    Raises:
        InputError: If a setting is invalid, a horizon is needed, or the agent does not plan.
        ConvergenceError: If the values do not converge.
    """
    source = world if isinstance(world, World) else load_world(world)
    world, parameter_values = source.apply_settings(**settings)
    shape = get_population_shape(parameter_values)
    # One user's summary reports the endings, so that user's whole policy is stored.
    solver = create_solver(world, steps=0 if shape else PROPAGATION_STEPS)
    outputs: list[OutputName] = []
    if math.prod(shape) * len(world.states) * (world.horizon or 1) <= _MAX_STORED_CELLS:
        outputs += ["values", "greedy_policy"]
        if not shape and math.isfinite(parameter_values["rationality"]):
            outputs.append("log_policy")
    plan = Plan(world, parameter_values, shape, solver, solver.solve(parameter_values, *outputs))
    # The effect of `track_inputs`, which would take a tenth of a small world's time.
    record_input(source)
    attach_inputs(plan, source)
    return plan


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Result):
    """What users will do. For one user, `start_value`, `behavior` and `path` are not arrays.

    Attributes:
        world: The world, with its settings.
        parameter_values: The value of every trait and parameter.
        shape: The shape of the population.
    """

    world: World
    parameter_values: ParameterValues
    shape: tuple[int, ...]
    _solver: Solver
    _solution: Solution

    @property
    def start_value(self) -> Any:
        """The value of the task to the user, averaged over the start states."""
        return self._restore_shape(self._solution.start_values)[()]

    @cached_property
    def behavior(self) -> Any:
        """The name of the user's intended path."""
        behavior_ids = self._solver.classify_paths(self._solution.path_ids)
        return self._restore_shape(np.array(self._solver.behaviors, object)[behavior_ids])[()]

    @cached_property
    def path(self) -> Any:
        """The states and actions that the user intends."""
        paths = np.empty(len(self._solver.paths), object)
        paths[:] = [self._solver.build_path(path_id) for path_id in range(len(paths))]
        return self._restore_shape(paths[self._solution.path_ids])[()]

    @cached_property
    def values(self) -> xr.DataArray:
        """Each state's value at the first step, as (*users, state)."""
        return self._create_state_array(self._full_solution.values)

    @cached_property
    def policy(self) -> xr.DataArray:
        """The most probable action in each state at the first step, or "" if it is terminal."""
        return self._create_state_array(self._name_first_actions())

    @property
    def choices(self) -> NDArray[np.int32]:
        """The best state-action, or -1, as (*users, stages, states). The last stage repeats."""
        return self._restore_shape(self._full_solution.greedy_policy)

    @cached_property
    def action_values(self) -> Floats:
        """Each state-action's value at the first step, as (*users, state-actions)."""
        solution = self._solver.solve(self.parameter_values, "action_values")
        return self._restore_shape(solution.action_values[:, 0])

    @cached_property
    def endings(self) -> xr.DataArray:
        """The true probability of each terminal state, or of none, as (*users, ending)."""
        labels = _create_labels("ending", list_endings(self.world))
        return self._create_array(self._ending_probabilities, labels)

    def _build_overview(self) -> Overview:
        sentences = []
        if self.world.intentions_known:
            sentences.append(
                f"The intended behaviors are {format_largest(self._count_behaviors())}."
                if self.shape
                else f'This user\'s intended behavior is "{self.behavior}".'
            )
        if not self.shape:
            endings = format_largest(self._get_user_endings())
            sentences.append(f"With noise and failures, they really end as {endings}.")
        return Overview(" ".join(sentences), glossary=build_glossary(self.world))

    def _format_summary(self) -> str:
        name, has_behaviors = self.world.name, self.world.intentions_known
        if self.shape:
            values = self._solution.start_values
            lines = [f"{name}: {values.size:,} users."]
            if values.size:
                lines.append(f"The task is worth {values.min():.6g} to {values.max():.6g} to them.")
            if has_behaviors:
                lines.append(f"Intended behaviors: {format_percentages(self._count_behaviors())}.")
        else:
            lines = [f"{name}: the task is worth {self.start_value:.6g} to this user."]
            if has_behaviors:
                lines.append(f"Behavior: {self.behavior}")
                lines.append(f"Intended path: {format_intended_path(self.world, self.path)}")
            lines.append(f"Real endings: {format_percentages(self._get_user_endings())}.")
        return "\n".join([*lines, self.world.format_assumptions(**self.parameter_values)])

    def _build_dict(self) -> dict[str, Any]:
        world, has_behaviors = self.world, self.world.intentions_known
        content = {
            "world": world.name,
            "behavior": self.behavior if has_behaviors else None,
            "start_value": self.start_value,
        }
        if self.shape:
            return content | {"behaviors": self._count_behaviors() if has_behaviors else None}
        actions = zip(world.states, self._name_first_actions()[0], strict=True)
        structure = {"agent": world.agent_name, "horizon": world.horizon}
        return content | {
            "path": self.path.states if has_behaviors else None,
            "actions": self.path.actions if has_behaviors else None,
            "values": dict(zip(world.states, self._full_solution.values[0], strict=True)),
            "policy": {state: action for state, action in actions if action},
            "endings": self._get_user_endings(),
            "assumed": {**self.parameter_values, **structure},
        }

    @cached_property
    def _full_solution(self) -> Solution:
        if len(self._solution.values):
            return self._solution
        return self._solver.solve(self.parameter_values, "values", "greedy_policy")

    @cached_property
    def _ending_probabilities(self) -> Floats:
        solution = self._solution
        if self.shape or not len(solution.values):
            return compute_ending_probabilities(self.world, self.parameter_values)
        if len(solution.log_policy):
            policy = np.exp(solution.log_policy)
        else:
            selected = solution.greedy_policy[:, :, self.world.state_indices]
            policy = (selected == np.arange(selected.shape[2])).astype(float)
        return propagate_to_endings(self.world, self.parameter_values, policy)

    def _get_user_endings(self) -> dict[str, float]:
        probabilities = self._ending_probabilities[0].tolist()
        return dict(zip(list_endings(self.world), probabilities, strict=True))

    def _name_first_actions(self) -> NDArray[np.object_]:
        action_indices = np.append(self.world.action_indices, -1)
        names = np.array([*self.world.actions, ""], object)
        return names[action_indices[self._full_solution.greedy_policy[:, 0]]]

    def _count_behaviors(self) -> dict[str, float]:
        """Return the proportion of users with each behavior."""
        behavior_ids = self._solver.classify_paths(self._solution.path_ids)
        proportions = np.bincount(behavior_ids) / len(behavior_ids)
        return dict(zip(self._solver.behaviors, proportions, strict=True))

    def _restore_shape(self, per_user: np.ndarray) -> np.ndarray:
        return per_user.reshape((*self.shape, *per_user.shape[1:]))

    def _create_state_array(self, per_user: np.ndarray) -> xr.DataArray:
        states = self.world.states
        # The entry holds `states`, so that their id is not reused.
        _, labels = cache_by_identity(
            (self.world.next_state,), lambda: (states, _create_labels("state", states)), id(states)
        )
        return self._create_array(per_user, labels)

    def _create_array(self, per_user: np.ndarray, labels: _Labels) -> xr.DataArray:
        """Return `per_user` with `labels` on its last axis. xarray's checks would take 0.3 ms."""
        import xarray as xr

        name = labels.pandas_index.dim
        users = ["user"] if len(self.shape) == 1 else [f"user_{i}" for i in range(len(self.shape))]
        variable = xr.Variable((*users, name), self._restore_shape(per_user), fastpath=True)
        coordinates = {name: xr.IndexVariable((name,), labels.coordinate_data, fastpath=True)}
        return xr.DataArray(
            variable, coordinates, indexes={name: labels.pandas_index}, fastpath=True
        )


class _Labels(NamedTuple):
    pandas_index: PandasIndex
    coordinate_data: Any


def _create_labels(dimension: str, names: Sequence[str]) -> _Labels:
    import pandas as pd
    from xarray.core.indexing import PandasIndexingAdapter
    from xarray.indexes import PandasIndex

    dtype = np.dtype(f"U{max(map(len, names), default=1)}")
    array = np.fromiter(names, object, len(names))
    values = pd.Index(array, dtype=array.dtype, name=dimension, copy=False)
    index = PandasIndex(values, dimension, coord_dtype=dtype, fastpath=True)
    return _Labels(index, PandasIndexingAdapter(values, dtype))
