"""Read sources that have a schema: data frames, Parquet, SPSS and Stata."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from traitmap.errors import InputError, import_optional
from traitmap.tables.columns import Column, Sheet
from traitmap.tables.formats.header import ExpectedColumns

if TYPE_CHECKING:
    import polars


def create_format_error(path: Path, error: Exception) -> InputError:
    """Return the error for a file that its format's library cannot parse."""
    return InputError(f"{path} is not a readable {path.suffix} file ({error}). Export it again.")


def read_frame(frame: "pd.DataFrame | polars.DataFrame", expected: ExpectedColumns) -> Sheet:
    """Read a pandas or Polars frame. A named index is a column."""
    if isinstance(frame, pd.DataFrame):
        levels = [name for name in frame.index.names if name and name not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
        columns = [Column.from_series(series) for _, series in frame.items()]
    elif hasattr(frame, "get_columns"):
        columns = [_convert_polars_series(series) for series in frame.get_columns()]
    else:
        type_name = type(frame).__name__
        raise InputError(f"A table is a path or a pandas or Polars DataFrame, not a {type_name}.")
    header = expected.find_header([list(frame.columns)])
    expected.validate_header(header)
    return Sheet(header.names, columns, range(1, len(frame) + 1), is_typed=True)


def _convert_polars_series(series: "polars.Series") -> Column:
    def load_objects() -> pd.Series:
        return pd.Series(series.to_list(), dtype=object)

    if series.dtype.is_nested():
        return Column(load_objects)
    if series.dtype.is_integer() and series.null_count():  # NumPy would round these to floats.
        return Column(load_objects, series.to_numpy())
    return Column.from_series(pd.Series(series.to_numpy()))


def read_parquet(path: Path, expected: ExpectedColumns) -> Sheet:
    """Read a Parquet file. Integers stay exact beside nulls."""
    arrow = import_optional("pyarrow", "formats")
    nullable_types = {arrow.int64(): pd.Int64Dtype(), arrow.uint64(): pd.UInt64Dtype()}
    try:
        content = import_optional("pyarrow.parquet", "formats").read_table(path)
        has_nulls = any(c.null_count and c.type in nullable_types for c in content.columns)
        frame = content.to_pandas(types_mapper=nullable_types.get if has_nulls else None)
    except arrow.ArrowException as error:
        raise create_format_error(path, error) from error
    return read_frame(frame, expected)


def read_labeled(path: Path, expected: ExpectedColumns) -> Sheet:
    """Read SPSS or Stata. A labeled value is its label as text, and its code as a number."""
    library = import_optional("pyreadstat", "formats")
    read_file = library.read_dta if path.suffix.lower() == ".dta" else library.read_sav
    try:
        frame, metadata = read_file(str(path))
    except (library.ReadstatError, library.PyreadstatError) as error:
        raise create_format_error(path, error) from error
    sheet = read_frame(frame, expected)
    for name, labels in metadata.variable_value_labels.items():
        index = frame.columns.get_loc(name)
        load_labels = partial(_apply_labels, frame[name], labels)
        sheet.columns[index] = Column(load_labels, sheet.columns[index].values)
    return sheet


def _apply_labels(series: pd.Series, labels: dict[object, str]) -> pd.Series:
    return pd.Series(np.array([labels.get(value, value) for value in series], dtype=object))
