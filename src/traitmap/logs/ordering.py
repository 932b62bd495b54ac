"""Sort a log's rows by person and time, and detect repeated rows."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.tables import Table

MAX_STEP = 1_000_000
_DIGITS = re.compile(r"\d+")
_STUDY_PHASES = [
    re.compile(rf"({names})([-_ ].*|test)?", re.IGNORECASE)
    for names in ("baseline", "pre|before", "mid|during", "post|after", "follow[-_ ]?up")
]

Indices = NDArray[np.int32]


class Timeline(NamedTuple):
    """Each row's person, episode and step, as in `DecisionLog`, and the rows' sorted order."""

    people: list[str]
    person: Indices
    episode: Indices
    step: Indices
    order: NDArray[np.intp]


def parse_timeline(table: Table, *, require_order: bool = True) -> Timeline:
    """Validate and order the columns person, episode and step.

    Args:
        table: The log.
        require_order: Whether the result depends on the order of a person's episodes.

    Returns:
        The rows' indices and their sorted order. If the lowest step is 1, all are lowered by 1.

    Raises:
        InputError: If a cell is invalid, a row repeats, or a required order is ambiguous.
    """
    person, people = table.parse_ids("person")
    steps = table.numbers("step")
    is_valid = (steps >= 0) & (steps <= MAX_STEP) & (steps == np.floor(steps))
    table.refuse(~is_valid, "step", f"is not a whole number from 0 to {MAX_STEP:,}.")
    step = (steps - (steps.min() == 1)).astype(np.int32)
    rank = rank_episodes(table, "episode", person, step, require_order=require_order)
    order, sort_key = sort_rows(person, rank, step)
    if "block" in table and not np.diff(sort_key[order]).all():
        rank = rank_within_blocks(table, person, rank)
        order, sort_key = sort_rows(person, rank, step)
    if not np.diff(sort_key[order]).all():
        table.refuse_repeats(sort_key, "person, episode and step", "correct its step")
    return Timeline(people, person, renumber_episodes(person, rank, order), step, order)


def rank_within_blocks(table: Table, person: Indices, rank: Indices) -> Indices:
    """Rank episodes whose numbers restart in each block: by the column `block`, then by `rank`."""
    block = rank_episodes(table, "block", person, rank, require_order=False)
    keys = block.astype(np.int64) * (int(rank.max()) + 1) + rank
    return np.unique(keys, return_inverse=True)[1].astype(np.int32)


def parse_blocks(table: Table) -> Indices:
    """Return each row's label in the column `block`: -1 if blank, and 0 without that column."""
    return table.codes("block")[0] if "block" in table else np.zeros(len(table), np.int32)


def sort_rows(*keys: NDArray[np.integer]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Sort stably by nonnegative integer keys, the first being the most significant.

    Returns:
        The sorted order, and each row's combined key, which is equal for repeated rows.
    """
    sort_key = np.ravel_multi_index(keys, [int(key.max(initial=0)) + 1 for key in keys])
    return np.argsort(sort_key, kind="stable"), sort_key


def expand_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the concatenation of the integer ranges with these `starts` and `lengths`."""
    return np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())


def renumber_episodes(person: Indices, rank: Indices, order: NDArray[np.intp]) -> Indices:
    """Convert episode ranks to consecutive indices from 0 within each person."""
    starts_person = np.diff(person[order], prepend=-1) != 0
    starts_episode = starts_person | (np.diff(rank[order], prepend=-1) != 0)
    episode_count = np.cumsum(starts_episode, dtype=np.int32)
    episode = np.empty_like(rank)
    episode[order] = episode_count - episode_count[starts_person][person[order]]
    return episode


def rank_episodes(
    table: Table, column: str, person: Indices, step: Indices, *, require_order: bool
) -> Indices:
    """Rank a column of episodes chronologically, never alphabetically.

    Numbers, dates, labels that differ only in one number (`week 2`, `week 10`) and study phases
    (`pre`, `post`) have an order of their own. Other labels follow each person's row order.

    Args:
        table: The log.
        column: The name of its column of episodes.
        person: Each row's person index.
        step: Each row's step.
        require_order: Whether to reject a log in which neither labels nor rows give an order.

    Returns:
        Each row's rank. Ranks are comparable within a person, and need not be consecutive.

    Raises:
        InputError: If an episode is blank, or a required order is ambiguous.
    """
    episode, labels = table.codes(column)
    noun = column if column in ("block", "trial") else "episode"
    table.refuse(episode < 0, column, f"names no {noun}. Fill it in.")
    if (keys := _parse_sort_keys(table, column, episode, labels)) is not None:
        return np.argsort(np.argsort(keys, kind="stable")).astype(np.int32)[episode]
    ranks = pd.factorize(person.astype(np.int64) * len(labels) + episode)[0].astype(np.int32)
    rows = pd.DataFrame({"person": person, "rank": ranks, "step": step})
    step_change = rows.groupby("rank")["step"].diff()
    if (step_change < 0).any() and not (step_change > 0).any():  # The newest row comes first.
        return ranks.max() - ranks
    if require_order:
        has_several = rows.groupby("person")["rank"].transform("nunique") > 1
        table.refuse(
            ((step_change < 0) & has_several).to_numpy(),
            column,
            "is neither a number nor a date, and its rows are not in step order, so the order of "
            "this person's episodes is unknown. Number the episodes, or sort the rows by time.",
        )
    return ranks


def _parse_sort_keys(
    table: Table, column: str, episode: Indices, labels: list[str]
) -> np.ndarray | None:
    """Return a sort key for each label, or None if the labels have no order of their own."""
    if all(map(str.isdecimal, labels)):
        return np.arange(len(labels))  # `Table.codes` sorts integers, at any size.
    phases = [
        next((index for index, phase in enumerate(_STUDY_PHASES) if phase.fullmatch(label)), -1)
        for label in labels[: len(_STUDY_PHASES) + 1]
    ]
    if -1 not in phases and len(set(phases)) == len(labels):
        return np.array(phases)
    if not all(map(_DIGITS.search, labels)):
        return None
    with suppress(InputError):
        keys = np.empty(len(labels))
        keys[episode] = table.times(column)
        return keys
    templates = {_DIGITS.sub("0", label.casefold()) for label in labels}
    if len(templates) == 1 and templates.pop().count("0") == 1:
        return np.array([float(_DIGITS.findall(label)[0]) for label in labels])
    return None
