"""A cohort: users with known traits, who act under interventions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from traitmap.agents import Rollouts, get_agent, roll_out
from traitmap.coaching.menu import list_shifted_parameters
from traitmap.coaching.simulation.behaviors import classify_rollouts, get_step_limit
from traitmap.errors import InputError
from traitmap.parameters import get_default_ranges
from traitmap.planning import Intervention, Population, as_population, classify, find_shift_bounds
from traitmap.worlds import World
from traitmap.worlds.world import Floats, Indices, ParameterValues

_ALL_USERS = slice(None)


def load_population(
    source: Any, world: World, settings: Mapping[str, Any], default_size: int, seed: int
) -> Population:
    """Return the population `source`, by default the traits' default ranges, less `settings`."""
    if source is None:
        return Population.of(default_size, seed=seed, **get_default_ranges(settings))
    return as_population(source, world).drop_parameters(settings)


class Cohort:
    """Users in a world, and the interventions that they can be offered.

    Attributes:
        parameter_values: Every trait and parameter, with one value per user.
        is_noisy: Whether behavior must be simulated, because a user may deviate from their plan.
        behaviors: The name of each behavior code. It grows as new behaviors occur.

    Raises:
        InputError: If the world's agent is no planner, or `menu` shifts a trait that has no value.
    """

    def __init__(self, world: World, menu: Sequence[Intervention], users: Population) -> None:
        if not get_agent(world.agent).is_planner:
            raise InputError(
                f"Coaching models episodes as independent, but the agent {world.agent_name!r} "
                'learns across them. Use a planner, such as `agent="naive"`.'
            )
        self.world, self.menu, self.size = world, menu, len(users)
        self.behaviors: list[str] = []
        values = world.resolve_parameters(**users.draws)
        shifted_names = list_shifted_parameters(menu)
        for name in shifted_names:
            if name not in values:
                raise InputError(f"{world.name} has no {name} to shift. Set it, or give its range.")
        shifts_lapse = "lapse" in shifted_names and "lapse" in world.trait_specs
        can_lapse = shifts_lapse or world.select_traits(values)["lapse"].any()
        self.is_noisy = bool(can_lapse or np.isfinite(values["rationality"]).any())
        if "confidence" in values:  # A shift of confidence must not change ability.
            values.setdefault("ability", values["confidence"])
        self.parameter_values = {name: np.broadcast_to(x, self.size) for name, x in values.items()}
        world.evaluate_formulas(self.parameter_values)
        self._shift_bounds = {
            name: find_shift_bounds(world, self.parameter_values, name) for name in shifted_names
        }

    def select_users(self, user_indices: Any) -> dict[str, Floats]:
        """Return the parameter values of the users at `user_indices`."""
        return {name: values[user_indices] for name, values in self.parameter_values.items()}

    def shift_parameter(self, name: str, shifts: Floats, user_indices: Any = _ALL_USERS) -> Floats:
        """Return the users' values of `name` after `shifts`, whose last axis is the users'."""
        spec, values = self.world.get_parameter_spec(name), self.parameter_values[name]
        return spec.apply_shift(values[user_indices], shifts, self._shift_bounds[name])

    def apply_interventions(
        self,
        intervention_indices: ArrayLike,
        z_scores: Floats,
        user_indices: Any = _ALL_USERS,
        *,
        multiple: float = 1.0,
    ) -> ParameterValues:
        """Return the users' parameter values under one intervention and one normal draw each."""
        values = self.select_users(user_indices)
        for index, item in enumerate(self.menu):
            if name := item.shifts:
                scaled = replace(item, mean=multiple * item.mean, spread=multiple * item.spread)
                shifted = scaled.apply(values[name], z_scores, self._shift_bounds[name])
                values[name] = np.where(intervention_indices == index, shifted, values[name])
        return values

    def apply_changes(
        self, drift: float, trends: Mapping[str, float], rng: np.random.Generator
    ) -> Cohort:
        """Return the cohort after permanent changes.

        Args:
            drift: The standard deviation of a random change in each parameter that is shifted.
            trends: A change for all users, by trait. Traits without a value are skipped.
            rng: The source of randomness.
        """
        values = dict(self.parameter_values)
        for name in self._shift_bounds:
            values[name] = self.shift_parameter(name, rng.normal(0, drift, self.size))
        for name, change in trends.items():
            if change and name in values:
                bounds = find_shift_bounds(self.world, values, name)
                spec = self.world.get_parameter_spec(name)
                values[name] = spec.apply_shift(values[name], change, bounds)
        return Cohort(self.world, self.menu, Population(values))

    def encode_behavior(self, behavior: str) -> int:
        """Return the index of `behavior` in `behaviors`, to which it is added if it is new."""
        if behavior not in self.behaviors:
            self.behaviors.append(behavior)
        return self.behaviors.index(behavior)

    def simulate_episodes(
        self, parameter_values: ParameterValues, rng: np.random.Generator, episode_count: int = 1
    ) -> Rollouts:
        """Return the steps of `episode_count` episodes for each user in `parameter_values`."""
        step_limit = get_step_limit(self.world)
        return roll_out(
            self.world, rng, episodes=episode_count, steps=step_limit, **parameter_values
        )

    def classify_behaviors(
        self, parameter_values: ParameterValues, rollouts: Rollouts | None
    ) -> Indices:
        """Return the behavior code of each user's plan or, if users are noisy, of each episode."""
        if rollouts is not None and self.is_noisy:
            codes, names = classify_rollouts(self.world, rollouts)
        else:
            codes, names = classify(self.world, **parameter_values)
        return np.array([self.encode_behavior(name) for name in names], np.int32)[codes]

    def sample_behaviors(
        self, parameter_values: ParameterValues, rng: np.random.Generator, episode_count: int = 1
    ) -> Indices:
        """Return behavior codes: `episode_count` per user if users are noisy, and otherwise one."""
        rollouts = None
        if self.is_noisy:
            rollouts = self.simulate_episodes(parameter_values, rng, episode_count)
        return self.classify_behaviors(parameter_values, rollouts)
