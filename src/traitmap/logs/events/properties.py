"""Read a state variable from an export's column, or from a key of a JSON column."""

import ast
from functools import partial
from typing import Any

from pydantic_core import from_json

from traitmap.errors import InputError, format_unknown_name
from traitmap.logs.behavior.candidates import StateVariable, parse_variable
from traitmap.logs.ordering import Indices
from traitmap.tables import Table

_INVALID = "<invalid JSON>"
_MAX_LITERAL_LENGTH = 10_000


def read_variable(table: Table, source: str, name: str, variable: StateVariable) -> Indices:
    """Return each event's index into the variable's labels, or -1.

    Args:
        table: The events.
        source: A column, or a JSON column followed by keys, as in `properties.survey.pain`.
        name: The variable's name.
        variable: Its labels.

    Raises:
        InputError: If no event has a value, or one is invalid.
    """
    column, *keys = [source] if source in table else source.split(".")
    if column not in table:
        raise InputError(f"{table.name}: {format_unknown_name('column', column, table.columns)}")
    if keys:
        extracted = table.map_column(column, partial(_extract_value, keys, variable.labels))
        is_invalid = extracted.match_cells(column, _INVALID.__eq__)
        table.refuse(is_invalid, column, "is not a valid JSON object. Correct it.")
        table = extracted
    values = parse_variable(table, column, name, variable)
    if (values < 0).all():
        raise InputError(
            f"{table.name}: no event has a value of {source!r}. Correct that name, or remove "
            f"{name} from variables."
        )
    return values


def _extract_value(keys: list[str], labels: list[str], text: str) -> str:
    if keys[-1] not in text and "\\u" not in text:
        return ""
    try:
        value = from_json(text)
    except ValueError:
        value = _parse_dictionary(text)
    if not isinstance(value, dict):
        return _INVALID
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, bool) and "1" in labels:
        value = int(value)
    return "" if value is None else str(value)


def _parse_dictionary(text: str) -> Any:
    """Parse the literal as which a frame's dictionaries are displayed and saved."""
    try:
        return ast.literal_eval(text) if len(text) <= _MAX_LITERAL_LENGTH else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
