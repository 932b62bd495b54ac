"""The stored format of a map: netCDF with the groups `world` and `trace`."""

import json
from collections.abc import Sequence

import xarray as xr

from traitmap.maps.geometry.traced_map import TracedMap
from traitmap.maps.tracing.space import Axis
from traitmap.maps.tracing.trace import Trace, TraceArrays
from traitmap.results import ResultWarning
from traitmap.storage import (
    FilePath,
    create_format_stamp,
    load_tree,
    read_tree,
    save_tree,
    translate_damage_errors,
)
from traitmap.worlds import (
    MAP_KIND,
    MAP_VERSION,
    world_from_dataset,
    world_to_dataset,
)
from traitmap.worlds.world import World

# The variables of the `trace` group, each with its dimension, in the order of `TraceArrays`.
_DIMENSIONS = {
    "height": "row",
    "stretches": "line",
    "end": "stretch",
    "route": "stretch",
    "behavior": "stretch",
    "steps": "path",
    "choice": "step",
}


def save_map(traced_map: TracedMap, path: FilePath, warnings: Sequence[ResultWarning]) -> None:
    """Write a map, its world and its `warnings` to `path`."""
    trace = traced_map.trace
    arrays = dict(zip(_DIMENSIONS, trace.to_arrays(), strict=True))
    details = {
        "axes": [[axis.name, axis.low, axis.high] for axis in traced_map.axes],
        "resolution": traced_map.resolution,
        "behaviors": trace.behaviors,
    }
    variables = {name: (dimension, arrays[name]) for name, dimension in _DIMENSIONS.items()}
    groups = {
        "trace": xr.Dataset(variables, attrs={"details": json.dumps(details)}),
        "world": world_to_dataset(traced_map.world),
    }
    tree = xr.DataTree.from_dict(groups)
    save_tree(tree, path, kind=MAP_KIND, version=MAP_VERSION, warnings=warnings)


def is_saved_map(path: FilePath) -> bool:
    """Test whether a netCDF file holds a map.

    Args:
        path: The file.

    Returns:
        False if it holds another kind of result.

    Raises:
        InputError: If the file is missing or is not netCDF.
    """
    expected = create_format_stamp(MAP_KIND, MAP_VERSION)["format"]
    return read_tree(path, MAP_KIND).attrs.get("format") == expected


def load_map(path: FilePath) -> tuple[World, Axis, Axis, Trace]:
    """Return the fields of the `TracedMap` in `path`, or raise InputError."""
    tree = load_tree(path, kind=MAP_KIND, version=MAP_VERSION)
    with translate_damage_errors(path, MAP_KIND):
        details = json.loads(tree["trace"].attrs["details"])
        arrays = TraceArrays._make(tree["trace"][name].to_numpy() for name in _DIMENSIONS)
        trace = Trace.from_arrays(arrays, details["resolution"], details["behaviors"])
        x, y = (Axis(name, low, high) for name, low, high in details["axes"])
        return world_from_dataset(tree["world"].to_dataset()), x, y, trace
