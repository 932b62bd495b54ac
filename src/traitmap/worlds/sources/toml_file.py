"""Read a world file, and write a starter for one."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from traitmap.errors import InputError, format_unknown_name
from traitmap.storage import (
    MAX_TOML_BYTES,
    FilePath,
    parse_toml,
    read_toml_text,
    validate_settings,
    write_bytes,
)
from traitmap.worlds.assembly import WorldDetails
from traitmap.worlds.data import Outcome
from traitmap.worlds.formats.toml import WorldFile
from traitmap.worlds.sources.grid import Cell, world_from_grid
from traitmap.worlds.sources.transitions import world_from_transitions
from traitmap.worlds.world import World


def read_toml_world(path: FilePath) -> World:
    """Return the world that the file at `path` describes, or raise InputError with every error."""
    return _build_from_text(read_toml_text(path), str(path), Path(path).stem, Path(path).parent)


def world_from_toml(text: str, *, name: str = "world") -> World:
    """Build a world from the text of a world file. It reads no other file.

    Args:
        text: TOML with `[variables]`, `[[transitions]]` or `[grid]`.
        name: The name of the text in error messages, and of a world that gives none.

    Returns:
        The world.

    Raises:
        InputError: With one argument for each error. With variables, each gives "line N".
    """
    if len(text) > MAX_TOML_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_TOML_BYTES:,} characters.")
    return _build_from_text(text, name, name, None)


def write_starter(
    path: FilePath, *, grid: bool = False, program: bool = False, force: bool = False
) -> Path:
    """Write a small, commented world file to start from.

    Args:
        path: Where to write it. `.toml` is added if it is missing.
        grid: Whether to draw a grid instead of listing transitions.
        program: Whether to describe a program by state variables and rules instead.
        force: Whether to replace an existing file.

    Returns:
        The path that was written.

    Raises:
        InputError: If the file exists and `force` is false, or two kinds are requested.
    """
    if grid and program:
        raise InputError("Give either `grid` or `program`, not both.")
    target = Path(path)
    if target.suffix.lower() != ".toml":
        target = target.parent / f"{target.name}.toml"
    if target.exists() and not force:
        raise InputError(f"{target} exists already. Choose another name.")
    starters = files("traitmap.worlds.sources") / "starters"
    kind = "grid" if grid else "program" if program else "transitions"
    write_bytes(target, (starters / f"{kind}.toml").read_bytes())
    return target


def _build_from_text(text: str, source: str, name: str, directory: Path | None) -> World:
    raw_content = parse_toml(text, source)
    if raw_content.keys() & {"variables", "each_step"}:
        from traitmap.worlds.sources.program.building import build_program  # It loads Numba.

        return build_program(text, source, name)
    content = validate_settings(raw_content, WorldFile, source)
    try:
        return _add_positions(_build_world(content, name, directory), content.positions)
    except InputError as error:
        raise InputError(*(f"{source}: {message}" for message in error.args)) from error


def _build_world(content: WorldFile, name: str, directory: Path | None) -> World:
    details = WorldDetails(
        name=content.name or name,
        description=content.description,
        parameters=content.parameters,
        traits=content.traits,
        horizon=content.horizon,
        agent=content.agent,
        behaviors={behavior: dict(entry) for behavior, entry in content.behaviors.items()},
    )
    source_count = sum(s is not None for s in (content.transitions, content.grid, content.table))
    if source_count > 1 or not (source_count or content.terminal):
        raise InputError('Give exactly one of [[transitions]], [grid] and table = "file.csv".')
    if content.table is not None:
        from traitmap.worlds.sources.table import world_from_table  # It loads pandas.

        if directory is None:
            raise InputError("table names a file, which a text cannot. Save the text beside it.")
        table_path = directory / content.table
        return world_from_table(
            table_path, start=content.start, terminal=content.terminal, **details
        )
    if content.grid is not None:
        if content.start is not None or content.terminal is not None:
            raise InputError("A grid marks its start and terminal cells in its legend. Move them.")
        legend = {symbol: Cell(**dict(cell)) for symbol, cell in content.grid.legend.items()}
        arguments: dict[str, Any] = dict(content.grid) | {"legend": legend}
        return world_from_grid(**arguments, **details)
    if content.start is None:
        raise InputError('There is no start. Add start = "STATE" above the first [heading].')
    entries = content.transitions or ()
    transitions = (
        (entry.state, entry.action, [Outcome(**vars(item)) for item in entry.outcomes])
        for entry in entries
    )
    # World.save writes both keys. A saved world must always open, so its names count as declared.
    is_saved = {"version", "agent"} <= content.model_fields_set
    states = [entry.state for entry in entries if is_saved]
    return world_from_transitions(
        transitions, start=content.start, terminal=content.terminal or (), states=states, **details
    )


def _add_positions(world: World, positions: dict[str, tuple[float, float]]) -> World:
    if not positions:
        return world
    if unknown_states := sorted(positions.keys() - set(world.states)):
        raise InputError(
            *(f"positions: {format_unknown_name('state', s, world.states)}" for s in unknown_states)
        )
    rows = [positions.get(state, (np.nan, np.nan)) for state in world.states]
    return replace(world, positions=np.array(rows))
