"""The hidden file that lists what traitmap wrote in a directory, with checksums."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from traitmap.storage.files import write_bytes
from traitmap.storage.formats import check_format_stamp, create_format_stamp

MANIFEST_NAME = ".traitmap-outputs.json"

_KIND = "output manifest"
_VERSION = 1
_ENTRY_KEYS = ("sha256", "producer", "exclusive")  # The stored keys of `Entry`'s fields.
_MAX_MANIFEST_BYTES = 20_000_000


class Entry(NamedTuple):
    """The record of one written file."""

    sha256: str
    producer: str
    exclusive: bool  # Only the same producer may replace the file.

    def matches_file(self, path: Path) -> bool:
        """Return whether `path` is a regular file with the recorded content."""
        return path.is_file() and not path.is_symlink() and compute_sha256(path) == self.sha256


def compute_sha256(path: Path) -> str:
    """Return a file's SHA-256 digest in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_manifest(directory: Path) -> dict[str, Entry]:
    """Return the entries of the files in `directory`, by name.

    A missing or damaged manifest has no entries, so it permits no replacement.

    Raises:
        InputError: If a later version of traitmap wrote the manifest.
    """
    path = directory / MANIFEST_NAME
    if not path.is_file() or path.stat().st_size > _MAX_MANIFEST_BYTES:
        return {}
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != create_format_stamp(_KIND, _VERSION)["format"]:
            return {}
        if content["version"] <= _VERSION:
            # Names come from the directory listing, so no entry can refer to a path outside it.
            names = {child.name for child in directory.iterdir()} & content["files"].keys()
            return {
                name: Entry._make(content["files"][name][key] for key in _ENTRY_KEYS)
                for name in names - {MANIFEST_NAME}
            }
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return {}
    check_format_stamp(content, path, _KIND, _VERSION)
    return {}


def write_manifest(directory: Path, entries: Mapping[str, Entry]) -> None:
    """Write the manifest of `directory`."""
    files = {name: dict(zip(_ENTRY_KEYS, entries[name], strict=True)) for name in sorted(entries)}
    # Not `save_json`, whose keys must be valid Unicode: a file's name need not be.
    content = {**create_format_stamp(_KIND, _VERSION), "files": files}
    write_bytes(directory / MANIFEST_NAME, json.dumps(content, indent=1).encode())
