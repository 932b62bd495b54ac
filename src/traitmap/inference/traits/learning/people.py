"""Sample each person's scores given each draw of the hyperparameters, and summarize them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from traitmap.inference.traits.constants import MIN_INFORMED_BITS, QUANTILES
from traitmap.inference.traits.hierarchy.person_posteriors import compute_divergence
from traitmap.inference.traits.learning.likelihood import ScoreLikelihood
from traitmap.inference.traits.learning.particles import (
    Particles,
    PersonNormals,
    compute_whitening,
    select_step_count,
)

_MAX_TEMPERING_ROUNDS = 60
_OPERATIONS_PER_FIT = 20_000_000  # A small study, whose population is uncertain, takes more steps.
_SMALL_STUDY_SIZE, _MAX_MOVE_COUNT = 100, 20
_MIN_MOVED_PROPORTION = 0.3


class PersonDraws(NamedTuple):
    """Scores (people, traits, draws), and whether each person's particles mostly failed to move."""

    scores: np.ndarray
    is_unresolved: np.ndarray


def select_draw_count(person_count: int) -> int:
    """Return the number of posterior draws for each person, a power of 2."""
    return 2 ** int(np.log2(np.clip(2e6 / person_count, 64, 512)))


def adapt_to_draws(
    particles: Particles,
    draws: np.ndarray,
    move_count: int,
    rng: np.random.Generator,
    advance: Callable[[], None] = lambda: None,
) -> PersonDraws:
    """Give each of `draws` one particle, and move it under that population `move_count` times."""
    likelihood = particles.likelihood
    hierarchy, design = likelihood.hierarchy, likelihood.design
    locations = hierarchy.get_locations(draws).astype(np.float32)
    matrix = hierarchy.build_design_matrix(design).astype(np.float32)
    covariances = hierarchy.compute_total_covariances(draws, design.missing_covariances[:, None])
    whitening = compute_whitening(covariances).mT.astype(np.float32)

    def compute_log_prior(people: np.ndarray, scores: np.ndarray) -> np.ndarray:
        residuals, strata = (
            scores.transpose(2, 0, 1) - matrix[people] @ locations,
            design.stratum[people],
        )
        for stratum in np.unique(strata):
            residuals[:, strata == stratum] = residuals[:, strata == stratum] @ whitening[stratum]
        return -np.einsum("mnt,mnt->nm", residuals, residuals) / 2

    particles.resize(draws)
    step_count = select_step_count(likelihood.trait_count)
    affordable = _OPERATIONS_PER_FIT // (likelihood.operation_count * len(draws) * step_count)
    for _ in range(
        max(move_count, min(affordable, _MAX_MOVE_COUNT, _SMALL_STUDY_SIZE // len(design)))
    ):
        moved = particles.move(likelihood.people, compute_log_prior, step_count, rng)
        advance()
    return PersonDraws(particles.scores, moved < _MIN_MOVED_PROPORTION)


def compute_predictive_normals(likelihood: ScoreLikelihood, draws: np.ndarray) -> PersonNormals:
    """Return the moments of each person's prior, averaged over `draws` of the hyperparameters."""
    hierarchy, design = likelihood.hierarchy, likelihood.design
    matrix, locations = hierarchy.build_design_matrix(design), hierarchy.get_locations(draws)
    deviations = locations - locations.mean(axis=0)
    uncertainty = np.einsum("mps,mqt->pqst", deviations, deviations) / len(draws)
    within = hierarchy.compute_total_covariances(draws, design.missing_covariances[:, None])
    between = np.einsum("np,nq,pqst->nst", matrix, matrix, uncertainty, optimize=True)
    means = matrix @ locations.mean(axis=0)
    return PersonNormals(means, within.mean(axis=1)[design.stratum] + between)


def condition_new_people(
    likelihood: ScoreLikelihood, draws: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[Particles, np.ndarray]:
    """Return `size` particles for people who did not inform `draws`, and their log evidence.

    Each prior is taken as normal, and the shared parameters as known.
    """
    priors = compute_predictive_normals(likelihood, draws)
    particles = Particles.from_priors(likelihood, priors, draws.mean(axis=0), size, rng)
    log_prior, log_evidence = priors.build_log_prior(), np.zeros(len(priors.means))
    for round_index in range(1, _MAX_TEMPERING_ROUNDS + 1):
        log_evidence += particles.raise_powers(rng, completely=round_index == _MAX_TEMPERING_ROUNDS)
        if not len(people := np.flatnonzero(particles.powers < 1)):
            break
        particles.move(people, log_prior, select_step_count(likelihood.trait_count), rng)
    return particles, log_evidence


def sample_new_people(
    likelihood: ScoreLikelihood, draws: np.ndarray, rng: np.random.Generator
) -> PersonDraws:
    """Return the posteriors of people who did not inform `draws`, with one draw for each."""
    return adapt_to_draws(
        condition_new_people(likelihood, draws, len(draws), rng)[0], draws, 1, rng
    )


def summarize_scores(
    likelihood: ScoreLikelihood, draws: np.ndarray, scores: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the columns of `Fit.people`, each of shape (people, traits)."""
    priors = likelihood.hierarchy.traits
    values = likelihood.compute_values(scores, draws)
    ordered = np.sort(np.stack([values[name] for name in priors], axis=1), axis=2)
    ranks = (np.array(list(QUANTILES.values())) * len(draws)).astype(int)
    prior = compute_predictive_normals(likelihood, draws)
    prior_variance = np.einsum("ntt->nt", prior.covariances)
    divergence = compute_divergence(scores.mean(2), scores.var(2), prior.means, prior_variance)
    return {
        "mean": ordered.mean(axis=2, dtype=float),
        "sd": ordered.std(axis=2, dtype=float),
        **{key: ordered[..., k].astype(float) for key, k in zip(QUANTILES, ranks, strict=True)},
        "informed": divergence > MIN_INFORMED_BITS,
    }
