"""Normalize the text of one cell, and recognize missing values and spreadsheet errors."""

import re
import unicodedata

import numpy as np

# "none" is absent because it is a common name for an action.
MISSING_MARKERS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "null", "<na>", "#n/a", "#null!", ".", "-", "\u2013"}
)
UNCACHED_FORMULA = "#FORMULA!"
"""The text that stands for a formula whose workbook stores no value for it."""

_SPREADSHEET_ERROR = re.compile(
    r"#[^\W\d][\w/¡¿]*[!?]|#[¡¿][\w/]+[!?]|#N/A|#NV|#GETTING_DATA|#{4,}"
)
_INTEGER_WITH_DECIMALS = re.compile(r"(-?(?:0|[1-9]\d*))[.,](?!000$)0+", re.ASCII)
# R writes 100000 as 1e+05, without loss. A spreadsheet's 1.23457E+11 has lost digits.
_EXACT_SCIENTIFIC = re.compile(r"-?\d(?:\.\d{1,3})?e\+(?:0\d|1[0-4])|-?\d(?:\.\d+)?E\+0[0-5]")
_FULL_WIDTH_DIGITS = {0xFF10 + digit: str(digit) for digit in range(10)}
_FLOAT_TYPES = (float, np.floating)
_MIN_INEXACT_INTEGER = 1e15  # Spreadsheets keep 15 significant digits.


def format_cell(cell: object) -> str:
    """Return a cell as text without surrounding whitespace. An integer has no decimals."""
    if isinstance(cell, _FLOAT_TYPES):
        if abs(float(cell)) >= _MIN_INEXACT_INTEGER:
            return np.format_float_scientific(cell, trim="-")
        return "" if np.isnan(cell) else str(cell).removesuffix(".0")
    text = str(cell).strip().rstrip("\0\x1a")
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text).translate(_FULL_WIDTH_DIGITS).strip("\ufeff\u200b ")


def format_texts(texts: list[str]) -> list[str]:
    """Apply `format_cell` to many texts. Most columns need only their whitespace stripped."""
    joined = "".join(texts)
    is_plain = joined.isascii() and "\0" not in joined and "\x1a" not in joined
    return [*map(str.strip if is_plain else format_cell, texts)]


def normalize_name(name: str) -> str:
    """Normalize letter case and spacing, for comparison.

    Args:
        name: A column's name or a label.

    Returns:
        `next_state` for `Next State`.
    """
    return "_".join(name.casefold().replace("_", " ").split())


def is_missing(text: str) -> bool:
    """Test a cell for a missing value.

    Args:
        text: The cell's stripped text.

    Returns:
        Whether it is blank or a marker such as `n/a`.
    """
    return text.lower() in MISSING_MARKERS


def is_missing_quantity(text: str) -> bool:
    """Return whether `text` is a missing number or time, which `None` and `NaT` also mark."""
    return is_missing(text) or text.lower() in ("none", "nat")


def is_spreadsheet_error(text: str) -> bool:
    """Return whether `text` is an error value such as `#DIV/0!`, in any language."""
    return text.startswith("#") and _SPREADSHEET_ERROR.fullmatch(text) is not None


def normalize_label(text: str) -> str:
    """Undo a spreadsheet's formatting of an integer label.

    Args:
        text: The cell's stripped text.

    Returns:
        `12` for `12.0`. `007` and `1,000` are unchanged.
    """
    if text.isalnum():
        return text
    if match := _INTEGER_WITH_DECIMALS.fullmatch(text):
        return match[1]
    return format_cell(float(text)) if _EXACT_SCIENTIFIC.fullmatch(text) else text
