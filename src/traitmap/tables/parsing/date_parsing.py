"""Parse a column of dates with one field order for all of its cells."""

import re
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.tables.cells import is_missing_quantity
from traitmap.tables.columns import CellError

UTC_OFFSET = re.compile(r":\d\d[\d.,]*\s*(?:[ap]m)?\s*(?:z|utc|gmt|[+-]\d)", re.IGNORECASE)
_REMEDY = "Write dates like 2024-01-31."
# Not calendar.month_name, which depends on the locale.
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_MONTH_INDICES, _WEEKDAY_INDICES = (
    {name[:length]: index for index, name in enumerate(names.split()) for length in (3, 4, 5, 9)}
    for names in (_MONTHS, _WEEKDAYS)
)
_ISO_DATE = r"\d{4}-\d\d(?:-\d\d|$)|\d{8}T"
_CLOCK = re.compile(
    r"t?(?<![\d:])(?P<hour>\d\d?)(?=:|\s*[ap]\.?m\b)"
    r"(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?)?(?!\d)"
    r"\s*(?:(?P<meridiem>[ap])\.?m\b\.?)?"
    r"\s*(?P<zone>z\b|utc|gmt)?\s*(?:(?P<sign>[+-])(?P<offset>\d\d?:?\d\d|\d\d?)(?![\d/.-]))?"
    r"(?:\s*\([a-z ]+\))?"
)
_NUMERIC_DATE = re.compile(r"(\d{1,4}) ?([./-]) ?(\d\d?) ?\2 ?(\d{1,4})\.?", re.ASCII)
_CJK_DATE = re.compile(r"(\d{4})年(\d\d?)月(\d\d?)日")
_TOKEN = re.compile(r"(\d+)(?:st|nd|rd|th)?|([^\W\d]+)")
_NONZERO_OFFSET = re.compile(r":\d\d(?:\.\d+)? ?[+-](?!00:?(?:00)?$)")
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_TEXTS_PER_CHUNK = 100_000
_EPOCH = date(1970, 1, 1).toordinal()


@dataclass(frozen=True)
class _ParsedDate:
    """A cell's days since 1970 under each valid field order, such as "dmy"."""

    days_by_order: dict[str, float]
    date_format: str  # The separator and the fields' kinds. Cells that share it share an order.
    has_clock: bool
    utc_offset: float | None


def parse_dates(texts: NDArray[np.object_]) -> NDArray[np.float64]:
    """Return a column's distinct texts as days since 1970, in UTC where they have an offset.

    Raises:
        CellError: A cell is no date, or the column does not determine its value.
    """
    cells = pd.Series(texts, dtype=object)
    shape_index, shapes = _encode_shapes(texts)
    is_iso = shapes.str.match(_ISO_DATE).to_numpy(bool)[shape_index]
    stamps = pd.to_datetime(cells.where(is_iso), format="ISO8601", errors="coerce", utc=True)
    days = convert_to_days(stamps)
    is_iso = ~np.isnan(days)
    parsed, invalid = {}, []
    for index in np.flatnonzero(~is_iso).tolist():
        if cell := _parse_date(texts[index]):
            parsed[index] = cell
        elif not is_missing_quantity(texts[index]):
            invalid.append(index)
    if invalid:
        raise CellError(invalid, f"is not a date. {_REMEDY}")
    is_local = is_iso & shapes.str.contains(r"[T ]\d\d?:[\d:.]+$").to_numpy(bool)[shape_index]
    is_signed = is_iso & shapes.str.contains(r":\d\d(?:\.\d+)? ?[+-]").to_numpy(bool)[shape_index]
    _validate_offsets(np.flatnonzero(is_local), texts[is_signed], parsed)
    for date_format in dict.fromkeys(cell.date_format for cell in parsed.values()):
        group = {i: cell for i, cell in parsed.items() if cell.date_format == date_format}
        order = _select_order(group, date_format)
        days[list(group)] = [cell.days_by_order[order] for cell in group.values()]
    _validate_conversion(stamps[is_iso], parsed)
    return days


def convert_to_days(stamps: pd.Series) -> NDArray[np.float64]:
    """Return timestamps as days since 1970, in UTC if they have a time zone, or NaN."""
    elapsed = stamps.dt.as_unit("us") - pd.Timestamp(0, tz=stamps.dt.tz).as_unit("us")
    day = pd.Timedelta(days=1).as_unit("us")  # The default of pandas 2, ns, overflows after 2262.
    return (elapsed / day).to_numpy(float, copy=True, na_value=np.nan)


def _encode_shapes(texts: NDArray[np.object_]) -> tuple[NDArray[np.intp], pd.Series]:
    """Factorize `texts` with every digit as 0, so that a pattern is matched once per format."""
    indices: dict[str, int] = {}
    codes = np.empty(len(texts), np.intp)
    for start in range(0, len(texts), _TEXTS_PER_CHUNK):
        chunk = texts[start : start + _TEXTS_PER_CHUNK].tolist()
        shapes = "\0".join(chunk).translate(_DIGITS_TO_ZERO).split("\0")
        if len(shapes) != len(chunk):
            shapes = chunk
        for shape in set(shapes):
            indices.setdefault(shape, len(indices))
        codes[start : start + len(chunk)] = [*map(indices.__getitem__, shapes)]
    return codes, pd.Series(list(indices), dtype=object)


def _parse_date(text: str) -> _ParsedDate | None:
    text = _CJK_DATE.sub(r"\1-\2-\3 ", " ".join(text.lower().split()))
    seconds, utc_offset = 0.0, None
    if clock := _CLOCK.search(text):
        hour = int(clock["hour"])
        if hour > (12 if clock["meridiem"] else 23):
            return None
        if clock["meridiem"]:
            hour = hour % 12 + 12 * (clock["meridiem"] == "p")
        seconds = 3600 * hour + 60 * int(clock["minute"] or 0)
        seconds += float((clock["second"] or "0").replace(",", "."))
        if clock["zone"] or clock["sign"]:
            digits = (clock["offset"] or "0").replace(":", "")
            hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
            utc_offset = (3600 * hours + 60 * minutes) * (-1 if clock["sign"] == "-" else 1)
        text = f"{text[: clock.start()]} {text[clock.end() :]}"
    tokens = [digits or word for digits, word in _TOKEN.findall(text) if word not in ("at", "of")]
    weekdays = {_WEEKDAY_INDICES[token] for token in tokens if token in _WEEKDAY_INDICES}
    fields = [token for token in tokens if token not in _WEEKDAY_INDICES]
    if len(fields) == 2 and fields[0] in _MONTH_INDICES and len(fields[1]) == 4:
        fields.insert(1, "1")
    numeric = _NUMERIC_DATE.search(text)
    if len(fields) != 3 or (all(map(str.isdigit, fields)) and not numeric):
        return None
    separator = numeric[2] if numeric else " "
    days_by_order = {}
    for order in ("dmy", "ymd") if separator == "." else ("dmy", "mdy", "ymd"):
        day = _create_date(*(fields[order.index(field)] for field in "ymd"))
        if day and weekdays <= {day.weekday()}:
            days_by_order[order] = day.toordinal() - _EPOCH + (seconds - (utc_offset or 0)) / 86400
    kinds = "".join("M" if f in _MONTH_INDICES else "Y" if len(f) == 4 else "n" for f in fields)
    if not days_by_order:
        return None
    return _ParsedDate(days_by_order, separator + kinds, clock is not None, utc_offset)


def _create_date(year: str, month: str, day: str) -> date | None:
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    try:
        century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # The POSIX pivot.
        month_number = _MONTH_INDICES[month] + 1 if month in _MONTH_INDICES else int(month)
        return date(century + int(year), month_number, int(day))
    except (ValueError, OverflowError):
        return None


def _select_order(group: dict[int, _ParsedDate], date_format: str) -> str:
    """Return the one field order that fits every cell of a format."""
    orders = {"dmy", "mdy", "ymd"}
    for index, cell in group.items():
        if not (orders := orders & cell.days_by_order.keys()):
            raise CellError([index], f"orders day and month unlike the other dates. {_REMEDY}")
    days = {order: [cell.days_by_order[order] for cell in group.values()] for order in orders}
    # A leading two-digit year is rare except with hyphens. It stays a candidate only where it
    # gives the column a shorter time span than a trailing year does.
    if "ymd" in orders and len(orders) > 1 and date_format[0] != "-":
        spans = {order: np.ptp(values) for order, values in days.items()}
        if spans.pop("ymd") >= min(spans.values()):
            orders.remove("ymd")
    ambiguous = [
        index
        for index, cell in group.items()
        if len({cell.days_by_order[order] for order in orders}) > 1
    ]
    if ambiguous:
        names = [{"d": "day", "m": "month", "y": "year"}[order[0]] for order in sorted(orders)]
        raise CellError(ambiguous, f"may start with the {' or the '.join(names)}. {_REMEDY}")
    return min(orders)


def _validate_offsets(
    local_indices: NDArray[np.intp],
    signed_texts: NDArray[np.object_],
    parsed: dict[int, _ParsedDate],
) -> None:
    """Raise if some times have no UTC offset while others have one that is not zero."""
    local = [i for i, cell in parsed.items() if cell.has_clock and cell.utc_offset is None]
    if (local or len(local_indices)) and (
        any(cell.utc_offset for cell in parsed.values())
        or any(map(_NONZERO_OFFSET.search, signed_texts))
    ):
        problem = "has no UTC offset, unlike other times here. Add its offset."
        raise CellError([*local_indices, *local], problem)


def _validate_conversion(iso_stamps: pd.Series, parsed: dict[int, _ParsedDate]) -> None:
    """Raise if a spreadsheet converted just those dates whose day could pass for a month."""
    unconverted = {i: cell for i, cell in parsed.items() if cell.date_format[1:3] == "nn"}
    if not unconverted:
        return
    day, month = iso_stamps.dt.day, iso_stamps.dt.month
    if (
        (day <= 12).all()
        and (day != month).any()
        and all(len(cell.days_by_order.keys() - {"ymd"}) == 1 for cell in unconverted.values())
    ):
        raise CellError(
            list(unconverted),
            "differs in format from dates whose day and month a spreadsheet may have swapped. "
            "Check them, and give the column one format.",
        )
