"""Tell user code from installed libraries, and track the data files that user code reads."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

_LIBRARY_PREFIXES = (
    "<frozen ",
    sysconfig.get_path("stdlib") + os.sep,
    str(Path(__file__).parents[1]) + os.sep,
)
_CODE_SUFFIXES = (".py", ".pyc", ".nbi", ".nbc")
_SYSTEM_PREFIXES = ("/proc/", "/sys/", "/dev/")

# The size and modification time of each file by absolute path, or None if it does not exist.
FileStamps = dict[str, list[int] | None]

_opened_files: ContextVar[tuple[FileStamps, set[str]]] = ContextVar("opened_files")


def is_library_path(path: str) -> bool:
    """Return whether `path` belongs to Python, traitmap or an installed package."""
    return path.startswith(_LIBRARY_PREFIXES) or "site-packages" in path or "dist-packages" in path


def is_library_module(module: ModuleType) -> bool:
    """Return whether `module` belongs to Python, traitmap or an installed package."""
    namespace = vars(module)
    path = namespace.get("__file__") or next(iter(namespace.get("__path__", ())), None)
    if path is None:
        return module.__name__.partition(".")[0] in sys.stdlib_module_names
    return is_library_path(path)


def find_user_modules() -> dict[str, str]:
    """Return the source path of each imported module that is neither a library nor the script."""
    paths = {
        name: vars(module).get("__file__")
        for name, module in sys.modules.copy().items()
        if type(module) is ModuleType and name not in ("__main__", "__mp_main__")
    }
    return {
        name: path
        for name, path in paths.items()
        if path and path.endswith(".py") and not is_library_path(path)
    }


def hash_source_file(path: str | Path) -> str | None:
    """Return the SHA-256 of a source file with normalized line ends, or None if unreadable."""
    try:
        return hashlib.sha256(Path(path).read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    except OSError:
        return None


@cache
def hash_library(name: str) -> str:
    """Return a hash that changes when other code is installed as the top-level package `name`."""
    if name in sys.stdlib_module_names:
        return str(sys.version_info[:2])
    content = None
    if name != "traitmap":  # The RECORD of an editable install does not list the source.
        with suppress(metadata.PackageNotFoundError, ValueError):
            content = metadata.distribution(name).read_text("RECORD")
    if content is None:
        module = sys.modules.get(name)
        directories = getattr(module, "__path__", ())
        paths = sorted(path for directory in directories for path in Path(directory).rglob("*.py"))
        paths = paths or [Path(getattr(module, "__file__", None) or "")]
        content = str([hash_source_file(path) for path in paths])
    return hashlib.sha256(content.encode()).hexdigest()


def get_file_stamp(path: str) -> list[int] | None:
    """Return the size and modification time of a file, or None if it does not exist."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns]


@contextmanager
def track_input_files() -> Iterator[FileStamps]:
    """Yield a dictionary that receives the data files that the block reads and does not write."""
    _install_audit_hook()
    input_files: FileStamps = {}
    token = _opened_files.set((input_files, set()))
    try:
        yield input_files
    finally:
        _opened_files.reset(token)


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_record_open_event)


def _record_open_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (opened := _opened_files.get(None)) is None:
        return
    (input_files, output_files), (file, _, flags) = opened, arguments
    if isinstance(file, int):
        return
    path = str(Path(os.fsdecode(file)).absolute())
    if path.endswith(_CODE_SUFFIXES) or path.startswith(_SYSTEM_PREFIXES) or is_library_path(path):
        return
    if flags & (os.O_WRONLY | os.O_RDWR):
        output_files.add(path)
        input_files.pop(path, None)
    elif path not in output_files and path not in input_files:
        input_files[path] = get_file_stamp(path)
