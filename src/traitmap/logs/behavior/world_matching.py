"""Match a log's rows to worlds, states and state-actions, and reject what no world allows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from traitmap.errors import InputError
from traitmap.logs.exclusions import Mask
from traitmap.logs.labels import parse_labels
from traitmap.logs.ordering import Indices
from traitmap.tables import Table
from traitmap.worlds import World

_MIN_EPISODES_AT_START = 10


def list_actions(worlds: list[World]) -> list[str]:
    """Return the action names of all `worlds`, each once."""
    return list(dict.fromkeys(name for world in worlds for name in world.actions))


def list_variable_names(world: World) -> list[str]:
    """Return the names of the state variables of `world`, which may have none."""
    return [] if world.variables is None else list(world.variables.specs)


def select_worlds(table: Table, given: World | Mapping[str, World]) -> tuple[list[World], Indices]:
    """Return the distinct worlds of the log, and each row's index into them."""
    if isinstance(given, World):
        worlds, world_index = [given], np.zeros(len(table), np.int32)
    else:
        worlds, world_index = list(given.values()), table.codes("world", list(given))[0]
        table.refuse(world_index < 0, "world", f"names no world. Choose from: {', '.join(given)}.")
    names = dict.fromkeys(["horizon", *(name for world in worlds for name in world.options)])
    columns = pd.DataFrame({name: table.numbers(name) for name in names if name in table})
    if columns.empty:
        return worlds, world_index
    variants = []
    for (base, *_), rows in columns.groupby([world_index, *columns], dropna=False):
        settings = rows.iloc[0].dropna().filter(["horizon", *worlds[base].options]).to_dict()
        try:
            variants.append((worlds[base].set(**settings), rows.index))
        except InputError as error:
            raise InputError(f"{table.format_location(rows.index[0])}: {error}") from error
    for index, (_, rows) in enumerate(variants):
        world_index[rows] = index
    return [world for world, _ in variants], world_index


def parse_states(table: Table, column: str, worlds: list[World], world_index: Indices) -> Indices:
    """Return each row's state index in that row's world, or -1 if it is missing."""
    names = list(dict.fromkeys(name for world in worlds for name in world.states))
    state = parse_labels(table, column, names)
    is_present = state >= 0
    for index, world in enumerate(worlds):
        rows = is_present & (world_index == index)
        state[rows] = pd.Index(world.states).get_indexer(names)[state[rows]]
        table.refuse(rows & (state < 0), column, f"is no state of {world.name}.")
    return state


def find_terminal_rows(worlds: list[World], world_index: Indices, state: Indices) -> Mask:
    is_terminal = np.zeros(len(state), bool)
    for index, world in enumerate(worlds):
        rows = (world_index == index) & (state >= 0)
        is_terminal[rows] = world.terminal[state[rows]]
    return is_terminal


def index_state_actions(
    table: Table,
    worlds: list[World],
    world_index: Indices,
    step: Indices,
    state: Indices,
    actions: list[str],
    action: Indices,
) -> Indices:
    """Return each row's state-action index in that row's world, or -1 if either is missing."""
    state_action, stride = np.full(len(table), -1, np.int32), np.int64(len(actions))
    for index, world in enumerate(worlds):
        rows = (world_index == index) & (state >= 0) & (action >= 0)
        pair_actions = pd.Index(actions).get_indexer(world.actions)[world.action_indices]
        pair_keys = pd.Index(world.state_indices * stride + pair_actions)
        state_action[rows] = pair_keys.get_indexer(state[rows] * stride + action[rows])
        if (is_unavailable := rows & (state_action < 0)).any():
            first_state = state[is_unavailable.argmax()]
            available = [actions[code] for code in pair_actions[world.state_indices == first_state]]
            problem = (
                f"is not available in {world.states[first_state]!r}. "
                f"Choose from: {', '.join(available)}."
            )
            table.refuse(is_unavailable, "action", problem)
        if world.horizon is not None:
            problem = f"is past the horizon of {world.horizon} decisions. Raise the horizon."
            is_decision = (world_index == index) & (action >= 0)
            is_decision &= (state >= 0) | ("state" not in table)
            table.refuse(is_decision & (step >= world.horizon), "step", problem)
    return state_action


def validate_transitions(
    table: Table,
    worlds: list[World],
    world_index: Indices,
    state_action: Indices,
    next_state: Indices,
) -> None:
    for index, world in enumerate(worlds):
        rows = np.flatnonzero((world_index == index) & (state_action >= 0) & (next_state >= 0))
        stride = np.int64(len(world.states))
        possible = world.outcome_state_actions * stride + world.next_state
        for row in rows[~np.isin(state_action[rows] * stride + next_state[rows], possible)][:1]:
            raise InputError(
                f"{table.format_location(row)}: {world.format_state_action(state_action[row])} "
                f"cannot lead to {world.states[next_state[row]]!r}, the state on the next step. "
                "Correct the log, begin a new episode there, or add that outcome to the world."
            )


def depends_on_step(world: World) -> bool:
    return world.horizon is not None or world.agent == "committed"


def validate_step_offset(
    table: Table,
    worlds: list[World],
    world_index: Indices,
    step: Indices,
    state: Indices,
    state_action: Indices,
) -> None:
    """Where steps matter, accept a lowest step of 1 only if the log shows that it counts from 1.

    The alternative is a log from 0 that lacks its first decisions, in which each decision is one
    step nearer the horizon. `step` has been lowered by 1 already.
    """
    step_dependent = [
        (world, world_index == index)
        for index, world in enumerate(worlds)
        if depends_on_step(world)
    ]
    if any(
        (step[rows & (state_action >= 0)] + 1 == world.horizon).any()
        for world, rows in step_dependent
    ):
        return  # Counted from 0, that decision would lie past the horizon.
    for world, rows in step_dependent:
        is_first = rows & (step == 0) & (state >= 0)
        is_start = world.start > 0
        enters_start = (
            is_start[world.state_indices[world.outcome_state_actions]] & is_start[world.next_state]
        )
        # If an action slips back to a start state, a few episodes there could be a coincidence.
        is_conclusive = not enters_start.any() or (
            not enters_start[world.outcome_offsets[:-1]].any()
            and is_first.sum() >= _MIN_EPISODES_AT_START
        )
        if not (is_conclusive and is_start[state[is_first]].all()):
            table.refuse(
                is_first,
                "step",
                "is the lowest step, so it may be the first or the second decision, which differ "
                f"with horizon={world.horizon} and agent={world.agent!r}. If steps count from 1, "
                "subtract 1 from each. If step 0 is missing, add a row with step 0 and no action.",
            )
