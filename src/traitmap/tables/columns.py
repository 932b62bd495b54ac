"""Columns in memory, dictionary-encoded so that each distinct text is converted once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.tables.cells import format_cell

MIXED_SEPARATORS = "mixed"
"""The separator of concatenated files that do not share one."""


class CellError(Exception):
    """Invalid texts, by index into a column's distinct texts. `Table` adds their row."""

    def __init__(self, text_indices: Sequence[int], problem: str) -> None:
        super().__init__(problem)
        self.text_indices = text_indices
        self.problem = problem


@dataclass(frozen=True, eq=False)
class Column:
    """A column's cells, with their `values` where the source stores them as numbers.

    Likewise, `timestamps` are the cells of a source that stores them as dates.

    `load_cells` returns the cells as displayed. It is called only if their text is needed.
    """

    load_cells: Callable[[], pd.Series]
    values: NDArray | None = None
    timestamps: pd.Series | None = None

    @classmethod
    def from_series(cls, series: pd.Series) -> "Column":
        if pd.api.types.is_datetime64_any_dtype(series):
            return cls(lambda: series, timestamps=series)
        if not pd.api.types.is_numeric_dtype(series):
            return cls(lambda: series)
        if isinstance(series.dtype, np.dtype):
            return cls(lambda: series, series.to_numpy())
        return cls(lambda: series, series.to_numpy(float, na_value=np.nan))

    @classmethod
    def from_codes(cls, codes: NDArray[np.integer], texts: NDArray[np.object_]) -> "Column":
        """Return the column whose `encoded` form is given. Its texts may repeat."""
        column = cls(lambda: pd.Series(texts[codes], dtype=object))
        column.__dict__.update(encoded=(codes, texts), float_texts=set())
        return column

    @cached_property
    def encoded(self) -> tuple[NDArray[np.integer], NDArray[np.object_]]:
        """Codes and texts, such that `texts[codes]` are the cells. The last text is blank."""
        series = self.load_cells()
        if isinstance(series.dtype, pd.CategoricalDtype):
            codes, distinct = series.cat.codes.to_numpy(), series.cat.categories
        else:
            try:
                codes, distinct = pd.factorize(series)
            except (TypeError, NotImplementedError):  # Lists and dictionaries are unhashable.
                codes, distinct = pd.factorize(series.astype(object).map(str, na_action="ignore"))
        return codes, np.array([*map(format_cell, distinct.tolist()), ""], dtype=object)

    @cached_property
    def float_texts(self) -> set[str]:
        """The texts of the cells that are stored as floats, whose point is a decimal mark."""
        return {format_cell(cell) for cell in self.load_cells() if isinstance(cell, float)}

    def get_text(self, row: int) -> str:
        codes, texts = self.encoded
        return str(texts[codes[row]])

    def preview_text(self, row: int) -> str:
        """Return a cell without loading a numeric column's text, so possibly reformatted."""
        if self.timestamps is not None:
            return "" if pd.isna(stamp := self.timestamps.iloc[row]) else str(stamp)
        return self.get_text(row) if self.values is None else format_cell(self.values[row])

    def get_blank_mask(self) -> NDArray[np.bool_]:
        if self.values is not None:
            return np.isnan(self.values)
        if self.timestamps is not None:
            return self.timestamps.isna().to_numpy()
        codes, texts = self.encoded
        return np.asarray(texts == "")[codes]

    def find_rows(
        self, predicate: Callable[[str], object], *, words_only: bool = False
    ) -> NDArray[np.intp]:
        """Return the rows whose text satisfies `predicate`. A numeric column has none.

        `words_only` skips the texts that start with no letter, such as millions of timestamps.
        """
        if self.values is not None:
            return np.empty(0, np.intp)
        codes, texts = self.encoded
        matches = np.char.isalpha(texts.astype("U1")) if words_only else np.ones(len(texts), bool)
        matches[matches] = np.fromiter(map(predicate, texts[matches]), bool)
        return np.flatnonzero(matches[codes]) if matches.any() else np.empty(0, np.intp)


@dataclass(frozen=True)
class Sheet:
    """All rows below a header, including those that hold no data.

    Attributes:
        names: The header. Columns beyond it hold the excess cells of overlong rows.
        columns: The cells.
        row_numbers: Each row's number in its file.
        separator: The field separator of delimited text.
        encoding: The encoding of delimited text, unless it is Unicode.
        is_typed: Whether the source has a schema, and therefore no totals or footnotes.
        files: For concatenated files, each one's name and the index of its first row.
    """

    names: list[str]
    columns: list[Column]
    row_numbers: range | NDArray[np.intp]
    separator: str | None = None
    encoding: str | None = None
    is_typed: bool = False
    files: Sequence[tuple[str, int]] = ()

    def __len__(self) -> int:
        return len(self.row_numbers)

    def get_row_numbers(self) -> NDArray[np.intp]:
        numbers = self.row_numbers
        return np.arange(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers

    def repeat_rows(
        self, rows: NDArray[np.intp], removed: Sequence[str], added: Mapping[str, NDArray]
    ) -> "Sheet":
        """Return the ascending `rows`, without the columns `removed` and with those `added`."""
        kept = {
            name: column.encoded[1][column.encoded[0][rows]]
            for name, column in zip(self.names, self.columns, strict=False)
            if name not in removed
        } | dict(added)
        return replace(
            self,
            names=list(kept),
            columns=[Column.from_series(pd.Series(cells)) for cells in kept.values()],
            row_numbers=self.get_row_numbers()[rows],
            files=[(name, int(rows.searchsorted(first))) for name, first in self.files],
        )

    def preview_row(self, row: int) -> list[str]:
        return [column.preview_text(row) for column in self.columns]
