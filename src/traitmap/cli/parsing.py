"""Parse the text of command-line options."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from traitmap.errors import InputError


def parse_assignment(text: str, option: str, example: str) -> tuple[str, str]:
    """Split `name=value`."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise InputError(f"{option} {text}: write a name and a value, as in {option} {example}.")
    return name, value


def parse_range(text: str, option: str) -> tuple[str, tuple[float, float]]:
    """Parse `name=low:high`."""
    name, bounds = parse_assignment(text, option, "discount=0.4:0.99")
    try:
        low, high = map(float, bounds.split(":"))
    except ValueError:
        raise InputError(f"{option} {text}: write a range, as in {name}=0.4:0.99.") from None
    return name, (low, high)


def parse_scalar(text: str) -> float | bool | str:
    """Return the number or boolean that `text` spells, or else `text`."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return float(text)
    except ValueError:
        return text


def split_items(texts: Sequence[str]) -> list[str]:
    """Return the values given with commas between them, by repeating an option, or both."""
    return [item.strip() for text in texts for item in text.split(",") if item.strip()]


def parse_list(text: str) -> list[Any]:
    """Parse `a,b`, `[a, b]` or a TOML array. Only a TOML array's items may be other than text."""
    if not is_bracketed(text):
        return split_items([text])
    with suppress(ValueError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    return split_items([text[1:-1]])  # The shell has removed the quotes.


def parse_mapping(text: str, option: str) -> dict[str, Any]:
    """Parse a TOML inline table."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        raise InputError(
            f'{option}: {text} is not a TOML inline table. Write it as in "{{a = 0.5, b = 0.5}}".'
        ) from None


def parse_value(text: str) -> Any:
    """Parse a scalar, or a list in brackets. Without brackets, `0,5` could be a decimal comma."""
    if not is_bracketed(text):
        return parse_scalar(text)
    return [parse_scalar(item) if isinstance(item, str) else item for item in parse_list(text)]


def is_bracketed(text: str) -> bool:
    """Return whether `text` is enclosed in square brackets."""
    return text.startswith("[") and text.endswith("]")


def parse_worlds(text: str) -> str | dict[str, str]:
    """Parse one world, or several as `name=world,...`."""
    if "=" not in text or Path(text).exists():
        return text
    example = "easy=a.toml,hard=b.toml"
    return dict(parse_assignment(item, "WORLD", example) for item in split_items([text]))


def parse_settings(texts: Sequence[str], option: str) -> dict[str, Any]:
    """Parse each `name=value`. The value of `start` is a state's name, and stays text."""
    pairs = (parse_assignment(text, option, "confidence=0.7") for text in texts)
    return {name: value if name == "start" else parse_value(value) for name, value in pairs}
