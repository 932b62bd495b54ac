"""The checkpoint store: a directory for each job, with one JSON file for each entry."""

import base64
import json
import re
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from traitmap.checkpoints.fingerprint import compute_fingerprint
from traitmap.checkpoints.sources import FileStamps, get_file_stamp
from traitmap.storage import FilePath, check_format_stamp, create_format_stamp, save_json

_FORMAT: dict[str, Any] = {"kind": "checkpoint", "version": 1}
_INPUT_FILES_ENTRY = "input-files"
# An entry, or the temporary file of an interrupted write to one.
_ENTRY_NAME = re.compile(r"(\.[0-9a-f]+-)?(\d+|input-files|training)\.json")
_JOB_DIRECTORY_NAME = re.compile(r"job-[0-9a-f]{24}")
# Version 1 of training stored simulated users and weights outside job directories.
_VERSION_1_TRAINING_PATH = re.compile(
    r"users-[0-9a-f]{32}/\d+\.npz|training-[0-9a-f]{32}\.safetensors"
)


class Checkpoint:
    """The stored entries of one job.

    Args:
        parent: The directory that holds the checkpoints of any number of jobs.
        job: The functions and data that determine the job's results.
        input_files: Files that the job has already read, and that its tasks may not read again.
    """

    def __init__(self, parent: FilePath, *job: Any, input_files: FileStamps | None = None) -> None:
        self.directory = Path(parent, f"job-{compute_fingerprint(*job)[:24]}")
        self._initial_files = input_files or {}
        self._input_files: FileStamps = {}

    def load_entry(self, name: int | str) -> Any:
        """Return the value of the entry `name`.

        Raises:
            KeyError: The entry is missing or damaged.
            InputError: A later version of traitmap wrote the entry.
        """
        path = self.directory / f"{name}.json"
        try:
            content = dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError, RecursionError) as error:
            raise KeyError(name) from error
        if (
            content.get("format") != create_format_stamp(**_FORMAT)["format"]
            or "version" not in content
        ):
            raise KeyError(name)
        check_format_stamp(content, path, **_FORMAT)
        try:
            return _decode_result(content["answer"])
        except (ValueError, LookupError, TypeError, EOFError) as error:
            raise KeyError(name) from error

    def save_entry(self, name: int | str, value: Any) -> None:
        """Store `value` atomically as the entry `name`.

        Raises:
            TypeError: `value` holds more than numbers, text, arrays, lists, tuples and dicts.
        """
        save_json({"answer": _encode_result(value)}, self.directory / f"{name}.json", **_FORMAT)

    def load_results(self, task_count: int) -> dict[int, Any]:
        """Return the stored results by task index, or none if a file that a task read changed."""
        if not self.directory.is_dir():
            return {}
        try:
            input_files = self.load_entry(_INPUT_FILES_ENTRY)
            is_current = all(get_file_stamp(path) == input_files[path] for path in input_files)
        except KeyError:
            input_files = {}
            is_current = not (self.directory / f"{_INPUT_FILES_ENTRY}.json").exists()
        if not is_current:
            _remove_job_directory(self.directory)
            return {}
        self._input_files, results = input_files, {}
        for index in range(task_count):
            with suppress(KeyError):
                results[index] = self.load_entry(index)
        return results

    def save_result(self, index: int, result: Any, input_files: FileStamps) -> None:
        """Store the `result` of the task at `index`, and the `input_files` that it read."""
        # A task may use what an earlier one read and cached, so the files belong to the whole job.
        input_files = input_files | self._initial_files
        if input_files.keys() - self._input_files.keys():
            self._input_files = input_files | self._input_files
            self.save_entry(_INPUT_FILES_ENTRY, self._input_files)
        self.save_entry(index, result)

    def remove_entries(self) -> None:
        """Delete the job's entries, and the directories that this leaves empty."""
        _remove_job_directory(self.directory)
        _remove_empty_directory(self.directory.parent)


def remove_checkpoints(parent: FilePath) -> None:
    """Delete the checkpoints of all jobs in the directory `parent`, and no other file."""
    parent = Path(parent)
    for path in [*parent.glob("job-*"), *parent.glob("users-*/*"), *parent.glob("training-*")]:
        if _JOB_DIRECTORY_NAME.fullmatch(relative_path := path.relative_to(parent).as_posix()):
            _remove_job_directory(path)
        elif _VERSION_1_TRAINING_PATH.fullmatch(relative_path):
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()
    _remove_empty_directory(parent)


def _remove_job_directory(directory: Path) -> None:
    # The list of input files goes last, so that an interruption leaves no result without it.
    for path in sorted(directory.glob("*"), key=lambda path: path.stem == _INPUT_FILES_ENTRY):
        if _ENTRY_NAME.fullmatch(path.name):
            with suppress(OSError):
                path.unlink()
    _remove_empty_directory(directory)


def _remove_empty_directory(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _encode_result(value: Any) -> Any:
    """Convert `value` to JSON data that preserves its types and every bit of its numbers."""
    match value:
        case np.ndarray() | np.generic() if not value.dtype.hasobject:
            np.save(buffer := BytesIO(), value, allow_pickle=False)
            kind = "array" if isinstance(value, np.ndarray) else "scalar"
            return {kind: base64.b64encode(buffer.getvalue()).decode()}
        case None | int() | str():
            return value
        case float():
            return {"float": repr(value)}
        case dict():
            return {"dict": [_encode_result(item) for item in value.items()]}
        case list() | tuple() if type(value) in (list, tuple):
            return {type(value).__name__: [_encode_result(item) for item in value]}
    raise TypeError(f"A checkpoint holds plain data and arrays, not a {type(value).__name__}.")


def _decode_result(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    ((kind, content),) = stored.items()
    if kind in ("array", "scalar"):
        array = np.load(BytesIO(base64.b64decode(content)), allow_pickle=False)
        return array if kind == "array" else array[()]
    if kind == "float":
        return float(content)
    return {"list": list, "tuple": tuple, "dict": dict}[kind](map(_decode_result, content))
