"""The designs of a forecast: each world with each combination of the varied settings."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from traitmap.errors import InputError
from traitmap.planning.populations.loading import as_population
from traitmap.planning.populations.population import Population
from traitmap.storage import FilePath
from traitmap.worlds import World, load_world
from traitmap.worlds.formatting import disambiguate_name

MAX_DESIGN_COUNT = 256

WorldSource = World | FilePath
WorldSources = WorldSource | Sequence[WorldSource] | Mapping[str, WorldSource]


class Design(NamedTuple):
    """A world with the varied `settings` applied, and the traits that still differ by user."""

    name: str
    world: World
    settings: dict[str, Any]
    population: Population


def list_designs(
    sources: WorldSources, population: Any, vary: Any, settings: Mapping[str, Any]
) -> list[Design]:
    """Return the designs, or raise InputError. The arguments are those of `forecast_outcomes`."""
    worlds, values = _load_worlds(sources), _validate_vary(vary, settings)
    if (count := len(worlds) * math.prod(map(len, values.values()))) > MAX_DESIGN_COUNT:
        raise InputError(f"{count:,} designs are over the limit of {MAX_DESIGN_COUNT}. Vary less.")
    users = Population({}) if population is None else as_population(population)
    designs = []
    for label, world in worlds.items():
        draws = as_population(users, world).drop_parameters([*settings, *values])
        base = draws.apply_agent(world)
        for combination in product(*values.values()):
            varied = dict(zip(values, combination, strict=True))
            parts = [label] if len(worlds) > 1 or not varied else []
            parts += [f"{name}={format_value(value)}" for name, value in varied.items()]
            designs.append(Design(", ".join(parts), base.set(**settings, **varied), varied, draws))
    return designs


def format_value(value: Any, digits: int = 10) -> str:
    """Return a setting's value as a user would type it, with at most `digits` digits."""
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return str(value).lower() if isinstance(value, bool) else str(getattr(value, "name", value))


def _load_worlds(sources: WorldSources) -> dict[str, World]:
    if isinstance(sources, Mapping):
        worlds = {str(label): load_world(source) for label, source in sources.items()}
    else:
        is_single = isinstance(sources, str) or not isinstance(sources, Sequence)
        items: list[Any] = [sources] if is_single else list(sources)  # type: ignore[arg-type]
        loaded, worlds = [load_world(item) for item in items], {}
        has_unique_names = len({world.name for world in loaded}) == len(loaded)
        for index, (item, world) in enumerate(zip(items, loaded, strict=True), 1):
            fallback = f"{world.name} {index}" if isinstance(item, World) else str(item)
            worlds[disambiguate_name(world.name if has_unique_names else fallback, worlds)] = world
    if not worlds:
        raise InputError("Give at least one world to forecast.")
    return worlds


def _validate_vary(vary: Any, settings: Mapping[str, Any]) -> dict[str, list[Any]]:
    if not isinstance(vary, Mapping | None):
        raise InputError("`vary` must map each setting's name to a list of values.")
    values = {}
    for name, requested in (vary or {}).items():
        if name in settings:
            raise InputError(f"{name} is both set and in `vary`. Give it once.")
        items = np.ravel(np.array(requested, object))
        values[name] = list(
            dict.fromkeys(x.item() if isinstance(x, np.generic) else x for x in items)
        )
        if not values[name]:
            raise InputError(f"Give at least one value of {name} in `vary`.")
    return values
