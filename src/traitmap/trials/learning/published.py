"""The Delft group's method as published: raw cell means, and their G-algorithm."""

import numpy as np
from scipy.special import stdtr

from traitmap.trials.arrays import Floats, divide_or_default, encode_bits, sum_by_cell
from traitmap.trials.decisions import Decisions
from traitmap.trials.learning.model import (
    FittedModel,
    TabularModel,
    compute_action_values,
    find_available_actions,
)
from traitmap.trials.reward import compute_rewards
from traitmap.trials.study import Study


def fit_published(
    decisions: Decisions,
    study: Study,
    features: list[int] | None = None,
    thresholds: Floats | None = None,
) -> FittedModel:
    """Threshold the features at their means, select them greedily, and solve the model."""
    thresholds = decisions.compute_thresholds() if thresholds is None else thresholds
    decisions = decisions.select_rows(decisions.is_transition)
    rewards = compute_rewards(decisions, study)
    bits = decisions.binarize_features(thresholds, decisions.visit)
    next_bits = decisions.binarize_features(thresholds, decisions.next_visit)

    def estimate_model(state: np.ndarray, next_state: np.ndarray, bit_count: int) -> TabularModel:
        """An empty cell has reward 0 and uniform transitions; a sparse one gets padding."""
        state_count = 2**bit_count
        shape = (state_count, decisions.action_count)
        cell = state * shape[1] + decisions.action
        transition_counts = sum_by_cell((state_count * shape[1], state_count), cell, next_state)
        transition_counts = transition_counts.reshape(*shape, state_count)
        counts = transition_counts.sum(axis=2)
        padding = np.maximum((study.min_count or 0) - counts, 0)
        reward_sums = sum_by_cell((counts.size,), cell, weights=rewards).reshape(shape)
        reward_sums += padding * reward_sums.sum() / max(1, len(rewards))
        return TabularModel(
            rewards=divide_or_default(reward_sums, counts + padding),
            transitions=divide_or_default(transition_counts, counts[..., None], 1 / state_count),
            counts=counts,
            is_available=find_available_actions(decisions, state, state_count),
        )

    selected, selection_scores, action_values = list(features or []), [], None
    model = estimate_model(
        encode_bits(bits[selected]), encode_bits(next_bits[selected]), len(selected)
    )
    for _ in range(min(study.max_features, len(bits)) if features is None else 0):
        candidates = [feature for feature in range(len(bits)) if feature not in selected]
        state, next_state = 2 * encode_bits(bits[selected]), 2 * encode_bits(next_bits[selected])
        models = [
            estimate_model(state + bits[index], next_state + next_bits[index], len(selected) + 1)
            for index in candidates
        ]
        values = compute_action_values(models, study)
        differences = np.abs(values[:, 0, 0::2] - values[:, 0, 1::2])
        t_statistics, p_values = compute_t_tests(differences.reshape(len(models), -1))
        selection_scores.append(dict(zip(candidates, p_values.tolist(), strict=True)))
        best = t_statistics.argmax()
        selected, model, action_values = [*selected, candidates[best]], models[best], values[best]
    if action_values is None:
        action_values = compute_action_values([model], study)[0]
    return FittedModel(selected, thresholds, selection_scores, model, action_values)


def compute_t_tests(differences: Floats) -> tuple[Floats, Floats]:
    """Return each row's one-sample t statistic, and its two-sided p-value (1 where undefined)."""
    count, mean = differences.shape[1], differences.mean(axis=1)
    standard_error = differences.std(axis=1, ddof=1) / np.sqrt(count)
    standard_error *= standard_error > 1e-12 * mean
    t_statistics = divide_or_default(mean, standard_error, np.where(mean > 1e-12, np.inf, 0))
    return t_statistics, 2 * stdtr(count - 1, -t_statistics)
