"""Find the pairs of traits of which a typical person's choices identify only one combination."""

from itertools import combinations

import numpy as np
from scipy.special import softmax

from traitmap.inference.traits.constants import MIN_COLLINEARITY
from traitmap.inference.traits.diagnostics.predictions import THINNED_POINT_COUNT, thin_points
from traitmap.inference.traits.hierarchy.marginal_likelihood import MarginalLikelihood

_KERNEL_BANDWIDTH = 0.6  # In scores.
_SAMPLED_PERSON_COUNT = 30


def find_collinear_pairs(
    likelihood: MarginalLikelihood,
    hyperparameters: np.ndarray,
    has_lapse_rate: bool,
    rng: np.random.Generator,
) -> list[tuple[str, str]]:
    """Return the pairs whose Fisher information is nearly singular throughout the population.

    The lapse rate trades off with any rationality, so its pairs are omitted.
    """
    hierarchy = likelihood.hierarchy
    steps = np.eye(len(hierarchy.traits))
    offsets = np.vstack([0 * steps[0], steps, -steps])
    centers = hierarchy.select_kind("center", hyperparameters) + offsets
    information = np.array(
        [_estimate_information(likelihood, hyperparameters, center, rng) for center in centers]
    )
    pairs = []
    for (i, first), (j, second) in combinations(enumerate(hierarchy.traits), 2):
        block = information[:, [i, j]][:, :, [i, j]]
        smaller, larger = np.linalg.eigvalsh(block).mean(axis=0)
        diagonal = np.einsum("ntt->nt", block)
        both_matter = diagonal.mean(axis=0).min() > 0.005 * larger > 0.001
        max_covariation = np.sqrt(diagonal.prod(axis=1)).sum()
        is_collinear = np.abs(block[:, 0, 1]).sum() > MIN_COLLINEARITY * max_covariation
        is_singular = smaller < 1 + larger / 100
        is_omitted = has_lapse_rate and "lapse" in (first, second)
        if both_matter and is_collinear and is_singular and not is_omitted:
            pairs.append((first, second))
    return pairs


def _estimate_information(
    likelihood: MarginalLikelihood,
    hyperparameters: np.ndarray,
    center: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the Fisher information of the scores, 4 Σ_c visits_c ∇√p_c ∇√p_cᵀ, near `center`.

    The gradients are regression slopes, which exist even where a probability is discontinuous.
    """
    data, quadrature = likelihood.data, likelihood.quadrature
    visits = data.visits[:: 1 + len(data.people) // _SAMPLED_PERSON_COUNT].mean(axis=0)
    cells = np.flatnonzero(visits)
    squared_distance = ((quadrature.scores - center) ** 2).sum(axis=1) / _KERNEL_BANDWIDTH**2
    kernel = softmax(quadrature.log_volume - squared_distance / 2)
    (points,), (weights,) = thin_points(kernel[None], THINNED_POINT_COUNT, rng)
    z = quadrature.scores[points] - np.average(quadrature.scores[points], axis=0, weights=weights)
    shared = likelihood.hierarchy.get_shared_values(hyperparameters)
    roots = np.sqrt(likelihood.table.compute_probabilities(shared, cells, points[None], 0 * cells))
    slopes = np.linalg.lstsq(z.T * weights @ z, z.T * weights @ roots.T)[0]
    return 4 * slopes * visits[cells] @ slopes.T
