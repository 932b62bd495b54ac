"""Combine the files of a directory or a glob pattern, such as one file per person."""

import glob
import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from traitmap.errors import InputError
from traitmap.tables.cells import normalize_name
from traitmap.tables.columns import MIXED_SEPARATORS, Column, Sheet

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
LABELED_SUFFIXES = (".sav", ".zsav", ".dta")
R_SUFFIXES = (".rds", ".rda", ".rdata")
# R leaves its workspace beside the data, so only .rds files count in a directory.
_TABLE_SUFFIXES = (".csv", ".tsv", ".rds", *WORKBOOK_SUFFIXES, *PARQUET_SUFFIXES, *LABELED_SUFFIXES)


def list_table_files(source: str | os.PathLike[str]) -> list[Path]:
    """List the files that `read_table` reads for a path.

    Args:
        source: A file, a directory or a glob pattern. In a directory, `.txt` and `.dat` files
            count only if there is no other table. Hidden files and Excel's lock files never do.

    Returns:
        The paths, in sorted order.

    Raises:
        InputError: A directory or a pattern has no table.
    """
    path = Path(source)
    if path.is_dir():
        files = _filter_files(list(path.iterdir()))
        paths = [file for file in files if file.suffix.lower() in _TABLE_SUFFIXES]
        paths = paths or [file for file in files if file.suffix.lower() in (".txt", ".dat")]
    elif not path.exists() and any(character in str(path) for character in "*?["):
        matches = glob.glob(os.path.expanduser(path), recursive=True)  # noqa: PTH111, PTH207
        paths = _filter_files([Path(match) for match in matches])
    else:
        return [path]
    if not paths:
        raise InputError(f"Cannot open {path}: it matches no table file. Check the path.")
    return paths


def _filter_files(paths: list[Path]) -> list[Path]:
    return sorted(p for p in paths if p.is_file() and not p.name.startswith((".", "~$")))


def derive_file_ids(paths: Sequence[Path]) -> list[str]:
    """Return each file's stem or, if stems repeat, the part of its path that differs."""
    ids = [path.stem for path in paths]
    if len(set(ids)) < len(ids):
        root = os.path.commonpath([path.parent for path in paths])
        has_one_stem = len(set(ids)) == 1
        ids = [
            (path.parent if has_one_stem else path.with_suffix("")).relative_to(root).as_posix()
            for path in paths
        ]
    for file_id, count in Counter(ids).items():
        if count > 1:
            copies = [str(p) for p, other in zip(paths, ids, strict=True) if other == file_id]
            raise InputError(
                f"{' and '.join(copies)} may be copies of one table. "
                "Select one format with a pattern, such as *.csv."
            )
    return ids


def concatenate_sheets(sheets: dict[str, Sheet], defaults: dict[str, list[str]]) -> Sheet:
    """Return the rows of `sheets`, which are keyed by file name, with columns matched by name.

    Args:
        sheets: The files' contents.
        defaults: By column name, the text for each file that lacks the column. Otherwise blank.
    """
    names: dict[tuple[str, int], str] = {}
    columns_by_file = []
    for sheet in sheets.values():
        occurrences: Counter[str] = Counter()
        columns = {}
        for name, column in zip(sheet.names, sheet.columns, strict=False):
            key = normalize_name(name), occurrences[normalize_name(name)]
            occurrences[normalize_name(name)] += 1
            names.setdefault(key, name)
            columns[key] = column
        columns_by_file.append(columns)
    lengths = [len(sheet) for sheet in sheets.values()]
    for name, texts in defaults.items():
        names.setdefault((normalize_name(name), 0), name)
        for columns, text, length in zip(columns_by_file, texts, lengths, strict=True):
            columns.setdefault((normalize_name(name), 0), _create_constant_column(text, length))
    merged = []
    for key in names:
        parts = [
            columns.get(key) or _create_constant_column("", length)
            for columns, length in zip(columns_by_file, lengths, strict=True)
        ]
        values = [part.values for part in parts if part.values is not None]
        is_numeric = len(values) == len(parts)
        merged.append(
            Column(
                partial(_concatenate_cells, parts), np.concatenate(values) if is_numeric else None
            )
        )
    separators = {sheet.separator for sheet in sheets.values()}
    encodings = sorted({sheet.encoding for sheet in sheets.values() if sheet.encoding})
    return Sheet(
        list(names.values()),
        merged,
        np.concatenate([sheet.get_row_numbers() for sheet in sheets.values()]),
        separator=separators.pop() if len(separators) == 1 else MIXED_SEPARATORS,
        encoding=", ".join(encodings) or None,
        files=list(zip(sheets, np.cumsum([0, *lengths]).tolist(), strict=False)),
    )


def _create_constant_column(text: str, length: int) -> Column:
    return Column(lambda: pd.Series([text] * length, dtype=object))


def _concatenate_cells(parts: list[Column]) -> pd.Series:
    cells = [part.load_cells().to_numpy(object) for part in parts]
    return pd.Series(np.concatenate(cells), dtype=object)
