"""The rows of a table: their locations, their selection, and errors about them."""

import copy
from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError, format_unknown_name
from traitmap.tables import cells
from traitmap.tables.columns import Column, Sheet


class TableRows:
    """The part of a `Table` that converts no cell. `Table` documents the attributes."""

    def __init__(self, name: str, sheet: Sheet, excluded: dict[str, NDArray[np.intp]]) -> None:
        row_numbers = sheet.get_row_numbers()
        self.name = name
        self.columns = [column for column in sheet.names if column]
        self.left_out = {reason: row_numbers[rows] for reason, rows in excluded.items()}
        self.encoding = sheet.encoding
        self.separator = sheet.separator
        self._sheet = sheet
        self._aliases: dict[str, str] = {}
        self._selection: slice | NDArray[np.intp] = slice(None)
        if excluded:
            self._selection = np.delete(np.arange(len(sheet)), np.concatenate([*excluded.values()]))
        self.rows = row_numbers[self._selection]

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        name = cells.normalize_name(self.resolve_column(column))
        return name in map(cells.normalize_name, self.columns)

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self):,} rows of {', '.join(self.columns)}>"

    def format_location(self, index: int | np.integer, column: str | None = None) -> str:
        """Locate a data row for a message.

        Args:
            index: The row's index among the data rows.
            column: A column to name too.

        Returns:
            Text such as `log.csv, row 12`.
        """
        location = f"{self._get_file_name(index)}, row {self.rows[index]}"
        return f"{location}, column {self.resolve_column(column)!r}" if column else location

    def refuse(self, wrong: NDArray[np.bool_], column: str, problem: str) -> None:
        """Raise for the first invalid row, if there is one.

        Args:
            wrong: For each row, whether it is invalid.
            column: The column whose cell the message quotes.
            problem: What follows the cell in the message, such as "is negative."

        Raises:
            InputError: If any element of `wrong` is true.
        """
        if wrong.any():
            first, count = int(wrong.argmax()), int(wrong.sum())
            cell = self._get_column(column).get_text(self._get_sheet_index(first))
            quoted = repr(cell[:80]) if cell else "a blank"
            if cell == cells.UNCACHED_FORMULA:
                quoted = "a formula"
            suffix = f" ({count:,} rows are like this.)" if count > 1 else ""
            raise InputError(f"{self.format_location(first, column)}: {quoted} {problem}{suffix}")

    def refuse_repeats(self, keys: NDArray[np.integer], what: str, remedy: str = "") -> None:
        """Raise an `InputError` that names two rows with the same key.

        Args:
            keys: Each row's key, or -1 for none.
            what: What the key stands for, such as "person and day".
            remedy: An alternative to deleting one of the rows.

        Raises:
            InputError: If two rows have the same key.
        """
        for index in np.flatnonzero(pd.Series(keys).duplicated().to_numpy() & (keys >= 0))[:1]:
            first = np.argmax(keys == keys[index])
            original = self.format_location(first).removeprefix(f"{self._get_file_name(index)}, ")
            advice = f"Keep one, or {remedy}." if remedy else "Keep one."
            raise InputError(
                f"{self.format_location(index)} repeats the {what} of {original}. {advice}"
            )

    def take(self, indices: NDArray[np.intp]) -> Self:
        """Select rows.

        Args:
            indices: Indices among the data rows.

        Returns:
            A table of those rows, which keep their row numbers.
        """
        table = copy.copy(self)
        table.rows = self.rows[indices]
        is_whole = isinstance(self._selection, slice)
        table._selection = (np.arange(len(self)) if is_whole else np.asarray(self._selection))[
            indices
        ]
        return table

    def exclude_rows(self, mask: NDArray[np.bool_], reason: str) -> Self:
        """Exclude rows, and record the reason.

        Args:
            mask: For each row, whether to exclude it.
            reason: The key under which `left_out` lists those rows.

        Returns:
            A table of the remaining rows.
        """
        if not mask.any():
            return self
        table = self.take(np.flatnonzero(~mask))
        rows = np.concatenate([self.left_out.get(reason, self.rows[:0]), self.rows[mask]])
        table.left_out = self.left_out | {reason: rows}
        return table

    def map_column(self, column: str, change: Callable[[str], str]) -> Self:
        """Transform the text of a column.

        Args:
            column: The column's name.
            change: Maps a cell's text to its replacement.

        Returns:
            A table with the transformed column.

        Raises:
            InputError: If the column is absent.
        """
        old = self._get_column(column)
        codes, texts = old.encoded
        changed = [text if cells.is_spreadsheet_error(text) else change(text) for text in texts]
        merged, distinct = pd.factorize(np.array(changed, dtype=object))
        distinct = np.array([*cells.format_texts(distinct.tolist()), ""], dtype=object)
        new = Column.from_codes(merged.astype(np.int32)[codes], distinct)
        table = copy.copy(self)
        columns = [new if other is old else other for other in self._sheet.columns]
        table._sheet = replace(self._sheet, columns=columns)
        return table

    def alias_columns(self, aliases: Mapping[str, str]) -> Self:
        """Give columns further names. Messages keep the file's names.

        Args:
            aliases: The file's column for each further name.

        Returns:
            A table that accepts these names.
        """
        table = copy.copy(self)
        table._aliases = self._aliases | dict(aliases)
        return table

    def resolve_column(self, column: str) -> str:
        """Look up an alias.

        Args:
            column: A column's name or alias.

        Returns:
            The name in the file.
        """
        return self._aliases.get(column, column)

    def _get_sheet_index(self, index: int | np.integer) -> int:
        return int(index if isinstance(self._selection, slice) else self._selection[index])

    def _get_file_name(self, index: int | np.integer) -> str:
        if not (files := self._sheet.files):
            return self.name
        return files[bisect_right(files, self._get_sheet_index(index), key=lambda f: f[1]) - 1][0]

    def _get_column(self, column: str) -> Column:
        names, column = self._sheet.names, self.resolve_column(column)
        matches = [index for index, name in enumerate(names) if name == column] or [
            index
            for index, name in enumerate(names)
            if cells.normalize_name(name) == cells.normalize_name(column)
        ]
        if not matches:
            raise InputError(f"{self.name}: {format_unknown_name('column', column, self.columns)}")
        if len(matches) > 1:
            raise InputError(f"{self.name} has {len(matches)} columns named {column!r}. Keep one.")
        return self._sheet.columns[matches[0]]
