"""The task of a fit or a design: one world, or several by name."""

from collections.abc import Mapping
from typing import Any

from traitmap.errors import InputError
from traitmap.storage import FilePath
from traitmap.worlds import World, load_world

WorldSources = FilePath | World | Mapping[str, FilePath | World]
WorldSet = World | dict[str, World]


def load_worlds(sources: WorldSources, settings: Mapping[str, Any]) -> WorldSet:
    """Load the worlds. A parameter or option in `settings` is set in those that have it."""
    if not isinstance(sources, Mapping):
        return load_world(sources, **settings)
    if not sources:
        raise InputError("Give at least one world.")
    worlds = {str(name): load_world(source) for name, source in sources.items()}
    declared = {name: {*world.parameters, *world.options} for name, world in worlds.items()}
    all_declared = set().union(*declared.values())
    for name, world in worlds.items():
        undeclared = all_declared - declared[name]
        worlds[name] = world.set(**{key: x for key, x in settings.items() if key not in undeclared})
    return worlds


def get_first_world(worlds: WorldSet) -> World:
    """Return the world that represents all of them in summaries and maps."""
    return worlds if isinstance(worlds, World) else next(iter(worlds.values()))


def list_other_world_notes(worlds: WorldSet) -> list[str]:
    """Return the notes of all worlds but the first, whose assumptions include its own."""
    others = [] if isinstance(worlds, World) else list(worlds.items())[1:]
    return [f"{name}: {note}" for name, world in others for note in world.notes]
