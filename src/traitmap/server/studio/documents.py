"""The world files that the page may open and save: the .toml files of one directory."""

import hashlib
import re
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import Any

import traitmap as tm
from traitmap.errors import InputError, format_unknown_name
from traitmap.server.studio.schemas import MAX_TEXT_LENGTH
from traitmap.storage import FilePath, read_bytes, write_bytes
from traitmap.storage.decoding import decode_text

_STARTER = "starter"
_DEFAULT_EXAMPLE = "exercise"
_FILE_NAME = re.compile(r'[^\x00-\x1f/\\:*?"<>|]{1,200}\.toml', re.IGNORECASE)

Document = dict[str, Any]  # Its `name`, its `text`, and the `revision` of its file or None.


class SaveConflictError(Exception):
    """The file is not the one that the page last read. The argument is its current revision."""


class Workspace:
    """The directory of the file `world`, or else the working directory."""

    def __init__(self, world: FilePath | None) -> None:
        self._source = _DEFAULT_EXAMPLE if world is None else str(world)
        path = Path(self._source)
        self._is_editable = path.suffix.lower() == ".toml"
        self.directory = path.resolve().parent if self._is_editable else Path.cwd()
        self.initial_document = (
            self._read_path(path.resolve()) if self._is_editable else _convert_world(self._source)
        )

    def describe(self) -> dict[str, Any]:
        """Return what the page needs at its start."""
        return {
            "directory": str(self.directory),
            "source": self._source,
            "document": self.initial_document,
        }

    def list_files(self) -> list[str]:
        """Return the names of the files that `open_file` accepts."""
        paths = (path for path in self.directory.iterdir() if _FILE_NAME.fullmatch(path.name))
        return sorted(path.name for path in paths if path.is_file() and not path.is_symlink())

    def open_file(self, name: str) -> Document:
        """Return the file `name`, or raise InputError."""
        return self._read_path(self._resolve_name(name))

    def save_file(self, name: str, text: str, revision: str | None) -> Document:
        """Write the file `name`, or raise SaveConflictError if it exists in another `revision`."""
        path, content = self._resolve_name(name), text.encode(errors="replace")
        if path.exists() and (current := _compute_revision(read_bytes(path))) != revision:
            raise SaveConflictError(current)
        write_bytes(path, content)
        return {"name": name, "text": text, "revision": _compute_revision(content)}

    def _resolve_name(self, name: str) -> Path:
        if not _FILE_NAME.fullmatch(name):
            raise InputError(f"{name!r} must be a file name that ends in .toml, with no directory.")
        path = self.directory / name
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise InputError(f"{name} is a link or not a regular file. Choose another name.")
        return path

    def _read_path(self, path: Path) -> Document:
        content = read_bytes(path, MAX_TEXT_LENGTH + 1)
        return decode_document(path.name, content) | {"revision": _compute_revision(content)}


def decode_document(name: str, content: bytes) -> Document:
    """Return a document that has no file in the workspace, or raise InputError."""
    if len(content) > MAX_TEXT_LENGTH:
        raise InputError(f"{name} is over the studio's limit of {MAX_TEXT_LENGTH:,} bytes.")
    text = decode_text(content, name)[0] if content else ""
    return {"name": name, "text": re.sub(r"\r\n?", "\n", text), "revision": None}


def open_example(name: str) -> Document:
    """Return a built-in world or the starter, or raise InputError."""
    if name == _STARTER:
        starter = files("traitmap.worlds.sources") / "starters" / "program.toml"
        return decode_document("my-program.toml", starter.read_bytes())
    if name not in tm.worlds.BUILT_IN:
        raise InputError(format_unknown_name("example", name, [_STARTER, *tm.worlds.BUILT_IN]))
    return _convert_world(name)


def _convert_world(source: str) -> Document:
    """Return a copy of any world as TOML. A built-in program keeps its comments."""
    name = re.sub(r"[^\w-]", "-", Path(source).stem) + ".toml"
    program = files("traitmap.worlds.built_in.programs") / name
    if source in tm.worlds.BUILT_IN and program.is_file():
        return decode_document(name, program.read_bytes())
    with tempfile.TemporaryDirectory() as directory:
        tm.load_world(source).save(path := Path(directory, name))
        return decode_document(name, path.read_bytes())


def _compute_revision(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
