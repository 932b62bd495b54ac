"""Track the set of states that are consistent with an episode's actions and logged variables.

Sets are interned, and each operation is computed once per distinct set and argument.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.logs.ordering import Indices, expand_ranges
from traitmap.tables import Table
from traitmap.tables.parsing.labels import UNKNOWN_LABEL, match_labels
from traitmap.worlds import World
from traitmap.worlds.formatting import format_names

EMPTY_SET = 0
ANY_ACTION = -1
_MAX_LISTED_RANGE = 10_000


class CandidateStates(NamedTuple):
    """The states in which each decision may have been made, before its action is known.

    Attributes:
        set_index: Each decision's set.
        offsets: Set `k` is `states[offsets[k]:offsets[k + 1]]`.
        states: State indices in the decision's world, ascending within a set.
    """

    set_index: Indices
    offsets: NDArray[np.intp]
    states: Indices

    def find_known_states(self) -> Indices:
        """Return each decision's state, or -1 unless it has exactly one candidate."""
        first = np.append(self.states, np.int32(-1))[self.offsets[:-1]]
        return np.where(np.diff(self.offsets) == 1, first, np.int32(-1))[self.set_index]


class StateVariable(NamedTuple):
    """A variable's values as text, and each state's index into them (-1 if it has none)."""

    labels: list[str]
    codes: NDArray[np.integer]


def list_state_variables(world: World) -> dict[str, StateVariable]:
    """Return the variables of `world`, which may have none."""
    if world.variables is None:
        return {}
    variables = {}
    for name, spec in world.variables.specs.items():
        distinct, codes = world.variables.factorize_variable(name)
        # Of a very wide range, only the values of the states are listed.
        if spec.high - spec.low <= _MAX_LISTED_RANGE:
            codes = np.where(codes < 0, codes, distinct[codes] - np.int32(spec.low))
            distinct = np.arange(spec.low, spec.high + 1, dtype=np.int32)
        variables[name] = StateVariable([*map(spec.format_value, distinct.tolist())], codes)
    return variables


def parse_variable(table: Table, column: str, name: str, variable: StateVariable) -> Indices:
    """Return each row's index into the variable's labels, or -1 if it is missing."""
    codes, texts = table.codes(column)
    lookup = match_labels(np.array(texts, dtype=object), variable.labels)
    values = np.append(lookup, np.int32(-1))[codes]
    problem = f"is no value of {name}, which takes {format_names(variable.labels)}. Recode it."
    table.refuse(values == UNKNOWN_LABEL, column, problem)
    return values


class StateSets:
    """Sets of one world's states. Methods take and return arrays of indices into `members`."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.members: list[Indices] = []
        self._indices: dict[bytes, int] = {}
        self._results: dict[tuple[str, int, int], int] = {}
        self.intern(np.empty(0, np.int32))
        self.start = self.intern(np.flatnonzero(world.start))
        self.nonterminal = self.intern(np.flatnonzero(~world.terminal))

    def intern(self, states: NDArray[np.integer]) -> int:
        """Return the index of the set of the ascending `states`."""
        members = states.astype(np.int32)
        index = self._indices.setdefault(members.tobytes(), len(self.members))
        if index == len(self.members):
            self.members.append(members)
        return index

    def advance(self, sets: Indices, actions: NDArray[np.integer]) -> Indices:
        """Return the possible successors. `actions` index `world.actions`, or are `ANY_ACTION`."""
        world = self.world

        def find_successors(states: Indices, action: int) -> NDArray[np.integer]:
            pairs = _gather_ranges(world.state_action_offsets, states)
            if action != ANY_ACTION:
                pairs = pairs[world.action_indices[pairs] == action]
            return np.unique(world.next_state[_gather_ranges(world.outcome_offsets, pairs)])

        return self._apply("", find_successors, sets, actions)

    def restrict(
        self, sets: Indices, name: str, variable: StateVariable, values: NDArray[np.integer]
    ) -> Indices:
        """Return the nonterminal members at which a variable has `values`. -1 matches any."""

        def select_members(states: Indices, value: int) -> Indices:
            matches = ~self.world.terminal[states]
            return states[matches if value < 0 else matches & (variable.codes[states] == value)]

        return self._apply(name, select_members, sets, values)

    def find_unique_values(self, sets: Indices, values: NDArray[np.integer]) -> Indices:
        """Return the entry of the per-state `values` that all members share, or else -1."""
        codes, distinct = pd.factorize(sets)
        groups = (values[self.members[index]] for index in distinct)
        shared = [group[0] if len(group) and not np.ptp(group) else -1 for group in groups]
        return np.array(shared, np.int32)[codes]

    def _apply(
        self,
        operation: str,
        function: Callable[[Indices, int], NDArray[np.integer]],
        sets: Indices,
        arguments: NDArray[np.integer],
    ) -> Indices:
        codes, keys = pd.factorize((sets.astype(np.int64) << 32) + arguments + 1)
        results = np.empty(len(keys), np.int32)
        for position, packed in enumerate(keys.tolist()):
            index, argument = packed >> 32, (packed & 0xFFFFFFFF) - 1
            if (key := (operation, index, argument)) not in self._results:
                self._results[key] = self.intern(function(self.members[index], argument))
            results[position] = self._results[key]
        return results[codes]


def _gather_ranges(offsets: Indices, indices: NDArray[np.integer]) -> NDArray[np.intp]:
    return expand_ranges(offsets[indices], offsets[indices + 1] - offsets[indices])
