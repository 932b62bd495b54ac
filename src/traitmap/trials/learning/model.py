"""A trial's tabular model, its conversion to a World, and its optimal policy."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from traitmap.solvers.policy_evaluation import evaluate_policy
from traitmap.solvers.solver import Solver
from traitmap.trials.arrays import Floats, Integers, Mask, sum_by_cell
from traitmap.trials.decisions import Decisions
from traitmap.trials.study import Study
from traitmap.worlds import World, world_from_arrays


@dataclass(frozen=True, eq=False)
class TabularModel:
    """Arrays by state and action. If dropout has a reward, it is a last, absorbing state.

    Attributes:
        rewards: The expected reward.
        transitions: The next state's probabilities, on a third axis.
        counts: The number of decisions.
        is_available: Whether the optimal policy may choose the action.
    """

    rewards: Floats
    transitions: Floats
    counts: Floats
    is_available: Mask


@dataclass(frozen=True, eq=False)
class FittedModel:
    """What a method learns from a set of decisions.

    Attributes:
        features: The indices of the selected features, in the order of a state's bits.
        thresholds: One for every candidate feature, selected or not.
        selection_scores: Each candidate's score in each round of feature selection.
        model: The tabular model on the selected features.
        action_values: As (stages, states, actions).
    """

    features: list[int]
    thresholds: Floats
    selection_scores: list[dict[int, float]]
    model: TabularModel
    action_values: Floats

    @cached_property
    def ranking(self) -> Integers:
        """The actions from best to worst, by stage and state."""
        return rank_actions(self.action_values, self.model.is_available)

    def encode_states(self, decisions: Decisions, visits: Integers | None = None) -> Integers:
        """Return the state at each decision, or at other `visits`."""
        return decisions.encode_states(self.features, self.thresholds, visits)

    def choose_actions(self, decisions: Decisions, state: Integers) -> Integers:
        """Return the policy's action at each decision."""
        stage = np.minimum(decisions.step, len(self.action_values) - 1)
        best = find_best_allowed(self.ranking, decisions.action_sets)
        return best[decisions.action_set, stage, state]

    def predict_adjustments(self, decisions: Decisions, state: Integers) -> Floats:
        """Return what to add to `model.rewards` to predict each decision's reward."""
        return np.zeros(len(decisions))

    def predict_gains(self, decisions: Decisions) -> Floats:
        """Return the model's own estimate of the gain over random choice at each decision."""
        state, rewards = self.encode_states(decisions), self.model.rewards
        uniform_rewards = (decisions.uniform_policy @ rewards.T)[decisions.action_set, state]
        return rewards[state, self.choose_actions(decisions, state)] - uniform_rewards


class FitMethod(Protocol):
    """Fits a model. It selects features and thresholds them at their means, unless given."""

    def __call__(
        self,
        decisions: Decisions,
        study: Study,
        features: list[int] | None = None,
        thresholds: Floats | None = None,
    ) -> FittedModel: ...


def build_world(models: Sequence[TabularModel], study: Study, **details: Any) -> World:
    """Return one world whose disconnected components are `models`, which have one shape."""
    transitions = [model.transitions * model.is_available[..., None] for model in models]
    return world_from_arrays(
        _build_block_diagonal(np.array(transitions)),
        np.concatenate([model.rewards for model in models]),
        traits={"discount": study.discount},
        horizon=study.horizon,
        **details,
    )


def compute_action_values(models: Sequence[TabularModel], study: Study) -> Floats:
    """Return optimal values as (models, stages, states, actions). No horizon gives one stage.

    Unavailable actions are evaluated under the optimal policy too, since a person may be allowed
    none of the available ones.
    """
    rewards = np.array([model.rewards for model in models])
    if rewards.shape[1] == 1:  # A study without features then needs no compiled solver.
        best = [model.rewards[model.is_available].max() for model in models]
        return rewards[:, None] + np.outer(best, _sum_later_discounts(study))[..., None, None]
    world = build_world(models, study)
    solution = Solver(world).solve(world.resolve_parameters(), "values", "greedy_policy")
    transitions = np.array([model.transitions for model in models])
    if study.horizon is None:  # The values are stationary, so one backup suffices.
        next_values = np.einsum(
            "msan,mn->msa", transitions, solution.values.reshape(len(models), -1)
        )
        return (rewards + study.discount * next_values)[:, None]
    best_actions = world.action_indices[solution.greedy_policy[0]]
    action_count = rewards.shape[2]
    action_values = evaluate_policy(
        _build_block_diagonal(transitions),
        rewards.ravel(),
        np.eye(action_count)[best_actions].reshape(len(best_actions), -1),
        np.arange(rewards.size) // action_count,
        discount=study.discount,
        horizon=study.horizon,
    )
    return action_values.reshape(-1, *rewards.shape).swapaxes(0, 1)


def find_available_actions(decisions: Decisions, state: Integers, state_count: int) -> Mask:
    """Return the actions that were ever allowed in each state, or all in an unobserved state."""
    action_sets = decisions.action_sets
    if len(action_sets) == 1:
        return np.repeat(action_sets, state_count, axis=0)
    set_counts = sum_by_cell((state_count, len(action_sets)), state, decisions.action_set)
    was_allowed = set_counts @ action_sets > 0
    return was_allowed | ~was_allowed.any(axis=1, keepdims=True)


def rank_actions(values: Floats, is_available: Mask) -> Integers:
    """Sort actions from best to worst, unavailable ones last. A tie goes to the lower index."""
    return np.lexsort((-values.round(9), np.broadcast_to(~is_available, values.shape)))


def find_best_allowed(ranking: Integers, action_sets: Mask) -> Integers:
    """Return the best-ranked action of each set, as (sets, *leading axes of `ranking`)."""
    rank = action_sets[:, ranking].argmax(axis=-1, keepdims=True)
    return np.take_along_axis(ranking[None], rank, axis=-1)[..., 0]


def _sum_later_discounts(study: Study) -> Floats:
    """Return the sum of the discount factors of all steps after each stage."""
    if study.horizon is None:
        return np.array([study.discount / (1 - study.discount)])
    return np.cumsum(study.discount ** np.arange(study.horizon))[::-1] - 1


def _build_block_diagonal(transitions: Floats) -> sparse.csr_array:
    """Convert (models, states, actions, states) to a (state-actions, states) matrix."""
    model_count, state_count = transitions.shape[:2]
    targets = np.arange(model_count * state_count).reshape(model_count, 1, 1, state_count)
    columns = np.broadcast_to(targets, transitions.shape).ravel()
    offsets = np.arange(0, transitions.size + 1, state_count)
    return sparse.csr_array((transitions.ravel(), columns, offsets))
