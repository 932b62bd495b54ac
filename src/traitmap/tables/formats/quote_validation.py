"""Distinguish a cell with line breaks from an unclosed quote that absorbs the next rows."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import count

from traitmap.tables.parsing.number_parsing import is_number

_MIN_DISTINCTIVE_WIDTH = 4  # Prose often has up to two separators on each of its lines.


def find_unclosed_quote(lines: Iterable[str], separator: str, width: int) -> int | None:
    """Return the number of the first row with an unclosed quote, or None.

    Args:
        lines: The file's physical lines.
        separator: The field separator.
        width: The number of cells in the header.
    """
    record_lines: list[str] = []

    def iterate_lines() -> Iterator[str]:
        for line in lines:
            record_lines.append(line)
            yield line

    records = csv.reader(iterate_lines(), delimiter=separator, skipinitialspace=True)
    for row_number in count(1):
        record_lines.clear()
        try:
            if next(records, None) is None:
                break
        except csv.Error:  # A cell exceeds the csv module's size limit.
            if len(record_lines) == 1:
                continue
            return row_number
        if len(record_lines) > 1 and (
            _is_malformed(record_lines, separator)
            or _are_separate_rows(record_lines, separator, width)
        ):
            return row_number
    return None


def _is_malformed(lines: list[str], separator: str) -> bool:
    padding = re.compile(rf'" +(?={re.escape(separator)}|$)')
    unpadded = (padding.sub('"', line) for line in lines)
    try:
        list(csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return False


def _are_separate_rows(lines: list[str], separator: str, width: int) -> bool:
    """Two stray quotes, such as ditto marks, make valid CSV whose lines are complete rows."""
    first, *others = (line.strip("\n").split(separator) for line in lines if line.strip())
    if width < 2 or not others or min(map(len, [first, *others])) < width:
        return False
    if width >= _MIN_DISTINCTIVE_WIDTH and all(len(cells) == width for cells in others):
        return separator != " "
    return any(
        all(is_number(cells[index].strip()) for cells in [first, *others]) for index in range(width)
    )
