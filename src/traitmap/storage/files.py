"""Read one file, replace one file atomically, and lock a directory."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from traitmap.errors import InputError
from traitmap.storage.inputs import record_input

FilePath = str | os.PathLike[str]

_LOCK_NAME = ".traitmap.lock"
_LOCK_TIMEOUT_SECONDS = 60
_REMEDIES: dict[int | None, str] = {
    **dict.fromkeys(
        (errno.EACCES, errno.EPERM), "Close any program that has it open, or choose another path"
    ),
    errno.ENOSPC: "Free disk space, or choose another path",
}


def read_bytes(path: FilePath, max_bytes: int = -1) -> bytes:
    """Return a file's content, or its first `max_bytes`, and record the file as an input."""
    record_input(path)
    try:
        with Path(path).open("rb") as file:
            return file.read(max_bytes)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def write_bytes(path: FilePath, content: bytes | memoryview) -> None:
    """Write a whole file, or leave the earlier one unchanged."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def replace_atomically(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path`, with its permissions, if the block succeeds."""
    with translate_write_errors(path):
        target = Path(os.path.realpath(path))
        check_regular_file(target)
        temporary_path = target.parent / f".{secrets.token_hex(4)}-{target.name[-50:]}"
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            if target.exists():  # A private file's new content must never be readable by others.
                temporary_path.touch(mode=0o600)
            yield temporary_path
            if target.exists():
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)


@contextmanager
def lock_directory(directory: FilePath) -> Iterator[None]:
    """Exclude other traitmap writers from an existing directory. The lock is not reentrant."""
    from filelock import FileLock, Timeout

    lock_path = Path(directory, _LOCK_NAME)
    try:
        with FileLock(lock_path, timeout=_LOCK_TIMEOUT_SECONDS):
            try:
                yield
            finally:
                # A waiter that locks the unlinked file retries. Windows unlinks it on release.
                with suppress(OSError):
                    lock_path.unlink()
    except Timeout as error:
        raise InputError(
            f"Another process has locked {directory} for {_LOCK_TIMEOUT_SECONDS} s. "
            "Wait for it to finish, or choose another directory."
        ) from error


def check_regular_file(path: Path) -> None:
    """Raise InputError if `path` is a directory, a device or a pipe."""
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file. Choose another name.")


@contextmanager
def translate_write_errors(path: FilePath) -> Iterator[None]:
    """Convert an OSError in the block to an InputError that names `path`."""
    try:
        yield
    except OSError as error:
        remedy = _REMEDIES.get(error.errno, "Choose another path")
        raise InputError(f"Cannot write {path}: {error.strerror or error}. {remedy}.") from error
