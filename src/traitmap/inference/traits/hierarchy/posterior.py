"""The posterior of the hyperparameters: find its mode, then draw from it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from traitmap.agents.likelihood import TableFactory
from traitmap.inference.traits.constants import (
    MAX_UNRESOLVED_PROPORTION,
    MIN_EFFECTIVE_SIZE,
    TARGET_EFFECTIVE_SIZE,
)
from traitmap.inference.traits.hierarchy.choice_data import ChoiceData
from traitmap.inference.traits.hierarchy.importance_sampling import (
    DRAWS_PER_ROUND,
    Proposal,
    run_importance_sampling,
    sample_stratified,
)
from traitmap.inference.traits.hierarchy.marginal_likelihood import (
    MAX_CACHED_ENTRIES,
    MarginalLikelihood,
)
from traitmap.inference.traits.hierarchy.model import Hierarchy
from traitmap.inference.traits.hierarchy.quadrature import (
    MAX_GRID_TRAITS,
    Normals,
    create_quadrature,
    refine_quadrature,
)
from traitmap.inference.traits.hierarchy.sobol import sample_sobol
from traitmap.inference.traits.hierarchy.weights import MAX_THINNED_POINTS

_PILOT_PERSON_COUNT = 2000
_MAX_REFINEMENTS = 6
_MAX_SCORING_STEPS = 40
_DRAW_COUNT = 2000
_MIN_HESSIAN_PERSON_COUNT, _MAX_NEWTON_STEPS = 300, 4
_MAX_SMALL_TABLE = 1_000_000
_MAX_POPULATION_CENTERS = 32
_REFERENCE_DRAW_COUNT = 64
# Squared distances from the mode, in posterior standard deviations, at which a search stops. A
# pilot search only positions the quadrature, or starts Newton's method.
_MODE_TOLERANCE, _PILOT_TOLERANCE = 0.1, 1.0


@dataclass(frozen=True, eq=False)
class HyperPosterior:
    """The posterior of the hyperparameters.

    Attributes:
        likelihood: The likelihood on a quadrature that resolves this posterior.
        mode: The mode, and the inverse of the curvature there.
        draws: Equally weighted draws.
        thinned_draws: Fewer draws, over which each person's posterior is averaged.
        method: How the draws were made, in words.
        problem: Why they have not converged, or None.
        log_evidence: The log marginal likelihood of the model.
    """

    likelihood: MarginalLikelihood
    mode: Proposal
    draws: np.ndarray
    thinned_draws: np.ndarray
    method: str
    problem: str | None
    log_evidence: float


def infer_hyperparameters(
    data: ChoiceData,
    hierarchy: Hierarchy,
    build_table: TableFactory,
    max_point_count: int,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> HyperPosterior:
    """Alternate between the mode and the quadrature, on a pilot sample if need be, then sample."""
    person_count = len(data.people)
    order = rng.permutation(person_count)
    # Sampled points adapt to a few hundred people's posteriors, whatever the study's size.
    pilot_size = _PILOT_PERSON_COUNT // (4 if len(hierarchy.traits) > MAX_GRID_TRAITS else 1)
    is_large = person_count > pilot_size
    pilot = data.select_people(order[:pilot_size]) if is_large else data
    quadrature = create_quadrature(len(hierarchy.traits), rng)
    likelihood = MarginalLikelihood.from_quadrature(pilot, hierarchy, quadrature, build_table)
    mode, _ = _find_mode(likelihood, _select_initial_values(likelihood), advance, _PILOT_TOLERANCE)
    for _ in range(_MAX_REFINEMENTS):
        posteriors = likelihood.compute_posteriors(mode.center)
        populations = list_plausible_populations(likelihood, mode)
        quadrature = refine_quadrature(quadrature, posteriors, populations, max_point_count, rng)
        unresolved_proportion = (
            quadrature.count_unresolved(posteriors) / len(posteriors)
            if quadrature is likelihood.quadrature
            else 0
        )
        if unresolved_proportion > MAX_UNRESOLVED_PROPORTION:  # Accuracy outranks the budget.
            max_point_count *= 4
            quadrature = refine_quadrature(
                quadrature, posteriors, populations, max_point_count, rng
            )
        if quadrature is likelihood.quadrature:
            break
        likelihood = MarginalLikelihood.from_quadrature(pilot, hierarchy, quadrature, build_table)
        mode, _ = _find_mode(likelihood, mode.center, advance, _PILOT_TOLERANCE)
    if person_count > 16 * _PILOT_PERSON_COUNT:
        subsample = data.select_people(order[: person_count // 8])
        mode, _ = _find_mode(likelihood.with_data(subsample), mode.center, advance)
    if is_large:
        likelihood = likelihood.with_data(data)
    relative_cost = 10 if hierarchy.covariate_count else 3 if hierarchy.shared else 1
    is_approximate = relative_cost * likelihood.entry_count > MAX_CACHED_ENTRIES
    uses_hessian = not hierarchy.shared and person_count >= _MIN_HESSIAN_PERSON_COUNT
    can_thin = uses_hessian and not (is_approximate or hierarchy.covariate_count)
    if can_thin and len(quadrature) >= 4 * MAX_THINNED_POINTS:
        standard = ndtri(sample_sobol(_REFERENCE_DRAW_COUNT, len(mode.center), rng))
        likelihood = likelihood.with_thinning(mode.transform_draws(2 * standard))
    tolerance = _PILOT_TOLERANCE if uses_hessian and not is_approximate else _MODE_TOLERANCE
    mode, has_converged = _find_mode(likelihood, mode.center, advance, tolerance)
    if is_approximate:
        return _approximate_posterior(likelihood, mode, has_converged, rng)
    table_size = len(data.layout.choice_set) * len(quadrature) * bool(hierarchy.shared)
    if uses_hessian:
        mode = _run_newton_steps(likelihood, mode)
    is_costly = table_size > _MAX_SMALL_TABLE or hierarchy.covariate_count > 0
    sample = run_importance_sampling(likelihood, mode, rng, advance, is_costly)
    is_degenerate = sample.effective_size < MIN_EFFECTIVE_SIZE
    return HyperPosterior(
        likelihood,
        mode,
        draws=sample.resample_draws(_DRAW_COUNT, rng),
        thinned_draws=sample.resample_draws(TARGET_EFFECTIVE_SIZE, rng),
        method=f"importance sampling ({sample.effective_size:.0f} effective draws)",
        problem="too few draws of the population carry weight" if is_degenerate else None,
        log_evidence=sample.log_evidence,
    )


def list_plausible_populations(likelihood: MarginalLikelihood, mode: Proposal) -> Normals:
    """Return narrow and wide populations around `mode`, which the quadrature must resolve."""
    hierarchy, design = likelihood.hierarchy, likelihood.data.design
    standard_error = np.sqrt(np.diag(mode.covariance))
    means = hierarchy.compute_means(mode.center[None])[:, 0]
    if hierarchy.covariate_count:
        people = design.select_people(slice(None, None, 1 + len(design) // _MAX_POPULATION_CENTERS))
        means = hierarchy.compute_person_normals(mode.center[None], people)[0][0]
    covariance = hierarchy.compute_covariances(mode.center[None])[0]
    offset = 1.5 * hierarchy.select_kind("center", standard_error)
    scale = np.exp(hierarchy.select_kind("log_scale", standard_error))
    populations = [
        (mean + sign * offset, covariance * np.outer(scale, scale) ** power)
        for mean in means
        for sign in (-1, 0, 1)
        for power in (-1, 1)
    ]
    return Normals(*map(np.array, zip(*populations, strict=True)))


def _approximate_posterior(
    likelihood: MarginalLikelihood, mode: Proposal, has_converged: bool, rng: np.random.Generator
) -> HyperPosterior:
    """Return the Laplace approximation, for a study too large for importance sampling."""
    thinned_size = 2 ** int(np.log2(np.clip(4e6 / len(likelihood.data.people), 32, 256)))
    standard = ndtri(sample_sobol(DRAWS_PER_ROUND, len(mode.center), rng))
    thinned = ndtri(sample_stratified(thinned_size, 8, likelihood.hierarchy, rng))
    log_volume = np.linalg.slogdet(2 * np.pi * mode.covariance)[1] / 2
    return HyperPosterior(
        likelihood,
        mode,
        draws=mode.transform_draws(standard),
        thinned_draws=mode.transform_draws(thinned),
        method="a normal approximation",
        problem=None if has_converged else "the search for the posterior mode did not converge",
        log_evidence=likelihood.compute_log_posterior(mode.center[None])[0] + log_volume,
    )


def _select_initial_values(likelihood: MarginalLikelihood) -> np.ndarray:
    """Return the prior mean, with a coarse line search along each shared parameter."""
    hyperparameters = likelihood.hierarchy.prior_moments[0]
    for axis in range(len(likelihood.hierarchy.shared)):
        candidates = np.tile(hyperparameters, (9, 1))
        candidates[:, axis] = np.linspace(-2.4, 2.4, 9)
        hyperparameters = candidates[likelihood.compute_log_posterior(candidates).argmax()]
    return hyperparameters


def _run_newton_steps(likelihood: MarginalLikelihood, mode: Proposal) -> Proposal:
    """Refine `mode` by the observed curvature, which is not Fisher's under a wrong model."""
    center, current = mode.center, likelihood.compute_derivatives(mode.center)
    for _ in range(_MAX_NEWTON_STEPS):
        offsets = 0.1 * np.linalg.cholesky(mode.covariance).T
        gradients = [likelihood.compute_derivatives(center + x).gradient for x in offsets]
        curvature = np.linalg.solve(offsets, current.gradient - np.array(gradients))
        if np.linalg.eigvalsh(curvature := (curvature + curvature.T) / 2).min() <= 0:
            break
        mode = Proposal(center, np.linalg.inv(curvature))
        step = mode.covariance @ current.gradient
        trial = likelihood.compute_derivatives(center + step)
        if (gain := trial.value - current.value) <= 0:
            break
        center, current, mode = center + step, trial, mode._replace(center=center + step)
        if gain < 0.25:
            break
    return mode


def _find_mode(
    likelihood: MarginalLikelihood,
    center: np.ndarray,
    advance: Callable[[], None],
    tolerance: float = _MODE_TOLERANCE,
) -> tuple[Proposal, bool]:
    """Run damped Fisher scoring from `center`. Return the mode, and whether it converged."""
    value, gradient, curvature = likelihood.compute_derivatives(center)
    damping, rounding_error = 0.0, 2e-7 * abs(value)
    for _ in range(_MAX_SCORING_STEPS):
        step = np.linalg.solve(curvature + damping * np.eye(len(center)), gradient)
        if gradient @ step < tolerance + rounding_error:
            break
        step /= max(1, np.abs(step).max())
        trial = likelihood.compute_derivatives(center + step)
        advance()
        if trial.value > value - rounding_error:
            center, damping = center + step, damping / 4
            value, gradient, curvature = trial
        else:
            damping = max(4 * damping, step @ curvature @ step / (step @ step))
    covariance = np.linalg.inv(curvature)
    return Proposal(center, covariance), gradient @ covariance @ gradient < len(center)
