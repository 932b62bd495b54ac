"""Read TOML settings and validate them against a pydantic model."""

from __future__ import annotations

import tomllib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from traitmap.errors import InputError, format_unknown_name
from traitmap.storage.decoding import decode_text
from traitmap.storage.files import FilePath, read_bytes

if TYPE_CHECKING:
    from pydantic import BaseModel

Schema = TypeVar("Schema", bound="BaseModel")

MAX_TOML_BYTES = 20_000_000


def read_toml(path: FilePath, schema: type[Schema]) -> Schema:
    """Read a TOML file into a pydantic model, and report all its problems at once."""
    return validate_settings(parse_toml(read_toml_text(path), path), schema, path)


def read_toml_text(path: FilePath) -> str:
    """Return the text of a TOML file, or raise InputError if it is unreadable or too large."""
    raw = read_bytes(path, MAX_TOML_BYTES + 1)
    if len(raw) > MAX_TOML_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TOML_BYTES:,} bytes. Use a table.")
    return decode_text(raw, str(path))[0]


def parse_toml(text: str, source: FilePath) -> dict[str, Any]:
    """Return the content of `text`, or raise InputError if it is not valid TOML."""
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise InputError(f"{source} nests its brackets too deeply.") from error
    except ValueError as error:
        raise InputError(f"{source} is not valid TOML: {error}.") from error


def validate_settings(
    content: Mapping[str, Any],
    schema: type[Schema],
    source: FilePath,
    get_line: Callable[[tuple[str | int, ...]], int] | None = None,
) -> Schema:
    """Check settings against a pydantic model, and report all their problems at once."""
    from pydantic import ValidationError

    try:
        return schema.model_validate(content)
    except ValidationError as error:
        keys = _list_keys(schema.model_json_schema())
        messages = (
            _format_issue(f"{source}, line {get_line(i['loc'])}" if get_line else source, i, keys)
            for i in error.errors()
        )
        raise InputError(*messages) from error


def _list_keys(json_schema: dict[str, Any]) -> list[str]:
    models = [json_schema, *json_schema.get("$defs", {}).values()]
    return [key for model in models for key in model.get("properties", {})]


def _format_issue(path: FilePath, issue: Mapping[str, Any], keys: list[str]) -> str:
    key_path = " > ".join(
        f"entry {key + 1}" if isinstance(key, int) else key for key in issue["loc"]
    )
    location = f"{path}, {key_path}" if key_path else path
    if issue["type"] == "extra_forbidden":
        name = issue["loc"][-1]
        if name in keys:
            return f"{location}: {name!r} does not belong here. Check the [heading] above it."
        return f"{location}: {format_unknown_name('key', name, keys)}"
    return f"{location}: {issue['msg'].removeprefix('Value error, ').rstrip('.')}."
