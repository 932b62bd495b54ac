"""The Fisher information of reward weights, and the covariance that follows from it."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from traitmap.inference.rewards.domain import Domain
from traitmap.progress import track_progress
from traitmap.solvers.differentiable.policies import Policy
from traitmap.worlds.world import Floats

MAX_UNKNOWNS = 2_500
MAX_INFORMATION_COST = 1e12


def estimate_information_cost(domain: Domain, unknown_count: int) -> float:
    """Return about how many multiplications the information takes, or inf if too large to store."""
    layer_count = len(domain.compute_discount_ratios())
    if (
        unknown_count > MAX_UNKNOWNS
        or unknown_count * (domain.state_action_count + layer_count * domain.state_count) > 3e7
    ):
        return np.inf
    # A multiplication in a sparse product costs about 50 in a dense one.
    return (
        domain.stage_count
        * unknown_count
        * (domain.state_action_count * unknown_count + 50.0 * layer_count * domain.transitions.nnz)
    )


def compute_information(
    policy: Policy, features: sparse.csr_array, visits: Floats, ratio_jacobian: Floats | None = None
) -> Floats:
    """Return Σ visits π g gᵀ over stages and state-actions, where g is the gradient of log π."""
    weights = visits[:, policy.mdp.state_indices] * policy.probabilities
    return sum_score_products(policy, features, [weights], ratio_jacobian)[0]


def sum_score_products(
    policy: Policy,
    features: sparse.csr_array,
    weight_tables: Sequence[Floats],
    ratio_jacobian: Floats | None = None,
) -> list[Floats]:
    """Return Σ weight g gᵀ for each of `weight_tables`, which are (stages, state-actions)."""
    totals: list[Floats] = [np.zeros(1)] * len(weight_tables)
    with track_progress("Estimating errors", policy.mdp.stage_count) as advance:
        for stage, score in policy.iterate_scores(features, ratio_jacobian):
            for index, weights in enumerate(weight_tables):
                visited = weights[stage] > 1e-15
                rows = score[visited] * np.sqrt(weights[stage, visited, None])
                totals[index] = totals[index] + rows.T @ rows
            advance()
    return totals


def compute_covariance_root(information: Floats, prior_precision: Floats) -> Floats:
    """Return R such that R Rᵀ is the inverse of `information` + diag(`prior_precision`)."""
    prior_deviation = prior_precision**-0.5
    eigenvalues, eigenvectors = np.linalg.eigh(
        information * np.outer(prior_deviation, prior_deviation)
    )
    return prior_deviation[:, None] * eigenvectors / np.sqrt(1 + eigenvalues.clip(0))
