"""Encode a behavior log as the `DECISION` records that a learning rule reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from traitmap.agents.learning.rule import DECISION, Task
from traitmap.errors import InputError
from traitmap.logs import BehaviorLog
from traitmap.worlds.world import Floats, World, substitute_ability

if TYPE_CHECKING:
    from traitmap.agents.learning.learner import Learner


def encode_history(
    learner: Learner,
    log: BehaviorLog,
    condition_columns: Sequence[str],
    worlds: Sequence[World],
    task: Task,
) -> np.ndarray:
    """Return what each decision taught. Raise InputError if the log does not determine it.

    Nothing depends on the outcome of a block's last decision, so it may be unknown. Its reward is
    then NaN, or its next state -1.
    """
    _validate_conditions(learner, log, condition_columns, worlds[0], task)
    decisions = np.zeros(len(log), DECISION)
    starts_block = (np.diff(log.person, prepend=-1) != 0) | (np.diff(log.block, prepend=0) != 0)
    decisions["starts_block"], decisions["step"] = starts_block, log.step
    decisions["starts_episode"] = starts_block | (np.diff(log.episode, prepend=-1) != 0)
    state, next_state = np.empty((2, len(log)), np.int64)
    offsets, first_state = task.state_action_offsets, 0
    for index, world in enumerate(worlds):
        rows = np.flatnonzero(log.world_index == index)
        successors, decisions["reward"][rows] = _complete_outcomes(learner, log, world, rows)
        state[rows] = first_state + log.state[rows]
        next_state[rows] = np.where(successors < 0, -1, first_state + successors)
        decisions["state_action"][rows] = offsets[first_state] + log.state_action[rows]
        first_state += len(world.states)
    decisions["state"] = state
    decisions["start"], decisions["stop"] = offsets[state], offsets[state + 1]
    decisions["next_state"], decisions["scored"] = next_state, decisions["state_action"]
    decisions["next_start"] = np.where(next_state < 0, 0, offsets[next_state])
    decisions["next_stop"] = offsets[next_state + 1]
    visits = pd.Series(decisions["state_action"]).groupby(
        starts_block.cumsum() * first_state + state
    )
    decisions["repeated"] = visits.shift(fill_value=-1)
    for column, is_unknown in learner.find_unknown_outcomes(task, decisions).items():
        _require_column(log, column, is_unknown, starts_block)
    return decisions


def _validate_conditions(
    learner: Learner, log: BehaviorLog, columns: Sequence[str], world: World, task: Task
) -> None:
    if (log.state < 0).any():
        raise InputError(
            f"{log.table.format_location(log.row_index[log.state.argmin()])}: the {learner.name} "
            "agent needs every state variable, and the history does not determine them here. Add "
            "their columns, or fit a planner."
        )
    reads_world = task.probability.size or task.planned_values.size or np.isnan(log.reward).any()
    for column in columns:
        name = column.split("_shift")[0]
        if name not in learner.parameter_specs and not (reads_world and name in world.used_names):
            continue
        value = world.traits.get(column, world.parameters.get(column))
        if value is None or not np.allclose(log.read_column(column), value):
            raise InputError(
                f"{log.table.name}: the {learner.name} agent takes no conditions, but the column "
                f"{column!r} would set one. Rename it. If it only changes the rewards, give a "
                "column 'reward' with a value on every row."
            )


def _complete_outcomes(
    learner: Learner, log: BehaviorLog, world: World, rows: np.ndarray
) -> tuple[np.ndarray, Floats]:
    """Return the next state and reward of `rows`: as logged, or else as `world` determines them."""
    state_action, next_state = log.state_action[rows], log.logged_next_state[rows]
    reward = np.full(len(rows), np.nan) if "reward" in world.parameters else log.reward[rows]
    outcomes = pd.DataFrame({"pair": world.outcome_state_actions, "next_state": world.next_state})
    successors = _find_unique_values(outcomes, ["pair"], "next_state").fillna(-1).to_numpy(int)
    next_state = np.where(next_state < 0, successors[state_action], next_state)
    if learner.learns_from_rewards and np.isnan(reward).any():
        outcomes["reward"] = world.compute_rewards(**substitute_ability(world.resolve_parameters()))
        by_transition = _find_unique_values(outcomes, ["pair", "next_state"], "reward")
        transitions = pd.MultiIndex.from_arrays([state_action, next_state])
        by_pair = _find_unique_values(outcomes, ["pair"], "reward").to_numpy()[state_action]
        implied = np.where(next_state < 0, by_pair, by_transition.reindex(transitions))
        reward = np.where(np.isnan(reward), implied, reward)
    return next_state, reward


def _find_unique_values(table: pd.DataFrame, keys: list[str], column: str) -> pd.Series:
    """Return the value of `column` for each value of `keys`, or NaN if there are several."""
    groups = table.groupby(keys)[column]
    return groups.min().where(groups.min() == groups.max())


def _require_column(
    log: BehaviorLog, column: str, is_unknown: np.ndarray, starts_block: np.ndarray
) -> None:
    if (is_needed := is_unknown & ~np.roll(starts_block, -1)).any():
        raise InputError(
            f"{log.table.format_location(log.row_index[is_needed.argmax()])}: a learner learns "
            f"from each decision's {column}, and the world allows several here. Give it in a "
            f"column {column!r}."
        )
