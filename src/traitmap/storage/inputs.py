"""Track the files that a call reads, so that its result is never written over them."""

import functools
import os
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import ParamSpec, TypeVar

from traitmap.errors import InputError

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

# One set of absolute paths for each enclosing `collect_inputs` block.
_collectors: ContextVar[tuple[set[str], ...]] = ContextVar("input_collectors", default=())
# Keyed by id and not stored as an attribute, so that paths stay out of pickles and hashes.
_inputs_by_result_id: dict[int, set[str]] = {}

# A longer collection holds data, not paths, and is not worth a system call per item.
_MAX_ARGUMENT_ITEMS = 1000


def record_input(source: object) -> None:
    """Record a path, a tracked result's inputs, or a collection of these, for the current call."""
    if collectors := _collectors.get():
        paths = set(_find_paths(source))
        for collector in collectors:
            collector |= paths


@contextmanager
def collect_inputs() -> Iterator[set[str]]:
    """Yield the paths recorded in the block. Within the block, they are never replaced."""
    paths: set[str] = set()
    token = _collectors.set((*_collectors.get(), paths))
    try:
        yield paths
    finally:
        _collectors.reset(token)


def track_inputs(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Associate a function's result with the files in its arguments and the files that it reads."""

    @functools.wraps(function)
    def call(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
        with collect_inputs() as paths:
            record_input((arguments, keywords))
            result = function(*arguments, **keywords)
        attach_inputs(result, *paths)
        return result

    return call


def attach_inputs(result: object, *sources: object) -> None:
    """Associate `result` with `sources`: paths, tracked results, or collections of these."""
    paths = {path for source in sources for path in _find_paths(source)}
    if not paths:
        return
    with suppress(TypeError):  # A tuple or a number takes no weak reference.
        if id(result) not in _inputs_by_result_id:
            weakref.finalize(result, _inputs_by_result_id.pop, id(result), None)
        _inputs_by_result_id.setdefault(id(result), set()).update(paths)


def is_input(result: object, path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is, under any name, an input of `result` or of the current call."""
    for input_path in _inputs_by_result_id.get(id(result), set()).union(*_collectors.get()):
        with suppress(OSError):
            if Path(input_path).samefile(path):
                return True
    return False


def check_not_input(result: object, path: str | os.PathLike[str]) -> None:
    """Raise InputError if `path` is an input of `result` or of the current call."""
    if is_input(result, path):
        raise InputError(
            f"{path} is an input of this result, and is never replaced. Choose another output path."
        )


def _find_paths(source: object) -> Iterator[str]:
    if isinstance(source, str | os.PathLike):
        if os.path.isfile(source):  # noqa: PTH113 - Path.is_file raises on long text.
            yield os.path.realpath(source)
    elif isinstance(source, Mapping | list | tuple):
        if len(source) <= _MAX_ARGUMENT_ITEMS:
            for item in source.values() if isinstance(source, Mapping) else source:
                yield from _find_paths(item)
    else:
        yield from _inputs_by_result_id.get(id(source), ())
