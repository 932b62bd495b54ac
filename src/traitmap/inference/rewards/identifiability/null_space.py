"""The null space of a softmax policy: the reward changes that leave it unchanged.

A change e is invisible exactly if there are values W, zero at the horizon, such that

    e[s, a] + γ (P W[t + 1])[s, a] = W[t](s)      wherever s can occur at step t.

It leaves every trajectory's return alone, but for a constant, if the same holds outcome by outcome.
Both are linear in e. Going back from the last step, each step's equations shrink a basis of the
changes that are still invisible. Without a horizon W is the same at all steps.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from traitmap.inference.rewards.domain import Domain
from traitmap.inference.rewards.fisher_information import (
    MAX_INFORMATION_COST,
    estimate_information_cost,
)
from traitmap.inference.rewards.identifiability.arithmetic import Arithmetic, FloatArithmetic
from traitmap.progress import track_progress

# The test stores a dense matrix of state-actions by unknowns.
MAX_EXACT_TEST_ENTRIES = 41_000_000


def is_exact_test_feasible(domain: Domain, unknown_count: int) -> bool:
    """Return whether the exact test is within its limits for `unknown_count` unknowns."""
    affordable = (
        not domain.biased
        or estimate_information_cost(domain, unknown_count) <= MAX_INFORMATION_COST / 4
    )
    return affordable and domain.state_action_count * unknown_count <= MAX_EXACT_TEST_ENTRIES


def compute_null_space(
    domain: Domain,
    features: sparse.csr_array,
    arithmetic: Arithmetic,
    subspace: NDArray | None = None,
    *,
    per_outcome: bool = False,
) -> NDArray:
    """Return a basis of the feature weights that leave the policy unchanged.

    Args:
        domain: The user's decision process.
        features: The features, as (state-actions, unknowns).
        arithmetic: Modular arithmetic requires a horizon and an unbiased user.
        subspace: A basis of the weights to consider. By default, all.
        per_outcome: Whether the equations must hold for each outcome, not only in expectation.
    """
    if subspace is not None and not subspace.size:
        return subspace
    discount = arithmetic.convert_values(domain.discount)
    # If each state-action has its own weight, a state's first equations hold by construction.
    # That leaves one unknown per state, instead of one per state-action.
    reduce_to_states = subspace is None and not domain.biased and _is_identity(features)
    unconstrained = (
        np.asarray(domain.reachable.any(axis=0))[domain.state_indices] & reduce_to_states
    )
    unreachable = np.flatnonzero(~unconstrained & reduce_to_states)
    if reduce_to_states:
        basis = np.equal.outer(domain.state_indices, np.unique(domain.state_indices[unconstrained]))
        basis = basis.astype(discount.dtype)
    else:
        basis = np.eye(features.shape[1], dtype=discount.dtype) if subspace is None else subspace
    if domain.biased:
        assert isinstance(arithmetic, FloatArithmetic)
        return _compute_local_null_space(domain, features, arithmetic, basis)

    matrices = features, domain.transitions, domain.build_policy_matrix(domain.uniform_policy)
    (features, transitions, policy_matrix), reduce = (
        map(arithmetic.convert_matrix, matrices),
        arithmetic.reduce,
    )
    next_values = np.zeros((domain.state_count, basis.shape[1]), basis.dtype)
    if domain.world.horizon is None:
        rewards = policy_matrix @ (features @ basis)
        next_values = (
            rewards
            if reduce_to_states
            else domain.build_bellman_system(domain.uniform_policy).solve(rewards)
        )
    state_action, outcome = transitions.tocoo().coords
    with track_progress("Testing for invisible rewards", domain.stage_count) as advance:
        for reachable in domain.reachable[::-1]:
            active, next_values = reachable[domain.state_indices], reduce(discount * next_values)
            expected_next_values = reduce(transitions @ next_values)
            if (newly_active := active & unconstrained).any():
                basis[newly_active] = reduce(
                    basis[newly_active] - expected_next_values[newly_active]
                )
                unconstrained &= ~newly_active
            rewards = reduce(features @ basis)
            values = (
                reduce(policy_matrix @ reduce(rewards + expected_next_values)) * reachable[:, None]
            )
            residual = rewards - values[domain.state_indices]
            if per_outcome:
                rows = (
                    residual[state_action[active[state_action]]]
                    + next_values[outcome[active[state_action]]]
                )
            else:
                rows = (residual + expected_next_values)[active]
            basis, next_values = arithmetic.restrict_basis(rows, basis, values)
            advance()
    return np.hstack(
        [arithmetic.normalize_basis(basis), np.equal.outer(range(len(basis)), unreachable)]
    )


def _compute_local_null_space(
    domain: Domain, features: sparse.csr_array, arithmetic: FloatArithmetic, basis: NDArray
) -> NDArray:
    """Return the null space of a biased user's policy Jacobian at the world's rewards."""
    triangle: Any = np.zeros((0, basis.shape[1]))
    for stage, score in domain.solve_policy().iterate_scores(sparse.csr_array(features @ basis)):
        rows = score[domain.reachable[stage, domain.state_indices]]
        triangle = np.linalg.qr(np.vstack([triangle, rows]), mode="r")
    return arithmetic.restrict_basis(triangle, basis, triangle)[0]


def _is_identity(features: sparse.csr_array) -> bool:
    square = features.shape[0] == features.shape[1] == features.nnz
    return square and bool((features.diagonal() == 1).all())
