"""Sequential Monte Carlo for each person's scores.

A person's particles follow their prior times their likelihood to a power, which rises from 0 to 1.
After each change of that target they are reweighted, resampled and moved. A move is a Metropolis
step of preconditioned Crank-Nicolson, with a step size for each person, around
the normal distribution of the other half of their particles. A proposal that was fitted to the
particles that it moves would draw them together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from traitmap.inference.traits.learning.likelihood import ScoreLikelihood

_TARGET_ACCEPTANCE = 0.35
_TARGET_EFFECTIVE_PROPORTION = 0.4
_BISECTION_COUNT = 8
_MIN_POWER_STEP = 1e-7
_MIN_LOG_WEIGHT = -60  # Lower ones would be subnormal, and slow.
_RIDGE = 1e-6
_MEMORY = 0.5  # The weight of the earlier covariance, which keeps a proposal from collapsing.
_INFLATION = 1.1

# (people, their scores) -> the log prior density, as (people, particles), up to a constant
LogPrior = Callable[[np.ndarray, np.ndarray], np.ndarray]


class PersonNormals(NamedTuple):
    """A mean (people, traits) and a covariance (people, traits, traits) of each person's scores."""

    means: np.ndarray
    covariances: np.ndarray

    def build_log_prior(self) -> LogPrior:
        """Return the log density."""
        means = self.means.astype(np.float32)[:, :, None]
        whitening = compute_whitening(self.covariances).astype(np.float32)
        return lambda people, x: -_sum_squares(whitening[people] @ (x - means[people])) / 2


@dataclass(eq=False)
class Particles:
    """Equally weighted draws of some people's scores, which the methods change in place.

    Attributes:
        likelihood: Those people's likelihood.
        shared: Hyperparameters, for the shared parameters: one vector, or one per particle.
        scores: Shape (people, traits, particles).
        log_likelihood: Shape (people, particles).
        powers: The exponent of each person's likelihood.
        covariances: Those of the proposals, for each half of the particles.
        step_sizes: From 0, which stays, to 1, which proposes an independent draw.
    """

    likelihood: ScoreLikelihood
    shared: np.ndarray
    scores: np.ndarray
    log_likelihood: np.ndarray
    powers: np.ndarray
    covariances: np.ndarray
    step_sizes: np.ndarray

    @classmethod
    def from_priors(
        cls,
        likelihood: ScoreLikelihood,
        priors: PersonNormals,
        shared: np.ndarray,
        size: int,
        rng: np.random.Generator,
    ) -> "Particles":
        """Draw `size` particles from each of `priors`, at a power of 0."""
        noise = rng.standard_normal((*priors.means.shape, size), np.float32)
        scores = np.linalg.cholesky(priors.covariances).astype(np.float32) @ noise
        scores += priors.means[:, :, None]
        log_likelihood = likelihood.compute_all(scores, shared)
        powers, step_sizes = np.zeros(len(scores)), np.full(len(scores), 0.8, np.float32)
        covariances = np.stack([priors.covariances] * 2)
        return cls(likelihood, shared, scores, log_likelihood, powers, covariances, step_sizes)

    def raise_powers(self, rng: np.random.Generator, *, completely: bool = False) -> np.ndarray:
        """Raise each power as far as enough particles survive. Return the log evidence gained."""
        people = np.flatnonzero(self.powers < 1)
        log_likelihood, remainder = self.log_likelihood[people], 1 - self.powers[people]
        min_size = _TARGET_EFFECTIVE_PROPORTION * self.scores.shape[2] * (not completely)
        # The search is on a log scale, and tries the whole remainder first.
        low, high, step = np.full(len(people), _MIN_POWER_STEP), remainder, remainder
        for _ in range(_BISECTION_COUNT + 1):
            weights = normalize_weights(step[:, None].astype(np.float32) * log_likelihood)[0]
            survives = np.vecdot(weights, weights) * min_size <= 1
            low, high = np.where(survives, step, low), np.where(survives, high, step)
            step = np.sqrt(low * high)
            if (low == remainder).all():
                break
        gains = np.zeros(len(self.powers))
        weights, gains[people] = normalize_weights(low[:, None].astype(np.float32) * log_likelihood)
        self.powers[people] = np.where(low < remainder * (1 - 1e-9), self.powers[people] + low, 1)
        self.resample(people, weights, rng)
        return gains

    def resample(self, people: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> None:
        """Resample the particles of `people` systematically."""
        indices = sample_indices(weights, weights.shape[1], rng)
        self.scores[people] = np.take_along_axis(self.scores[people], indices[:, None], axis=2)
        self.log_likelihood[people] = np.take_along_axis(self.log_likelihood[people], indices, 1)

    def resize(self, shared: np.ndarray) -> None:
        """Assign a particle to each row of `shared`."""
        size = self.scores.shape[2]
        indices = np.arange(len(shared)) * size // len(shared)
        self.shared, self.scores = shared, np.ascontiguousarray(self.scores[:, :, indices])
        self.log_likelihood = self.likelihood.compute_all(self.scores, shared)

    def move(
        self, people: np.ndarray, log_prior: LogPrior, step_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Take `step_count` steps. Return the proportion of each person's particles that moved."""
        batches = self.likelihood.split_people(people, self.scores.shape[2])
        return np.hstack([self._move_batch(batch, log_prior, step_count, rng) for batch in batches])

    def _move_batch(
        self, people: np.ndarray, log_prior: LogPrior, step_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        scores, log_likelihood = self.scores[people], self.log_likelihood[people]
        means, covariances = compute_moments(_split_halves(scores)[::-1])
        covariances += _MEMORY * (self.covariances[:, people] - covariances)
        self.covariances[:, people] = covariances = covariances + _RIDGE * np.eye(scores.shape[1])
        factors, center = (
            np.linalg.cholesky(_INFLATION * covariances),
            means[..., None].astype(np.float32),
        )
        standard = np.linalg.inv(factors).astype(np.float32) @ (_split_halves(scores) - center)
        standard, factors = np.concatenate(standard, axis=2), factors.astype(np.float32)
        powers, step_size = self.powers[people, None], self.step_sizes[people, None, None]

        def transform_draws(draws: np.ndarray) -> np.ndarray:
            return np.concatenate(factors @ _split_halves(draws) + center, axis=2)

        log_ratio = log_prior(people, scores) + _sum_squares(standard) / 2
        has_moved = np.zeros(log_ratio.shape, bool)
        for _ in range(step_count):
            proposed = step_size * rng.standard_normal(scores.shape, np.float32)
            proposed += np.sqrt(1 - step_size**2) * standard
            new_scores = transform_draws(proposed)
            new_ratio = log_prior(people, new_scores) + _sum_squares(proposed) / 2
            new_likelihood = self.likelihood.compute_log_likelihood(people, new_scores, self.shared)
            log_odds = powers * (new_likelihood - log_likelihood) + (new_ratio - log_ratio)
            is_accepted = log_odds > -rng.standard_exponential(log_odds.shape, np.float32)
            standard += is_accepted[:, None].astype(np.float32) * (proposed - standard)
            log_ratio = np.where(is_accepted, new_ratio, log_ratio)
            log_likelihood = np.where(is_accepted, new_likelihood, log_likelihood)
            has_moved |= is_accepted
            acceptance = is_accepted.mean(axis=1, dtype=np.float32)[:, None, None]
            step_size = np.minimum(step_size * np.exp(2 * (acceptance - _TARGET_ACCEPTANCE)), 1)
        self.scores[people], self.log_likelihood[people] = transform_draws(standard), log_likelihood
        self.step_sizes[people] = step_size.ravel()
        return has_moved.mean(axis=1)


def select_step_count(trait_count: int) -> int:
    """Return the number of steps after each resampling."""
    return 2 + trait_count // 4


def compute_whitening(covariances: np.ndarray) -> np.ndarray:
    """Return the inverse of each Cholesky factor."""
    return np.linalg.inv(np.linalg.cholesky(covariances))


def compute_moments(values: np.ndarray) -> PersonNormals:
    """Return the means and covariances of `values`, whose last axes are variables and particles."""
    means = values.mean(axis=-1)
    residuals = values - means[..., None]
    covariances = (residuals @ residuals.mT).astype(float) / (values.shape[-1] - 1)
    return PersonNormals(means.astype(float), covariances)


def normalize_weights(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the softmax of each row, and the log of its mean weight."""
    maxima = log_weights.max(axis=1, keepdims=True)
    weights = np.exp(np.maximum(log_weights - maxima, _MIN_LOG_WEIGHT))
    totals = weights.sum(axis=1, keepdims=True)
    return weights / totals, (maxima + np.log(totals / weights.shape[1]))[:, 0]


def sample_indices(weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return `size` column indices for each row of `weights`, by systematic resampling."""
    cumulative = weights.cumsum(axis=1, dtype=float)
    thresholds = cumulative / cumulative[:, -1:] * size + rng.random((len(weights), 1))
    counts = np.diff(thresholds.astype(int).clip(max=size), axis=1, prepend=0)
    columns = np.tile(np.arange(weights.shape[1]), len(weights))
    return np.repeat(columns, counts.ravel()).reshape(len(weights), size)


def _split_halves(values: np.ndarray) -> np.ndarray:
    """Return a view of (people, traits, particles) with a first axis for the two halves."""
    return np.moveaxis(values.reshape(*values.shape[:2], 2, -1), 2, 0)


def _sum_squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("ntk,ntk->nk", values, values)
