"""What follows each person's last logged action, for a planner at each of many points."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from traitmap.agents.likelihood import Points, expand_ranges
from traitmap.logs import BehaviorLog
from traitmap.planning import compute_continuations
from traitmap.worlds import World

_ENTRIES_PER_BATCH = 8_000_000
_POSITION_COLUMNS = ["step", "state_action", "action", "next_state"]


class Futures(NamedTuple):
    """The futures of a log's people.

    Attributes:
        position_index: The index into `values`, by a key of a person and their last state.
        values: Shape (positions, actions + endings, points): the probability of each of the log's
            actions as the next one, then of each of `list_terminal_states`.
    """

    position_index: pd.Series
    values: np.ndarray

    def find_positions(self, people: np.ndarray, states: np.ndarray | int) -> np.ndarray:
        """Return the indices into `values`, or -1. Only a hidden last state is not -1."""
        rows = self.position_index.index.get_indexer(pd.Index(_encode_keys(people, states)))
        return np.where(rows < 0, -1, self.position_index.to_numpy()[rows])


def _encode_keys(people: np.ndarray, states: np.ndarray | int) -> np.ndarray:
    return (people.astype(np.int64) << 32) + states


def list_terminal_states(log: BehaviorLog) -> list[str]:
    """Return the terminal states of all the log's worlds."""
    return list(dict.fromkeys(name for world in log.worlds for name in world.terminal_states))


def list_last_decisions(log: BehaviorLog) -> pd.DataFrame:
    """Return a row for each state in which each person's last decision may have been made.

    The columns are person, decision, world, state and `_POSITION_COLUMNS`. Unknown values are -1,
    as are all values of a person without a decision. The state is given only if it is hidden.
    """
    offsets = log.person_offsets
    person, decision = np.arange(len(log.people)), np.where(np.diff(offsets), offsets[1:] - 1, -1)
    columns = {"world": log.world_index, "step": log.step, "state_action": log.state_action}
    columns |= {"action": log.action, "next_state": log.logged_next_state}
    table = pd.DataFrame(
        {name: np.where(decision < 0, -1, x[decision]) for name, x in columns.items()}
    )
    table = table.astype(int).assign(
        person=person, decision=decision, state=-1, world=table["world"].clip(0)
    )
    is_hidden = (decision >= 0) & (table["state_action"] < 0) & (table["next_state"] < 0)
    if log.candidates is None or not is_hidden.any():
        return table
    sets = log.candidates.set_index[decision[is_hidden]]
    sizes = np.diff(log.candidates.offsets)[sets]
    hidden = table.iloc[person[is_hidden].repeat(sizes)].reset_index(drop=True)
    hidden["state"] = log.candidates.states[expand_ranges(log.candidates.offsets[sets], sizes)]
    for index, world in enumerate(log.worlds):
        rows, actions = hidden["world"] == index, pd.Index(log.actions).get_indexer(world.actions)
        pairs = pd.MultiIndex.from_arrays([world.state_indices, actions[world.action_indices]])
        keys = pd.MultiIndex.from_frame(hidden.loc[rows, ["state", "action"]])
        hidden.loc[rows, "state_action"] = pairs.get_indexer(keys)
    return pd.concat([table[~is_hidden], hidden[hidden["state_action"] >= 0]], ignore_index=True)


def compute_futures(log: BehaviorLog, points: Points, steps: int | None) -> Futures:
    """Return the futures within `steps`. A last row's settings persist, and its shifts do not."""
    last = list_last_decisions(log)
    last.loc[last["next_state"] >= 0, "state_action"] = -1
    names = [n for n in log.list_condition_columns(points) if not n.endswith(("_shift", "_spread"))]
    settings = [np.append(log.read_column(name), np.nan)[last["decision"]] for name in names]
    outputs = pd.Index([*log.actions]), pd.Index(list_terminal_states(log))
    point_count = len(next(iter(points.values())))
    tables: list[np.ndarray] = []
    position = np.empty(len(last), np.intp)
    for (index, *values), rows in last.groupby([last["world"], *settings], dropna=False):
        world, by_position = log.worlds[index], rows.groupby(_POSITION_COLUMNS)
        position[rows.index] = by_position.ngroup() + sum(len(table) for table in tables)
        distinct = by_position.size().index.to_frame(index=False)
        distinct["action"] = np.append(pd.Index(world.actions).get_indexer(log.actions), -1)[
            distinct["action"]
        ]
        valid_names = {*world.trait_specs, *world.parameters}
        known = {n: x for n, x in zip(names, values, strict=True) if not np.isnan(x)}
        given = {n: x for n, x in {**points, **known}.items() if n in valid_names}
        table = np.zeros((len(distinct), sum(map(len, outputs)), point_count), np.float32)
        actions, endings = (
            outputs[0].get_indexer(world.actions),
            outputs[1].get_indexer(world.terminal_states),
        )
        columns = np.concatenate([actions, len(log.actions) + endings])
        stride = 1 + _ENTRIES_PER_BATCH // (len(world.next_state) + 3 * table[..., 0].size)
        for start in range(0, point_count, stride):
            part = slice(start, start + stride)
            batch = {n: np.broadcast_to(x, point_count)[part] for n, x in given.items()}
            table[:, columns, part] = _sum_over_outcomes(world, distinct, batch, steps)
        tables.append(table)
    index = _encode_keys(last["person"].to_numpy(), last["state"].to_numpy())
    return Futures(pd.Series(position, index), np.concatenate(tables))


def list_outcomes(world: World, state_action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each outcome of each of `state_action`: its index there, and in `world`."""
    sizes = np.diff(world.outcome_offsets)[state_action]
    outcomes = expand_ranges(world.outcome_offsets[state_action], sizes)
    return np.arange(len(sizes)).repeat(sizes), outcomes


def _sum_over_outcomes(
    world: World, positions: pd.DataFrame, points: Points, steps: int | None
) -> np.ndarray:
    """Return shape (positions, the world's actions + terminal states, points)."""
    step, state_action, action, next_state = positions[_POSITION_COLUMNS].to_numpy().T
    is_known, is_open = next_state >= 0, state_action >= 0
    owners, outcomes = list_outcomes(world, state_action[is_open])
    probabilities = world.compute_true_probabilities(**points)[:, outcomes]
    known, unstarted = np.flatnonzero(is_known), np.flatnonzero(~is_known & ~is_open)
    starts = np.tile(np.flatnonzero(world.start), len(unstarted))
    owners = np.concatenate(
        [np.flatnonzero(is_open)[owners], known, unstarted.repeat(np.count_nonzero(world.start))]
    )
    states = np.concatenate([world.next_state[outcomes], next_state[known], starts])
    certain = np.append(np.ones(len(known)), world.start[starts])
    probabilities = np.hstack([probabilities, np.tile(certain, (len(probabilities), 1))])
    keys = np.column_stack([step[owners] + 1, states, action[owners]])
    queries, query_index = np.unique(keys, axis=0, return_inverse=True)
    futures = compute_continuations(
        world,
        world.resolve_parameters(**points),
        queries[:, 0],
        queries[:, 1],
        queries[:, 2],
        steps,
    )
    values = np.concatenate([futures.next_action, futures.endings[..., :-1]], axis=-1)
    order = np.argsort(owners, kind="stable")
    terms = values[:, query_index[order]] * probabilities[:, order, None]
    first_terms = owners[order].searchsorted(np.arange(len(positions)))
    return np.add.reduceat(terms, first_terms, axis=1).transpose(1, 2, 0)
