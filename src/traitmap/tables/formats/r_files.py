"""Read a data frame from R's .rds and .rda files. Nothing in them is evaluated."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from traitmap.errors import InputError, import_optional
from traitmap.tables.columns import Sheet
from traitmap.tables.formats.header import ExpectedColumns
from traitmap.tables.formats.typed_sources import create_format_error, read_frame


def read_r_file(path: Path, expected: ExpectedColumns) -> Sheet:
    """Read the file's data frame or, of several, the one that has the expected columns."""
    rdata = import_optional("rdata", "formats")
    try:
        content, encoding = _load_content(rdata, path)
    except FileNotFoundError:
        raise
    except Exception as error:  # The parser raises many types for a damaged file.
        raise create_format_error(path, error) from error
    objects = content if isinstance(content, dict) else {"": content}
    frames = {str(name): x for name, x in objects.items() if isinstance(x, pd.DataFrame)}
    if not frames:
        raise InputError(f"{path} holds no data frame. Save one with saveRDS(frame, file).")
    headers = {name: expected.find_header([list(x.columns)]) for name, x in frames.items()}
    best, *others = sorted(headers, key=lambda name: -headers[name].score[0])
    if others and headers[others[0]].score[0] == headers[best].score[0]:
        expected.validate_header(headers[best])
        raise InputError(
            f"{path} holds several data frames that could be meant, such as {best!r} and "
            f"{others[0]!r}. Save one with saveRDS(frame, file)."
        )
    return replace(read_frame(frames[best].reset_index(drop=True), expected), encoding=encoding)


def _load_content(rdata: Any, path: Path) -> tuple[Any, str | None]:
    """Return the converted objects, and the encoding of unmarked text if it had to be assumed."""
    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": lambda days, _: _convert_seconds(_to_floats(days) * 86400),
        "POSIXct": _convert_times,
        "integer64": _convert_long_integers,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # A class such as tibble falls back to its base class.
        parsed = rdata.parser.parse_file(path)
        warnings.filterwarnings("error", "Exception while decoding")
        try:
            encoding = parsed.extra.encoding or "utf-8"
            return rdata.conversion.convert(parsed, constructors, default_encoding=encoding), None
        except (UserWarning, LookupError):
            content = rdata.conversion.convert(parsed, constructors, default_encoding="latin-1")
            return content, "latin-1"


def _to_floats(values: np.ndarray) -> np.ndarray:
    return np.ma.filled(values.astype(float), np.nan)


def _convert_seconds(seconds: np.ndarray) -> pd.DatetimeIndex:
    # In pandas 2, `to_datetime` returns nanoseconds, which overflow after the year 2262.
    return pd.DatetimeIndex(np.round(seconds * 1000).astype("datetime64[ms]"))


def _convert_times(seconds: np.ndarray, attributes: Mapping[str, Any]) -> pd.DatetimeIndex:
    times = _convert_seconds(_to_floats(seconds)).tz_localize("UTC")
    return times.tz_convert(str(attributes.get("tzone", [""])[0]) or "UTC")


def _convert_long_integers(bits: np.ndarray, _: Mapping[str, Any]) -> Any:
    integers = np.asarray(bits, np.float64).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)
