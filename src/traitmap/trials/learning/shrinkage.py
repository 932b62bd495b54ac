"""Empirical Bayes estimates of how much actions differ.

Each action has an estimate y(a) of some quantity, with precision c(a). The true quantities are
normal around a common mean, with a standard deviation τ that lies on a grid and may be 0.
"""

import numpy as np
from scipy.linalg import hadamard
from scipy.special import gammaln, softmax

from traitmap.trials.arrays import Floats, divide_or_default
from traitmap.trials.constants import (
    DIRICHLET_CONCENTRATIONS,
    PRIOR_ODDS_BY_DEGREE,
    TAU_GRID,
    TAU_PRIOR,
)


def compute_log_bayes_factor(estimates: Floats, precisions: Floats) -> Floats:
    """Return the evidence that a quantity differs between actions, which are the last axis."""
    log_terms = _compute_log_likelihood_ratios(estimates, precisions) + np.log(TAU_PRIOR)
    return np.logaddexp.reduce(log_terms, axis=-1)


def shrink_cell_means(means: Floats, precisions: Floats) -> tuple[Floats, Floats]:
    """Return the posterior mean, as (states, actions), and covariance of noisy cell means."""
    state_count, action_count = means.shape
    degrees = np.bitwise_count(np.arange(state_count))
    terms = hadamard(state_count)[:, np.argsort(degrees, kind="stable")]

    # Each term's slopes are measured along its component that is orthogonal to earlier terms.
    state_weights = np.sqrt(precisions.sum(axis=1, keepdims=True) / precisions.sum() + 1e-12)
    basis, triangular = np.linalg.qr(state_weights * terms)
    components = basis * np.diag(triangular) / state_weights
    state_means = divide_or_default((precisions * means).sum(axis=1), precisions.sum(axis=1))
    information = (components**2).T @ precisions
    deviations = precisions * (means - state_means[:, None])
    slopes = divide_or_default(components.T @ deviations, information)
    prior_odds = PRIOR_ODDS_BY_DEGREE.take(np.sort(degrees), mode="clip")
    variances = _estimate_action_variances(slopes, information, prior_odds)

    prior = np.kron((terms * variances) @ terms.T, np.eye(action_count))
    prior += np.kron(np.eye(state_count), np.ones((action_count, action_count)))
    root_precisions = np.sqrt(precisions.ravel())
    scaled = root_precisions[:, None] * prior
    gain = np.linalg.solve(np.eye(len(prior)) + scaled * root_precisions, scaled).T
    return (gain @ (root_precisions * means.ravel())).reshape(means.shape), prior - gain @ scaled


def shrink_transitions(transition_counts: Floats) -> tuple[Floats, Floats]:
    """Estimate transitions under a Dirichlet prior centered on each state's pooled transitions.

    The concentration is averaged over its posterior, which includes full pooling. An unobserved
    state is absorbing, so that a fixed trait cannot change.

    Args:
        transition_counts: As (states, actions, next states).

    Returns:
        The probabilities, and each cell's variance relative to that of a single transition.
    """
    state_count, _, next_state_count = transition_counts.shape
    pooled = transition_counts.sum(axis=1, keepdims=True)
    absorbing = np.eye(state_count, next_state_count)[:, None]
    pooled = divide_or_default(pooled, pooled.sum(axis=2, keepdims=True), absorbing)
    counts = transition_counts.sum(axis=2)
    is_observed = transition_counts > 0
    observed = transition_counts[is_observed]
    prior_mean = np.broadcast_to(pooled, transition_counts.shape)[is_observed]
    concentration = DIRICHLET_CONCENTRATIONS[:, None]
    prior_counts = concentration * prior_mean
    log_evidence = (gammaln(observed + prior_counts) - gammaln(prior_counts)).sum(axis=1)
    log_evidence -= (gammaln(counts.ravel() + concentration) - gammaln(concentration)).sum(axis=1)
    pooled_log_evidence = observed @ np.log(prior_mean)
    posterior = softmax(np.r_[log_evidence - np.log(len(log_evidence)), pooled_log_evidence])[:-1]
    variance = (posterior / (counts[..., None] + DIRICHLET_CONCENTRATIONS)).sum(axis=2)
    return pooled + variance[..., None] * (transition_counts - counts[..., None] * pooled), variance


def _compute_log_likelihood_ratios(estimates: Floats, precisions: Floats) -> Floats:
    """Compare each τ > 0 with τ = 0, with the common mean integrated out."""
    estimates, precisions = estimates[..., None, :], precisions[..., None, :]
    inflation = 1 + precisions * TAU_GRID[:, None] ** 2
    weights = precisions / inflation
    total_weight = weights.sum(axis=-1) + 1e-300
    mean = (weights * estimates).sum(axis=-1) / total_weight
    deviance = np.log(inflation) + weights * (estimates - mean[..., None]) ** 2
    log_likelihoods = -(deviance.sum(axis=-1) + np.log(total_weight)) / 2
    return log_likelihoods[..., 1:] - log_likelihoods[..., :1]


def _estimate_action_variances(estimates: Floats, precisions: Floats, prior_odds: Floats) -> Floats:
    """Return, for each row, the τ² that shrinks as much as the posterior does on average."""
    log_odds = _compute_log_likelihood_ratios(estimates, precisions)
    log_odds += np.log(TAU_PRIOR * prior_odds[:, None])
    posterior = softmax(np.column_stack([np.zeros(len(log_odds)), log_odds]), axis=1)
    mean_precision = precisions.mean(axis=1) + 1e-9
    shrinkage = (posterior / (1 + mean_precision[:, None] * TAU_GRID**2)).sum(axis=1)
    return np.maximum(1 / shrinkage - 1, 0) / mean_precision
