"""Solve one world for many users, in SIMD blocks that are distributed over threads."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from traitmap.errors import ConvergenceError, InputError
from traitmap.solvers.batching import (
    Users,
    build_inputs,
    call_solve_blocks,
    flatten_parameter,
    run_batches,
    sort_users_by_locality,
    split_into_batches,
)
from traitmap.solvers.discounting import compute_max_discount, select_schedule
from traitmap.solvers.kernels import arrays
from traitmap.solvers.kernels.arrays import Equations, Floats, Outputs, Schedule, Terms
from traitmap.solvers.kernels.lanes import LANE_COUNT as LANE_COUNT
from traitmap.solvers.paths import PathRegistry, PathsByHash
from traitmap.solvers.problem import get_problem
from traitmap.solvers.workspace import WorkspaceCache, allocate_outputs
from traitmap.worlds.world import ParameterValues, World, get_population_shape

OutputName = Literal["values", "greedy_policy", "log_policy", "action_values", "action_gaps"]

_SCORE_KINDS = {
    "action_gaps": arrays.ACTION_GAP,
    "log_policy": arrays.LOG_PROBABILITY,
    "action_values": arrays.ACTION_VALUE,
}
_BACKUP_OVERHEAD = 50  # The fixed cost of one Bellman backup, in outcomes.
# A kernel that may visit more outcomes than this runs in a thread, so that Ctrl-C is handled.
_MAX_UNINTERRUPTED_OUTCOMES = 200_000_000
_MAX_GAP_SLOTS = 48  # Beyond this count, several actions share a slot, which stores their minimum.


class Solution(NamedTuple):
    """Results per user. An optional field that was not requested has no rows."""

    start_values: Floats
    path_ids: NDArray[np.int32]
    """The index of each user's intended path in `Solver.paths`."""
    values: Floats
    """The values at the first step, as (users, states)."""
    greedy_policy: NDArray[np.int32]
    """The best state-action, or -1 in a terminal state, as (users, stages, states)."""
    log_policy: Floats
    """Log probabilities, as (users, stages, state-actions)."""
    action_values: Floats
    """Action values, as (users, stages, state-actions)."""
    action_gaps: Floats
    """The relative action gaps along the intended path, as (users, slots)."""


class Solver(PathRegistry):
    """Solves one world repeatedly, and numbers the distinct paths and behaviors that occur.

    Args:
        world: The world to solve.
        steps: The number of steps for which a policy that never becomes stationary is needed.
            None means all steps, which makes such a policy an error.
    """

    def __init__(self, world: World, *, steps: int | None = 0) -> None:
        super().__init__(world)
        self.steps, self._problem = steps, get_problem(world)
        self.layout = self._problem.layout
        self._workspaces = WorkspaceCache(self.layout, len(world.formulas))
        self.max_gap_slots = _MAX_GAP_SLOTS

    def solve(self, parameter_values: ParameterValues, *requested: OutputName) -> Solution:
        """Solve for every user in the broadcast of `parameter_values`.

        Args:
            parameter_values: The value of every trait and parameter.
            requested: The optional fields of `Solution` to compute. At most one of `log_policy`,
                `action_values` and `action_gaps`, which share a buffer.

        Returns:
            The solution, with users in flat C order.

        Raises:
            InputError: If a horizon is needed, a size limit is exceeded, or the values overflow.
            ConvergenceError: If policy iteration does not converge.
        """
        values, user_count = parameter_values, 1
        if shape := get_population_shape(values):
            values = {name: flatten_parameter(x, shape) for name, x in values.items()}
            user_count = math.prod(shape)
        schedule = self.select_schedule(values, requested)
        terms = self._problem.get_terms(self.world, values)
        users = sort_users_by_locality(values, user_count)
        gap_slot_count = self._count_gap_slots() if schedule.score == arrays.ACTION_GAP else 1
        outputs = allocate_outputs(self.world, schedule, user_count, requested, gap_slot_count)
        if schedule.infinite_horizon and schedule.max_delay > 1 and values["discount"].ndim:
            for group, group_schedule in self._group_by_effective_horizon(values, users, schedule):
                self._solve_until_converged(terms, group_schedule, values, group, outputs)
        elif user_count:
            self._solve_until_converged(terms, schedule, values, users, outputs)
        scores, no_scores = outputs.scores, outputs.scores[:0]
        return Solution(
            outputs.start_values,
            self._find_path_ids(outputs.path_hashes),
            outputs.values,
            outputs.greedy_policy,
            scores if schedule.score == arrays.LOG_PROBABILITY else no_scores,
            scores if schedule.score == arrays.ACTION_VALUE else no_scores,
            outputs.action_gaps,
        )

    def select_schedule(
        self, parameter_values: ParameterValues, requested: Collection[OutputName] = ()
    ) -> Schedule:
        """Return the schedule that `solve` uses for the same arguments."""
        schedule = select_schedule(self.world, self.layout, parameter_values, self.steps)
        for name in requested:
            if name in _SCORE_KINDS:
                schedule = schedule._replace(score=max(_SCORE_KINDS[name], schedule.score))
        return schedule

    def _count_gap_slots(self) -> int:
        path_length = self.world.horizon or self.layout.max_episode_length
        path_length = path_length or min(len(self.world.states), 2 * self.layout.depth)
        return min(max(path_length * (self.layout.max_action_count - 1), 1), self.max_gap_slots)

    def _group_by_effective_horizon(
        self, parameter_values: ParameterValues, users: Users, schedule: Schedule
    ) -> Iterator[tuple[Users, Schedule]]:
        """Group hyperbolic users by discount, which sets the length of an unbounded plan."""
        discounts = parameter_values["discount"][users]
        octaves = np.frexp(1 - discounts)[1]
        for octave in np.unique(octaves):
            max_discount = {"discount": discounts[octaves == octave].max()}
            group_schedule = self.select_schedule({**parameter_values, **max_discount})
            yield users[octaves == octave], group_schedule._replace(score=schedule.score)

    def _solve_until_converged(
        self,
        terms: Terms,
        schedule: Schedule,
        parameter_values: ParameterValues,
        users: Users,
        outputs: Outputs,
    ) -> None:
        methods: Iterable[Equations | None] = [None]
        if schedule.infinite_horizon and self.layout.cyclic_state_count:
            max_discount = compute_max_discount(parameter_values)
            methods = self.layout.equations.iterate_methods(len(users), max_discount)
        for equations in methods:
            if self._solve_users(terms, equations, schedule, parameter_values, users, outputs):
                return
            users = users[outputs.path_lengths[users] < 0]
        discount = np.broadcast_to(parameter_values["discount"], len(outputs.start_values))[
            users[0]
        ]
        raise ConvergenceError(
            f"The values of {len(users):,} users did not converge, the first at a discount of "
            f"{discount:.12g}. Lower the discount, or give a horizon."
        )

    def _solve_users(
        self,
        terms: Terms,
        equations: Equations | None,
        schedule: Schedule,
        parameter_values: ParameterValues,
        users: Users,
        outputs: Outputs,
    ) -> bool:
        """Solve `users` by one method, and return whether all of them converged."""
        world, problem = self.world, self._problem
        edge_count = len(terms.probability_scale) + _BACKUP_OVERHEAD
        outcomes_per_user = edge_count * (schedule.step_count * schedule.layer_count or 1)
        elements_per_user = problem.max_path_length + schedule.max_delay + len(world.formulas)
        batches, thread_count = split_into_batches(users, outcomes_per_user, elements_per_user)
        lease = self._workspaces.acquire(terms, equations, schedule, len(users), thread_count)

        def solve_batch(thread: int, batch: Users) -> tuple[int, PathsByHash]:
            """Solve `batch`. Return the number of unconverged users, and the new paths."""
            paths = np.empty((len(batch), problem.max_path_length), np.int32)
            unconverged_count, overflow_count = call_solve_blocks(
                self.layout.graph,
                terms,
                equations,
                schedule,
                lease.workspaces[thread],
                lease.is_warm[thread],
                *build_inputs(world, schedule, parameter_values, batch),
                batch,
                *problem.starts,
                paths,
                outputs,
            )
            lease.is_warm[thread] = True
            if overflow_count:
                raise InputError(
                    "The values are too large for floating point. Scale the rewards down."
                )
            return unconverged_count, self._select_new_paths(batch, paths, outputs)

        if equations:
            outcomes_per_user += edge_count * equations.max_iterations
        is_long = outcomes_per_user > _MAX_UNINTERRUPTED_OUTCOMES
        results = run_batches(solve_batch, batches, thread_count, lease.cancel, is_long=is_long)
        self._workspaces.release(lease)
        converged = True
        for unconverged_count, new_paths in results:
            converged &= not unconverged_count
            self._add_paths(new_paths)
        return converged
