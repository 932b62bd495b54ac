"""Compile a function with Numba, and cache it on disk if there is anywhere to write."""

import contextlib
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event

from traitmap.progress import show_notice


class _CompilationListener(event.Listener):
    """Explains the delay when this process first misses the cache of one of `kernels`."""

    def __init__(self) -> None:
        self.kernels: set[Any] = set()
        self.has_notified = False

    def on_start(self, compilation: Any) -> None:
        if not self.has_notified and compilation.data["dispatcher"] in self.kernels:
            self.has_notified = True
            show_notice("Compiling numerical kernels on first use. This can take a minute.")

    def on_end(self, compilation: Any) -> None:
        pass


_listener = _CompilationListener()
event.register("numba:compile", _listener)


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like `njit(cache=True)`, which fails on import if the install and the home are read-only."""

    def compile_function(function: Callable[..., Any]) -> Any:
        dispatcher = njit(**options)(function)
        _listener.kernels.add(dispatcher)
        with contextlib.suppress(RuntimeError):
            dispatcher.enable_caching()
        return dispatcher

    return compile_function
