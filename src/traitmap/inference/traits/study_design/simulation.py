"""The information in one episode of a task, and the errors after a simulated series of tasks.

A posterior is a weight for each draw of the population. Episodes that move the posterior mean
alike form a *cluster*, and a task's *channel* is the probability of each cluster under each draw.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from traitmap.inference.traits.hierarchy.kernels import normalize_log_weights
from traitmap.inference.traits.study_design.kernels import (
    add_episodes,
    cluster_points,
    compute_means,
)
from traitmap.inference.traits.study_design.tasks import Task
from traitmap.planning import Population, resample_indices
from traitmap.progress import track_progress

STRATEGIES = ("adaptive", "fixed", "random")
_SAMPLED_EPISODE_COUNT = 1024
_EPISODE_CLUSTER_COUNT = 12
_SIMULATED_PERSON_COUNT = 400
_TARGET_BIN_COUNT = 128
_INITIAL_POOL_EPISODES = 4
_CHANNEL_TOLERANCE = 1e-4  # The root mean square error in a cluster's probability.


class TaskInformation(NamedTuple):
    """One episode's mutual information with the traits, mean length, and channel."""

    bits: float
    decision_count: float
    channel: np.ndarray


class ChannelBasis(NamedTuple):
    """The channels of all tasks as a low-rank product, since similar tasks have similar channels.

    Attributes:
        moments: Shape (draws, 1 + targets, rank): the basis, then its products with each target.
        loadings: Shape (rank, tasks, clusters).
    """

    moments: np.ndarray
    loadings: np.ndarray


class _EpisodePool:
    """Simulated episodes of one task. Every strategy gives a person the same ones, in turn."""

    def __init__(self, task: Task, people: np.ndarray, rng: np.random.Generator) -> None:
        self._task, self._people, self._rng = task, people, rng
        self._used_counts = np.zeros(len(STRATEGIES) * _SIMULATED_PERSON_COUNT, int)
        self._counts = task.simulate_counts(people, rng, _INITIAL_POOL_EPISODES)

    def update_posteriors(self, log_posteriors: np.ndarray, indices: np.ndarray) -> None:
        """Add the next episode to the rows `indices`, which run over strategies and people."""
        person = indices % _SIMULATED_PERSON_COUNT
        rows = self._used_counts[indices] * _SIMULATED_PERSON_COUNT + person
        self._used_counts[indices] += 1
        if rows.max() >= (size := self._counts.shape[0]):
            more = self._task.simulate_counts(
                self._people, self._rng, size // _SIMULATED_PERSON_COUNT
            )
            self._counts = sparse.vstack([self._counts, more], "csr")
        arrays = self._counts.indptr, self._counts.indices, self._counts.data
        add_episodes(arrays, rows, self._task.log_table, log_posteriors, indices)


@dataclass(frozen=True, eq=False)
class StudySimulator:
    """A population, and the traits to measure, each with its target error."""

    population: Population
    precision: Mapping[str, float]

    @cached_property
    def _targets(self) -> np.ndarray:
        """The measured traits of each draw, centered and divided by their target errors."""
        draws = self.population.draws
        values = np.column_stack([draws[name] / error for name, error in self.precision.items()])
        return (values - self.population.weights @ values).astype(np.float32)

    @cached_property
    def _log_prior(self) -> np.ndarray:
        return np.log(self.population.weights.clip(1e-300)).astype(np.float32)

    def evaluate_task(self, task: Task, rng: np.random.Generator) -> TaskInformation:
        """Estimate the information as the mean divergence of a posterior from the prior."""
        counts = task.simulate_counts(self._sample_people(_SAMPLED_EPISODE_COUNT, rng), rng)
        # Episodes with equal counts have one posterior. A random projection identifies them.
        keys = counts @ np.random.default_rng(0).random(counts.shape[1])
        _, rows, inverse, sizes = np.unique(
            keys, return_index=True, return_inverse=True, return_counts=True
        )
        log_joint = np.tile(self._log_prior, (len(rows), 1))
        arrays = counts.indptr, counts.indices, counts.data
        add_episodes(arrays, rows, task.log_table, log_joint, np.arange(len(rows)))
        posteriors, prior = normalize_log_weights(log_joint), self.population.weights
        if self._target_bins is None:  # This form needs no logarithm of each weight.
            log_joint -= (log_joint.max(axis=1) - np.log(posteriors.max(axis=1)))[:, None]
            divergence = np.vecdot(posteriors, log_joint) - posteriors @ self._log_prior
        else:
            marginals, prior = posteriors @ self._target_bins, prior @ self._target_bins
            divergence = np.vecdot(marginals, np.log(marginals) - np.log(prior.clip(1e-300)))
        bits = float(np.average(divergence, weights=sizes) / np.log(2))
        clusters = cluster_points(self._compute_means(posteriors)[inverse], _EPISODE_CLUSTER_COUNT)
        joint = (clusters[rows].T * sizes.astype(np.float32)) @ posteriors
        mean_length = counts.sum() / counts.shape[0]
        return TaskInformation(max(bits, 0), mean_length, joint / joint.sum(axis=0))

    def factorize_channels(self, channels: np.ndarray) -> ChannelBasis:
        """Compress `channels`, of shape (tasks, clusters, draws), to `_CHANNEL_TOLERANCE`."""
        flat = channels.reshape(-1, channels.shape[-1]).astype(float)
        is_wide = len(flat) <= flat.shape[1]  # The smaller Gram matrix is decomposed.
        energy, vectors = np.linalg.eigh(flat @ flat.T if is_wide else flat.T @ flat)
        vectors = vectors[:, energy.cumsum() > flat.size * _CHANNEL_TOLERANCE**2]
        basis, loadings = (
            (flat.T @ vectors, vectors.T) if is_wide else (vectors, (flat @ vectors).T)
        )
        factors = np.column_stack([np.ones(len(self._targets)), self._targets])
        moments = factors[:, :, None] * basis[:, None]
        shape = -1, *channels.shape[:2]
        return ChannelBasis(moments.astype(np.float32), loadings.reshape(shape).astype(np.float32))

    def select_task(self, channels: ChannelBasis, weights: np.ndarray) -> int:
        """Return the index of the best next task for a person with the posterior `weights`."""
        return int(self._compute_gains(channels, weights.astype(np.float32)[None]).argmax())

    def simulate_study(
        self,
        tasks: list[Task],
        channels: ChannelBasis,
        episode_count: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, list[int]]:
        """Run a study under each of `STRATEGIES`.

        Returns:
            The root mean square errors by episode, strategy and trait, and the fixed schedule.
        """
        size = _SIMULATED_PERSON_COUNT
        people = self._sample_people(size, rng)
        # This is `Population.reweight` for 1,200 posteriors at once, in single precision.
        log_posteriors = np.tile(self._log_prior, (len(STRATEGIES) * size, 1))
        errors, pools = [], [_EpisodePool(task, people, rng) for task in tasks]
        schedule: list[int] = []
        with track_progress("Simulating the study", episode_count) as advance:
            while True:
                posteriors = normalize_log_weights(log_posteriors)
                means = self._compute_means(posteriors).reshape(len(STRATEGIES), size, -1)
                residuals = means - self._targets[people]
                errors.append(np.sqrt((residuals**2).mean(axis=1)) * list(self.precision.values()))
                if len(schedule) == episode_count:
                    return np.array(errors), schedule
                adaptive = self._compute_gains(channels, posteriors[:size]).argmax(axis=1)
                total_gains = self._compute_gains(channels, posteriors[size : 2 * size : 4]).sum(
                    axis=0
                )
                schedule.append(int(total_gains.argmax()))
                fixed, random = np.full(size, schedule[-1]), rng.integers(len(tasks), size=size)
                assignments = np.concatenate([adaptive, fixed, random])
                for index in np.unique(assignments):
                    rows = np.flatnonzero(assignments == index)
                    pools[index].update_posteriors(log_posteriors, rows)
                advance()

    def _compute_gains(self, channels: ChannelBasis, posteriors: np.ndarray) -> np.ndarray:
        """Return the expected decrease in squared error from one episode, by person and task."""
        moments = np.tensordot(posteriors, channels.moments, 1)
        moments[:, 1:] -= self._compute_means(posteriors)[:, :, None] * moments[:, :1]
        sums = np.tensordot(moments, channels.loadings, 1)
        cluster_probability = sums[:, 0].clip(0) + _CHANNEL_TOLERANCE
        return ((sums[:, 1:] ** 2).sum(axis=1) / cluster_probability).sum(axis=-1)

    def _compute_means(self, posteriors: np.ndarray) -> np.ndarray:
        return compute_means(np.ascontiguousarray(posteriors), self._targets.T.copy())

    def _sample_people(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return the indices of draws, stratified and sorted by the first target."""
        target = self._targets[:, 0]
        indices = resample_indices(
            self.population.weights, size, rng, target.argsort(kind="stable")
        )
        return indices[target[indices].argsort(kind="stable")]

    @cached_property
    def _target_bins(self) -> np.ndarray | None:
        """Clusters of draws with similar targets, or None unless other traits vary too."""
        others = [x for name, x in self.population.draws.items() if name not in self.precision]
        if all((values == values[0]).all() for values in others):
            return None
        bins = cluster_points(self._targets / self._targets.std(axis=0), _TARGET_BIN_COUNT)
        return bins[:, bins.any(axis=0)]
