"""The posterior of the hyperparameters: its mode, and the normal distribution that matches there.

Each round moves everyone's particles, and takes a damped Newton step. With P the precision of a
person's prior and C the covariance of their posterior, their choices carry the information
W = P - P C P about the prior's mean. The information about its covariance is that of
a normal observation with the precision W. The last rounds are averaged.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from traitmap.inference.traits.hierarchy.importance_sampling import Proposal
from traitmap.inference.traits.learning.likelihood import ScoreLikelihood
from traitmap.inference.traits.learning.particles import (
    Particles,
    PersonNormals,
    compute_moments,
    normalize_weights,
    select_step_count,
)

_OPERATIONS_PER_STEP = 5_000_000
_PARTICLE_COUNTS = 128, 2048
_MAX_TEMPERING_ROUNDS, _MAX_FINAL_ROUNDS, _AVERAGED_ROUNDS = 40, 24, 5
_DAMPING = 0.1  # A fraction of the information that known traits would carry.
_MAX_STEP = 0.5
_MIN_EFFECTIVE_PROPORTION, _MAX_BACKTRACKS = 0.5, 6  # Of the particles, after a step.
# Root mean squares of the distance to the mode, in posterior standard deviations.
_TARGET_DISTANCE, _MAX_DISTANCE = 0.12, 1.0
_COVARIANCE_STEP = 1e-5
_SHARED_STEP = 0.05  # In the unit of the transform, such as log rationality.


class PopulationEstimate(NamedTuple):
    """The normal approximation, and everyone's particles near its mode."""

    mode: Proposal
    has_converged: bool
    particles: Particles


class _Derivatives(NamedTuple):
    """The log posterior's gradient at `center`, and the information in choices or known traits."""

    center: np.ndarray
    gradient: np.ndarray
    observed: np.ndarray
    complete: np.ndarray

    def compute_covariance(self, prior_deviation: np.ndarray, damping: float = 0) -> np.ndarray:
        """Invert the curvature, with the fraction `damping` of the complete information."""
        return _invert_curvature(self.observed, prior_deviation, damping * self.complete)


def _invert_curvature(
    information: np.ndarray, prior_deviation: np.ndarray, damping: np.ndarray | float = 0
) -> np.ndarray:
    """Return the covariance. Sampling error may make `information` negative, which is cut off."""
    scale = np.outer(prior_deviation, prior_deviation)
    eigenvalues, vectors = np.linalg.eigh(information * scale)
    curvature = vectors * (1 + eigenvalues.clip(0)) @ vectors.T
    return np.linalg.inv(curvature + damping * scale) * scale


def estimate_population(
    likelihood: ScoreLikelihood, rng: np.random.Generator, advance: Callable[[], None]
) -> PopulationEstimate:
    """Raise the likelihoods' powers to 1, and continue until the hyperparameters are stable."""
    center, deviation = likelihood.hierarchy.prior_moments
    affordable = np.clip(_OPERATIONS_PER_STEP / likelihood.operation_count, *_PARTICLE_COUNTS)
    priors, step_count = _get_priors(likelihood, center), select_step_count(likelihood.trait_count)
    particles = Particles.from_priors(
        likelihood, priors, center, 2 ** int(np.log2(affordable)), rng
    )
    rounds: list[_Derivatives] = []
    for round_index in range(1, _MAX_TEMPERING_ROUNDS + _MAX_FINAL_ROUNDS):
        particles.raise_powers(rng, completely=round_index >= _MAX_TEMPERING_ROUNDS)
        particles.move(likelihood.people, priors.build_log_prior(), step_count, rng)
        derivatives = _compute_derivatives(particles, priors)
        advance()
        if particles.powers.min() == 1:
            rounds.append(derivatives)
            average = _Derivatives(
                *map(np.mean, zip(*rounds[-_AVERAGED_ROUNDS:], strict=True), [0] * 4)
            )
            covariance = average.compute_covariance(deviation)
            distance = np.sqrt(average.gradient @ covariance @ average.gradient / len(center))
            is_stable = len(rounds) >= _AVERAGED_ROUNDS and distance < _TARGET_DISTANCE
            if is_stable or len(rounds) == _MAX_FINAL_ROUNDS:
                break
        step = derivatives.compute_covariance(deviation, _DAMPING) @ derivatives.gradient
        priors = _take_step(particles, priors, step, rng)
    mode = average.center + average.compute_covariance(deviation, _DAMPING) @ average.gradient
    return PopulationEstimate(Proposal(mode, covariance), distance < _MAX_DISTANCE, particles)


def _get_priors(likelihood: ScoreLikelihood, center: np.ndarray) -> PersonNormals:
    means, covariances = likelihood.hierarchy.compute_person_normals(
        center[None], likelihood.design
    )
    return PersonNormals(means[0], covariances[0, likelihood.design.stratum])


def _take_step(
    particles: Particles, priors: PersonNormals, step: np.ndarray, rng: np.random.Generator
) -> PersonNormals:
    """Go as far along `step` as enough particles survive, and return the new priors."""
    likelihood, scores = particles.likelihood, particles.scores
    people, shared = likelihood.people, list(likelihood.hierarchy.shared.values())
    scales = np.pad(
        [max(p.scale, 1.0) for p in shared], (0, len(step) - len(shared)), constant_values=1
    )
    step = step / max(1, abs(step * scales).max() / _MAX_STEP)
    old_log_prior, log_likelihood = (
        priors.build_log_prior()(people, scores),
        particles.log_likelihood,
    )
    for _ in range(_MAX_BACKTRACKS):
        center, step = particles.shared + step, 0.6 * step
        priors = _get_priors(likelihood, center)
        log_weights = priors.build_log_prior()(people, scores) - old_log_prior
        if shared:
            log_likelihood = likelihood.compute_all(scores, center)
            log_weights += particles.powers[:, None] * (log_likelihood - particles.log_likelihood)
        weights = normalize_weights(log_weights)[0]
        if (1 / np.vecdot(weights, weights)).mean() > _MIN_EFFECTIVE_PROPORTION * scores.shape[2]:
            break
    particles.shared, particles.log_likelihood = center, log_likelihood
    particles.resample(people, weights, rng)
    return priors


def _compute_derivatives(particles: Particles, priors: PersonNormals) -> _Derivatives:
    center, hierarchy, design = (
        particles.shared,
        particles.likelihood.hierarchy,
        particles.likelihood.design,
    )
    gradient, (observed, complete) = np.zeros(len(center)), np.zeros((2, len(center), len(center)))
    shared, count = slice(len(hierarchy.shared)), len(hierarchy.traits)
    slopes, curvature = _differentiate_shared(particles)
    means, covariances = compute_moments(np.hstack([particles.scores, slopes]))
    residuals, posterior = means[:, :count] - priors.means, covariances[:, :count, :count]
    precision = np.linalg.inv(priors.covariances)
    information = precision - precision @ posterior @ precision

    matrix, locations = hierarchy.build_design_matrix(design), hierarchy.location_slice
    gradient[locations] = (matrix.T @ np.einsum("...st,...t->...s", precision, residuals)).ravel()
    for total, terms in ((observed, information), (complete, precision)):
        products = np.einsum("np,nq,nst->psqt", matrix, matrix, terms, optimize=True)
        total[locations, locations] = products.reshape(total[locations, locations].shape)

    gradient[shared] = means[:, count:].sum(axis=0)
    observed[shared, shared] = curvature - covariances[:, count:, count:].sum(axis=0)
    complete[shared, shared] = np.diag(abs(curvature.diagonal()))
    cross = np.einsum("np,nts->pts", matrix, precision @ covariances[:, :count, count:])
    observed[locations, shared] = -cross.reshape(observed[locations, shared].shape)
    observed[shared, locations] = observed[locations, shared].T

    neighbors = center + _COVARIANCE_STEP * np.eye(len(center) + 1, len(center), -1)
    by_stratum = hierarchy.compute_total_covariances(neighbors, design.missing_covariances[:, None])
    excess = posterior + residuals[:, :, None] * residuals[:, None] - priors.covariances
    # Integrate the locations out, as REML does. At the joint mode the variances would be too low.
    prior_mean, prior_deviation = hierarchy.prior_moments
    uncertainty = _invert_curvature(observed[locations, locations], prior_deviation[locations])
    uncertainty = uncertainty.reshape(2 * (matrix.shape[1], count))
    uncertainty = np.einsum("np,nq,psqt->nst", matrix, matrix, uncertainty, optimize=True)
    terms_by_person = precision @ excess @ precision + information @ uncertainty @ information
    for stratum in np.unique(design.stratum):
        rows, values = design.stratum == stratum, by_stratum[stratum]
        jacobian = (values[1:] - values[0]).reshape(len(center), -1) / _COVARIANCE_STEP
        gradient += jacobian @ terms_by_person[rows].sum(0).ravel() / 2
        for total, terms in ((observed, information[rows]), (complete, precision[rows])):
            kronecker = np.tensordot(terms, terms, (0, 0)).swapaxes(1, 2).reshape(count**2, -1)
            total += jacobian @ kronecker @ jacobian.T / 2
    gradient -= (center - prior_mean) / prior_deviation**2
    return _Derivatives(center, gradient, observed, complete)


def _differentiate_shared(particles: Particles) -> tuple[np.ndarray, np.ndarray]:
    """Return the log likelihood's gradient in the shared parameters, and its total curvature.

    The gradient has shape (people, shared parameters, particles).
    """
    likelihood, center = particles.likelihood, particles.shared
    steps = np.array([_SHARED_STEP / prior.scale for prior in likelihood.hierarchy.shared.values()])
    changes = np.eye(len(steps), len(center)) * steps[:, None]

    def compute_gain(change: np.ndarray) -> np.ndarray:
        gain = likelihood.compute_all(particles.scores, center + change) - particles.log_likelihood
        return particles.powers[:, None] * gain

    slopes = np.empty((len(particles.scores), len(steps), particles.scores.shape[2]), np.float32)
    curvature, totals = np.empty((len(steps), len(steps))), np.empty(len(steps))
    for index, change in enumerate(changes):
        upper, lower = compute_gain(change), compute_gain(-change)
        slopes[:, index], totals[index] = (upper - lower) / (2 * steps[index]), upper.mean(1).sum()
        curvature[index, index] = -(upper + lower).mean(1).sum()
    for i, j in combinations(range(len(steps)), 2):
        joint = compute_gain(changes[i] + changes[j]).mean(1).sum()
        curvature[i, j] = curvature[j, i] = totals[i] + totals[j] - joint
    return slopes, curvature / np.outer(steps, steps)
