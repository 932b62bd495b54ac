"""Read the sheet of an Excel or OpenDocument workbook that has the expected columns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pandas as pd
import python_calamine as calamine

from traitmap.errors import InputError
from traitmap.tables.cells import format_cell
from traitmap.tables.columns import Column, Sheet
from traitmap.tables.formats.header import MAX_HEADER_ROW, ExpectedColumns, Header
from traitmap.tables.formats.typed_sources import create_format_error
from traitmap.tables.formats.workbook_xml import CellRange, read_annotations


@dataclass(frozen=True)
class _Worksheet:
    name: str
    is_visible: bool
    content: calamine.CalamineSheet
    merged_ranges: list[CellRange]
    header: Header


def read_workbook(path: Path, expected: ExpectedColumns) -> Sheet:
    """Read a workbook. Error cells keep their text, and a merged value fills its range."""
    try:
        worksheet = _select_worksheet(path, expected)
        rows: list[list[Any]] = worksheet.content.to_python(
            skip_empty_area=False, preserve_errors=True
        )
        errors, ods_ranges = read_annotations(path, worksheet.name)
    except (calamine.CalamineError, BadZipFile, ParseError, KeyError) as error:
        raise create_format_error(path, error) from error
    header = worksheet.header
    for (row, column), text in errors.items():
        if row > header.row and column < len(header.names):
            # calamine omits trailing rows that have no stored value.
            rows += [[""] * len(header.names) for _ in range(row + 1 - len(rows))]
            rows[row][column] = text
    for start, end in [*worksheet.merged_ranges, *ods_ranges]:
        if start[0] > header.row:
            _fill_range(rows, (start, end), across=True)
    body = rows[header.row + 1 :]
    columns = [
        Column.from_series(pd.Series([_convert_value(row[index]) for row in body], dtype=object))
        for index in range(len(header.names))
    ]
    return Sheet(header.names, columns, range(header.row + 2, len(rows) + 1))


def _select_worksheet(path: Path, expected: ExpectedColumns) -> _Worksheet:
    """Return the sheet that best matches the expected columns, preferring a visible one."""
    with path.open("rb") as file:
        workbook = calamine.CalamineWorkbook.from_filelike(file)
    worksheets = []
    for metadata in workbook.sheets_metadata:
        if metadata.typ == calamine.SheetTypeEnum.WorkSheet:
            try:
                content = workbook.get_sheet_by_name(metadata.name, load_merged_cells=True)
                merged_ranges = content.merged_cell_ranges
            except calamine.MergedCellsNotSupported:  # ODS: `read_annotations` finds them.
                content = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
                merged_ranges = []
            head = content.to_python(skip_empty_area=False, nrows=MAX_HEADER_ROW)
            for cell_range in merged_ranges:  # A header may span two rows.
                _fill_range(head, cell_range, across=False)
            is_visible = metadata.visible == calamine.SheetVisibleEnum.Visible
            header = expected.find_header(head)
            worksheets.append(_Worksheet(metadata.name, is_visible, content, merged_ranges, header))
    if not worksheets:
        raise InputError(f"{path} has no worksheet. Export it again.")

    def get_rank(sheet: _Worksheet) -> tuple[bool, bool, bool]:
        return not sheet.header.missing, sheet.header.score[0] > 0, sheet.is_visible

    best = max(worksheets, key=lambda sheet: (get_rank(sheet), sheet.header.score))
    expected.validate_header(best.header)
    candidates = [
        sheet.name
        for sheet in worksheets
        if get_rank(sheet) == get_rank(best)
        and (expected.required or sheet.header.score[0] == best.header.score[0] > 0)
    ]
    if len(candidates) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(map(repr, candidates))} all have the expected columns. "
            "Hide the others, or save one as a file of its own."
        )
    return best


def _fill_range(rows: list[list[Any]], cell_range: CellRange, *, across: bool) -> None:
    """Copy a merged range's value down its first column and, if `across`, to the others."""
    (top, left), (bottom, right) = cell_range
    if top >= len(rows) or left >= len(rows[top]):
        return
    value = rows[top][left]
    is_alone = sum(cell != "" for cell in rows[top]) == 1
    if is_alone and right > left:  # A title or a footnote.
        return
    for row in rows[top : bottom + 1]:
        stop = min(right + 1, len(row)) if across else left + 1
        row[left:stop] = [value] * (stop - left)


def _convert_value(value: object) -> str | float:
    if isinstance(value, float):
        return value
    return value.value if isinstance(value, calamine.CellError) else format_cell(value)
