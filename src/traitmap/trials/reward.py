"""Combine outcomes in their own units into one reward between -1 and 1."""

from collections.abc import Sequence

import numpy as np

from traitmap.trials.arrays import Floats
from traitmap.trials.decisions import Decisions
from traitmap.trials.study import Outcome, Study


def normalize_outcome(values: Floats, outcome: Outcome) -> Floats:
    """Map an outcome's scale to 0 (worst) to 1 (best)."""
    low, high = outcome.bounds
    return (values - low if outcome.better == "higher" else high - values) / (high - low)


def combine_outcomes(
    values: Floats, study: Study, weights: Sequence[float] | None = None
) -> Floats:
    """Return the weighted mean of the normalized outcomes, which are the rows of `values`."""
    outcomes = study.outcomes.values()
    weights = weights or [outcome.weight for outcome in outcomes]
    score = np.zeros(values.shape[1])
    for row, outcome, weight in zip(values, outcomes, weights, strict=True):
        if weight:
            score += weight / sum(weights) * normalize_outcome(row, outcome)
    return score


def center_scores(score: Floats, center: float) -> Floats:
    """Map 0, `center` and 1 to -1, 0 and 1, linearly in between."""
    center = float(np.clip(center, 1e-9, 1 - 1e-9))
    return (score - center) / np.where(score <= center, center, 1 - center)


def compute_rewards(decisions: Decisions, study: Study) -> Floats:
    """Return each decision's reward or NaN. A centered one uses these decisions' mean score."""
    observed = decisions.score[~np.isnan(decisions.score)]
    center = observed.mean() if study.reward == "centered" and len(observed) else 0.5
    rewards = center_scores(decisions.score, center)
    if study.dropout_reward is not None:
        rewards[decisions.dropped_out & np.isnan(rewards)] = study.dropout_reward
    return rewards
