"""`BehaviorLog`: decisions in the states of known worlds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.logs.behavior.candidates import CandidateStates, StateSets
from traitmap.logs.behavior.world_matching import (
    list_variable_names,
    parse_states,
    validate_transitions,
)
from traitmap.logs.decision_log import DecisionLog
from traitmap.logs.exclusions import Mask
from traitmap.logs.ordering import Indices
from traitmap.tables import Table, format_exclusions, normalize_name
from traitmap.tables.exclusions import Exclusions
from traitmap.worlds import World
from traitmap.worlds.formatting import format_names

LOG_COLUMNS = ("person", "episode", "step", "state", "action")
SHIFT_SUFFIX, SHIFT_DEVIATION_SUFFIX = "_shift", "_shift_spread"
# `simulate` and the coach write these columns, so they never set a parameter of the same name.
_RECORDED_VALUES = ("reward", "probability")


@dataclass(frozen=True, eq=False, kw_only=True)
class BehaviorLog(DecisionLog):
    """Decisions in the states of known worlds.

    Attributes:
        worlds: The given world, or the variants that the log's columns select.
        world_index: The index into `worlds`.
        state: The state's index in that world.
        state_action: The index of the state-action pair in that world.
        next_state: The state on the episode's next row, or -1 if the log lacks that step.
        block: A label that changes where learning restarts. All 0 without a column `block`.
        candidates: The possible states, if hidden variables leave some decision several. There,
            `state` and `state_action` are -1, as is the previous decision's `next_state`.
    """

    worlds: list[World]
    world_index: Indices
    state: Indices
    state_action: Indices
    next_state: Indices
    block: Indices
    candidates: CandidateStates | None = None

    @cached_property
    def follows_previous(self) -> Mask:
        """Whether the previous decision is the preceding step of the same episode."""
        return ~self._starts_episode & (np.diff(self.step, prepend=0) == 1)

    @cached_property
    def previous_action(self) -> Indices:
        """The action at the preceding step of the same episode, or -1."""
        return np.where(self.follows_previous, np.roll(self.action, 1), np.int32(-1))

    @property
    def gap_count(self) -> int:
        """The number of times that an episode skips one or more steps."""
        return int(np.count_nonzero(~self._starts_episode & ~self.follows_previous))

    @cached_property
    def unfinished_episode_count(self) -> int:
        """The number of episodes whose last decision cannot have ended them."""
        last, count = np.flatnonzero(np.roll(self._starts_episode, -1)), 0
        for index, world in enumerate(self.worlds):
            if world.horizon is None and not world.terminal.any():
                continue
            rows = last[self.world_index[last] == index]
            can_end = np.zeros(len(world.action_indices), bool)
            can_end[world.outcome_state_actions[world.terminal[world.next_state]]] = True
            is_finished = can_end[self.state_action[rows]]
            if self.candidates is not None:
                is_finished = self._find_possible_endings(self.candidates, world, rows)
            next_state = self.next_state[rows]
            is_finished = np.where(next_state < 0, is_finished, world.terminal[next_state])
            count += int(np.count_nonzero(~is_finished & (self.step[rows] + 1 != world.horizon)))
        return count

    def _find_possible_endings(
        self, candidates: CandidateStates, world: World, rows: NDArray[np.intp]
    ) -> Mask:
        sets = StateSets(world)
        codes, distinct = pd.factorize(candidates.set_index[rows])
        ranges = zip(candidates.offsets[distinct], candidates.offsets[distinct + 1], strict=True)
        before = np.array([sets.intern(candidates.states[a:b]) for a, b in ranges], np.int32)
        action = pd.Index(world.actions).get_indexer(self.actions)[self.action[rows]]
        after = sets.advance(before[codes], action)
        return sets.find_unique_values(after, world.terminal.astype(np.int8)) != 0

    @cached_property
    def _starts_episode(self) -> Mask:
        return (np.diff(self.person, prepend=-1) != 0) | (np.diff(self.episode, prepend=-1) != 0)

    @cached_property
    def logged_next_state(self) -> Indices:
        """`next_state`, completed from the column `next_state`, which is parsed on first access.

        Raises:
            InputError: If that column names an unknown state or an impossible outcome, or
                contradicts the episode's next row.
        """
        if "next_state" not in self.table:
            return self.next_state
        table = self.table.take(self.row_index)
        logged = parse_states(table, "next_state", self.worlds, self.world_index)
        conflicts = (logged >= 0) & (self.next_state >= 0) & (logged != self.next_state)
        table.refuse(conflicts, "next_state", "is not the state on the next step. Correct one.")
        validate_transitions(table, self.worlds, self.world_index, self.state_action, logged)
        return np.maximum(logged, self.next_state)

    def list_condition_columns(self, fitted: Collection[str] = ()) -> list[str]:
        """Return the columns that set a trait or parameter outside `fitted`, or shift any."""
        # Ability affects outcomes, but not the plan.
        names = [name for name in list_setting_names(self.worlds) if name != "ability"]
        columns = [name for name in names if name not in fitted and name not in _RECORDED_VALUES]
        columns += [
            name + suffix for name in names for suffix in (SHIFT_SUFFIX, SHIFT_DEVIATION_SUFFIX)
        ]
        return [column for column in columns if column in self.table]


def list_setting_names(worlds: list[World]) -> list[str]:
    """Return the traits and parameters that a column may set.

    A column named `lapse` usually records relapses, so it never sets the lapse rate. It does set
    a world's own parameter of that name.
    """
    traits = [name for world in worlds for name in world.trait_specs if name != "lapse"]
    return list(dict.fromkeys([*traits, *(name for world in worlds for name in world.parameters)]))


def format_table_notes(
    table: Table, excluded_rows: Exclusions, worlds: list[World], used_columns: Sequence[str]
) -> list[str]:
    """Return the summary lines on the excluded rows, and on columns that nothing reads."""
    known = [*used_columns, *_RECORDED_VALUES, "intervention", "horizon", "block"]
    known += [
        name + suffix
        for name in list_setting_names(worlds)
        for suffix in ("", SHIFT_SUFFIX, SHIFT_DEVIATION_SUFFIX)
    ]
    known += [name for world in worlds for name in (*world.options, *list_variable_names(world))]
    known_names = {normalize_name(table.resolve_column(name)) for name in known}
    notes = format_exclusions(excluded_rows, table.encoding)
    if ignored := [name for name in table.columns if normalize_name(name) not in known_names]:
        notes.append(f"Ignored columns: {format_names(ignored)}.")
    return notes
