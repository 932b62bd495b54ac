"""Find a world by its name or path, and list the built-in worlds."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from traitmap.errors import InputError, format_unknown_name
from traitmap.results import Overview, Result
from traitmap.storage import FilePath, record_input, track_inputs
from traitmap.worlds.built_in import BUILT_IN
from traitmap.worlds.world import World

if TYPE_CHECKING:
    from gymnasium import Env


def load_world(source: FilePath | World | Env, /, **settings: Any) -> World:
    """Load a world.

    Args:
        source: A built-in name, a TOML file, a transition table, a saved world or map,
            `gymnasium:ID`, a Gymnasium environment, or a `World`, which passes through.
        settings: Traits, parameters, options, `agent`, `horizon` or `start`; see `World.set`.

    Returns:
        The world with these settings.

    Raises:
        InputError: If the source is unknown, unreadable or invalid, or a setting is invalid.
    """
    if isinstance(source, World) and not settings:  # Every solve starts here.
        record_input(source)
        return source
    return _load_with_settings(source, settings)


@dataclass(frozen=True, eq=False, repr=False)
class Catalog(Result):
    """The built-in worlds."""

    worlds: tuple[World, ...]

    def _build_overview(self) -> Overview:
        answer = (
            f"There are {len(self.worlds)} built-in worlds. Give one's name to any command that "
            "takes a world, as in `traitmap map exercise`."
        )
        return Overview(answer, self._format_summary().splitlines())

    def _format_summary(self) -> str:
        width = max(len(world.name) for world in self.worlds)
        return "\n".join(f"{world.name:{width}}  {world.description}" for world in self.worlds)

    def _build_dict(self) -> dict[str, Any]:
        return {"worlds": {world.name: world.to_dict() for world in self.worlds}}


def list_worlds() -> Catalog:
    """List the built-in worlds.

    Returns:
        Every built-in world, with its default settings.
    """
    return Catalog(tuple(build() for build in BUILT_IN.values()))


@track_inputs
def _load_with_settings(source: Any, settings: dict[str, Any]) -> World:
    if isinstance(source, World):
        return source.set(**settings)
    if hasattr(source, "unwrapped"):
        from traitmap.worlds.sources.environment import world_from_gymnasium

        return world_from_gymnasium(source).set(**settings)
    return _read_source(str(source)).set(**settings)


def _read_source(name: str) -> World:
    # Each reader is imported on demand, since it loads pandas, xarray or SciPy.
    if name in BUILT_IN:
        return BUILT_IN[name]()
    if name.lower().startswith("gymnasium:"):
        from traitmap.worlds.sources.environment import world_from_gymnasium

        return world_from_gymnasium(name.partition(":")[2])
    suffix = Path(name).suffix.lower()
    if suffix == ".toml":
        from traitmap.worlds.sources.toml_file import read_toml_world

        return read_toml_world(name)
    if suffix == ".nc":
        from traitmap.worlds.sources.netcdf_file import read_netcdf_world

        return read_netcdf_world(name)
    if suffix:
        from traitmap.worlds.sources.table import world_from_table

        return world_from_table(name, name=Path(name).stem)
    raise InputError(
        f"{format_unknown_name('world', name, BUILT_IN)} A file must end in .toml, .csv or .xlsx."
    )
