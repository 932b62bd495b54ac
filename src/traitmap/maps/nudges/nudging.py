"""`nudge`, for one user or for a population."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from traitmap.agents.choice_rule import CHOICE_RULE_TRAITS
from traitmap.errors import InputError
from traitmap.maps.mapping import BehaviorMap, MapSource, as_map, split_settings
from traitmap.maps.nudges.population_search import compute_uptake
from traitmap.maps.nudges.target import create_target
from traitmap.maps.nudges.uptake import Uptake
from traitmap.maps.nudges.user_nudge import Nudge, compute_nudge
from traitmap.maps.nudges.user_search import UserSearch
from traitmap.parameters import TRAITS
from traitmap.planning import Population, as_population
from traitmap.storage import track_inputs
from traitmap.worlds import load_world
from traitmap.worlds.world import Floats

_MEDIAN_SAMPLE_SIZE = 10_001


@track_inputs
def nudge(
    world: MapSource,
    /,
    to: str,
    *,
    levers: Mapping[str, tuple[float, float]] | None = None,
    costs: Mapping[str, float] | None = None,
    population: Any = None,
    effect: float | Mapping[str, float] | None = None,
    spread: float | Mapping[str, float] = 0.0,
    seed: int = 0,
    **settings: Any,
) -> Nudge | Uptake:
    """Find the change that leads one user, or a population, to a behavior.

    Args:
        world: A world, its name, its file or its map. The map widens to contain the user.
        to: The target behavior.
        levers: Traits or parameters to move besides the map's axes, each with its range.
        costs: The cost of changing each lever by one unit. An axis costs 1 unless it is named.
        population: Distributions, a table of people, or a fit.
        effect: For a population, the mean shift of an intervention: one value, or one per lever.
        spread: The standard deviation of that shift between users, given in the same way.
        seed: The seed with which users are sampled and simulated.
        settings: The user, the axes, and the world's other settings.

    Returns:
        A `Nudge` for one user, or an `Uptake` for a population. Both plan for intended behaviors,
        and predict their real rates in `real_rates`.

    Raises:
        InputError: If the behavior, a lever, a cost or the population is invalid.
    """
    if population is None:
        if effect is not None or spread:
            raise InputError("`effect` and `spread` need a `population`. Give one, or omit them.")
        behavior_map = as_map(world, **settings)
        target = create_target(behavior_map, str(to), levers, costs, use_default_levers=True)
        return compute_nudge(UserSearch(target.extend_map(target.user)), seed=seed)

    ranges, fixed = split_settings(settings)
    if isinstance(world, BehaviorMap):
        base_world, axis_names = world.world, [axis.name for axis in world.axes]
    else:
        world = base_world = load_world(world)
        axis_names = []
    population = as_population(population, base_world).drop_parameters(fixed)
    if (fitted_world := population.apply_agent(base_world)) is not base_world:
        settings["agent"] = fitted_world.agent
    requested = [*axis_names, *ranges, *(levers or ()), *base_world.parameters]
    population, noise = _separate_noise(population, requested)
    # The map shows the typical user in whatever differs between people besides its axes.
    medians = {
        name: float(np.median(values[:_MEDIAN_SAMPLE_SIZE]))
        for name, values in population.draws.items()
        if name not in ranges
    }
    target = create_target(as_map(world, **settings | medians), str(to), levers, costs)
    return compute_uptake(target, population, noise, effect, spread, seed)


def _separate_noise(
    population: Population, kept_names: Collection[str]
) -> tuple[Population, dict[str, Floats]]:
    """Return the population without noise, except in `kept_names`, and the draws removed."""
    noise = {
        name: population.draws[name]
        for name in CHOICE_RULE_TRAITS
        if name in population.draws and name not in kept_names
    }
    if noise:
        noise_free: dict[str, Any] = {name: TRAITS[name].default for name in noise}
        population = population.replace_draws(population.draws | noise_free)
    return population, noise
