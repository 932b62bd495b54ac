"""Planners: agents who solve the world as they believe it to be, and learn nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from traitmap.agents.agent import Agent, BatchSimulator
from traitmap.agents.choice_rule import compute_repeat_odds, sample_action
from traitmap.agents.dynamics import (
    Dynamics,
    build_dynamics,
    iterate_row_chunks,
    sample_outcome,
    sample_start,
    write_row,
)
from traitmap.compiling import compile_kernel
from traitmap.parameters import TRAITS
from traitmap.solvers.solver import Solver
from traitmap.worlds.world import Floats, Indices, ParameterValues, World

if TYPE_CHECKING:
    from traitmap.agents.likelihood import EncodedLog
    from traitmap.logs import BehaviorLog


class Planner(Agent):
    """A naive, sophisticated or committed planner. Its policy is the solver's."""

    default_traits = ("discount", "confidence")
    is_planner = True

    def __init__(self, name: str) -> None:
        self.name = name
        self.parameter_specs = {key: spec for key, spec in TRAITS.items() if key != "ability"}

    def compute_log_likelihood(self, log: BehaviorLog, points: Mapping[str, Floats]) -> np.ndarray:
        from traitmap.agents.likelihood import count_cells

        columns = log.list_condition_columns(points)
        with_perseveration = "perseveration" in {*points, *columns, *log.worlds[0].traits}
        encoded = self.encode_log(log, columns, with_perseveration)
        shape = len(log.people), len(encoded.layout.choice_set)
        counts = count_cells(log.person, encoded.layout.chosen_cell, shape)
        worlds = [world.set(agent=self.name) for world in log.worlds]
        return encoded.build_table(worlds, points).compute_log_likelihood({}, counts)

    def encode_log(
        self, log: BehaviorLog, condition_columns: Sequence[str], with_perseveration: bool = True
    ) -> EncodedLog:
        """Reduce a log to the arrays that the likelihood needs.

        Args:
            log: The decisions.
            condition_columns: The log's columns that set or shift a parameter.
            with_perseveration: If false, perseveration must be 0, and the encoding may be smaller.

        Returns:
            The encoded log, whose `build_table` gives the likelihood at any parameter values.

        Raises:
            InputError: If the log lacks something that this agent's choices depend on.
        """
        from traitmap.agents.planner_likelihood import encode_planner_log

        is_timed = self.name == "committed" or any(world.horizon for world in log.worlds)
        if log.candidates is not None:
            from traitmap.agents.filtered_likelihood import encode_filtered_log

            arguments = condition_columns, is_timed, with_perseveration
            return encode_filtered_log(log, log.candidates, *arguments)
        previous_action = log.previous_action if with_perseveration else None
        return encode_planner_log(log, condition_columns, is_timed, previous_action)

    def build_simulator(
        self, world: World, parameter_values: ParameterValues, step_limit: int
    ) -> BatchSimulator:
        solution = Solver(world, steps=step_limit).solve(parameter_values, "log_policy")
        policies = np.exp(solution.log_policy)
        return build_policy_simulator(world, parameter_values, policies, step_limit)

    def count_state_values(
        self, world: World, parameter_values: ParameterValues, step_limit: int
    ) -> int:
        schedule = Solver(world, steps=step_limit).select_schedule(parameter_values)
        return schedule.stage_count * len(world.action_indices)


def build_policy_simulator(
    world: World, parameter_values: ParameterValues, policies: Floats, step_limit: int
) -> BatchSimulator:
    """Return the simulator of users with `policies` of shape (users, stages, state-actions)."""
    traits = world.select_traits(parameter_values)
    repeat_odds = np.full(len(policies), compute_repeat_odds(traits), float)
    arguments = build_dynamics(world, parameter_values), policies, world.action_indices, repeat_odds
    return partial(_simulate_policies, arguments, step_limit)


def _simulate_policies(
    users: tuple[Dynamics, Floats, Indices, Floats],
    step_limit: int,
    first_person: int,
    lapses: Floats,
    episode_count: int,
    rng: np.random.Generator,
) -> Iterator[Indices]:
    arguments = *users, first_person, lapses, episode_count, step_limit, rng
    fill_rows = partial(_fill_rows, arguments)
    return iterate_row_chunks(fill_rows, len(lapses) * episode_count, step_limit)


@compile_kernel(nogil=True)
def _fill_rows(arguments: tuple[Any, ...], rows: Indices, first_episode: int) -> tuple[int, int]:
    """Own the references to the arguments, which `_run_episodes` only borrows."""
    return _run_episodes(*arguments, rows, first_episode)


@compile_kernel(nogil=True, _nrt=False)  # Reference counting would triple the time per step.
def _run_episodes(
    dynamics: Dynamics,
    policies: Floats,
    action_indices: Indices,
    repeat_odds: Floats,
    first_person: int,
    lapses: Floats,
    episode_count: int,
    step_limit: int,
    rng: np.random.Generator,
    rows: Indices,
    first_episode: int,
) -> tuple[int, int]:
    """Follow `policies`, of shape (users, stages, state-actions). See `iterate_row_chunks`."""
    offsets, row_count = dynamics.state_action_offsets, 0
    for batch_episode in range(first_episode, len(lapses) * episode_count):
        if row_count + step_limit > rows.shape[1]:
            return batch_episode, row_count
        index, episode = divmod(batch_episode, episode_count)
        person, user = first_person + index, index % len(policies)
        state, previous_action = sample_start(dynamics.cumulative_start, rng), -1
        odds = repeat_odds[user]
        for step in range(step_limit):
            start, stop = offsets[state], offsets[state + 1]
            if start == stop:
                break
            policy = policies[user, min(step, policies.shape[1] - 1)]
            repeated = -1
            for candidate in range(start, stop if odds != 1 else start):
                if action_indices[candidate] == previous_action:
                    repeated = candidate
            state_action = sample_action(policy, start, stop, lapses[index], repeated, odds, rng)
            previous_action = action_indices[state_action]
            outcome = sample_outcome(dynamics, state_action, user, rng)
            next_state = np.int64(dynamics.next_state[outcome])
            row = person, episode, step, state, state_action, next_state, outcome
            write_row(rows, row_count, row)
            state, row_count = next_state, row_count + 1
    return len(lapses) * episode_count, row_count
