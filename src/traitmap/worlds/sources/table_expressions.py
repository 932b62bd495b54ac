"""Read the probabilities and rewards of a transition table, which are numbers or expressions."""

import contextlib
import difflib
import re

import numpy as np

from traitmap.errors import InputError
from traitmap.parameters import TRAITS
from traitmap.tables import Table, is_missing, normalize_name
from traitmap.worlds.formulas import Formula

REQUIRED_COLUMNS = ("state", "action", "next_state", "probability")
OPTIONAL_COLUMNS = ("reward", "intended", "start", "true_probability")

_NUMERIC_COLUMNS = ("probability", "true_probability", "reward", "start")
_HEADER_PATTERNS = {
    "reward": re.compile(r"reward|payoff|payout|utility|^(r|value|cost|gain|benefit|points)s?$"),
    "intended": re.compile(r"^(is_)?inten(ded|t|tion)(_outcome)?\W*$"),
    "start": re.compile(r"^(is_)?(start|starting|initial)(_state|_prob\w*|_share)?\W*$"),
}
_MAX_SAMPLED_CELLS = 2_000
_NUMBER_WITH_UNIT = re.compile(r"\W*(?:[A-Z]{3} ?)?[+-]?\d[\d.,' ]*(?:[^\W\d]+)?\W*")
_BRACKETED_NUMBER = re.compile(r"\([\d\s.,]+\)")
_DATE = re.compile(r"\d{4}([-/])\d\d?\1\d\d?(?:[ T].*)?|\d\d?([-/])\d\d?\2(?:19|20)\d\d")
_DIGIT_COMMA = re.compile(r"(?<![\w.])\d+,\d+(?![\d.])")
_DECIMAL_POINT = re.compile(r"[+-]?\d*\.\d+%?")
_THOUSANDS = {mark: re.compile(rf"(?<![\w.,])[1-9]\d{{0,2}}[{mark}]\d{{3}}(?!\d)") for mark in ".,"}
# As arguments, two constants in a row are redundant: min(confidence,0,5) means 0.5.
_CONSTANT_PAIR = re.compile(r"[(,]\s*-?\d+,\d+\s*[,)]")


def read_expressions(table: Table, column: str) -> list[float | str]:
    """Read a column as numbers and expressions, with decimal commas converted to points.

    Args:
        table: A transition table.
        column: `probability`, `true_probability` or `reward`.

    Returns:
        One number or expression per row, and "" for a blank.

    Raises:
        InputError: If a cell is ambiguous, or only happens to parse as an expression.
    """
    expressions = table.numbers_or_text(column)
    texts = dict.fromkeys(
        expression for expression in expressions if expression and isinstance(expression, str)
    )
    decimal_comma = bool(texts) and _uses_decimal_commas(table)
    for text in texts:
        if message := _find_error(text, decimal_comma):
            table.refuse(
                np.array([expression == text for expression in expressions]), column, message
            )
    converted: dict[float | str, str] = {text: _convert_decimal_commas(text) for text in texts}
    return [converted.get(expression, expression) for expression in expressions]


def validate_column_names(table: Table) -> list[str]:
    """Check that no other column stands for an optional column that is missing or blank.

    Args:
        table: A transition table.

    Returns:
        Notes for the summary, on missing rewards and on ignored columns that hold numbers.

    Raises:
        InputError: If a column seems to hold `reward`, `intended` or `start` under another name.
    """
    known = {*REQUIRED_COLUMNS, *OPTIONAL_COLUMNS}
    others = [
        column
        for column in table.columns
        if normalize_name(column) not in known and _has_cells(table, column)
    ]
    numeric = [column for column in others if _holds_expressions(table, column)]
    for name in _HEADER_PATTERNS:
        if _has_cells(table, name):
            continue
        candidates = [column for column in others if _resembles_header(column, name)]
        for column in candidates + (numeric if name == "reward" else []):
            fault = "has a blank column" if name in table else "has no column"
            raise InputError(
                f"{table.name} {fault} {name!r}. Is it {column!r}? Rename or remove that column."
            )
    if not _has_cells(table, "reward") and _has_unnamed_expressions(table):
        raise InputError(
            f"{table.name} has no rewards in a column 'reward', but numbers in a column without a "
            "header. Name or remove that column."
        )
    notes = [] if _has_cells(table, "reward") else [f"{table.name} has no rewards, so all are 0."]
    if numeric:
        notes.append(f"Ignored columns of {table.name}: {', '.join(numeric)}.")
    return notes


def _has_cells(table: Table, column: str) -> bool:
    return column in table and bool((table.text(column) != "").any())


def _has_unnamed_expressions(table: Table) -> bool:
    """Return whether a column without a header holds numbers, other than pandas' or R's index."""
    with contextlib.suppress(InputError):
        texts = table.text("")
        is_index = all(map(str.isdecimal, texts)) and texts[0] in ("0", "1")
        is_index = is_index and bool((np.diff(texts.astype(int)) == 1).all())
        return any(texts) and not is_index and _holds_expressions(table, "")
    return False


def _resembles_header(column: str, name: str) -> bool:
    is_close = difflib.get_close_matches(name, [normalize_name(column)], cutoff=0.8)
    return bool(is_close or _HEADER_PATTERNS[name].search(normalize_name(column)))


def _holds_expressions(table: Table, column: str) -> bool:
    texts = [text for text in dict.fromkeys(table.text(column)) if not is_missing(text)]
    sample = texts[:_MAX_SAMPLED_CELLS]
    # Parameter names count for neither side: a column of notes may hold single words too.
    prose_count = sum(not (_is_expression(text) or text.isidentifier()) for text in sample)
    return sum(map(_is_expression, sample)) > prose_count or table.holds_numbers(column)


def _is_expression(text: str) -> bool:
    if _NUMBER_WITH_UNIT.fullmatch(text):
        return True
    try:
        formula = Formula.from_text(_convert_decimal_commas(text))
    except InputError:
        return False
    # "follow-up" and "yes/no" parse as well, but are words.
    return not formula.names.isdisjoint(TRAITS) or not re.fullmatch(r"\w+([-/]\w+)*", text)


def _uses_decimal_commas(table: Table) -> bool:
    """Judge by the cells, and by the separator if no cell has a decimal mark."""
    columns = [column for column in _NUMERIC_COLUMNS if column in table]
    texts = {text for column in columns for text in table.text(column)}
    if any(_convert_decimal_commas(text) != text for text in texts if "," in text):
        return True
    return table.separator == ";" and not any(map(_DECIMAL_POINT.fullmatch, texts))


def _find_error(text: str, decimal_comma: bool) -> str | None:
    if is_missing(text) or text.lower().lstrip("+-") == "inf":
        return "is no finite number. Correct it."
    if _BRACKETED_NUMBER.fullmatch(text):
        return "may be an accountant's negative. Write it with its sign, without brackets."
    if _DATE.fullmatch(text):
        return "is a date, which a spreadsheet may have made of a fraction. Write a decimal number."
    converted = _convert_decimal_commas(text)
    if ";" not in text and _DIGIT_COMMA.search(converted):
        if decimal_comma or _CONSTANT_PAIR.search(converted) or ", " in converted:
            return (
                "is ambiguous: a comma between digits may be a decimal comma or separate "
                "arguments. Write 0.5 for a decimal, and put a space after an argument's comma."
            )
    elif _THOUSANDS[","].search(text) or (decimal_comma and _THOUSANDS["."].search(text)):
        return "is ambiguous: its number may have a thousands separator. Write 1234 or 1.2340."
    return None


def _convert_decimal_commas(text: str) -> str:
    """Convert each comma between digits that cannot separate the arguments of min or max."""

    def convert_number(match: re.Match[str]) -> str:
        is_argument = ";" not in text and _is_argument_list(text[: match.start()])
        return match[0] if is_argument else match[0].replace(",", ".")

    return _DIGIT_COMMA.sub(convert_number, text).replace(";", ", ")


def _is_argument_list(prefix: str) -> bool:
    """Return whether the innermost bracket that `prefix` leaves open belongs to min or max."""
    depth = 0
    for index in reversed(range(len(prefix))):
        depth += (prefix[index] == ")") - (prefix[index] == "(")
        if depth < 0:
            return prefix[:index].rstrip().endswith(("min", "max"))
    return False
