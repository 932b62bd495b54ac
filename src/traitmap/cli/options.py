"""The arguments and option groups that several commands share."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import traitmap as tm
from traitmap.cli.parsing import parse_assignment, parse_range, parse_settings
from traitmap.errors import InputError

WorldName = Annotated[
    str, Parameter(help="A built-in name, a .toml, .csv, .xlsx or .nc file, or gymnasium:ID.")
]
WorldNames = Annotated[
    str,
    Parameter(help="A built-in name, a world file or gymnasium:ID. For several: NAME=WORLD,..."),
]
SIMULATOR_NAME = Parameter(
    help="gridworld, gridworld-long, menu, two-level-menu, a .py file of your own, or any world."
)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Settings:
    """What is assumed about the world and its users."""

    set: tuple[str, ...] = ()
    """Set a trait, parameter or option, as name=value or name=[a,b]. Repeatable."""
    agent: str | None = None
    """How users choose. A biased planner is naive, sophisticated or committed."""
    horizon: int | None = None
    """The number of decisions in an episode."""

    def parse_keywords(self, function: Callable[..., Any] | None = None) -> dict[str, Any]:
        """Return the settings by name. They may not shadow a parameter of `function`."""
        keywords = parse_settings(self.set, "--set")
        for name, parameter in (inspect.signature(function).parameters if function else {}).items():
            if name in keywords and parameter.kind != parameter.POSITIONAL_ONLY:
                raise InputError(
                    f"--set {name}: {name} is an argument of this command. See --help."
                )
        given = {"agent": self.agent, "horizon": self.horizon}
        return keywords | {name: value for name, value in given.items() if value is not None}


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PopulationSource:
    """Whose traits a command works on."""

    population: tuple[str, ...] = ()
    """A table, a saved fit or, repeatable, a distribution: discount=0.4:0.99, "name=beta(8, 2)"."""

    def load_population(self, seed: int = 0) -> tm.Population | None:
        """Return the population, if one was given."""
        if not self.population:
            return None
        first, *others = self.population
        if not others and ("=" not in first or Path(first).exists()):
            return tm.planning.as_population(first)
        distributions: dict[str, Any] = dict(
            parse_assignment(text, "--population", "discount=0.4:1") for text in self.population
        )
        return tm.Population.of(seed=seed, **distributions)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Workers:
    """Where a long job runs."""

    workers: int | None = None
    """The number of local processes. By default, a long job uses every core."""
    cluster: str | None = None
    """The address of a Dask scheduler to run on instead."""

    def start_workers(self) -> AbstractContextManager[Any]:
        """Run the jobs of a `with` block there."""
        return tm.parallel.workers(self.workers, cluster=self.cluster)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Axes:
    """Which users a map covers."""

    x: str | None = None
    """The horizontal axis, as name=low:high. By default discount=0.4:0.99."""
    y: str | None = None
    """The vertical axis. By default discount, if that is free, or else confidence=0.4:0.99."""
    resolution: int | None = None
    """The number of intervals in the first grid: 32, or fewer in a very large world."""

    def load_map(self, world: str, settings: Settings) -> tm.BehaviorMap:
        """Map a world. A saved map is returned unchanged, unless axes or settings are given."""
        if self == Axes() and settings == Settings() and is_saved_map(world):
            return tm.BehaviorMap.load(world)
        return tm.behavior_map(world, **self._parse_keywords(settings.parse_keywords()))

    def load_map_with_user(self, world: str, settings: Settings) -> tm.BehaviorMap:
        """Like `load_map`, but a setting of an axis locates a user and leaves the axis in place."""
        keywords = settings.parse_keywords()
        if is_saved_map(world):
            return tm.maps.as_map(self.load_map(world, Settings()), **keywords)
        return tm.behavior_map(tm.load_world(world, **keywords), **self._parse_keywords({}))

    def _parse_keywords(self, fixed: dict[str, Any]) -> dict[str, Any]:
        """Return the keywords of `behavior_map`: both axes in order, the resolution and `fixed`."""
        from traitmap.parameters import get_default_ranges

        given = [
            text and parse_range(text, flag) for text, flag in ((self.x, "--x"), (self.y, "--y"))
        ]
        names = [axis[0] for axis in given if axis]
        for name in names:
            if name in fixed or names.count(name) > 1:
                raise InputError(f"{name} is given twice. It can be one axis, or be set.")
        defaults = list(get_default_ranges([*names, *fixed]).items())
        axes = [axis or defaults.pop(0) for axis in given if axis or defaults]
        return {**dict(axes), "resolution": self.resolution, **fixed}


def is_saved_map(name: str) -> bool:
    """Return whether `name` is a saved map's path. Only a .nc file loads the netCDF libraries."""
    return name.lower().endswith(".nc") and tm.maps.is_saved_map(name)


def load_simulator(name: str | None, source: PopulationSource, settings: Settings) -> Any:
    """Return the simulator `name` with its population and settings, or None if there is no name."""
    keywords = settings.parse_keywords()
    if (population := source.load_population()) is not None:
        keywords["population"] = population
    if name is None and keywords:
        raise InputError(f"There is no simulator to take {', '.join(keywords)}. Name one.")
    return None if name is None else tm.simulators.load_simulator(name, **keywords)
