"""The command-line syntax of API parameters whose values are lists or mappings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from traitmap.cli.parsing import parse_assignment, parse_range, parse_scalar, split_items


@dataclass(frozen=True)
class Syntax:
    """How a repeatable option is written.

    Attributes:
        parse: Converts the texts of all occurrences, and the flag for messages, to the API's value.
        usage: The sentence that follows the parameter's description in the help.
    """

    parse: Callable[[Sequence[str], str], Any]
    usage: str


def _parse_optional_ranges(texts: Sequence[str], flag: str) -> dict[str, Any]:
    items = split_items(texts)
    return dict(parse_range(item, flag) if "=" in item else (item, None) for item in items)


def _parse_named_texts(texts: Sequence[str], flag: str) -> dict[str, str]:
    return dict(parse_assignment(text, flag, "name=value") for text in texts)


def _parse_named_scalars(texts: Sequence[str], flag: str) -> dict[str, Any]:
    return {name: parse_scalar(text) for name, text in _parse_named_texts(texts, flag).items()}


def _parse_scalar_or_named_scalars(texts: Sequence[str], flag: str) -> Any:
    items = split_items(texts) if any("=" in text for text in texts) else texts
    if len(items) == 1 and "=" not in items[0]:
        return parse_scalar(items[0])
    return _parse_named_scalars(items, flag)


def _parse_named_lists(texts: Sequence[str], flag: str) -> dict[str, Any]:
    return {
        name: [parse_scalar(item) for item in split_items([text])]
        for name, text in _parse_named_texts(texts, flag).items()
    }


def _parse_ranges_or_lists(texts: Sequence[str], flag: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for text in texts:
        values |= [parse_range(text, flag)] if ":" in text else _parse_named_lists([text], flag)
    return values


TEXTS = Syntax(lambda texts, flag: tuple(texts), "Repeatable.")
NAMES = Syntax(lambda texts, flag: split_items(texts), "Separate several with commas.")
RANGES = Syntax(
    lambda texts, flag: dict(parse_range(text, flag) for text in texts),
    "Write name=low:high. Repeatable.",
)
OPTIONAL_RANGES = Syntax(
    _parse_optional_ranges, "Write name or name=low:high, with commas between."
)
NAMED_TEXTS = Syntax(_parse_named_texts, "Write name=value. Repeatable.")
NAMED_SCALARS = Syntax(_parse_named_scalars, "Write name=number. Repeatable.")
SCALAR_OR_NAMED_SCALARS = Syntax(
    _parse_scalar_or_named_scalars, "Write one number or, repeatable, name=number."
)
NAMED_LISTS = Syntax(_parse_named_lists, "Write name=1,2,4. Repeatable.")
RANGES_OR_LISTS = Syntax(_parse_ranges_or_lists, "Write name=low:high or name=3,5,8. Repeatable.")
