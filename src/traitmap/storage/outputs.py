"""Write a set of output files in one transaction, replacing only what traitmap wrote.

A *producer* names one kind of output, such as a fit's report. A directory's manifest stores the
producer and the checksum of each file.
"""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from traitmap.errors import InputError
from traitmap.storage.files import (
    FilePath,
    check_regular_file,
    lock_directory,
    translate_write_errors,
)
from traitmap.storage.inputs import check_not_input, is_input
from traitmap.storage.manifest import (
    MANIFEST_NAME,
    Entry,
    compute_sha256,
    read_manifest,
    write_manifest,
)

_MAX_CONFLICTS_LISTED = 5


def check_outputs(
    directory: FilePath,
    names: Iterable[str],
    *,
    producer: str | None = None,
    force: bool = False,
    result: object = None,
) -> None:
    """Raise InputError unless `stage_outputs` may write `names` in `directory`. Writes nothing."""
    directory = Path(directory)
    with translate_write_errors(directory):
        ancestor = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
        if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
            raise InputError(
                f"Cannot write in {directory}: {ancestor} is not a writable directory. "
                "Choose another path."
            )
        entries = read_manifest(directory)
        conflicts = []
        check_regular_file(directory / MANIFEST_NAME)
        for name in sorted(names):
            path = directory / name
            check_regular_file(path)
            check_not_input(result, path)
            if not force and (reason := _describe_conflict(path, entries.get(name), producer)):
                conflicts.append(f"{path} ({reason})")
    if conflicts:
        listed = ", ".join(conflicts[:_MAX_CONFLICTS_LISTED])
        if (unlisted_count := len(conflicts) - _MAX_CONFLICTS_LISTED) > 0:
            listed += f" and {unlisted_count} more"
        raise InputError(
            f"The output would replace {listed}. Choose another output path, "
            "or overwrite with `force=True`."
        )


def check_output_file(path: FilePath, *, producer: str | None = None, force: bool = False) -> None:
    """Raise InputError unless `stage_file` may write `path`. Writes nothing."""
    target = _follow_symlink(path)
    check_outputs(target.parent, [target.name], producer=producer, force=force)


@contextmanager
def stage_outputs(
    directory: FilePath,
    *,
    producer: str,
    force: bool = False,
    result: object = None,
    exclusive: bool = False,
    stale_suffixes: Collection[str] = (),
) -> Iterator[Path]:
    """Yield a staging directory, whose files all move to `directory` if the block succeeds.

    Args:
        directory: The output directory. It is created if necessary.
        producer: The kind of output.
        force: Also replace files that traitmap did not write, or that were modified since.
        result: The result being written. Its inputs are never replaced or removed.
        exclusive: Let only the same producer replace these files. For data that cannot be
            computed again.
        stale_suffixes: Remove this producer's unmodified earlier files with these suffixes.

    Raises:
        InputError: If a file may not or cannot be replaced. The directory is then unchanged.
    """
    directory = Path(directory)
    check_outputs(directory, [])
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".traitmap-staging-", dir=directory) as temporary:
            staging = Path(temporary)
            try:
                yield staging
            except InputError as error:
                messages = (str(text).replace(staging.name + os.sep, "") for text in error.args)
                raise InputError(*messages) from error
            staged = {
                path.name: Entry(compute_sha256(path), producer, exclusive)
                for path in staging.iterdir()
                if not path.name.startswith(".traitmap")  # A nested transaction's own files.
            }
            with lock_directory(directory):
                check_outputs(directory, staged, producer=producer, force=force, result=result)
                entries = read_manifest(directory)
                stale = {
                    name
                    for name, entry in entries.items()
                    if entry.producer == producer
                    and Path(name).suffix in stale_suffixes
                    and entry.matches_file(directory / name)
                    and not is_input(result, directory / name)
                }
                kept = {name: entry for name, entry in entries.items() if name not in stale}
                write_manifest(staging, kept | staged)
                _commit_files(staging, directory, [*sorted(stale | staged.keys()), MANIFEST_NAME])


@contextmanager
def stage_file(
    path: FilePath, *, producer: str, force: bool = False, result: object = None
) -> Iterator[Path]:
    """Yield a staging path with the name of `path`: `stage_outputs` for a single file."""
    target = _follow_symlink(path)
    check_outputs(target.parent, [target.name], producer=producer, force=force, result=result)
    with stage_outputs(target.parent, producer=producer, force=force, result=result) as staging:
        yield staging / target.name


def _follow_symlink(path: FilePath) -> Path:
    return Path(os.path.realpath(path) if Path(path).is_symlink() else path)


def _describe_conflict(path: Path, entry: Entry | None, producer: str | None) -> str | None:
    if path.is_symlink():
        return "a symbolic link"
    if not path.exists() or path.stat().st_size == 0:
        return None
    if entry is None:
        return "not recorded as traitmap's output"
    if not entry.matches_file(path):
        return "modified since traitmap wrote it"
    if entry.exclusive and entry.producer != producer:
        return f"written by {entry.producer}"
    return None


def _commit_files(staging: Path, directory: Path, names: list[str]) -> None:
    """Replace each name in `directory` by its staged file, or remove it if none is staged."""
    staged_names = {name for name in names if (staging / name).exists()}
    # Outside `staging`, so that the earlier files survive a failed rollback.
    backup = Path(tempfile.mkdtemp(prefix=".traitmap-backup-", dir=directory))
    try:
        for name in names:
            target = directory / name
            with translate_write_errors(target):
                if name in staged_names and target.is_file():
                    shutil.copymode(target, staging / name)
                if os.path.lexists(target):
                    target.replace(backup / name)
                if name in staged_names:
                    (staging / name).replace(target)
    except BaseException:  # Includes KeyboardInterrupt.
        created = {name for name in staged_names if not (staging / name).exists()}
        _roll_back(backup, directory, created)
        raise
    shutil.rmtree(backup, ignore_errors=True)


def _roll_back(backup: Path, directory: Path, created_names: set[str]) -> None:
    backed_up_names = {path.name for path in backup.iterdir()}
    failed_names = []
    for name in sorted(backed_up_names | created_names):
        try:
            if name in backed_up_names:
                (backup / name).replace(directory / name)
            else:
                (directory / name).unlink()
        except OSError:
            failed_names.append(name)
    if failed_names:
        raise InputError(
            f"Writing to {directory} failed, and {', '.join(failed_names)} could not be restored. "
            f"The earlier files are in {backup}."
        )
    backup.rmdir()
