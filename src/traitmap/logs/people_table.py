"""Read person-level covariates for the people of a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.logs.decision_log import DecisionLog
from traitmap.logs.people import (
    PERSON_COLUMNS,
    format_people_match,
    match_people,
    read_person_labels,
    read_person_numbers,
)
from traitmap.tables import Source, read_table
from traitmap.tables.parsing.labels import match_labels
from traitmap.worlds.formatting import format_names


@dataclass(frozen=True, eq=False)
class PeopleTable:
    """The covariates of a log's people.

    Attributes:
        covariates: A row for each of the log's people: floats or categories, NaN where missing.
        notes: Summary lines on unmatched people and missing values.
        excluded_rows: The numbers of the table's unused rows, by reason.
    """

    covariates: pd.DataFrame
    notes: list[str]
    excluded_rows: dict[str, NDArray[np.intp]]


def read_people_table(
    source: Source | None,
    covariates: Sequence[str],
    log: DecisionLog,
    *,
    levels: Mapping[str, Sequence[str] | None] | None = None,
) -> PeopleTable:
    """Read covariates. A person whom the table lacks has missing values, and is not dropped.

    Args:
        source: A table with one row per person, or None for the log's own columns. Its IDs are in
            a column named as in the log, or `person`, `subjID`, `user_id` or `id`.
        covariates: The columns to read.
        log: The log whose people to look up.
        levels: Each covariate's known categories, or None for a numeric one. An unknown category
            is a missing value. By default, a column's cells determine its type.

    Returns:
        The covariates, in the order of `log.people`.

    Raises:
        InputError: If a column is absent, a number is invalid, or an ID repeats or is misspelled.
    """
    table, person, notes = log.table, log.row_person, []
    excluded_rows: dict[str, NDArray[np.intp]] = {}
    if source is not None:
        id_columns = [*dict.fromkeys([table.resolve_column("person"), *PERSON_COLUMNS, "id"])]
        table = read_table(source, covariates, id_columns)
        if (id_column := next((name for name in id_columns if name in table), None)) is None:
            raise InputError(
                f"{table.name} has no column of IDs. Name one of its columns 'person': "
                f"{', '.join(table.columns)}."
            )
        rows = match_people(table, id_column, log.people)
        notes = format_people_match(table, rows, log.people)
        is_unused = np.isin(np.arange(len(table)), rows, invert=True)
        excluded_rows = table.exclude_rows(is_unused, "not in the log").left_out
        table, person = table.take(rows[rows >= 0]), np.flatnonzero(rows >= 0).astype(np.int32)
    columns: dict[str, NDArray[np.float64] | pd.Categorical] = {}
    for name in covariates:
        known = (levels or {}).get(name)
        is_numeric = known is None if name in (levels or {}) else table.holds_numbers(name)
        if is_numeric:
            columns[name] = read_person_numbers(table, name, person, len(log.people))
        else:
            labels = read_person_labels(table, name, person, len(log.people))
            columns[name] = labels if known is None else _recode_labels(labels, known, name, notes)
    frame = pd.DataFrame(columns, index=pd.Index(log.people))
    if missing := [f"{name} {count:,}" for name, count in frame.isna().sum().items() if count]:
        notes.append(f"People with a missing covariate, who are kept: {', '.join(missing)}.")
    return PeopleTable(frame, notes, excluded_rows)


def _recode_labels(
    labels: pd.Categorical, known: Sequence[str], name: str, notes: list[str]
) -> pd.Categorical:
    texts = labels.categories.to_numpy(object)
    lookup = match_labels(texts, known)
    if unknown := texts[lookup < 0].tolist():
        notes.append(f"Unknown categories of {name} count as missing: {format_names(unknown)}.")
    return pd.Categorical.from_codes(np.append(lookup.clip(-1), -1)[labels.codes], pd.Index(known))
