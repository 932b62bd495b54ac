"""Find the states of a log that has a column per state variable, some of which may be missing."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.logs.behavior.candidates import (
    ANY_ACTION,
    EMPTY_SET,
    CandidateStates,
    StateSets,
    list_state_variables,
    parse_variable,
)
from traitmap.logs.behavior.log import LOG_COLUMNS
from traitmap.logs.ordering import Indices, Timeline
from traitmap.tables import Table
from traitmap.worlds import World

_MAX_PROPAGATED_GAP = 1000  # After a longer gap, any state is possible.


def find_candidate_states(
    table: Table,
    timeline: Timeline,
    worlds: list[World],
    world_index: Indices,
    actions: list[str],
    action: Indices,
) -> tuple[CandidateStates, list[str]]:
    """Return each row's candidate states, and the summary lines on missing variables.

    A row without an action may have no candidate, as the last row of an episode does.

    Raises:
        InputError: If no state is consistent with a row and the rows before it.
    """
    set_index = np.zeros(len(table), np.int32)
    members: list[Indices] = []
    derived: dict[str, None] = {}
    hidden: dict[str, None] = {}
    for index, world in enumerate(worlds):
        rows = timeline.order[world_index[timeline.order] == index]
        if not len(rows):
            continue
        episodes = _Episodes(table.take(rows), world)
        world_actions = np.append(pd.Index(world.actions).get_indexer(actions), ANY_ACTION)
        is_foreign = (action[rows] >= 0) & (world_actions[action[rows]] < 0)
        episodes.table.refuse(is_foreign, "action", f"is no action of {world.name}.")
        is_first = np.diff(timeline.person[rows], prepend=-1) != 0
        is_first |= np.diff(timeline.episode[rows], prepend=-1) != 0
        sets = episodes.track_states(is_first, timeline.step[rows], world_actions[action[rows]])
        for name, variable in episodes.variables.items():
            missing = sets[(episodes.values[name] < 0) & (action[rows] >= 0)]
            if len(missing):
                is_known = episodes.sets.find_unique_values(missing, variable.codes) >= 0
                (derived if is_known.all() else hidden)[name] = None
        set_index[rows] = sets + len(members)
        members += episodes.sets.members
    notes = [
        f"{description}: {', '.join(names)}."
        for description, names in {
            "Derived from the history": derived,
            "Inferred where they are not logged": hidden,
        }.items()
        if names
    ]
    offsets = np.cumsum([0, *map(len, members)])
    return CandidateStates(set_index, offsets, np.concatenate(members)), notes


class _Episodes:
    """The sorted rows of one world, with the values of its variables."""

    def __init__(self, table: Table, world: World) -> None:
        self.table, self.sets = table, StateSets(world)
        self.variables = list_state_variables(world)
        self.values = {
            name: parse_variable(table, name, name, variable)
            if name in table and name not in LOG_COLUMNS
            else np.full(len(table), -1, np.int32)
            for name, variable in self.variables.items()
        }

    def track_states(
        self, is_first: NDArray[np.bool_], step: Indices, action: NDArray[np.integer]
    ) -> Indices:
        """Return each row's set. All episodes advance together, one row at a time."""
        sets, row_count = self.sets, len(step)
        skipped = np.where(is_first, step, np.diff(step, prepend=0) - 1)
        is_complete = np.all([values >= 0 for values in self.values.values()], axis=0)
        result = np.zeros(row_count, np.int32)
        result[is_complete] = self._restrict_any_state(np.flatnonzero(is_complete))
        rows = np.flatnonzero(is_first) if not is_complete.all() else np.empty(0, np.intp)
        prior = np.full(len(rows), sets.start, np.int32)
        continues = np.append(~is_first[1:], False)
        while len(rows):
            current = self._restrict(self._skip_steps(prior, skipped[rows]), rows)
            # An episode may start, or resume after a gap, in any state.
            restarts = (current == EMPTY_SET) & (is_first[rows] | (skipped[rows] > 0))
            restarts &= np.any([values[rows] >= 0 for values in self.values.values()], axis=0)
            current[restarts] = self._restrict_any_state(rows[restarts])
            result[rows] = current
            prior = sets.advance(current, action[rows])[continues[rows]]
            rows = rows[continues[rows]] + 1
        is_decision = action >= 0
        is_impossible = is_decision & (result == EMPTY_SET)
        is_unavailable = is_decision & (sets.advance(result, action) == EMPTY_SET)
        for row in np.flatnonzero(is_unavailable)[:1]:
            if not is_impossible[row]:
                problem = "is not available in any state that this row can be in."
                self.table.refuse(np.arange(row_count) == row, "action", problem)
            cells = [
                f"{name}={self.variables[name].labels[values[row]]}"
                for name, values in self.values.items()
                if values[row] >= 0
            ]
            raise InputError(
                f"{self.table.format_location(row)}: {sets.world.name} cannot reach "
                f"{','.join(cells) or 'another decision'} at this step of the episode. Correct "
                "the log, begin a new episode there, or add that outcome to the world."
            )
        return result

    def _skip_steps(self, prior: Indices, skipped: Indices) -> Indices:
        prior[skipped > _MAX_PROPAGATED_GAP] = self.sets.nonterminal
        remaining = np.where(skipped > _MAX_PROPAGATED_GAP, 0, skipped)
        while len(pending := np.flatnonzero(remaining)):
            prior[pending] = self.sets.advance(prior[pending], np.full(len(pending), ANY_ACTION))
            remaining[pending] -= 1
        return prior

    def _restrict(self, sets: Indices, rows: NDArray[np.intp]) -> Indices:
        for name, variable in self.variables.items():
            sets = self.sets.restrict(sets, name, variable, self.values[name][rows])
        return sets

    def _restrict_any_state(self, rows: NDArray[np.intp]) -> Indices:
        return self._restrict(np.full(len(rows), self.sets.nonterminal, np.int32), rows)
