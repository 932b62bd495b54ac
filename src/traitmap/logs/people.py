"""Per-person values, from a log's own columns or from a separate table of people."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.logs.ordering import Indices
from traitmap.tables import Table, format_exclusions

PERSON_COLUMNS = ("person", "subjID", "subj_id", "user_id")


def collapse_by_key(values: NDArray, keys: NDArray, key_count: int) -> tuple[NDArray, NDArray]:
    """Reduce rows to one value per key, such as a person.

    Args:
        values: Each row's value, or NaN.
        keys: Each row's key, below `key_count`.
        key_count: The number of keys.

    Returns:
        Each key's maximum (NaN if it has no value), and a mask of the rows that differ from it.
    """
    collapsed = np.full(key_count, np.nan)
    np.fmax.at(collapsed, keys, values)
    return collapsed, values < collapsed[keys]


def read_person_numbers(
    table: Table, column: str, person: Indices, person_count: int
) -> NDArray[np.float64]:
    """Return each person's value of a numeric column, or NaN. Raise if their rows disagree."""
    values, conflicts = collapse_by_key(table.numbers(column), person, person_count)
    table.refuse(conflicts, column, _format_conflict("value"))
    return values


def read_person_labels(
    table: Table, column: str, person: Indices, person_count: int, noun: str = "value"
) -> pd.Categorical:
    """Return each person's label in a column. Raise, calling it `noun`, if their rows disagree."""
    codes, labels = table.codes(column)
    values, conflicts = collapse_by_key(np.where(codes < 0, np.nan, codes), person, person_count)
    table.refuse(conflicts, column, _format_conflict(noun))
    return pd.Categorical.from_codes(np.nan_to_num(values, nan=-1).astype(int), pd.Index(labels))


def match_people(table: Table, id_column: str, people: list[str]) -> NDArray[np.intp]:
    """Join a table with one row per person to a log's IDs.

    Args:
        table: The table of people.
        id_column: Its column of IDs.
        people: The log's IDs.

    Returns:
        The index of each person's row in `table`, or -1.

    Raises:
        InputError: If an ID repeats, is spelled differently in the two tables, or none matches.
    """
    codes, ids = table.parse_ids(id_column, allow_missing=True)
    table.refuse_repeats(codes, "person")
    row_by_id = {ids[code]: row for row, code in enumerate(codes) if code >= 0}
    rows = np.array([row_by_id.get(person_id, -1) for person_id in people], np.intp)
    unmatched = {_normalize_id(other): other for other in sorted(row_by_id.keys() - set(people))}
    for person_id in (people[index] for index in np.flatnonzero(rows < 0)):
        if similar := unmatched.get(_normalize_id(person_id)):
            raise InputError(
                f"{table.format_location(row_by_id[similar])} has the ID {similar!r}, and the log "
                f"has {person_id!r}. IDs are compared exactly, so write them alike."
            )
    if (rows < 0).all():
        raise InputError(
            f"{table.name} has none of the log's people. It writes {ids[:1]} where the log "
            f"writes {people[:1]}. Write them alike."
        )
    return rows


def format_people_match(table: Table, rows: NDArray[np.intp], people: list[str]) -> list[str]:
    """Return the summary lines on a table of people, given its `rows` from `match_people`."""
    lines = format_exclusions(table.left_out, table.encoding)
    if len(absent := np.flatnonzero(rows < 0)):
        lines.append(
            f"It lacks {len(absent):,} of the log's people, such as {people[absent[0]]!r}."
        )
    if unused_count := len(table) - np.count_nonzero(rows >= 0):
        lines.append(f"Rows that match nobody in the log: {unused_count:,}.")
    return [f"{table.name}: {' '.join(lines)}"] if lines else []


def _format_conflict(noun: str) -> str:
    return f"is not the {noun} on this person's other rows. Keep to one."


def _normalize_id(person_id: str) -> str:
    """Return the key under which two spellings are probably the same ID."""
    return person_id.casefold().lstrip("0")
