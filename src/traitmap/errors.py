"""The exceptions that traitmap raises, and the phrases that their messages have in common.

A message names a Python parameter in backticks, alone or with a value: `horizon`, `force=True`.
The command line translates these to its flags.
"""

import difflib
import importlib
from collections.abc import Iterable
from itertools import islice
from types import ModuleType

_MAX_LISTED_PROBLEMS = 20
_MAX_LISTED_NAMES = 12
_MAX_NAMES_SEARCHED = 20_000


class TraitmapError(Exception):
    """The base of every error that traitmap raises on purpose."""


class InputError(TraitmapError, ValueError):
    """One or more problems in the user's input, each with its location and a remedy."""

    def __str__(self) -> str:
        if len(self.args) == 1:
            return str(self.args[0])
        lines = [f"  - {problem}" for problem in self.args[:_MAX_LISTED_PROBLEMS]]
        if len(self.args) > _MAX_LISTED_PROBLEMS:
            lines.append(f"  ... and {len(self.args) - _MAX_LISTED_PROBLEMS} more")
        return "\n".join([f"{len(self.args)} problems:", *lines])


class ConvergenceError(TraitmapError, ArithmeticError):
    """A numerical method stopped before it reached the accuracy that it promises."""


def format_unknown_name(kind: str, name: object, valid: Iterable[object]) -> str:
    """Return a message that `name` is an unknown `kind`, with the closest or all `valid` names."""
    names = {str(known).casefold(): str(known) for known in islice(valid, _MAX_NAMES_SEARCHED)}
    message = f"Unknown {kind} {str(name)!r}."
    if nearest := difflib.get_close_matches(str(name).casefold(), names, n=1):
        return f"{message} Did you mean {names[nearest[0]]!r}?"
    if not names:
        return f"{message} There are none to choose from."
    more = ", ..." if len(names) > _MAX_LISTED_NAMES else "."
    return f"{message} Choose from: {', '.join(islice(names.values(), _MAX_LISTED_NAMES))}{more}"


def import_optional(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {module}, which comes with the {extra!r} extra. "
            f'Install traitmap again with it: pip install ".[{extra}]" in its checkout, or '
            f'pip install "traitmap[{extra}] @ git+URL" with the URL of its repository.'
        ) from error
