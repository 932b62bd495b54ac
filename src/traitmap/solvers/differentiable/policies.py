"""Softmax policies at rationality 1, with their derivatives in the rewards and discounting."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from traitmap.errors import ConvergenceError, InputError
from traitmap.solvers.differentiable import kernels
from traitmap.solvers.sparse_mdp import SparseMDP
from traitmap.worlds.world import Floats, Indices

MAX_LAYER_ENTRIES = 80_000_000

_MAX_NEWTON_STEPS = 200


class ActionCounts(NamedTuple):
    """The weighted count of each observed state-action at each stage, sorted by stage."""

    stage: Indices
    state_action: Indices
    weight: Floats


class FinitePolicy:
    """The policy of any planner over a horizon. The other methods refer to the last `solve`.

    Raises:
        InputError: If the layers would exceed `MAX_LAYER_ENTRIES`.
    """

    def __init__(self, mdp: SparseMDP) -> None:
        self.mdp = mdp
        self.ratios = mdp.compute_discount_ratios()
        shape = mdp.stage_count, len(self.ratios), mdp.state_action_count
        if np.prod(shape) > MAX_LAYER_ENTRIES:
            raise InputError(
                f"{shape[0]:,} steps of {shape[2]:,} state-action pairs at {shape[1]:,} delays "
                f"exceed the limit of {MAX_LAYER_ENTRIES:,}. Shorten the horizon or merge states."
            )
        values = np.zeros((shape[0] + 1, shape[1], mdp.state_count))
        self.layers = kernels.Layers(np.zeros(shape), np.zeros(shape), values)
        transitions = mdp.transitions
        # With unsigned indices, Numba omits its check for negative ones.
        offsets, rows, columns = (
            index.astype(np.uint32)
            for index in (mdp.world.state_action_offsets, transitions.indptr, transitions.indices)
        )
        self._transitions = kernels.Transitions(offsets, rows, columns, transitions.data)
        self._planner_flags = mdp.world.agent == "sophisticated", mdp.world.agent == "committed"
        self.acting_delay = np.minimum(np.arange(shape[0]), shape[1] - 1) * self._planner_flags[1]

    def solve(self, rewards: Floats, ratios: Floats | None = None) -> None:
        """Solve for the state-actions' `rewards`, and for new discount `ratios` if given."""
        self.ratios = self.ratios if ratios is None else ratios
        kernels.run_soft_backward_induction(
            self._transitions, rewards, self.ratios, *self._planner_flags, self.layers
        )

    @property
    def probabilities(self) -> Floats:
        """The action probabilities, as (stages, state-actions)."""
        return self.layers.policy[np.arange(self.mdp.stage_count), self.acting_delay]

    def get_log_probabilities(self, stage: NDArray, state_action: NDArray) -> Floats:
        """Return the log probability of each `state_action` at its `stage`."""
        delay, mdp = self.acting_delay[stage], self.mdp
        values = self.layers.values[stage, delay, mdp.state_indices[state_action]]
        return (
            self.layers.action_values[stage, delay, state_action]
            - values
            + np.log(mdp.uniform_policy[state_action])
        )

    def compute_gradients(self, counts: ActionCounts) -> tuple[Floats, Floats]:
        """Return the log-likelihood's gradients in the rewards and in the discount ratios."""
        gradients = np.zeros(self.mdp.state_action_count), np.zeros(len(self.ratios))
        state_indices = self.mdp.state_indices.view(np.uint32)
        kernels.backpropagate_log_likelihood(
            self._transitions,
            state_indices,
            self.ratios,
            *self._planner_flags,
            self.layers,
            counts,
            *gradients,
        )
        return gradients

    def iterate_scores(
        self, features: sparse.csr_array, ratio_jacobian: Floats | None = None
    ) -> Iterator[tuple[int, Floats]]:
        """Yield each stage, from the last, and its log policy's Jacobian as (C, unknowns).

        The unknowns are the weights of `features`, followed by the columns of `ratio_jacobian`.
        """
        mdp, (action_values, policy, values) = self.mdp, self.layers
        max_delay, feature_count = len(self.ratios) - 1, features.shape[1]
        ratio_jacobian = np.zeros((max_delay + 1, 0)) if ratio_jacobian is None else ratio_jacobian
        feature_entries, state_indices = features.tocoo(), mdp.state_indices
        value_jacobian = np.zeros(
            (max_delay + 1, mdp.state_count, feature_count + ratio_jacobian.shape[1])
        )
        policy_matrix = mdp.build_policy_matrix(mdp.uniform_policy)
        for stage in reversed(range(mdp.stage_count)):
            acting_delay = self.acting_delay[stage]
            next_value_jacobian, value_jacobian = value_jacobian, np.zeros_like(value_jacobian)
            for delay in range(acting_delay, min(stage, max_delay) + 1):
                next_delay = min(delay + 1, max_delay)
                action_value_jacobian = mdp.transitions @ (
                    self.ratios[delay] * next_value_jacobian[next_delay]
                )
                action_value_jacobian[feature_entries.coords] += feature_entries.data
                if ratio_jacobian.size:
                    expected_next_values = mdp.transitions @ values[stage + 1, next_delay]
                    action_value_jacobian[:, feature_count:] += np.outer(
                        expected_next_values, ratio_jacobian[delay]
                    )
                policy_matrix.data = policy[stage, delay]
                if delay == acting_delay:
                    value_jacobian[delay] = policy_matrix @ action_value_jacobian
                    score = action_value_jacobian - value_jacobian[delay, state_indices]
                    continue
                if self._planner_flags[0]:
                    action_value_jacobian += (
                        action_values[stage, delay] - action_values[stage, 0]
                    )[:, None] * score
                value_jacobian[delay] = policy_matrix @ action_value_jacobian
            yield stage, score


class StationaryPolicy:
    """The policy of an unbiased agent without a horizon."""

    def __init__(self, mdp: SparseMDP) -> None:
        self.mdp = mdp
        self.values = np.zeros(mdp.state_count)

    def solve(self, rewards: Floats, ratios: Floats | None = None) -> None:
        """Solve for `rewards` by Newton's method, starting from the previous values.

        Raises:
            ConvergenceError: If the values do not converge.
        """
        mdp, nonterminal = self.mdp, ~self.mdp.world.terminal
        offsets, backed_up = (
            mdp.world.state_action_offsets[:-1][nonterminal],
            np.zeros(mdp.state_count),
        )
        for _ in range(_MAX_NEWTON_STEPS):
            action_values = rewards + mdp.discount * (mdp.transitions @ self.values)
            action_values += np.log(mdp.uniform_policy)
            backed_up[nonterminal] = np.logaddexp.reduceat(action_values, offsets)
            self._log_probabilities = (action_values - backed_up[mdp.state_indices])[None]
            self.probabilities = np.exp(self._log_probabilities)
            self._system = mdp.build_bellman_system(self.probabilities[0])
            residual = backed_up - self.values
            if abs(residual).max() <= 1e-13 * abs(backed_up).max(initial=1):
                return
            self.values += self._system.solve(residual)
        raise ConvergenceError(
            "The values did not converge. Lower the discount, or give a horizon."
        )

    def get_log_probabilities(self, stage: NDArray, state_action: NDArray) -> Floats:
        """Return the log probability of each `state_action` at its `stage`."""
        return self._log_probabilities[stage, state_action]

    def compute_gradients(self, counts: ActionCounts) -> tuple[Floats, Floats]:
        """Return the log-likelihood's gradient in the rewards, and an empty one for the ratios."""
        mdp, policy = self.mdp, self.probabilities[0]
        action_counts = np.bincount(counts.state_action, counts.weight, mdp.state_action_count)
        excess_counts = (
            action_counts
            - policy * np.bincount(mdp.state_indices, action_counts)[mdp.state_indices]
        )
        next_state_excess = mdp.discount * (excess_counts @ mdp.transitions)
        value_adjoint = self._system.solve(next_state_excess, transpose=True)
        return excess_counts + policy * value_adjoint[mdp.state_indices], np.zeros(0)

    def iterate_scores(
        self, features: sparse.csr_array, ratio_jacobian: Floats | None = None
    ) -> Iterator[tuple[int, Floats]]:
        """Yield the single stage, and its log policy's Jacobian as (C, features)."""
        mdp, policy = self.mdp, self.probabilities[0]
        value_jacobian = self._system.solve((mdp.build_policy_matrix(policy) @ features).toarray())
        yield (
            0,
            features
            + mdp.discount * (mdp.transitions @ value_jacobian)
            - value_jacobian[mdp.state_indices],
        )


Policy = FinitePolicy | StationaryPolicy


def create_policy(mdp: SparseMDP) -> Policy:
    """Return an unsolved policy of the class that the horizon of `mdp` requires."""
    return StationaryPolicy(mdp) if mdp.world.horizon is None else FinitePolicy(mdp)
