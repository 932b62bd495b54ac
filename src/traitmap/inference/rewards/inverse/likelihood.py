"""The likelihood of a log's actions, as a function of feature weights and discounting traits.

A `point` holds the weights times rationality, followed by each trait on its unconstrained scale.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from traitmap.errors import InputError
from traitmap.inference.rewards.domain import Domain
from traitmap.inference.rewards.features import Features
from traitmap.inference.rewards.fisher_information import sum_score_products
from traitmap.parameters import TRAITS
from traitmap.solvers.differentiable.policies import ActionCounts, create_policy
from traitmap.worlds.offsets import compute_offsets
from traitmap.worlds.world import Floats, Indices, ScaledFormulas, World


class WorldDecisions(NamedTuple):
    """The columns of a `BehaviorLog` for the decisions in one of its worlds."""

    step: Indices
    state: Indices
    state_action: Indices
    next_state: Indices


def constrain_traits(traits: Sequence[str], unconstrained: Floats) -> dict[str, float]:
    """Return the value of each of `traits`, from its `unconstrained` scale."""
    pairs = zip(traits, unconstrained.clip(-20, 20), strict=True)
    return {name: float(TRAITS[name].constrain_values(value)) for name, value in pairs}


class Likelihood:
    """Maximum causal entropy: a softmax planner chooses the actions, but not their outcomes."""

    def __init__(
        self, world: World, features: Features, log: WorldDecisions, traits: Sequence[str] = ()
    ) -> None:
        stage = log.step * (world.horizon is not None)
        world = world.set(**constrain_traits(traits, np.zeros(len(traits))))
        self._set_model(
            Domain(world, (stage, log.state)), features.compute_state_action_features(world), traits
        )
        keys = stage.astype(np.int64) * self.domain.state_action_count + log.state_action
        distinct, self.decision_indices = np.unique(keys, return_inverse=True)
        self.stage, self.state_action = (
            a.astype(np.int32) for a in divmod(distinct, self.domain.state_action_count)
        )

    def _set_model(
        self,
        domain: Domain,
        features: sparse.csr_array,
        traits: Sequence[str] = (),
        known_rewards: Floats | float = 0.0,
    ) -> None:
        self.domain, self.policy, self.traits = domain, create_policy(domain), tuple(traits)
        self.features, self._transposed, self._known_rewards = features, features.T, known_rewards

    def scale_features(self, factor: float) -> None:
        """Multiply the features by `factor`."""
        self.features = self.features * factor
        self._transposed = self.features.T

    def compute_log_probabilities(self, point: Floats) -> Floats:
        """Solve at `point`, and return the log probability of each distinct decision."""
        rewards = self.features @ point[: self.features.shape[1]] + self._known_rewards
        self.policy.solve(rewards, self._compute_ratios(point) if self.traits else None)
        return self.policy.get_log_probabilities(self.stage, self.state_action)

    def predict_actions(self) -> Floats:
        """Return the log probability of each distinct decision's action, at the last point."""
        return self.policy.get_log_probabilities(self.stage, self.state_action)

    def __call__(self, point: Floats, counts: Floats) -> tuple[float, Floats]:
        """Return the log-likelihood of `counts` at `point`, and its gradient."""
        log_probabilities = self.compute_log_probabilities(point)
        reward_gradient, ratio_gradient = self.policy.compute_gradients(
            self._build_action_counts(counts)
        )
        gradient = self._transposed @ reward_gradient
        if self.traits:
            gradient = np.concatenate(
                [gradient, ratio_gradient @ self._compute_ratio_jacobian(point)]
            )
        return float(counts @ log_probabilities), gradient

    def sum_score_products(self, point: Floats, counts: Floats, *, empirical: bool) -> list[Floats]:
        """Return the Fisher information and, if `empirical`, that of the observed actions alone."""
        self.compute_log_probabilities(point)
        observed, domain = self._build_action_counts(counts), self.domain
        visits = np.zeros((domain.stage_count, domain.state_count))
        np.add.at(
            visits, (observed.stage, domain.state_indices[observed.state_action]), observed.weight
        )
        weight_tables = [visits[:, domain.state_indices] * self.policy.probabilities]
        if empirical:
            weight_tables.append(np.zeros_like(weight_tables[0]))
            np.add.at(weight_tables[1], (observed.stage, observed.state_action), observed.weight)
        ratio_jacobian = self._compute_ratio_jacobian(point) if self.traits else None
        return sum_score_products(self.policy, self.features, weight_tables, ratio_jacobian)

    def approximate_information_diagonal(self, counts: Floats) -> Floats:
        """Return the sum of each squared feature over `counts`, for use as a preconditioner."""
        action_counts = np.bincount(
            self.state_action,
            self._build_action_counts(counts).weight,
            self.domain.state_action_count,
        )
        return np.append(action_counts @ self.features.power(2), [counts.sum()] * len(self.traits))

    def _build_action_counts(self, counts: Floats) -> ActionCounts:
        return ActionCounts(self.stage, self.state_action, counts)

    def _compute_ratios(self, point: Floats) -> Floats:
        return self.domain.compute_discount_ratios(
            **constrain_traits(self.traits, point[self.features.shape[1] :])
        )

    def _compute_ratio_jacobian(self, point: Floats, step: float = 1e-5) -> Floats:
        """Return the derivative of the discount ratios, as (ratios, traits)."""
        offsets = step * np.eye(len(self.traits), len(point), self.features.shape[1])
        differences = [
            self._compute_ratios(point + offset) - self._compute_ratios(point - offset)
            for offset in offsets
        ]
        return np.transpose(differences) / (2 * step)


class PathLikelihood(Likelihood):
    """Maximum entropy over paths (Ziebart et al., 2008): a path has the weight P exp(return).

    This equals a planner who chooses among outcomes, each with an added reward of log P. A decision
    whose outcome is not logged is marginalized over its outcomes.
    """

    def __init__(self, world: World, features: Features, log: WorldDecisions) -> None:
        if world.horizon is None:
            raise InputError("MaxEnt needs finite paths. Give a horizon, as in `horizon=20`.")
        probabilities = world.compute_probabilities()
        possible = np.flatnonzero(probabilities)
        outcome_state_action = world.outcome_state_actions[possible]
        outcome_domain = Domain(_build_outcome_choice_world(world, possible), (log.step, log.state))
        outcome_weights = (
            probabilities[possible]
            / np.diff(world.state_action_offsets)[outcome_domain.state_indices]
        )
        known_rewards = np.log(outcome_weights / outcome_domain.uniform_policy)
        self._set_model(
            outcome_domain,
            features.compute_outcome_features(world)[possible],
            known_rewards=known_rewards,
        )

        rows = np.column_stack([log.step, log.state_action, log.next_state])
        distinct, self.decision_indices = np.unique(rows, axis=0, return_inverse=True)
        outcomes_by_state_action = sparse.csr_array(
            (
                np.ones(len(outcome_state_action)),
                (outcome_state_action, np.arange(len(outcome_state_action))),
            )
        )
        row, outcome = outcomes_by_state_action[distinct[:, 1]].tocoo().coords
        observed = outcome_domain.world.next_state[outcome] == distinct[row, 2]
        consistent = observed | (np.bincount(row, observed) == 0)[row]
        self._row, self.state_action = row[consistent], outcome[consistent].astype(np.int32)
        self.stage = distinct[self._row, 0]
        self._all_outcomes = row, distinct[row, 0], outcome
        self._responsibilities = 1 / np.bincount(self._row)[self._row]

    def compute_log_probabilities(self, point: Floats) -> Floats:
        outcomes = super().compute_log_probabilities(point)
        decisions = _marginalize_outcomes(outcomes, self._row)
        self._responsibilities = np.exp(outcomes - decisions[self._row])
        return decisions

    def predict_actions(self) -> Floats:
        row, stage, outcome = self._all_outcomes
        return _marginalize_outcomes(self.policy.get_log_probabilities(stage, outcome), row)

    def _build_action_counts(self, counts: Floats) -> ActionCounts:
        return ActionCounts(
            self.stage, self.state_action, counts[self._row] * self._responsibilities
        )


def _marginalize_outcomes(log_probabilities: Floats, row: NDArray[np.integer]) -> Floats:
    """Return the log of the total probability for each value of the sorted `row`."""
    return np.logaddexp.reduceat(log_probabilities, compute_offsets(np.bincount(row))[:-1])


def _build_outcome_choice_world(world: World, outcomes: NDArray[np.intp]) -> World:
    """Return the world in which each of `outcomes` is a deterministic action."""
    outcome_state_action = world.outcome_state_actions[outcomes]
    certain = ScaledFormulas.from_constants(np.ones(len(outcomes)))
    return replace(
        world,
        state_action_offsets=compute_offsets(
            np.bincount(world.state_indices[outcome_state_action], minlength=len(world.states))
        ),
        action_indices=world.action_indices[outcome_state_action],
        outcome_offsets=compute_offsets(certain.scale),
        next_state=world.next_state[outcomes],
        probability=certain,
        default_probability=None,
        true_probability=None,
        variables=None,
        program=None,
        reward=certain,
    )
