"""The decorators that compile the kernels, with as little work in LLVM as possible."""

import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from numba import njit, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from traitmap.compiling import compile_kernel

# Kernels allocate nothing, so reference counting is disabled.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


class _LinkOnlyLibrary(JITCodeLibrary):
    """Code that is optimized and translated only as part of the entry point that calls it.

    Numba would do both again at every level of the call tree.
    """

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LinkOnlyCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__name__)
        return super().compile_extra(function)


def _compile_internal(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator for functions that only kernels call."""

    def compile_function(function: Callable[..., Any]) -> Any:
        decorate = njit(
            pipeline_class=_LinkOnlyCompiler,
            no_cpython_wrapper=True,
            no_rewrites=True,
            **_OPTIONS | options,
        )
        dispatcher: Any = decorate(function)
        # Numba would otherwise compile it again for each constant that it is called with.
        resolve = dispatcher.get_call_template
        dispatcher.get_call_template = lambda arguments, keywords: resolve(
            tuple(map(types.unliteral, arguments)), keywords
        )
        return dispatcher

    return compile_function


compile_subroutine = _compile_internal()
compile_inline = _compile_internal(forceinline=True)
compile_reduction = _compile_internal(fastmath={"reassoc", "contract"})


def compile_entry_point(function: Callable[..., Any]) -> Any:
    """Compile and cache `function`, keyed by the sources of its package and of this one.

    Numba checks only the file of `function`, and not those of its callees.
    """
    directories = frozenset(Path(file).parent for file in (__file__, function.__code__.co_filename))
    function.__qualname__ += f"_{_hash_sources(directories):08x}"
    return compile_kernel(**_OPTIONS)(function)


@functools.cache
def _hash_sources(directories: frozenset[Path]) -> int:
    files = sorted(file for directory in directories for file in directory.glob("*.py"))
    return zlib.crc32(b"".join(file.read_bytes() for file in files))
