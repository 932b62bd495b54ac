"""The values of a given policy, for one user, on sparse matrices.

With S states and C state-action pairs sorted by state, P is the (C, S) transition matrix and Π the
(S, C) policy matrix. Then Q[t] = r + γ P V[t + 1] and V[t] = Π[t] Q[t]. Without a horizon, V solves
(I - γ Π P) V = Π r.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from traitmap.worlds.world import Floats

# The LU factors of a larger, densely connected world fill in, but there iteration converges fast.
_MAX_STATES_FACTORED = 500


class BellmanSystem:
    """The linear system (I - γ Π P) x = b of a stationary policy, factored on demand.

    Args:
        transitions: The transition matrix P.
        policy_matrix: The policy matrix Π.
        discount: The discount γ, below 1.
    """

    def __init__(
        self, transitions: sparse.csr_array, policy_matrix: sparse.csr_array, discount: float
    ) -> None:
        self._transitions, self._policy_matrix = transitions, policy_matrix
        self._discount = discount

    def solve(self, right_side: Floats, *, transpose: bool = False, exact: bool = False) -> Floats:
        """Return the solution for a vector or matrix `right_side`.

        Args:
            right_side: The right-hand side b.
            transpose: Whether to solve the transposed system.
            exact: Whether to factor a large system too, instead of iterating to 1e-8.
        """
        from scipy.sparse.linalg import bicgstab

        if not right_side.any():
            return right_side
        if not exact and right_side.ndim == 1 and len(right_side) > _MAX_STATES_FACTORED:
            matrix, scale = self._matrix.T if transpose else self._matrix, abs(right_side).max()
            solution, _ = bicgstab(matrix, right_side / scale, rtol=1e-11, maxiter=300)
            if abs(matrix @ solution - right_side / scale).max() < 1e-8:
                return solution * scale
        mode: Literal["N", "T"] = "T" if transpose else "N"
        return self._factors.solve(right_side, mode)

    @cached_property
    def _matrix(self) -> sparse.csr_array:
        discounted = (self._discount * self._policy_matrix) @ self._transitions
        return sparse.eye_array(discounted.shape[0], format="csr") - discounted

    @cached_property
    def _factors(self) -> Any:
        from scipy.sparse.linalg import splu

        return splu(self._matrix.tocsc())


def iterate_policy_values(
    transitions: sparse.csr_array,
    rewards: Floats,
    policy: Floats,
    state_indices: NDArray[np.integer],
    *,
    discount: float,
    horizon: int | None,
    exact: bool = True,
) -> Iterator[tuple[Floats, Floats]]:
    """Yield the action values and state values of `policy` at each stage, from the last.

    The arguments are those of `evaluate_policy`, and `exact` is that of `BellmanSystem.solve`.
    """
    pair_count, state_count = transitions.shape
    values = np.zeros(state_count)
    if horizon is None:
        entries = policy[0], (state_indices, np.arange(pair_count))
        policy_matrix = sparse.csr_array(entries, shape=(state_count, pair_count))
        system = BellmanSystem(transitions, policy_matrix, discount)
        values = system.solve(policy_matrix @ rewards, exact=exact)
    for stage in reversed(range(horizon or 1)):
        action_values = rewards + discount * (transitions @ values)
        probabilities = policy[min(stage, len(policy) - 1)]
        weighted = probabilities * action_values
        values = np.asarray(np.bincount(state_indices, weighted, state_count), float)
        yield action_values, values


def evaluate_policy(
    transitions: sparse.csr_array,
    rewards: Floats,
    policy: Floats,
    state_indices: NDArray[np.integer],
    *,
    discount: float,
    horizon: int | None,
) -> Floats:
    """Compute the value of taking each state-action and then following `policy`.

    Args:
        transitions: Transition probabilities, as (state-actions, states).
        rewards: The expected reward of each state-action.
        policy: Probabilities, as (stages, state-actions). The last stage repeats.
        state_indices: The state of each state-action.
        discount: The exponential discount factor, below 1 if `horizon` is None.
        horizon: The number of steps, or None for a stationary policy.

    Returns:
        The action values, as (`horizon` or 1, state-actions).
    """
    stages = iterate_policy_values(
        transitions, rewards, policy, state_indices, discount=discount, horizon=horizon
    )
    return np.array([action_values for action_values, _ in stages][::-1])
