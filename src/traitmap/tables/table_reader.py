"""Read a table from any supported source."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.storage import record_input
from traitmap.tables.cells import normalize_name
from traitmap.tables.columns import Sheet
from traitmap.tables.formats import file_sets
from traitmap.tables.formats.delimited import read_delimited
from traitmap.tables.formats.header import TOO_MANY_CELLS, ExpectedColumns
from traitmap.tables.formats.r_files import read_r_file
from traitmap.tables.formats.typed_sources import read_frame, read_labeled, read_parquet
from traitmap.tables.parsing.non_data_rows import find_non_data_rows
from traitmap.tables.table import Table

if TYPE_CHECKING:
    import polars

Source: TypeAlias = Union[str, os.PathLike[str], pd.DataFrame, "polars.DataFrame"]
_RowsByReason: TypeAlias = dict[str, NDArray[np.intp]]


def read_table(
    source: Source,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    file_column: str | None = None,
) -> Table:
    """Read a CSV, TSV, Excel, Parquet, SPSS, Stata or R file, or a pandas or Polars frame.

    Args:
        source: A frame, a file, or a directory or glob pattern whose files are concatenated.
        required: Columns that the header must have, in any letter case and spacing.
        optional: Columns that help to find the header. All other columns are available too.
        file_column: A column that each file of a directory or pattern may lack. It then holds
            the file's name without its suffix.

    Returns:
        The data rows. The other rows are listed in `Table.left_out`.

    Raises:
        InputError: The source cannot be parsed, lacks a required column or has no data row.
    """
    if not isinstance(source, str | os.PathLike):
        name = "the table"
        sheet = read_frame(source, ExpectedColumns(name, required, optional))
        excluded = find_non_data_rows(sheet, required)
    elif (paths := file_sets.list_table_files(source)) == [Path(source)]:
        name = os.fspath(source)
        sheet, excluded = _read_file(paths[0], ExpectedColumns(name, required, optional))
    else:
        name = os.fspath(source)
        sheet, excluded = _read_files(paths, required, optional, file_column)
    table = Table(name, sheet, excluded)
    if not len(table):
        raise InputError(f"{name} has a header but no rows of data.")
    return table


def _read_file(path: Path, expected: ExpectedColumns) -> tuple[Sheet, _RowsByReason]:
    suffix = path.suffix.lower()
    record_input(path)
    try:
        if suffix in file_sets.WORKBOOK_SUFFIXES:
            from traitmap.tables.formats.workbooks import read_workbook

            sheet = read_workbook(path, expected)
        elif suffix in file_sets.PARQUET_SUFFIXES:
            sheet = read_parquet(path, expected)
        elif suffix in file_sets.LABELED_SUFFIXES:
            sheet = read_labeled(path, expected)
        elif suffix in file_sets.R_SUFFIXES:
            sheet = read_r_file(path, expected)
        else:
            sheet = read_delimited(path, expected)
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot open {path}: {reason}. Check the path.") from error
    excluded = find_non_data_rows(sheet, expected.required)
    for spare_column in sheet.columns[len(sheet.names) :]:
        is_overlong = ~spare_column.get_blank_mask()
        for rows in excluded.values():
            is_overlong[rows] = False
        if is_overlong.any():
            row_number = sheet.row_numbers[int(is_overlong.argmax())]
            raise InputError(f"{expected.table_name}, row {row_number} {TOO_MANY_CELLS}")
    return sheet, excluded


def _read_files(
    paths: list[Path], required: Sequence[str], optional: Sequence[str], file_column: str | None
) -> tuple[Sheet, _RowsByReason]:
    file_ids = file_sets.derive_file_ids(paths)
    if file_column:
        required = [
            name for name in required if normalize_name(name) != normalize_name(file_column)
        ]
        optional = [*optional, file_column]
    sheets = {}
    parts: dict[str, list[NDArray[np.intp]]] = {}
    offset = 0
    for path in paths:
        sheet, excluded = _read_file(path, ExpectedColumns(str(path), required, optional))
        for reason, rows in excluded.items():
            parts.setdefault(reason, []).append(rows + offset)
        sheets[str(path)] = sheet
        offset += len(sheet)
    sheet = file_sets.concatenate_sheets(sheets, {file_column: file_ids} if file_column else {})
    return sheet, {reason: np.concatenate(rows) for reason, rows in parts.items()}
