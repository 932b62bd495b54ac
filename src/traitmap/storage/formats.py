"""Save and load results as JSON or netCDF, with their kind and version."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from traitmap.errors import InputError
from traitmap.results import ResultWarning
from traitmap.storage.files import FilePath, read_bytes, write_bytes

if TYPE_CHECKING:
    import xarray as xr

FIGURE_FORMATS = ("png", "svg", "pdf")

# HDF5 has no checksum of its own over data, and ignores what follows its end.
_CHECKSUM_PREFIX = b"traitmap crc32 "


def to_json(content: Any, *, indent: int | None = None) -> str:
    """Serialize to strict JSON: arrays become lists, and non-finite numbers become null."""
    from pydantic_core import to_jsonable_python

    # pydantic's encoder rejects the surrogates that stand for undecodable bytes in a file's name.
    builtins = to_jsonable_python(content, inf_nan_mode="null", fallback=_convert_unknown)
    return json.dumps(builtins, indent=indent, allow_nan=False)


def save_json(
    content: Mapping[str, Any],
    path: FilePath,
    *,
    kind: str,
    version: int,
    warnings: Sequence[ResultWarning] = (),
) -> None:
    """Store a mapping as JSON, stamped with its kind, version and warnings."""
    stamp = create_format_stamp(kind, version, warnings)
    write_bytes(path, to_json({**stamp, **content}, indent=1).encode())


def load_json(path: FilePath, *, kind: str, version: int) -> dict[str, Any]:
    """Read what `save_json` stored, in `version` or an earlier one."""
    content = parse_json(read_bytes(path), path, kind)
    check_format_stamp(content, path, kind, version)
    return content


def parse_json(raw: bytes, path: FilePath, kind: str) -> dict[str, Any]:
    """Parse the content of a file that should hold a `kind`, without checking its stamp."""
    try:
        return dict(json.loads(raw))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a saved {kind}: {error}.") from error


def save_tree(
    tree: xr.DataTree,
    path: FilePath,
    *,
    kind: str,
    version: int,
    warnings: Sequence[ResultWarning] = (),
) -> None:
    """Store labeled arrays as netCDF, stamped with their kind, version and warnings."""
    stamped = tree.copy()
    stamped.attrs = {**tree.attrs, **create_format_stamp(kind, version, warnings)}
    content = bytes(stamped.to_netcdf(engine="h5netcdf"))
    write_bytes(path, content + _CHECKSUM_PREFIX + _compute_checksum(content))


def load_tree(path: FilePath, *, kind: str, version: int) -> xr.DataTree:
    """Read what `save_tree` stored, in `version` or an earlier one."""
    tree = read_tree(path, kind)
    check_format_stamp(tree.attrs, path, kind, version)
    return tree


def read_tree(path: FilePath, kind: str) -> xr.DataTree:
    """Read a netCDF file that should hold a `kind`, without checking its stamp."""
    import xarray as xr

    raw = read_bytes(path)
    content, prefix, checksum = raw.rpartition(_CHECKSUM_PREFIX)
    if (
        prefix
        and len(checksum) == len(_compute_checksum(b""))
        and checksum != _compute_checksum(content)
    ):
        raise _create_damage_error(path, kind)
    try:
        return xr.load_datatree(raw, engine="h5netcdf", decode_timedelta=False)
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is not a saved {kind}: it cannot be read as netCDF.") from error


@contextmanager
def translate_damage_errors(path: FilePath, kind: str) -> Iterator[None]:
    """Within the block, a part that is missing or malformed means that the file is damaged."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise _create_damage_error(path, kind) from error


def _create_damage_error(path: FilePath, kind: str) -> InputError:
    return InputError(f"{path} is damaged. Restore a copy, or save the {kind} again.")


def _compute_checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)


def create_format_stamp(
    kind: str, version: int, warnings: Sequence[ResultWarning] = ()
) -> dict[str, Any]:
    """Return the metadata of a stored file. Warnings are JSON text, which every container holds."""
    stamp = {"format": f"traitmap {kind}", "version": version}
    if warnings:
        stamp["warnings"] = to_json([warning.to_dict() for warning in warnings])
    return stamp


def read_warnings(stamp: Mapping[Any, Any]) -> tuple[ResultWarning, ...]:
    """Return the warnings in a stored file's metadata."""
    return tuple(
        ResultWarning(entry["code"], entry["message"], entry["values"])
        for entry in json.loads(stamp.get("warnings", "[]"))
    )


def check_format_stamp(stamp: Mapping[Any, Any], path: FilePath, kind: str, version: int) -> None:
    """Raise InputError for a file of another kind, or of a later version."""
    if stamp.get("format") != create_format_stamp(kind, version)["format"]:
        raise InputError(f"{path} is not a saved {kind}: its format is {stamp.get('format')!r}.")
    if stamp.get("version") not in range(1, version + 1):
        raise InputError(
            f"{path} is a {kind} of version {stamp.get('version')}, and this traitmap reads up to "
            f"version {version}. Upgrade traitmap."
        )


def _convert_unknown(value: Any) -> Any:
    """Convert what pydantic cannot serialize: NumPy and pandas values, and read-only mappings."""
    return dict(value) if isinstance(value, Mapping) else value.tolist()
