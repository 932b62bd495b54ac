"""Read a saved world, or the world inside a saved result."""

from dataclasses import replace
from functools import partial

import xarray as xr

from traitmap.errors import InputError
from traitmap.storage import FilePath, check_format_stamp, read_tree, translate_damage_errors
from traitmap.worlds.formats.netcdf import KIND, MAP_KIND, MAP_VERSION, VERSION, is_map, read_fields
from traitmap.worlds.validation import has_valid_indices
from traitmap.worlds.world import World


def read_netcdf_world(path: FilePath) -> World:
    """Return the world in the saved world or map at `path`, or raise InputError."""
    tree = read_tree(path, KIND)
    kind, version = (MAP_KIND, MAP_VERSION) if is_map(tree) else (KIND, VERSION)
    check_format_stamp(tree.attrs, path, kind, version)
    with translate_damage_errors(path, KIND):
        return world_from_dataset(tree.children.get("world", tree).to_dataset())


def world_from_dataset(dataset: xr.Dataset) -> World:
    """Restore a stored world.

    Args:
        dataset: The result of `world_to_dataset`.

    Returns:
        The world.

    Raises:
        InputError: If the arrays are inconsistent.
    """
    world = World(**read_fields(dataset))
    if not has_valid_indices(world):
        raise InputError(f"The saved world {world.name!r} is damaged. Save it again.")
    if not (world.program and world.options):
        return world
    from traitmap.worlds.sources.program.building import build_program  # It loads Numba.

    world = replace(
        world, rebuild=partial(build_program, world.program.text, world.name, world.name)
    )
    is_start_set = world.start_state > 0 and world.start.max() == 1
    return world.set(start=world.states[world.start_state]) if is_start_set else world
