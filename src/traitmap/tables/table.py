"""A table whose columns convert on request, with errors that name the row and the cell."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from traitmap.errors import InputError, format_unknown_name
from traitmap.tables import cells
from traitmap.tables.columns import CellError
from traitmap.tables.parsing import labels, number_parsing
from traitmap.tables.parsing.date_parsing import UTC_OFFSET, convert_to_days, parse_dates
from traitmap.tables.table_rows import TableRows

_SAMPLE_TEXT_COUNT = 2000


class Table(TableRows):
    """The data rows of a file or frame. Columns are named regardless of case and spacing.

    Attributes:
        name: The table's name in messages.
        columns: The column names, as the file spells them.
        rows: Each data row's number, as a spreadsheet shows it. A frame's rows count from 1.
        left_out: The numbers of the other rows, by reason: "blank", "extra header", "total",
            "footnote" and those given to `exclude_rows`. Only reasons that occur are listed.
        encoding: The file's text encoding, or None if it is Unicode.
        separator: The field separator, or None if the source is not delimited text.
    """

    def text(self, column: str) -> NDArray[np.object_]:
        """Read a column as text.

        Args:
            column: The column's name.

        Returns:
            The cells as written, stripped. `007` and `NA` stay, and a blank is "".

        Raises:
            InputError: If the column is absent, or a cell is a spreadsheet error.
        """
        codes, texts = self._get_valid_cells(column)
        return texts[codes]

    def codes(
        self, column: str, known: Sequence[str] | None = None
    ) -> tuple[NDArray[np.int32], list[str]]:
        """Encode a column of labels. Use `parse_ids` for IDs.

        Args:
            column: The column's name.
            known: The valid labels, which may include "NA". Any other cell is an error.

        Returns:
            Each row's index into the labels (-1 for a missing value), and the labels: `known`,
            or else the cells in natural order (p2 before p10). Spellings that differ only in
            case, or as `12` and `12.0`, share a label.

        Raises:
            InputError: If the column is absent, or a cell is not in `known`.
        """
        codes, texts = self._get_valid_cells(column)
        if known is None:
            lookup, names = labels.encode_labels(codes, texts, ignore_case=True)
            return lookup[codes], names
        indices = labels.match_labels(texts, known)[codes]
        for row in np.flatnonzero(indices == labels.UNKNOWN_LABEL)[:1]:
            problem = format_unknown_name(column, texts[codes[row]], known)
            raise InputError(f"{self.format_location(row)}: {problem}")
        return indices, list(known)

    def parse_ids(
        self, column: str, *, allow_missing: bool = False
    ) -> tuple[NDArray[np.int32], list[str]]:
        """Encode a column of IDs as written.

        Args:
            column: The column's name.
            allow_missing: Whether a missing ID gives -1 instead of an error.

        Returns:
            Each row's index into the distinct IDs, and those IDs in natural order.

        Raises:
            InputError: An ID is missing, is `NA` or `Mean`, was rounded as a number, or is
                likely a mistyped case of another (p01 beside P01).
        """
        codes, texts = self._get_valid_cells(column)
        with self._locate_errors(column, codes):
            labels.validate_ids(texts)
            if typo := labels.find_case_typo(texts):
                other = f"{texts[typo[0]]!r} ({self.format_location(np.argmax(codes == typo[0]))})"
                problem = f"differs from {other} only in case. Spell them alike, or rename one."
                raise CellError([typo[1]], problem)
        lookup, ids = labels.encode_labels(codes, texts, ignore_case=False)
        indices = lookup[codes]
        if not allow_missing:
            self.refuse(indices < 0, column, "names no person. Fill it in.")
        return indices, ids

    def numbers(self, column: str) -> NDArray[np.float64]:
        """Read a numeric column.

        Args:
            column: The column's name.

        Returns:
            Finite values, or NaN where missing. Durations are in days.

        Raises:
            InputError: If the column is absent, or a cell is not a number.
        """
        values = self._get_column(column).values
        if values is not None:
            values = values[self._selection].astype(float)
        else:
            codes, texts = self._get_valid_cells(column)
            parsed = self._parse_numbers(column, codes, texts)
            has_numbers = not np.isnan(parsed).all()
            for index in np.flatnonzero(np.isnan(parsed)):
                if not cells.is_missing_quantity(text := texts[index]):
                    # Beside plain numbers, whose unit is unknown, a duration is an error.
                    days = None if has_numbers else number_parsing.parse_duration(text)
                    flag = number_parsing.FLAGS.get(text.lower(), np.inf)
                    parsed[index] = flag if days is None else days
            values = parsed[codes]
        self.refuse(np.isinf(values), column, "is not a number. Correct it or leave it blank.")
        return values

    def numbers_or_text(self, column: str) -> list[float | str]:
        """Read a column of mixed types.

        Args:
            column: The column's name.

        Returns:
            Each cell as a number if it is one, else as its text.

        Raises:
            InputError: If the column is absent, or a cell is a spreadsheet error.
        """
        codes, texts = self._get_valid_cells(column, allow_missing_errors=False)
        parsed = self._parse_numbers(column, codes, texts)
        return [float(parsed[code]) if np.isfinite(parsed[code]) else texts[code] for code in codes]

    def flags(self, column: str) -> NDArray[np.float64]:
        """Read a Boolean column.

        Args:
            column: The column's name.

        Returns:
            1.0 for 1, true or yes; 0.0 for 0, false or no; NaN where missing.

        Raises:
            InputError: If the column is absent, or a cell is none of these.
        """
        values = self.numbers(column)
        invalid = (values != 0) & (values != 1) & ~np.isnan(values)
        self.refuse(invalid, column, "is not a flag. Use 1 and 0, true and false, or yes and no.")
        return values

    def holds_numbers(self, column: str) -> bool:
        """Test whether a column is numeric.

        Args:
            column: The column's name.

        Returns:
            Whether the majority of its distinct cells are numbers or flags.

        Raises:
            InputError: If the column is absent.
        """
        source = self._get_column(column)
        if source.values is not None or source.timestamps is not None:
            return source.values is not None
        texts = self._get_cells(column)[1]
        sample = [
            text
            for text in texts[:: 1 + len(texts) // _SAMPLE_TEXT_COUNT]
            if not (cells.is_missing(text) or cells.is_spreadsheet_error(text))
        ]
        present = [text for text in sample if text not in ("None", "NaT")] or sample
        numeric_count = sum(
            number_parsing.is_number(text) or text.lower() in number_parsing.FLAGS
            for text in present
        )
        return 2 * numeric_count > len(present) or not present

    def times(self, column: str) -> NDArray[np.float64]:
        """Read a column of times.

        Args:
            column: The column's name.

        Returns:
            Numbers as written, durations in days, or dates as days since 1970.

        Raises:
            InputError: If the column is absent, or a cell is an invalid or ambiguous date.
        """
        if (timestamps := self._get_column(column).timestamps) is not None:
            return convert_to_days(timestamps)[self._selection]
        if self.holds_numbers(column):
            return self.numbers(column)
        codes, texts = self._get_valid_cells(column)
        present = (text for text in texts if not cells.is_missing_quantity(text))
        if all(number_parsing.parse_duration(text) is not None for text in present):
            return self.numbers(column)
        with self._locate_errors(column, codes):
            return parse_dates(texts)[codes]

    def has_utc_offset(self, column: str) -> NDArray[np.bool_]:
        """Test which times of a column are absolute, and not readings of a local clock.

        Args:
            column: The column's name.

        Returns:
            For each row, whether its time has an offset or a time zone.

        Raises:
            InputError: If the column is absent.
        """
        if (timestamps := self._get_column(column).timestamps) is not None:
            return np.full(len(self), timestamps.dt.tz is not None)
        return self.match_cells(column, UTC_OFFSET.search)

    def match_cells(self, column: str, predicate: Callable[[str], object]) -> NDArray[np.bool_]:
        """Test the text of a column.

        Args:
            column: The column's name.
            predicate: A function of a cell's text.

        Returns:
            For each row, whether `predicate` is true.

        Raises:
            InputError: If the column is absent.
        """
        codes, texts = self._get_cells(column)
        return np.fromiter(map(bool, map(predicate, texts)), bool, len(texts))[codes]

    def stack_columns(self, columns: Sequence[str], number_name: str, value_name: str) -> Self:
        """Convert a wide table to a long one, whose rows keep the numbers of their source rows.

        Args:
            columns: The columns whose cells each get a row.
            number_name: The new column that numbers `columns` from 1.
            value_name: The new column that holds their cells.

        Returns:
            The long table, with the other columns repeated.

        Raises:
            InputError: If a column is absent.
        """
        rows = np.arange(len(self._sheet))[self._selection].repeat(len(columns))
        values = np.column_stack([self.text(column) for column in columns]).ravel()
        added = {number_name: np.tile(np.arange(len(columns)) + 1, len(self)), value_name: values}
        table = type(self)(self.name, self._sheet.repeat_rows(rows, columns, added), {})
        table.left_out = self.left_out
        return table

    def _get_cells(self, column: str) -> tuple[NDArray[np.integer], NDArray[np.object_]]:
        """Return the codes and texts of the data rows. Texts of other rows are blanked."""
        codes, texts = self._get_column(column).encoded
        codes = codes[self._selection]
        is_used = np.zeros(len(texts), bool)
        is_used[codes] = True
        return codes, texts if is_used[:-1].all() else np.where(is_used, texts, "")

    def _get_valid_cells(
        self, column: str, *, allow_missing_errors: bool = True
    ) -> tuple[NDArray[np.integer], NDArray[np.object_]]:
        """Like `_get_cells`, but raise for spreadsheet errors, except #N/A if that is allowed."""
        codes, texts = self._get_cells(column)
        if self._get_column(column).values is not None:
            return codes, texts
        for index in np.flatnonzero(texts.astype("U1") == "#"):
            text = texts[index]
            if text == cells.UNCACHED_FORMULA:
                problem = "has no stored value. Open the workbook in a spreadsheet and save it."
                self.refuse(codes == index, column, problem)
            is_allowed = allow_missing_errors and cells.is_missing(text)
            if cells.is_spreadsheet_error(text) and not is_allowed:
                self.refuse(codes == index, column, "is a spreadsheet error. Correct the cell.")
        return codes, texts

    @contextmanager
    def _locate_errors(self, column: str, codes: NDArray[np.integer]) -> Iterator[None]:
        """Convert a `CellError` to an `InputError` with the row."""
        try:
            yield
        except CellError as error:
            try:
                self.refuse(np.isin(codes, error.text_indices), column, error.problem)
            except InputError as located:
                raise located from None
            raise

    def _parse_numbers(
        self, column: str, codes: NDArray[np.integer], texts: NDArray[np.object_]
    ) -> NDArray[np.float64]:
        with self._locate_errors(column, codes):
            return number_parsing.parse_numbers(
                texts, self._get_column(column), self.separator, lambda: self._decimal_marks
            )

    @cached_property
    def _decimal_marks(self) -> set[str]:
        marks = set()
        for column in self._sheet.columns:
            texts = column.encoded[1] if column.values is None else ()
            marks |= number_parsing.find_decimal_marks(texts[:_SAMPLE_TEXT_COUNT])
        return marks
