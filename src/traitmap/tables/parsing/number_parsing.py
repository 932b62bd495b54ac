"""Parse numbers with either decimal mark, amounts of money, flags and durations."""

import re
import unicodedata
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from traitmap.tables.columns import MIXED_SEPARATORS, CellError, Column

FLAGS = dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai"], 1.0) | dict.fromkeys(
    ["false", "f", "no", "n", "falsch", "faux"], 0.0
)

_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_CURRENCY = re.compile(r" ?([$€£¥₹₩₽]) ?")
_AMOUNT = re.compile(rf"[+-]?{_CURRENCY.pattern}.+|.+{_CURRENCY.pattern}")
_DURATION = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(-?)(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?|(-?\d+) days?",
    re.ASCII,
)


def parse_by_decimal_mark(text: str) -> dict[str, float]:
    """Return the value of `text` under each decimal mark that fits; empty for a non-number."""
    if not text.isascii() or "$" in text:
        text = unicodedata.normalize("NFKC", text).replace("\u2212", "-").replace("\u2019", "'")
        if _AMOUNT.fullmatch(text):
            text = _CURRENCY.sub("", text, count=1)
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    return {
        mark: float(re.sub(f"[{other} ']", "", text).replace(mark, ".")) / scale
        for mark, other in (".,", ",.")
        if _NUMBER_PATTERNS[mark].fullmatch(text)
    }


def is_number(text: str) -> bool:
    """Return whether `text` is a number under either decimal mark."""
    return bool(parse_by_decimal_mark(text))


def parse_number(text: str) -> float | None:
    """Parse one number or flag, with either decimal mark.

    Args:
        text: The cell's text.

    Returns:
        The value, or None if there is none or it is ambiguous, like 1,234.
    """
    candidates = parse_by_decimal_mark(text.strip())
    if "," in text and len(set(candidates.values())) > 1:
        return None
    return next(iter(candidates.values()), FLAGS.get(text.strip().lower()))


def parse_duration(text: str) -> float | None:
    """Return `1:30`, `0:01:30` or `2 days 01:30:00` in days; None for any other `text`."""
    if not (match := _DURATION.fullmatch(text)):
        return None
    days, sign, hours, minutes, seconds, whole_days = match.groups("0")
    clock_seconds = 3600 * float(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
    return float(days) + float(whole_days) + (-1 if sign == "-" else 1) * clock_seconds / 86400


def find_decimal_marks(texts: Iterable[str]) -> set[str]:
    """Return the decimal marks that `texts` imply: `0,5` implies a comma, `1,234` neither."""
    parsed = map(parse_by_decimal_mark, texts)
    return {mark for candidates in parsed if len(candidates) == 1 for mark in candidates}


def parse_numbers(
    texts: NDArray[np.object_],
    column: Column,
    separator: str | None,
    get_table_marks: Callable[[], set[str]],
) -> NDArray[np.float64]:
    """Return the number in each of a column's distinct texts, or NaN.

    Args:
        texts: The distinct cells.
        column: The column that they come from.
        separator: The file's field separator, or None if the source is not delimited text.
        get_table_marks: Returns the decimal marks in the other columns.

    Raises:
        CellError: The decimal mark of a cell like 1,234 is unknown, or currencies are mixed.
    """
    values = np.full(len(texts), np.nan)
    column_marks: set[str] = set()
    ambiguous = {}
    for index, text in enumerate(texts):
        if text.isascii() and text.isdigit():
            values[index] = float(text)
        elif len(set((candidates := parse_by_decimal_mark(text)).values())) > 1:
            ambiguous[index] = candidates
        elif candidates:
            values[index] = next(iter(candidates.values()))
            column_marks.update(candidates if len(candidates) == 1 else ())
    for index, candidates in ambiguous.items():
        mark = "," if "," in texts[index] else "."
        if (
            mark == "."
            and separator in (None, MIXED_SEPARATORS)
            and texts[index] in column.float_texts
        ):
            marks = {"."}
        elif mark == "." and separator == ",":
            marks = column_marks | {"."}
        else:
            default_mark = "," if separator == ";" else "."
            marks = column_marks or get_table_marks() or {mark} & {default_mark}
        if len(marks) != 1:
            low, high = sorted(candidates.values())
            raise CellError(
                [index], f"may mean {low:g} or {high:g}. Write {low:.4f} or {high:.0f}."
            )
        values[index] = candidates[min(marks)]
    _validate_currency(np.where(np.isnan(values), "", texts))
    return values


def _validate_currency(texts: NDArray[np.object_]) -> None:
    symbols = _CURRENCY.findall("".join(texts))
    if len(set(symbols)) > 1:
        raise CellError(
            [
                i
                for i, text in enumerate(texts)
                if _CURRENCY.search(text) and symbols[0] not in text
            ],
            f"is in another currency than {symbols[0]}. Convert the column to one currency.",
        )
