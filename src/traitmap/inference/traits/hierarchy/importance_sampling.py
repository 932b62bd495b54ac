"""Adaptive multiple importance sampling of hyperparameters (Cornuet et al., 2012)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, logsumexp, softmax, stdtrit

from traitmap.inference.traits.constants import MIN_EFFECTIVE_SIZE, TARGET_EFFECTIVE_SIZE
from traitmap.inference.traits.hierarchy.marginal_likelihood import MarginalLikelihood
from traitmap.inference.traits.hierarchy.model import Hierarchy
from traitmap.inference.traits.hierarchy.sobol import sample_sobol
from traitmap.planning import resample_indices

DRAWS_PER_ROUND = 1024
_MAX_ROUNDS = 8
_MAX_EXTRA_ROUNDS = 24  # For a small study that would otherwise not converge.
_MAX_SMALL_STUDY_ENTRIES = 500_000
_DEGREES_OF_FREEDOM = 8


class Proposal(NamedTuple):
    """The location and scale of a distribution over hyperparameters."""

    center: np.ndarray
    covariance: np.ndarray

    def transform_draws(self, standard: np.ndarray) -> np.ndarray:
        """Transform `standard` draws. The shared parameters come first, and depend on no others."""
        return self.center + np.einsum("pq,mq->mp", np.linalg.cholesky(self.covariance), standard)

    def compute_log_density(self, draws: np.ndarray) -> np.ndarray:
        """Return the log density, if the standard draws follow Student's t."""
        factor = np.linalg.cholesky(self.covariance)
        standard = np.linalg.solve(factor, (draws - self.center).T)
        log_kernel = np.log1p(standard**2 / _DEGREES_OF_FREEDOM).sum(axis=0)
        log_scales = np.log(np.diag(factor) * _DEGREES_OF_FREEDOM**0.5)
        log_normalizer = (log_scales + betaln(0.5, _DEGREES_OF_FREEDOM / 2)).sum()
        return -(_DEGREES_OF_FREEDOM + 1) / 2 * log_kernel - log_normalizer


class ImportanceSample(NamedTuple):
    """Weighted draws of the hyperparameters, and the model's log marginal likelihood."""

    draws: np.ndarray
    weights: np.ndarray
    effective_size: float
    log_evidence: float

    def resample_draws(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return `size` equally weighted draws, stratified by shared parameters and then center."""
        order = np.lexsort(self.draws.T[::-1])
        return self.draws[resample_indices(self.weights, size, rng, order)]


def run_importance_sampling(
    likelihood: MarginalLikelihood,
    mode: Proposal,
    rng: np.random.Generator,
    advance: Callable[[], None],
    is_costly: bool = False,
) -> ImportanceSample:
    """Sample in rounds, starting at `mode`, and refit the proposal after each.

    `is_costly` says that draws take long however few people there are, as with a large table.
    """
    # A small study's posterior may extend along a ridge, and its draws are cheap.
    is_small = likelihood.entry_count < _MAX_SMALL_STUDY_ENTRIES
    table_count, effort = (64, 2) if is_small and not is_costly else (32, 1)
    proposals = [Proposal(mode.center, effort * mode.covariance)]
    draws, log_posterior = np.empty((0, len(mode.center))), np.empty(0)
    for round_count in range(1, 1 + _MAX_ROUNDS + is_small * _MAX_EXTRA_ROUNDS):
        uniform = sample_stratified(DRAWS_PER_ROUND, table_count, likelihood.hierarchy, rng)
        new_draws = proposals[-1].transform_draws(stdtrit(_DEGREES_OF_FREEDOM, uniform))
        draws = np.vstack([draws, new_draws])
        log_posterior = np.append(log_posterior, likelihood.compute_log_posterior(new_draws))
        advance()
        log_densities = [proposal.compute_log_density(draws) for proposal in proposals]
        log_ratio = log_posterior - logsumexp(log_densities, axis=0)
        weights = softmax(log_ratio)
        effective_size = 1 / (weights @ weights)
        if effective_size >= effort * TARGET_EFFECTIVE_SIZE:
            break
        if round_count >= _MAX_ROUNDS and effective_size >= MIN_EFFECTIVE_SIZE:
            break
        proposals.append(_refit_proposal(draws, log_ratio, proposals[-1]))
    # `log_ratio` divides by the sum of the proposals' densities, which accounts for the rounds.
    log_evidence = float(logsumexp(log_ratio) - np.log(DRAWS_PER_ROUND))
    return ImportanceSample(draws, weights, effective_size, log_evidence)


def sample_stratified(
    size: int, table_count: int, hierarchy: Hierarchy, rng: np.random.Generator
) -> np.ndarray:
    """Return uniform draws with only `table_count` distinct shared values, as each needs an L."""
    uniform = sample_sobol(size, len(hierarchy.prior_moments[0]), rng)
    shared = slice(len(hierarchy.shared))
    uniform[:, shared] = np.repeat(uniform[:table_count, shared], size // table_count, axis=0)
    return uniform


def _refit_proposal(draws: np.ndarray, log_ratio: np.ndarray, previous: Proposal) -> Proposal:
    """Match the weighted moments, tempering the weights until the effective size suffices."""
    weights = softmax(log_ratio)
    while 1 / (weights @ weights) < 6 * draws.shape[1]:
        log_ratio = 0.8 * log_ratio
        weights = softmax(log_ratio)
    center = weights @ draws
    covariance = (draws - center).T * weights @ (draws - center)
    return Proposal(center, 0.8 * covariance + 0.2 * previous.covariance)
