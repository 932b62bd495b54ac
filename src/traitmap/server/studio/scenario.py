"""Convert the state of the page to the arguments of the public API."""

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

import traitmap as tm
from traitmap.errors import InputError
from traitmap.server.studio.schemas import Design, Query

_PREVIEW_SIZE = 400


@lru_cache(maxsize=4)
def parse_world(text: str, name: str) -> tm.World:
    """Return the world of `text`. No other file is read."""
    return tm.worlds.world_from_toml(text, name=name)


@dataclass(frozen=True)
class Scenario:
    """The designs and the users of one request."""

    query: Query
    upload_directory: Path

    @cached_property
    def upload(self) -> tm.Population | None:
        """The population in the user's file, if they chose one."""
        if (key := self.query.people.upload) is None:
            return None
        world = parse_world(self.query.design.text, self.query.design.name)
        return tm.planning.as_population(_read_upload(self.upload_directory / key), world)

    @cached_property
    def population(self) -> tm.Population:
        """The traits and parameters that differ between users."""
        if self.upload is not None:
            return self.upload
        return _create_population(tuple(self.query.people.ranges.items()))

    @cached_property
    def preview(self) -> tm.Population:
        """A few equally weighted users."""
        return self.population.sample(min(len(self.population), _PREVIEW_SIZE), stratify=True)

    @property
    def axes(self) -> dict[str, Any]:
        """The range of each axis of the map."""
        axes = {name: (low, high) for name, low, high in self.query.axes}
        if len(axes) != 2:
            raise InputError("Choose two different axes.")
        for name in axes.keys() - {*self.world.trait_specs, *self.world.parameters}:
            raise InputError(f"{name} is not a trait or parameter. Choose another axis.")
        return axes

    @cached_property
    def world(self) -> tm.World:
        """The current design, with the traits that all users share."""
        return self._build_world(self.query.design)

    @cached_property
    def pinned_world(self) -> tm.World | None:
        """The pinned design, for the same users."""
        return self._build_world(self.query.pinned) if self.query.pinned else None

    def select_typical_user(self, world: tm.World) -> tm.World:
        """Return `world` with the median of each trait that varies and is not an axis."""
        draws = self.preview.draws
        return world.set(**{n: np.median(draws[n]) for n in draws if n not in self.axes})

    def _build_world(self, design: Design) -> tm.World:
        world = parse_world(design.text, design.name)
        options = {n: int(x) for n, x in design.values.items() if n in world.options}
        world = self.population.apply_agent(world.set(**design.values | options))
        traits = self.query.people.values
        names = traits.keys() & world.trait_specs.keys() - world.parameters.keys()
        return world.set(**{name: float(traits[name]) for name in names})


@lru_cache(maxsize=4)
def _create_population(ranges: tuple[tuple[str, tuple[float, float]], ...]) -> tm.Population:
    distributions: dict[str, Any] = {n: (a, b) if a != b else a for n, (a, b) in ranges}
    for name in distributions.keys() & {"size", "seed"}:
        raise InputError(f"{name} is not a trait, so it cannot have a range.")
    return tm.Population.of(**distributions) if ranges else tm.Population({})


@lru_cache(maxsize=2)
def _read_upload(directory: Path) -> tm.Population:
    if (path := next(directory.glob("*"), None)) is None:
        raise InputError("The studio was restarted. Load the file of users again, or remove it.")
    try:
        return tm.planning.as_population(path)
    except InputError as error:
        raise InputError(str(error).replace(f"{directory}{os.sep}", "")) from error
