"""The behaviors of a population that varies in any number of traits, and its most telling map."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from traitmap.agents.choice_rule import CHOICE_RULE_TRAITS
from traitmap.errors import InputError
from traitmap.maps.constants import MAX_SOLVED_USERS
from traitmap.maps.mapping import BehaviorMap, behavior_map, split_settings
from traitmap.maps.outcomes.influence import InfluenceProbe
from traitmap.maps.outcomes.outcome_map import OutcomeMap, compute_outcome_map
from traitmap.parameters import validate_count
from traitmap.planning import Population, as_population, classify
from traitmap.results import Overview, Result, ResultWarning
from traitmap.storage import FilePath, track_inputs
from traitmap.worlds import World, load_world
from traitmap.worlds.formatting import (
    build_glossary,
    format_largest,
    format_names,
    format_percent,
    format_trait,
)

_MAX_EXACT_USERS = 100_000
_AXIS_TAIL = 0.001  # The proportion of users beyond each end of a suggested axis.
_MIN_DECIDING_INFLUENCE = 0.05
_MAX_LISTED_BEHAVIORS = 10


@dataclass(frozen=True, eq=False, repr=False)
class PopulationMap(Result):
    """Who does what in a population, and why.

    Attributes:
        population: The users.
        shares: The proportion of users with each intended behavior, largest first.
        influence: For each varying trait or parameter, largest first, the proportion of users
            whose behavior changes when they get its value from a random other user.
        influence_by_behavior: The same proportions among the users of each behavior.
        medians_by_behavior: The median of each varying name among the users of each behavior.
        axis_scores: For pairs of axes, best first, the proportion of users whose behavior a map
            over them shows, with all else at its median.
        map: The map over the best pair.
        outcome_map: An ending's probability over the same axes, if one was requested.
    """

    population: Population
    shares: dict[str, float]
    influence: dict[str, float]
    influence_by_behavior: dict[str, dict[str, float]]
    medians_by_behavior: dict[str, dict[str, float]]
    axis_scores: dict[tuple[str, str], float]
    map: BehaviorMap
    outcome_map: OutcomeMap | None

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """Those of the population and of the map."""
        return *self.population.warnings, *self.map.warnings

    @property
    def suggested_axes(self) -> list[str]:
        """The names of the map's axes."""
        return [axis.name for axis in self.map.axes]

    def _build_overview(self) -> Overview:
        sentences = [
            f"Among these users, the intended behaviors are {format_largest(self.shares)}."
        ]
        for name, influence in list(self.influence.items())[:1]:
            if influence >= _MIN_DECIDING_INFLUENCE:
                sentences.append(f"What sets them apart most is {format_trait(name)}.")
        sentences.append("Intentions are not outcomes: run a forecast for the real rates.")
        facts = self._format_behaviors()
        if self.outcome_map is not None:
            facts.append(self.outcome_map.format_finding())
        facts += [*self.population.notes, *self.map.world.notes]
        return Overview(" ".join(sentences), facts, build_glossary(self.map.world))

    def _format_behaviors(self) -> list[str]:
        lines = [f"{self.map.world.name}: intended behaviors of {len(self.population):,} users."]
        for name, share in list(self.shares.items())[:_MAX_LISTED_BEHAVIORS]:
            influence = self.influence_by_behavior.get(name, {})
            deciding = [
                f"{trait} (typically {self.medians_by_behavior[name][trait]:.3g})"
                for trait in sorted(influence, key=lambda trait: -influence[trait])[:3]
                if influence[trait] >= _MIN_DECIDING_INFLUENCE
            ]
            reason = f", decided by {', '.join(deciding)}" if deciding else ""
            lines.append(f"  {name}: {format_percent(share)}{reason}.")
        if len(self.shares) > _MAX_LISTED_BEHAVIORS:
            lines.append(f"  ... and {len(self.shares) - _MAX_LISTED_BEHAVIORS} more")
        return lines

    def _format_summary(self) -> str:
        lines = self._format_behaviors()
        if parts := [f"{name} {value:.0%}" for name, value in self.influence.items()]:
            lines.append(
                "Users whose behavior would change with another user's value: "
                f"{format_names(parts, 12)}."
            )
        for (x, y), score in list(self.axis_scores.items())[:1]:
            lines.append(
                f"{'The most telling axes are' if len(self.axis_scores) > 1 else 'The axes are'} "
                f"{x} and {y}: with the rest at their medians, their map shows the "
                f"behavior of {score:.0%} of these users."
            )
        if self.outcome_map is not None:
            lines.append(self.outcome_map.format_finding())
        world = (self.outcome_map or self.map).world
        assumptions = world.format_assumptions(**dict.fromkeys(self.suggested_axes))
        return "\n".join([*lines, *self.population.notes, assumptions])

    def _build_dict(self) -> dict[str, Any]:
        population = {
            "users": len(self.population),
            "shares": self.shares,
            "influence": self.influence,
            "influence_by_behavior": self.influence_by_behavior,
            "medians_by_behavior": self.medians_by_behavior,
            "suggested_axes": self.suggested_axes,
            "axis_scores": [{"axes": pair, "score": x} for pair, x in self.axis_scores.items()],
        } | self.population.table_report.to_dict()
        return (self.outcome_map or self.map)._build_dict() | {"population": population}


@track_inputs
def map_population(
    world: World | FilePath,
    /,
    population: Any,
    *,
    outcome: str | None = None,
    resolution: int | None = None,
    seed: int = 0,
    **settings: Any,
) -> PopulationMap:
    """Find each behavior's share of a population and the traits that decide it, and map those.

    Args:
        world: A world, its name or its file.
        population: Distributions, a table of people, or a fit.
        outcome: A terminal state, whose real probability is mapped as well.
        resolution: As for `behavior_map`.
        seed: The seed with which users are sampled and their values exchanged.
        settings: What holds for everyone. One given as `(low, high)` is an axis; missing axes are
            the most telling ones, over the population's range.

    Returns:
        The shares, the influence of each trait, and the map.

    Raises:
        InputError: If the population, a setting or `outcome` is invalid.
    """
    ranges, fixed = split_settings(settings)
    if len(ranges) > 2:
        raise InputError(f"A map has two axes, not {format_names(list(ranges))}.")
    rng = np.random.default_rng(validate_count("seed", seed, 0, 2**63))
    world = load_world(world)
    population = as_population(population, world).drop_parameters(fixed)
    world = population.apply_agent(world).set(**fixed)
    # A behavior is an intention, so the noise of choice matters only to the outcome.
    noise = [
        name for name in CHOICE_RULE_TRAITS if name in world.trait_specs and name not in ranges
    ]
    intentions = population.drop_parameters(noise)
    indices = population.sample_indices(MAX_SOLVED_USERS, rng)
    users = intentions.select_draws(indices)
    medians = {name: _compute_median(x[indices]) for name, x in population.draws.items()}
    varying = {name: x for name, x in users.draws.items() if (x != x[0]).any()}

    probe = InfluenceProbe(world, users.broadcast_settings(world))
    changes = {name: probe.find_changed_users(name, rng) for name in varying}
    influence = _sort_descending({name: float(x.mean()) for name, x in changes.items()})
    members = {probe.behaviors[i]: probe.behavior_ids == i for i in np.unique(probe.behavior_ids)}
    axis_scores = probe.rank_axes(list(influence), list(ranges), {n: medians[n] for n in varying})
    best_pair = next(iter(axis_scores), [*ranges, *(n for n in varying if n not in ranges)])
    axes = {name: ranges.get(name) or _find_range(world, name, varying[name]) for name in best_pair}
    typical_world = world.set(**{n: medians[n] for n in intentions.draws if n not in axes})
    traced_map = behavior_map(typical_world, resolution=resolution, **axes)
    noisy_world = typical_world.set(**{name: medians[name] for name in noise if name in medians})
    return PopulationMap(
        population,
        _compute_shares(world, intentions, rng),
        influence,
        {b: {n: float(changes[n][mask].mean()) for n in influence} for b, mask in members.items()},
        {
            b: {n: _compute_median(varying[n][mask]) for n in influence}
            for b, mask in members.items()
        },
        axis_scores,
        traced_map,
        None if outcome is None else compute_outcome_map(traced_map, noisy_world, outcome),
    )


def _compute_shares(world: World, users: Population, rng: np.random.Generator) -> dict[str, float]:
    if len(users) > _MAX_EXACT_USERS:
        users = users.sample(_MAX_EXACT_USERS, seed=rng)
    behavior_ids, names = classify(world, **users.broadcast_settings(world))
    shares = np.bincount(behavior_ids, users.weights, len(names)).tolist()
    return _sort_descending({n: share for n, share in zip(names, shares, strict=True) if share})


def _compute_median(values: np.ndarray) -> float:
    """Return a value that occurs, since a mean of two may be invalid or undefined."""
    return float(np.quantile(values, 0.5, method="lower"))


def _find_range(world: World, name: str, values: np.ndarray) -> tuple[float, ...]:
    """Return the range of nearly all `values`, rounded unless that reaches a special value."""
    bounds = np.quantile(values, [_AXIS_TAIL, 1 - _AXIS_TAIL])
    bounds = bounds if bounds[0] < bounds[1] else np.quantile(values, [0, 1])
    rounded = bounds.round(1 - int(np.floor(np.log10(bounds[1] - bounds[0]))))
    is_special = np.isin(rounded, [0, world.get_parameter_spec(name).high])
    return tuple(np.where(is_special, bounds, rounded).tolist())


def _sort_descending(values: dict[str, float]) -> dict[str, float]:
    return dict(sorted(values.items(), key=lambda item: -item[1]))
