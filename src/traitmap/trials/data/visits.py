"""The interface to a log in any layout: fields by visit, where a visit is a person at a time."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError, format_unknown_name
from traitmap.logs.people import format_people_match, match_people
from traitmap.tables import Table, normalize_name, parse_number, read_table
from traitmap.trials.study import MAX_FEATURE_COUNT, Study

Selection = NDArray[np.intp] | slice
ColumnParser = Callable[[Table, str], NDArray]

LIST_ITEM = re.compile(r"(.+)\[(\d+)\]")
_ALL = slice(None)


class FieldSource(NamedTuple):
    """Part of a field: these `rows` of a column belong to these `visits`."""

    table: Table
    column: str
    visits: Selection = _ALL
    rows: Selection = _ALL


class Visits(ABC):
    """A log's visits in file order. A subclass implements one layout.

    Attributes:
        unit: What the row accounting counts: "rows" or "visits".
        people: The distinct IDs.
        person: Each visit's index into `people`, or -1 if it is missing.
        time: Each visit's time, or NaN if it is missing.
        is_in_days: Whether the times come from dates or durations.
        levels: The labels of each categorical field that has been read.
        first_row: The index of each visit's first row in `table`.
    """

    unit = "rows"
    person: NDArray[np.int32]
    time: NDArray[np.float64]

    def __init__(self, table: Table, study: Study, people_table: Table | None) -> None:
        self.table, self.study, self.people_table = table, study, people_table
        self.person, self.people = table.parse_ids(study.person, allow_missing=True)
        self.is_in_days = False
        self.levels: dict[str, list[str]] = {}
        self.first_row: Selection = _ALL

    @abstractmethod
    def _find_log_sources(self, name: str) -> list[FieldSource]:
        """Return the cells of the log that hold a field, if any."""

    def format_location(self, visit: int) -> str:
        """Return the file and row of a visit."""
        return self.table.format_location(np.arange(len(self.table))[self.first_row][visit])

    def read_field(self, name: str, parse: ColumnParser = Table.numbers) -> NDArray[np.float64]:
        """Return a field's value at each visit, or NaN.

        `state[0]` is the first item of a list in a cell, and `place=home` is 1 or 0.
        """
        sources = self._find_sources(name)
        if not sources and "=" in name:
            return self._read_indicator(*(part.strip() for part in name.split("=", 1)))
        values = np.full(len(self.person), np.nan)
        for source in sources or self._require_sources(name):
            values[source.visits] = parse(source.table, source.column)[source.rows]
        return values

    def expand_field(self, name: str, *, drop_first: bool = False) -> list[str]:
        """Return a numeric field's name, or a categorical one's indicators, as `place=home`."""
        if all(source.table.holds_numbers(source.column) for source in self._find_sources(name)):
            return [name]
        levels = self.read_labels(name)
        numeric_count = sum(
            not level.isalpha() and parse_number(level) is not None for level in levels
        )
        if 5 * numeric_count > len(levels):
            return [name]  # Numbers among which many are malformed: reading them names the first.
        if len(levels) > MAX_FEATURE_COUNT:
            raise InputError(
                f"{self.table.name}: {name!r} holds {len(levels):,} different names, and the limit "
                f'is {MAX_FEATURE_COUNT}. Use numbers, or pick some, as in "{name}={levels[0]}".'
            )
        return [f"{name}={level}" for level in levels[len(levels) == 2 or drop_first :]]

    def read_labels(self, name: str) -> list[str]:
        """Return the distinct labels of a field, in natural order."""
        sources = self._require_sources(name)
        labels = [label for source in sources for label in source.table.codes(source.column)[1]]
        return read_table(pd.DataFrame({name: labels}), [name]).codes(name)[1] if labels else []

    def read_codes(self, name: str, known: Sequence[str]) -> NDArray[np.int32]:
        """Return a field as indices into `known`, or -1."""
        values = self.read_field(name, lambda table, column: table.codes(column, known)[0])
        return np.nan_to_num(values, nan=-1, copy=False).astype(np.int32)

    def describe_people_table(self) -> list[str]:
        """Return the summary's lines about the table of people."""
        if not self.people_table:
            return []
        return format_people_match(self.people_table, self._people_rows, self.people)

    def _read_indicator(self, name: str, level: str) -> NDArray[np.float64]:
        levels = self.levels[name] = self.levels.get(name) or self.read_labels(name)
        normalized = [*map(normalize_name, levels)]
        if normalize_name(level) not in normalized:
            raise InputError(f"{self.table.name}: {format_unknown_name(name, level, levels)}")
        codes = self.read_codes(name, levels)
        return np.where(codes < 0, np.nan, codes == normalized.index(normalize_name(level)))

    def _require_sources(self, name: str) -> list[FieldSource]:
        if sources := self._find_sources(name):
            return sources
        problem = format_unknown_name("column", name, self._list_fields())
        raise InputError(f"{self.table.name}: {problem}")

    def _list_fields(self) -> list[str]:
        return [*self.table.columns, *(self.people_table.columns if self.people_table else ())]

    def _find_sources(self, name: str) -> list[FieldSource]:
        if sources := self._find_log_sources(name):
            return sources
        if self.people_table and name in self.people_table:
            rows = np.append(self._people_rows, -1)[self.person]  # Person -1 has no row.
            visits = np.flatnonzero(rows >= 0)
            return [FieldSource(self.people_table, name, visits, rows[visits])]
        if item := LIST_ITEM.fullmatch(name):
            get_item = partial(get_list_item, int(item[2]))
            return [
                source._replace(table=source.table.map_column(source.column, get_item))
                for source in self._find_sources(item[1])
            ]
        return []

    @cached_property
    def _people_rows(self) -> NDArray[np.intp]:
        return match_people(cast(Table, self.people_table), self.study.person, self.people)


def get_delimited_item(separator: str, index: int, text: str) -> str:
    """Return the unquoted item of `text` at `index`, or "" if there are fewer."""
    items = text.split(separator)
    return items[index].strip(" '\"") if index < len(items) else ""


def get_list_item(index: int, text: str) -> str:
    """Return the item at `index` of a list that is written as `[1, 2]`."""
    return get_delimited_item(",", index, text.strip("[]()"))
