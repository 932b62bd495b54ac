"""Inverse-probability weights, and the logit model that estimates their probabilities."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from traitmap.trials.arrays import Floats, Integers, Mask, add_intercept, divide_or_default
from traitmap.trials.constants import MIN_ESTIMATED_PROBABILITY
from traitmap.trials.decisions import Decisions
from traitmap.trials.regression import fit_logit
from traitmap.trials.study import Study


def compute_weights(decisions: Decisions, study: Study, propensity: Floats) -> Floats:
    """Return 1 / (propensity x response probability), or 0 where the reward is unknown."""
    has_dropout_reward = decisions.dropped_out & (study.dropout_reward is not None)
    weight = has_dropout_reward.astype(float)
    weight[~has_dropout_reward] = compute_response_weights(
        decisions.select_rows(~has_dropout_reward)
    )
    return weight / propensity


def compute_response_weights(decisions: Decisions) -> Floats:
    """Return 1 / P(the score is reported | covariates, action), or 0 if it is not reported."""
    is_reported = ~np.isnan(decisions.score)
    if is_reported.all() or not is_reported.any():
        return is_reported.astype(float)
    probability = estimate_label_probabilities(
        decisions,
        lambda block: 1 * ~np.isnan(block.score),
        np.ones((len(decisions.action_sets), 2), bool),
        condition_on_action=True,
    )
    return is_reported / np.maximum(probability, MIN_ESTIMATED_PROBABILITY)


def estimate_label_probabilities(
    decisions: Decisions,
    get_labels: Callable[[Decisions], Integers],
    allowed_labels: Mask,
    *,
    condition_on_action: bool = False,
) -> Floats:
    """Fit a multinomial logit of a label on the covariates.

    Args:
        decisions: The decisions.
        get_labels: Returns the observed labels of any subset of them.
        allowed_labels: The possible labels, as (action sets, labels).
        condition_on_action: Whether the action is a covariate too.

    Returns:
        The probability of each decision's observed label.
    """
    sample = decisions.sample_people()
    thresholds = sample.compute_thresholds()
    covariates = sample.build_covariates(thresholds)
    mean, scale = covariates.mean(axis=0), covariates.std(axis=0)

    def build_design(block: Decisions) -> Floats:
        actions = [np.eye(block.action_count)[block.action]] if condition_on_action else []
        z_scores = divide_or_default(block.build_covariates(thresholds) - mean, scale)
        return add_intercept(z_scores, *actions)

    def predict_block(block: Decisions) -> Floats:
        logits = np.where(allowed_labels[block.action_set], build_design(block) @ slopes, -np.inf)
        return softmax(logits, axis=1)[np.arange(len(block)), get_labels(block)]

    slopes = fit_logit(build_design(sample), get_labels(sample), allowed_labels[sample.action_set])
    return decisions.map_blocks(predict_block)
