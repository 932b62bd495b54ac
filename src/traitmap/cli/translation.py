"""Rewrite the Python parameters that a library message names as the running command's flags."""

import ast
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from traitmap.errors import TraitmapError

_PARAMETER_REFERENCE = re.compile(r"`(\w+(?:=[^`\n]+)?)`")

# The running command's flag for each Python parameter.
_flags: ContextVar[Mapping[str, str]] = ContextVar("flags")


@contextmanager
def use_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """Translate to `flags` within the block, including the message of an error that leaves it."""
    token = _flags.set(flags)
    try:
        yield
    except TraitmapError as error:
        error.args = tuple(translate_message(str(problem)) for problem in error.args)
        raise
    finally:
        _flags.reset(token)


def translate_message(message: str) -> str:
    """Replace each `name` or `name=value` in backticks for which the command has a spelling."""
    return _PARAMETER_REFERENCE.sub(
        lambda match: _translate_reference(match[1]) or match[0], message
    )


def _translate_reference(reference: str) -> str | None:
    if "=" not in reference:
        return _flags.get({}).get(reference)
    try:
        call = ast.parse(f"call({reference})", mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        return None
    if not isinstance(call, ast.Call):
        return None
    options = [_format_option(str(keyword.arg), keyword.value) for keyword in call.keywords]
    return " ".join(options) if all(options) else None


def _format_option(name: str, value: ast.expr) -> str:
    """Return the options that give the keyword argument `name=value`, or "" if there are none."""
    flags = _flags.get({})
    if name not in flags:
        flag = flags.get("x") if isinstance(value, ast.Tuple) else flags.get("set")
        text = f"[{_format_value(value)}]" if isinstance(value, ast.List) else _format_value(value)
        return f"{flag} {shlex.quote(f'{name}={text}')}" if flag else ""
    match value:
        case ast.Constant(value=True):
            return flags[name]
        case ast.Dict(keys=keys, values=values):
            pairs = zip(keys, values, strict=True)
            texts = [f"{_format_value(key)}={_format_value(item)}" for key, item in pairs if key]
        case _:
            texts = [_format_value(value)]
    return " ".join(f"{flags[name]} {shlex.quote(text)}" for text in texts)


def _format_value(value: ast.expr) -> str:
    match value:
        case ast.Constant(value=str(text)):
            return text
        case ast.Call(func=ast.Name(id="float"), args=[argument]):
            return _format_value(argument)
        case ast.Tuple(elts=[low, high]):
            return f"{_format_value(low)}:{_format_value(high)}"
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return ",".join(map(_format_value, items))
    return ast.unparse(value)
