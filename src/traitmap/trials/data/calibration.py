"""Score tests of stated randomization probabilities against the actions that were given."""

import numpy as np
from scipy.special import chdtrc, ndtr

from traitmap.trials.arrays import (
    Floats,
    Mask,
    add_intercept,
    divide_or_default,
    standardize_columns,
    sum_by_cell,
)
from traitmap.trials.decisions import Decisions


def compute_design_p_value(decisions: Decisions, probabilities: Floats) -> float:
    """Test that actions follow `probabilities`, as (sets, actions), whatever the covariates."""
    sample = decisions.sample_people()
    covariates = sample.build_covariates(sample.compute_thresholds())
    design = add_intercept(standardize_columns(covariates))
    expected = probabilities[sample.action_set]
    residuals = np.eye(sample.action_count)[sample.action] - expected
    statistics = divide_or_default((design.T @ residuals) ** 2, (design**2).T @ expected).sum(
        axis=1
    )
    return min(1.0, float(chdtrc(sample.action_count - 1, statistics.max())) * len(statistics))


def compute_column_p_value(decisions: Decisions) -> float:
    """Test that `decisions.propensity` is the probability of the action given."""
    p_value = _compute_total_p_value(decisions)
    binary = decisions.select_rows((decisions.action_sets.sum(axis=1) == 2)[decisions.action_set])
    if not len(binary):
        return p_value
    is_first = binary.action == binary.action_sets.argmax(axis=1)[binary.action_set]
    probability = np.where(is_first, binary.propensity, 1 - binary.propensity)
    return min(1.0, 2 * p_value, 2 * compute_calibration_p_value(binary, is_first, probability))


def compute_calibration_p_value(decisions: Decisions, event: Mask, probability: Floats) -> float:
    """Test that each `event` has its `probability`, whatever the pre-treatment covariates.

    Each covariate gives a score test. Bernstein's correction of the variance keeps a few unlikely
    events from rejecting a correct column.
    """
    rows = decisions.sample_rows()
    sample, event, probability = decisions.sample_people(), event[rows], probability[rows]
    previous = np.r_[probability.mean(), probability[:-1]]
    covariates = [probability, np.sign(probability - 0.5), previous, sample.step]
    covariates.append(sample.build_covariates(sample.compute_thresholds()))
    design = add_intercept(standardize_columns(np.column_stack(covariates).round(9)))
    scores = np.abs((event - probability) @ design)
    variances = (probability * (1 - probability)) @ design**2
    variances += scores * np.abs(design).max(axis=0) / 3
    z_scores = divide_or_default(scores, np.sqrt(variances))
    return min(1.0, float(2 * ndtr(-z_scores.max()) * np.count_nonzero(variances)))


def _compute_total_p_value(decisions: Decisions) -> float:
    """Test that each action's sum of 1 / propensity equals the number of times it was allowed."""
    shape, inverse = (decisions.action_count,), 1 / decisions.propensity
    action_sets = decisions.action_sets
    set_counts = sum_by_cell(action_sets.shape[:1], decisions.action_set)
    expected = set_counts @ action_sets
    total = sum_by_cell(shape, decisions.action, weights=inverse)
    variance = np.maximum(
        sum_by_cell(shape, decisions.action, weights=inverse * (inverse - 1)),
        (set_counts * (action_sets.sum(axis=1) - 1)) @ action_sets,
    )
    # Where an action was very unlikely, a shortfall may be only a few draws that did not happen.
    variance += (expected - total).clip(0) * inverse.max()
    z_scores = divide_or_default(np.abs(total - expected), np.sqrt(variance))
    return min(1.0, float(2 * ndtr(-z_scores.max()) * len(z_scores)))
