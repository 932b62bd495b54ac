"""Read a table of people: a column for each trait or parameter, and optionally IDs and weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from traitmap.errors import InputError
from traitmap.parameters import TRAITS
from traitmap.worlds.formatting import format_names
from traitmap.worlds.world import Floats

if TYPE_CHECKING:
    from traitmap.tables import Source, Table

# In order of precedence.
_ID_COLUMNS = (
    *("person", "person_id", "id", "participant", "participant_id"),
    *("subject", "subject_id", "subjid", "patient", "patient_id"),
    *("user", "user_id", "record_id", "pid", "name"),
)


@dataclass(frozen=True)
class TableReport:
    """The parts of a population's table that did not become draws."""

    excluded_rows: Mapping[str, int] = field(default_factory=dict)
    encoding: str | None = None
    ignored_columns: Mapping[str, str] = field(default_factory=dict)
    """For each text or ID column, the error to raise if a world has a parameter of that name."""
    repeated_id: str | None = None

    def format_lines(self) -> list[str]:
        """Return the lines for a summary; none if the whole table was used."""
        lines = []
        if self.excluded_rows or self.encoding:
            from traitmap.tables import format_exclusions

            lines += format_exclusions(self.excluded_rows, self.encoding)
        if self.ignored_columns:
            lines.append(f"Ignored columns: {format_names(list(self.ignored_columns))}.")
        if self.repeated_id:
            lines.append(f"The ID {self.repeated_id!r} repeats, so rows are draws and not people.")
        return lines

    def to_dict(self) -> dict[str, Any]:
        """Return the keys for a result's JSON."""
        result = {
            "excluded_rows": dict(self.excluded_rows),
            "ignored_columns": list(self.ignored_columns),
        }
        return result | ({"encoding": self.encoding} if self.encoding else {})


class PopulationTable(NamedTuple):
    """The content of a table. `person_ids` is None if a person has several rows."""

    draws: dict[str, Floats]
    weights: Floats | None
    person_ids: list[str] | None
    report: TableReport


def read_population_table(source: Source) -> PopulationTable:
    """Read every column as IDs, weights or draws, or list it in the report.

    Args:
        source: A file, a directory, a glob or a frame.

    Returns:
        The draws in row order. Without an ID column, the people are numbered.

    Raises:
        InputError: If a cell is missing, no number or out of range, or no column holds draws.
    """
    from traitmap.tables import normalize_name, read_table, serialize_exclusions

    table = read_table(source, [], [*TRAITS, "person", "weight"])
    has_ids = any(name in table for name in _ID_COLUMNS)
    if not has_ids and isinstance(source, str | PathLike) and not Path(source).is_file():
        table = read_table(source, [], [*TRAITS, "weight"], file_column="person")
    draws, ignored_columns = {}, {}
    id_column = next((name for name in _ID_COLUMNS if name in table), None)
    for column in table.columns:
        name = normalize_name(column)
        if name == id_column:
            continue
        is_known = name in (*TRAITS, "weight")
        if is_known or (name not in _ID_COLUMNS and _is_numeric(table, column)):
            draws[name if is_known or " " in column else column] = _parse_draws(table, column, name)
            continue
        try:
            _parse_draws(table, column, name)
            ignored_columns[column] = f"{table.name}: the column {column!r} holds IDs. Rename it."
        except InputError as error:
            ignored_columns[column] = str(error)
    weights = draws.pop("weight", None)
    if not draws:
        raise InputError(f"{table.name} has no column of trait values, such as discount.")
    person_ids, repeated_id = create_person_ids(len(table)), None
    if id_column:
        codes, ids = table.parse_ids(id_column)
        person_ids = [ids[code] for code in codes.tolist()]
        if len(ids) < len(table):
            repeated_id = ids[np.bincount(codes).argmax()]
    excluded_rows = serialize_exclusions(table.left_out)["excluded_rows"]
    report = TableReport(excluded_rows, table.encoding, ignored_columns, repeated_id)
    return PopulationTable(draws, weights, None if repeated_id else person_ids, report)


def create_person_ids(count: int) -> list[str]:
    """Return the IDs `p1` to `p<count>`, zero-padded to one width."""
    width = len(str(count))
    return [f"p{index:0{width}}" for index in range(1, count + 1)]


def _is_numeric(table: Table, column: str) -> bool:
    return table.holds_numbers(column) and not np.isnan(table.numbers(column)).all()


def _parse_draws(table: Table, column: str, name: str) -> Floats:
    values = table.numbers(column)
    table.refuse(np.isnan(values), column, "is no number. Fill it in, or delete the row.")
    if (trait := TRAITS.get(name)) is not None:
        is_invalid = (values < trait.low) | (values > trait.high)
        table.refuse(is_invalid, column, f"must be {trait.allowed}. Correct it.")
    return values
