"""The hypotheses about decision noise that a coach compares when `rationality` is not given.

Each person has one noise level, and a hypothesis is a distribution of levels over people. Level 0
is noise-free. Noisy responses are smooth in the traits, so a level can use one representative draw
for each cluster of draws. For episodes, level 0 uses all draws of the prior.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.coaching import constants
from traitmap.coaching.records import Statistics
from traitmap.compiling import compile_kernel
from traitmap.planning import Population, solve
from traitmap.worlds import World
from traitmap.worlds.world import Floats

# The key of a message is an intervention's index on the menu, as text, or this one.
NOISE_KEY = "-1"

_MIN_CLUSTERS, _MAX_CLUSTERS = 32, 128
_CLUSTER_STATE_BUDGET = 12_800  # Clusters times states: this bounds the cost in a large world.
_K_MEANS_ITERATIONS = 8
_HYPOTHESES_PER_LEVEL = 4
_RELATIVE_TIE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class NoiseModel:
    """A prior extended by noise levels. Its particles are ordered by level.

    Attributes:
        rationalities: The rationality of each level; NaN if the prior gives it.
        proportions: The proportion of people at each level, as (hypotheses, levels).
        log_prior: The log prior probability of each hypothesis.
        particle_counts: The number of particles at each level.
        particle_weights: The weight of each particle within its level.
        draw_particles: The particle that represents each draw, as (levels, draws).
        noisy_users: The traits of the particles above level 0, if that has all draws.
    """

    rationalities: Floats
    proportions: Floats
    log_prior: Floats
    particle_counts: NDArray[np.intp]
    particle_weights: Floats
    draw_particles: NDArray[np.intp]
    noisy_users: Population | None = None

    @classmethod
    def from_known_noise(cls, weights: Floats) -> NoiseModel:
        """Return the model with a single level, whose particles are draws with these `weights`."""
        counts, indices = np.array([len(weights)]), np.arange(len(weights))
        return cls(np.array([np.nan]), np.ones((1, 1)), np.zeros(1), counts, weights, indices[None])

    @property
    def is_learned(self) -> bool:
        """Whether there is more than one level."""
        return len(self.rationalities) > 1

    def estimate_levels(self, totals: Statistics, sent: Statistics) -> Floats:
        """Return the proportion of people at each level, given `totals` less what one `sent`."""
        if not self.is_learned:
            return self.proportions[0]
        log_weights = self.log_prior + (totals.get(NOISE_KEY, 0.0) - sent.get(NOISE_KEY, 0.0))
        return _average_rows(self.proportions, log_weights)

    def summarize_levels(self, totals: Statistics) -> pd.Series:
        """Return the proportion of people by rationality, which is empty unless it is learned."""
        index = pd.Index(self.rationalities, name="rationality")
        return pd.Series(self.estimate_levels(totals, {}), index, name="proportion")[index.notna()]

    def compute_particle_prior(self, level_probabilities: Floats) -> Floats:
        """Return the prior probability of each particle."""
        return level_probabilities.repeat(self.particle_counts) * self.particle_weights

    def sum_by_level(self, weights: Floats) -> Floats:
        """Return the total of the particle `weights` at each level."""
        return np.add.reduceat(weights, self._level_offsets)

    def compute_draw_log_likelihood(self, weights: Floats) -> Floats:
        """Return the log likelihood of the prior's draws that the posterior `weights` imply."""
        tiny = np.finfo(float).tiny
        ratios = weights / np.maximum(self.particle_weights, tiny)
        return np.log(np.maximum(ratios[self.draw_particles].sum(axis=0), tiny))

    @cached_property
    def _level_offsets(self) -> NDArray[np.intp]:
        return self.particle_counts.cumsum() - self.particle_counts


def is_noise_known(world: World, prior: Population) -> bool:
    """Return whether `world` or `prior` sets `rationality`."""
    return "rationality" in world.traits or "rationality" in prior.draws


def build_noise_model(world: World, prior: Population) -> NoiseModel:
    """Return the noise model: a single level if `world` or `prior` sets `rationality`."""
    if is_noise_known(world, prior):
        return NoiseModel.from_known_noise(prior.weights)
    max_clusters = np.clip(_CLUSTER_STATE_BUDGET // len(world.states), _MIN_CLUSTERS, _MAX_CLUSTERS)
    representatives, clusters = _cluster_draws(prior, int(max_clusters))
    draws = prior.select_draws(representatives).draws
    rationalities = constants.RELATIVE_RATIONALITIES / _compute_median_action_gap(world, draws)
    level_count, cluster_count = len(rationalities), len(representatives)
    noisy_draws = {name: np.tile(values, level_count) for name, values in draws.items()}
    noisy_draws["rationality"] = rationalities.repeat(cluster_count)
    offsets = len(prior) + cluster_count * np.arange(level_count)
    proportions, log_prior = _enumerate_hypotheses(
        level_count + 1, constants.NOISE_FREE_PROBABILITY
    )
    cluster_weights = np.bincount(clusters, prior.weights)
    return NoiseModel(
        rationalities=np.append(np.inf, rationalities),
        proportions=proportions,
        log_prior=log_prior,
        particle_counts=np.array([len(prior)] + [cluster_count] * level_count),
        particle_weights=np.append(prior.weights, np.tile(cluster_weights, level_count)),
        draw_particles=np.vstack([np.arange(len(prior)), offsets[:, None] + clusters]),
        noisy_users=Population(noisy_draws),
    )


def build_clustered_noise_model(
    world: World, prior: Population, max_clusters: int
) -> tuple[NoiseModel, Population]:
    """Return a noise model with the same clusters at every level, and its particles' traits."""
    representatives, clusters = _cluster_draws(prior, max_clusters)
    draws, cluster_count = prior.select_draws(representatives).draws, len(representatives)
    known = NoiseModel.from_known_noise(np.bincount(clusters, prior.weights).astype(float))
    if is_noise_known(world, prior):
        return replace(known, draw_particles=clusters[None]), Population(draws)
    relative = np.append(np.inf, constants.STEP_RELATIVE_RATIONALITIES)
    rationalities, level_count = relative / _compute_median_action_gap(world, draws), len(relative)
    draws = {name: np.tile(values, level_count) for name, values in draws.items()}
    particles = Population(draws | {"rationality": rationalities.repeat(cluster_count)})
    model = NoiseModel(
        rationalities,
        *_enumerate_hypotheses(level_count, constants.STEP_NOISE_FREE_PROBABILITY),
        particle_counts=np.full(level_count, cluster_count),
        particle_weights=np.tile(known.particle_weights, level_count),
        draw_particles=cluster_count * np.arange(level_count)[:, None] + clusters,
    )
    return model, particles


@compile_kernel()
def _average_rows(rows: Floats, log_weights: Floats) -> Floats:
    """Return the weighted mean of `rows`. A step does this thrice, where NumPy's overhead shows."""
    mean, total, max_log_weight = np.zeros(rows.shape[1]), 0.0, -np.inf
    for log_weight in log_weights:
        max_log_weight = max(max_log_weight, log_weight)
    for index in range(len(rows)):
        weight = np.exp(log_weights[index] - max_log_weight)
        total += weight
        for column in range(len(mean)):
            mean[column] += weight * rows[index, column]
    for column in range(len(mean)):
        mean[column] /= total
    return mean


def _enumerate_hypotheses(level_count: int, noise_free: float) -> tuple[Floats, Floats]:
    """Return the level proportions and log prior of each hypothesis.

    Everyone has a similar rationality, at a level or interpolated between two adjacent ones; or
    some proportion of people is uniform over all levels, and the rest are noise-free.
    """
    positions = np.linspace(0, level_count - 1, _HYPOTHESES_PER_LEVEL * (level_count - 1) + 1)
    homogeneous = np.maximum(1 - abs(positions[:, None] - np.arange(level_count)), 0)
    uniform = np.full(level_count, 1 / level_count)
    heterogeneous = [
        (1 - proportion) * homogeneous[0] + proportion * uniform
        for proportion in constants.HETEROGENEOUS_NOISE_PROPORTIONS
    ]
    proportions = np.vstack([homogeneous, *heterogeneous])
    counts = np.array([1, len(homogeneous) - 1, len(heterogeneous)])
    mixed = constants.HETEROGENEOUS_NOISE_PROBABILITY
    prior = (np.array([noise_free, 1 - noise_free - mixed, mixed]) / counts).repeat(counts)
    outliers = constants.NOISE_OUTLIER_PROPORTION
    return (1 - outliers) * proportions + outliers * uniform, np.log(prior)


def _compute_median_action_gap(world: World, draws: dict[str, Floats]) -> float:
    """Return the median, over users and states, of the best action's lead over the next value."""
    values = solve(world, **draws).action_values.reshape(-1, len(world.state_indices))
    offsets = world.state_action_offsets[:-1][~world.terminal]
    best_values = np.maximum.reduceat(values, offsets, axis=1)
    regrets = best_values[:, np.cumsum(~world.terminal)[world.state_indices] - 1] - values
    regrets[regrets <= _RELATIVE_TIE_TOLERANCE * abs(values)] = np.inf
    action_gaps = np.minimum.reduceat(regrets, offsets, axis=1)
    action_gaps = action_gaps[np.isfinite(action_gaps)]
    return max(float(np.median(action_gaps)), 1e-100) if action_gaps.size else 1.0


def _cluster_draws(
    prior: Population, max_clusters: int
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return each cluster's representative draw, and each draw's cluster, by k-means on ranks.

    SciPy's k-means does not take weights.
    """
    if len(prior) <= max_clusters:
        return np.arange(len(prior)), np.arange(len(prior))
    ranks = [np.sort(values).searchsorted(values) for values in prior.draws.values()]
    points = np.column_stack([np.zeros(len(prior)), *ranks])
    weights = prior.weights + 1e-12
    rng = np.random.default_rng(0)
    centers = points[rng.choice(len(prior), max_clusters, replace=False, p=weights / weights.sum())]
    for _ in range(_K_MEANS_ITERATIONS):
        distances = (centers**2).sum(axis=1) - 2 * points @ centers.T
        _, clusters = np.unique(distances.argmin(axis=1), return_inverse=True)
        sums = np.column_stack([np.bincount(clusters, weights * column) for column in points.T])
        centers = sums / np.bincount(clusters, weights)[:, None]
    order = np.lexsort([((points - centers[clusters]) ** 2).sum(axis=1), clusters])
    return order[np.flatnonzero(np.diff(clusters[order], prepend=-1))], clusters
