"""Find the rows that hold no data: blanks, extra headers, summary statistics and footnotes."""

import re
import statistics
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from traitmap.tables.cells import (
    is_missing,
    is_missing_quantity,
    is_spreadsheet_error,
    normalize_name,
)
from traitmap.tables.columns import Sheet
from traitmap.tables.parsing.number_parsing import is_number, parse_number

_SUFFIX = r"\.?(?: ?\(.*\))?:?"
SUMMARY_LABEL = re.compile(
    r"(?:(?:grand |sub-?|overall |group )?(?:totals?|means?|averages?)|sum|summe|gesamt|avg|median"
    r"|mittelwert|moyenne|count|variance|minimum|maximum|std|st(?:d|andard)?[. _]*(?:dev(?:iation)?"
    rf"|err(?:or)?)|standardabweichung){_SUFFIX}",
    re.IGNORECASE,
)
# These may also be a person's name or initials.
_AMBIGUOUS_LABEL = re.compile(
    rf"(s\.?d|s\.?e|sem|m|n|min|max|var|range|mode|iqr|[257][05]%){_SUFFIX}", re.IGNORECASE
)
_STATISTICS: dict[str, list[Callable[[list[float]], float]]] = {
    "sd": [statistics.stdev, statistics.pstdev],
    "m": [statistics.fmean],
    "n": [len],
}
_TRAILER = re.compile(r"\W*(?:end[ _]of[ _](?:file|data|report|export|log)|eof)\W*", re.IGNORECASE)
_FOOTNOTE = re.compile(
    r"```|#\s|.*: \S|(\S+ ){4}|\W*end\W*$|\(?\d+ (?:row|record)s?\b|[-=*_]{3,}$", re.IGNORECASE
)
_UNIT = re.compile(r"\(.*\)|\[.*\]|[$€£¥%]")
_NONRESPONSE = re.compile(
    r"refus|declin|unknown|missing|skip|withdr|prefer not|no (?:answer|response|data)|not |don.t ",
    re.IGNORECASE,
)
_SAMPLE_ROW_COUNT = 200
_MAX_SUMMARY_ROWS = 40_000


def find_non_data_rows(sheet: Sheet, required: Sequence[str]) -> dict[str, NDArray[np.intp]]:
    """Return the indices of the rows to exclude, by reason. Each row has at most one reason."""
    is_blank = np.ones(len(sheet), bool)
    for column in sorted(sheet.columns, key=lambda column: column.values is None):
        if is_blank.any():
            is_blank &= column.get_blank_mask()
    filled = np.flatnonzero(~is_blank)
    headers = _find_qualtrics_headers(sheet, filled)
    footnotes: set[int] = set()
    totals: set[int] = set()
    if not sheet.is_typed:
        required_names = set(map(normalize_name, required))
        required_indices = [
            i for i, name in enumerate(sheet.names) if normalize_name(name) in required_names
        ]
        if not headers and _has_description_row(sheet, filled, required_indices):
            headers = {filled[0]}
        headers |= _find_repeated_headers(sheet)
        footnotes = _find_footnotes(sheet, filled) - headers
        body = filled[~np.isin(filled, list(footnotes))] if footnotes else filled
        totals = _find_summary_rows(sheet, body, required_indices) - headers
    rows_by_reason = {
        "blank": np.flatnonzero(is_blank),
        "extra header": np.array(sorted(headers), np.intp),
        "total": np.array(sorted(totals), np.intp),
        "footnote": np.array(sorted(footnotes), np.intp),
    }
    return {reason: rows for reason, rows in rows_by_reason.items() if len(rows)}


def _find_qualtrics_headers(sheet: Sheet, filled: NDArray[np.intp]) -> set[int]:
    for count, row in enumerate(filled[:2], start=1):
        if sheet.columns[0].preview_text(row).startswith('{"ImportId"'):
            return set(filled[:count])
    return set()


def _has_description_row(sheet: Sheet, filled: NDArray[np.intp], required: list[int]) -> bool:
    """Return whether the first row holds units or question texts.

    A data row with words in numeric columns must stay, so that its cells are reported.
    """
    if len(filled) < 2:
        return False
    first = sheet.preview_row(filled[0])
    words = {index: cell for index, cell in enumerate(first) if not is_missing(cell)}
    if not words:  # Units of "-" for columns that have none.
        return len(sheet.names) > 1
    if any(is_number(word) or is_spreadsheet_error(word) for word in words.values()):
        return False
    sample = [sheet.preview_row(row) for row in filled[1:_SAMPLE_ROW_COUNT]]
    if any(cell in words.values() for cells in sample for cell in cells):
        return False
    above_numbers, resembles_data = [], False
    for index, word in words.items():
        below = [cells[index] for cells in sample if not is_missing_quantity(cells[index])]
        if below and 2 * sum(map(is_number, below)) > len(below):
            if not (is_missing_quantity(word) or _NONRESPONSE.match(word)):
                above_numbers.append(word)
        elif normalize_name(word) not in normalize_name(" ".join(sheet.names[index : index + 1])):
            resembles_data |= _get_shape(word) in map(_get_shape, below)
    if any(map(_UNIT.fullmatch, above_numbers)):
        return True
    is_complete = all(index in words for index in required)
    return not resembles_data and len(above_numbers) > is_complete


def _get_shape(text: str) -> str:
    """Return the pattern of character classes in `text`, which P01 and P17 share."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", text))


def _find_repeated_headers(sheet: Sheet) -> set[int]:
    """Concatenated files repeat their header."""
    named = [(n.lower(), c) for n, c in zip(sheet.names, sheet.columns, strict=False) if n]
    first_name, first_column = named[0]
    return {
        row
        for row in first_column.find_rows(lambda text: text.lower() == first_name)
        if all(column.preview_text(row).lower() == name for name, column in named)
    }


def _find_footnotes(sheet: Sheet, filled: NDArray[np.intp]) -> set[int]:
    """Return the END OF FILE trailers, and the last rows that hold only a leading sentence."""
    first_named = next(index for index, name in enumerate(sheet.names) if name)
    rows = {
        row
        for row in sheet.columns[first_named].find_rows(_TRAILER.fullmatch)
        if sum(map(bool, sheet.preview_row(row))) == 1
    }
    for row in filled[::-1] if len(sheet.names) > 1 else ():
        cells = sheet.preview_row(row)
        text, *others = filter(None, cells)
        is_trailer = _TRAILER.fullmatch(text) and len(others) < min(2, len(sheet.names) - 1)
        is_note = not others and cells.index(text) <= first_named and _FOOTNOTE.match(text)
        if not (is_trailer or is_note):
            break
        rows.add(row)
    if not rows:
        return rows
    # A world declares a terminal state, whatever its name, on a row of its own.
    texts = {row: normalize_name(next(filter(None, sheet.preview_row(row)))) for row in rows}
    candidates = set(texts.values())
    names = {
        normalize_name(column.get_text(row))
        for column in sheet.columns
        for row in column.find_rows(
            lambda text: not text.isdigit() and normalize_name(text) in candidates
        )
        if row not in rows
    }
    return {row for row in rows if texts[row] not in names}


def _get_summary_label(cells: list[str]) -> str | None:
    """Return the leading cell in lower case, if no other word is in the row."""
    label = next(filter(None, cells))
    is_statistic = SUMMARY_LABEL.fullmatch(label) or (
        _AMBIGUOUS_LABEL.fullmatch(label) and sum(map(bool, cells)) > 1
    )
    if is_statistic and all(
        cell == label or is_missing(cell) or is_number(cell) or is_spreadsheet_error(cell)
        for cell in cells
    ):
        return label.lower()
    return None


def _find_summary_rows(sheet: Sheet, body: NDArray[np.intp], required: list[int]) -> set[int]:
    """Return rows of numbers under a label such as Total, unless data rows use it as a name."""
    labels: dict[int, str] = {}
    start = len(body)
    while start > max(1, len(body) - _SAMPLE_ROW_COUNT):
        if not _get_summary_label(sheet.preview_row(body[start - 1])):
            break
        start -= 1
    for position in range(start, len(body)):
        row = body[position]
        label = str(_get_summary_label(sheet.preview_row(row)))
        follows_blank = row > body[position - 1] + 1 and position + 1 < len(body)
        if (
            labels
            or follows_blank
            or SUMMARY_LABEL.fullmatch(label)
            or _matches_statistic(sheet, label, row, body[:position])
        ):
            labels[row] = label
    names: set[str] = set()
    candidates = {
        row
        for column in sheet.columns
        for row in column.find_rows(SUMMARY_LABEL.fullmatch, words_only=True)
    }
    for row in sorted(candidates - labels.keys(), reverse=True)[:_MAX_SUMMARY_ROWS]:
        cells = sheet.preview_row(row)
        if (subtotal := _get_summary_label(cells)) and not all(cells[i] for i in required):
            labels[row] = subtotal
        else:
            names.update(cell.lower() for cell in cells)
    return {row for row, label in labels.items() if label not in names}


def _matches_statistic(sheet: Sheet, label: str, row: int, rows_above: NDArray[np.intp]) -> bool:
    """Return whether each number in `row` is the statistic `label` of the column above it."""
    functions = _STATISTICS.get(re.sub(r"\W", "", label))
    if not functions or len(rows_above) > _MAX_SUMMARY_ROWS:
        return False
    matches = []
    for column in sheet.columns:
        text = column.preview_text(row)
        if is_number(text) and (value := parse_number(text)) is not None:
            cells = (parse_number(column.preview_text(other)) for other in rows_above)
            values = [cell for cell in cells if cell is not None and np.isfinite(cell)]
            decimal_count = len(re.sub(r"^[^.,]*.?", "", text))
            tolerance = 0.5 * 10.0**-decimal_count + 1e-9 if decimal_count else 0
            matches.append(
                len(values) > 2 and any(abs(f(values) - value) <= tolerance for f in functions)
            )
    return bool(matches) and all(matches)
