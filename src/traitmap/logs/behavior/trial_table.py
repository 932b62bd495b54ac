"""Parse a table with one row per trial of a bandit, reversal or two-step task.

A trial is an episode from the world's start state. Numbered options refer to a state's actions in
order, and numbered second states to the nonterminal successors of the start state in order.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.logs.behavior import world_matching as matching
from traitmap.logs.behavior.log import BehaviorLog, format_table_notes
from traitmap.logs.exclusions import apply_exclusions
from traitmap.logs.labels import blank_timeouts
from traitmap.logs.ordering import (
    Indices,
    parse_blocks,
    rank_episodes,
    rank_within_blocks,
    renumber_episodes,
    sort_rows,
)
from traitmap.logs.people import PERSON_COLUMNS
from traitmap.tables import Table, normalize_name
from traitmap.worlds import World

# The column names under which each role is found. The later ones are hBayesDM's.
TRIAL_COLUMNS = {
    "person": PERSON_COLUMNS,
    "block": ("block",),
    "trial": ("trial",),
    "choice": ("choice", "action"),
    "first_choice": ("first_choice", "level1_choice"),
    "second_state": ("second_state",),
    "second_choice": ("second_choice", "level2_choice"),
    "reward": ("reward", "outcome"),
    "gain": ("gain",),
    "loss": ("loss",),
}
_CHOICE_ROLES = ("choice", "first_choice", "second_state", "second_choice")
_MAX_INFERRED_ARMS = 20
# A number with less than this proportion of an even split may be a code for a missed trial.
_MIN_RELATIVE_FREQUENCY = 0.4


@dataclass(frozen=True, eq=False, kw_only=True)
class TrialLog(BehaviorLog):
    """A log in which the decisions of one trial share a row.

    Attributes:
        trial_reward: The trial's reward at its last decision, and 0 at an earlier one.
    """

    trial_reward: NDArray[np.float64]

    @cached_property
    def reward(self) -> NDArray[np.float64]:
        return self.trial_reward

    @cached_property
    def logged_next_state(self) -> Indices:
        return self.next_state


def find_trial_columns(header: Sequence[str], columns: Mapping[str, str]) -> dict[str, str] | None:
    """Return the column of each role that `header` fills, or None if it is no table of trials."""
    present = set(map(normalize_name, header))
    taken = set(map(normalize_name, columns.values()))
    found = {
        role: name
        for role, names in TRIAL_COLUMNS.items()
        for name in reversed(names)
        if normalize_name(name) in present - taken
    }
    if "action" in columns:
        found["choice"] = columns["action"]
    found |= columns
    roles = present | found.keys()
    if roles & {"step", "episode"} and "trial" not in roles:
        return None
    if "first_choice" in found or "second_choice" in found:
        found.pop("choice", None)
        return {"first_choice": "first_choice", "second_choice": "second_choice"} | found
    if "step" in roles or not (
        {"trial", "reward", "gain"} & roles or "choice" in roles - {"action"}
    ):
        return None
    return {"choice": "choice"} | found


def parse_trial_table(
    table: Table, world: World | Mapping[str, World], used_columns: Sequence[str]
) -> TrialLog:
    """Return the decisions of `table`, whose columns have the roles of `TRIAL_COLUMNS`."""
    roles = [role for role in _CHOICE_ROLES if role in used_columns]
    for role in roles:
        if table.holds_numbers(role):
            table = blank_timeouts(table, role)
    person, people = table.parse_ids("person")
    episode, order = order_trials(table, person)
    reward = _parse_rewards(table)
    lacks_choice = np.any([table.codes(role)[0] < 0 for role in roles], axis=0)
    lacks_reward = np.isnan(reward)
    if lacks_reward[~lacks_choice].all():
        lacks_reward[:] = False  # A planner needs none, and a learner's encoder says if it does.
    is_included, excluded_rows = apply_exclusions(
        table, {"without a choice": lacks_choice, "without a reward": lacks_reward}
    )
    if not is_included.any():
        raise InputError(f"{table.name} holds no decision: every row lacks a choice.")
    rows = order[is_included[order]]
    trials, notes = table.take(rows), list[str]()
    if "choice" in roles and isinstance(world, World) and "arms" not in table:
        world = _infer_arm_count(trials, world, notes)
    worlds, world_index = matching.select_worlds(trials, world)
    actions = matching.list_actions(worlds)
    stage_count = 1 if "choice" in roles else 2
    state, state_action, action = np.empty((3, len(rows), stage_count), np.int32)
    for index, variant in enumerate(worlds):
        members = np.flatnonzero(world_index == index)
        if len(members):
            parse_choices = _parse_single_choices if stage_count == 1 else _parse_two_step_choices
            pairs = state_action[members] = parse_choices(trials.take(members), variant, notes)
            state[members] = variant.state_indices[pairs]
            action_codes = pd.Index(actions).get_indexer(variant.actions)
            action[members] = action_codes[variant.action_indices[pairs]]
    next_state, rewards = np.full_like(state, -1), np.zeros(state.shape)
    next_state[:, :-1], rewards[:, -1] = state[:, 1:], reward[rows]
    matching.validate_transitions(trials, worlds, world_index, state_action[:, 0], next_state[:, 0])
    table_notes = format_table_notes(table, excluded_rows, worlds, [*used_columns, "state"])
    rows = rows.repeat(stage_count)
    return TrialLog(
        people=people,
        person=person[rows],
        episode=episode[rows],
        step=np.tile(np.arange(stage_count, dtype=np.int32), len(state)),
        actions=actions,
        action=action.ravel(),
        table=table,
        row_index=rows,
        row_person=person,
        excluded_rows=excluded_rows,
        notes=[*dict.fromkeys(notes), *table_notes],
        worlds=worlds,
        world_index=world_index.repeat(stage_count),
        state=state.ravel(),
        state_action=state_action.ravel(),
        next_state=next_state.ravel(),
        block=parse_blocks(table)[rows],
        trial_reward=rewards.ravel(),
    )


def order_trials(table: Table, person: Indices) -> tuple[Indices, NDArray[np.intp]]:
    """Return each row's episode and the sorted order. Without `trial`, rows are in time order."""
    rank = np.arange(len(table), dtype=np.int32)
    if "trial" in table:
        rank = rank_episodes(table, "trial", person, np.zeros_like(rank), require_order=False)
    order, sort_key = sort_rows(person, rank)
    if "block" in table and not np.diff(sort_key[order]).all():
        rank = rank_within_blocks(table, person, rank)
        order, sort_key = sort_rows(person, rank)
    if not np.diff(sort_key[order]).all():
        remedy = 'name the column within which trials restart, as with `columns={"block": NAME}`'
        table.refuse_repeats(sort_key, "person and trial", remedy)
    return renumber_episodes(person, rank, order), order


def _parse_rewards(table: Table) -> NDArray[np.float64]:
    if "reward" in table:
        return table.numbers("reward")
    if "gain" not in table:
        return np.full(len(table), np.nan)
    # Files give a loss with either sign.
    return table.numbers("gain") - (np.abs(table.numbers("loss")) if "loss" in table else 0)


def _infer_arm_count(table: Table, world: World, notes: list[str]) -> World:
    """Raise the option `arms` if the table has more options, and each is chosen often."""
    if "arms" not in world.options or not table.holds_numbers("choice"):
        return world
    values, counts = np.unique(table.numbers("choice"), return_counts=True)
    is_consecutive = values[0] in (0, 1) and (np.diff(values) == 1).all()
    is_frequent = counts.min() >= _MIN_RELATIVE_FREQUENCY * counts.mean()
    if is_consecutive and is_frequent and world.options["arms"] < len(values) <= _MAX_INFERRED_ARMS:
        notes.append(f"The table has {len(values)} options, so arms is {len(values)}.")
        return world.set(arms=len(values))
    return world


def _parse_single_choices(table: Table, world: World, notes: list[str]) -> NDArray[np.intp]:
    """Return the state-actions, with shape (trials, 1)."""
    if len(_list_second_states(world)):
        raise InputError(
            f"{table.name} has one choice per trial, but {world.name} has several steps. Use the "
            "world bandit, or give the columns episode, step, state and action."
        )
    state = np.full(len(table), world.start_state, np.int32)
    if "state" in table:
        state = matching.parse_states(table, "state", [world], np.zeros_like(state))
        table.refuse(state < 0, "state", "names no state. Fill it in.")
    elif np.count_nonzero(world.start) > 1:
        raise InputError(
            f"{world.name} has several start states. Add a column 'state' to {table.name}."
        )
    return _parse_options(table, "choice", world, state, notes)[:, None]


def _parse_two_step_choices(table: Table, world: World, notes: list[str]) -> NDArray[np.intp]:
    """Return the state-actions, with shape (trials, 2)."""
    second_states = _list_second_states(world)
    if not len(second_states) or np.count_nonzero(world.start) > 1:
        raise InputError(
            f"{table.name} has two choices per trial, but {world.name} has no single start state "
            "followed by a second choice. Use the world two_step."
        )
    start = np.full(len(table), world.start_state)
    first = _parse_options(table, "first_choice", world, start, notes)
    if "second_state" in table:
        names = [world.states[state] for state in second_states]
        state = second_states[_parse_numbered_labels(table, "second_state", names, notes)]
        return np.column_stack([first, _parse_options(table, "second_choice", world, state, notes)])
    # hBayesDM numbers the second options across states: 1 and 2, then 3 and 4.
    pairs = np.flatnonzero(np.isin(world.state_indices, second_states))
    names = [world.format_state_action(pair) for pair in pairs.tolist()]
    second = pairs[_parse_numbered_labels(table, "second_choice", names, notes)]
    if len(second_states) > 1 and np.ptp(world.state_indices[second]) == 0:
        raise InputError(
            f"{table.name} needs a column 'second_state', or second choices numbered across "
            f"states, from 1 to {len(pairs)}."
        )
    return np.column_stack([first, second])


def _list_second_states(world: World) -> NDArray[np.integer]:
    leaves_start = world.state_indices[world.outcome_state_actions] == world.start_state
    states = np.unique(world.next_state[leaves_start])
    return states[~world.terminal[states] & (states != world.start_state)]


def _parse_options(
    table: Table, column: str, world: World, state: NDArray[np.integer], notes: list[str]
) -> NDArray[np.intp]:
    """Return each row's state-action, given its `state`."""
    offsets = world.state_action_offsets
    states = np.unique(state)
    widest = states[np.diff(offsets)[states].argmax()]
    names = [world.actions[i] for i in world.action_indices[offsets[widest] : offsets[widest + 1]]]
    if table.holds_numbers(column) and not all(map(str.isdecimal, names)):
        remedy = ", or set `arms=N`" if "arms" in world.options else ""
        pairs = offsets[state] + _parse_numbered_labels(table, column, names, notes, remedy)
        table.refuse(pairs >= offsets[state + 1], column, "is not available in that row's state.")
        return pairs.astype(np.intp)
    if set(names) == set(world.actions):
        codes = pd.Index(world.actions).get_indexer(names)
        action = codes[_parse_numbered_labels(table, column, names, notes)]
    else:
        action = table.codes(column, world.actions)[0]
    zeros = np.zeros(len(table), np.int32)
    table = table.alias_columns({"action": table.resolve_column(column)})
    return matching.index_state_actions(
        table, [world], zeros, zeros, state.astype(np.int32), list(world.actions), action
    ).astype(np.intp)


def _parse_numbered_labels(
    table: Table, column: str, names: list[str], notes: list[str], remedy: str = ""
) -> Indices:
    """Return each row's index into `names`, from the name or from a number counted from 0 or 1."""
    if not table.holds_numbers(column) or set(table.codes(column)[1]) <= set(names):
        return table.codes(column, names)[0]
    values, count = table.numbers(column), len(names)
    has_zero, has_count = (values == 0).any(), (values == count).any()
    first = int(np.count_nonzero(values == count) >= np.count_nonzero(values == 0))
    table.refuse(
        (values % 1 != 0) | (values < first) | (values >= first + count),
        column,
        f"is not one of {count} options, numbered from {first} to {first + count - 1}. Leave a "
        f"missed trial blank{remedy}.",
    )
    name = table.resolve_column(column)
    # hBayesDM always counts from 1.
    is_hbayesdm = normalize_name(table.resolve_column("person")) == "subjid"
    if not (has_zero or has_count or is_hbayesdm):
        raise InputError(
            f"{table.name}: the column {name!r} has neither a 0 nor a {count}, so its {count} "
            f"options may be numbered from 0 or from 1. Write their names: {', '.join(names)}."
        )
    notes.append(f"The column {name!r} counts from {first}.")
    return (values - first).astype(np.int32)
