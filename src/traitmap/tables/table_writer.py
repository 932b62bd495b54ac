"""Write a table that spreadsheets open safely and `read_table` reads back."""

import csv
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from traitmap.errors import InputError, import_optional
from traitmap.storage import replace_atomically
from traitmap.tables.parsing.number_parsing import is_number

_ROWS_PER_CHUNK = 200_000
# A spreadsheet evaluates a cell that starts like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a frame atomically as CSV, TSV or Parquet, by the suffix.

    Args:
        frame: The table. A named index is written as a column.
        path: The file to create or replace.

    Raises:
        InputError: The suffix of `path` is not supported.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".parquet"):
        raise InputError(f"Cannot write {path}. End its name with .csv, .tsv or .parquet.")
    frame = frame.reset_index(drop=not any(frame.index.names))
    if suffix == ".parquet":
        import_optional("pyarrow", "formats")
        with replace_atomically(path) as temporary:
            frame.to_parquet(temporary, index=False)
        return
    # Without the byte-order mark, Excel takes UTF-8 for a Windows code page.
    with (
        replace_atomically(path) as temporary,
        temporary.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        separator = "\t" if suffix == ".tsv" else ","
        writer = csv.writer(file, delimiter=separator, lineterminator=os.linesep)
        writer.writerow(map(_escape_formula, frame.columns))
        for start in range(0, len(frame), _ROWS_PER_CHUNK):
            columns = frame.iloc[start : start + _ROWS_PER_CHUNK].items()
            writer.writerows(zip(*(_format_cells(series) for _, series in columns), strict=True))


def _format_cells(series: pd.Series) -> list[object]:
    """Format each distinct value once, which is about twice as fast as `DataFrame.to_csv`."""
    if series.dtype == object:  # Factorizing would merge 1, 1.0 and True.
        return [*map(_escape_formula, series.where(series.notna(), ""))]
    codes, distinct = pd.factorize(series)
    texts: list[Any] = pd.Series(distinct).astype(str).tolist()
    if not pd.api.types.is_numeric_dtype(series):
        texts = [*map(_escape_formula, texts)]
    return np.array([*texts, ""], object)[codes].tolist()


def _escape_formula(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell):
        return f"'{cell}"
    return cell


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that prevents a spreadsheet from evaluating `text`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
