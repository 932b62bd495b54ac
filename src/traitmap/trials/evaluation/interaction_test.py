"""A score test of whether the actions' effects differ between a feature's low and high values.

C holds the action's indicators, centered at their probabilities within the allowed set, and z is
the feature's bit. Under the inverse-probability weights, C is uncorrelated with any function of
the history, so a wrong model of the outcome causes no false positives. The null model regresses
the combined outcome on C, z and its prediction.

Let u(i) be person i's score for the terms C z, whitened by the terms' own covariance. The statistic
is |Σ u(i)|². Its null distribution is that under random sign changes of the u(i), which allows any
dependence within a person. It is approximated by the shifted and scaled χ² with the same three
cumulants. Unlike Hotelling's test, this inverts no estimated covariance of the scores, whose noise
costs power with many actions.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from traitmap.trials.arrays import (
    Floats,
    Integers,
    add_intercept,
    divide_or_default,
    find_run_starts,
    standardize_columns,
    sum_by_cell,
)
from traitmap.trials.constants import SIGNIFICANCE_LEVEL
from traitmap.trials.data.trial_log import Log
from traitmap.trials.evaluation.comparisons import compute_outcome_weights, predict_outcome
from traitmap.trials.regression import adjust_p_values

_RANK_TOLERANCE = 1e-10
_SERIES_ORDER = 3
_MAX_DEGREES_OF_FREEDOM = 1e6  # The χ² is then normal.


@dataclass(frozen=True)
class InteractionTest:
    """Whether the actions' effects differ by a feature. It is true if `features` is not empty.

    The attribute names are JSON keys.

    Attributes:
        p_value: The smallest of `p_values`, or None if the study has no features.
        features: The features whose corrected p-value is below 0.05, clearest first.
        p_values: Each feature's p-value, with Holm's correction over the features.
    """

    p_value: float | None
    features: list[str]
    p_values: dict[str, float]

    def __bool__(self) -> bool:
        return bool(self.features)


def run_interaction_test(log: Log) -> InteractionTest:
    """Test each candidate feature, and correct for their number."""
    if not log.features:
        return InteractionTest(None, [], {})
    score = log.decisions.score
    weight, predicted = compute_outcome_weights(log, score), predict_outcome(log, score)
    is_used = weight > 0
    decisions = log.decisions.select_rows(is_used)
    counts = decisions.action_sets * sum_by_cell((decisions.action_count,), decisions.action)
    probabilities = divide_or_default(counts, counts.sum(axis=1, keepdims=True))
    weight = weight[is_used] * probabilities[decisions.action_set, decisions.action]
    centered = (
        np.eye(decisions.action_count)[decisions.action] - probabilities[decisions.action_set]
    )
    controls = add_intercept(centered, standardize_columns(predicted[is_used, None]))
    bits = decisions.binarize_features(decisions.compute_thresholds(), decisions.visit)
    raw_p_values = [
        _compute_p_value(
            decisions.score,
            np.column_stack([controls, bit]),
            centered * bit[:, None],
            weight,
            decisions.person,
        )
        for bit in bits
    ]
    adjusted = adjust_p_values(np.array(raw_p_values)).tolist()
    p_values = dict(zip(log.features, adjusted, strict=True))
    features = [name for name, p_value in p_values.items() if p_value < SIGNIFICANCE_LEVEL]
    return InteractionTest(
        min(p_values.values()), sorted(features, key=p_values.__getitem__), p_values
    )


def _compute_p_value(
    target: Floats, controls: Floats, terms: Floats, weight: Floats, person: Integers
) -> float:
    """Test that `terms` add nothing to the regression of `target` on `controls`."""
    root_weight = np.sqrt(weight / weight.mean())[:, None]
    controls, columns = controls * root_weight, np.column_stack([target, terms]) * root_weight
    basis = _orthonormalize_columns(controls)
    residuals = columns - basis @ (basis.T @ columns)
    if residuals[:, 0].var() <= _RANK_TOLERANCE * target.var():
        return 1.0
    whitened_terms = residuals[:, 1:] * root_weight
    whitened_terms = _orthonormalize_columns(whitened_terms) / root_weight
    starts = find_run_starts(person)
    corrected = _correct_for_leverage(residuals[:, 0], basis, starts)
    return compute_sign_flip_p_value(
        residuals[:, 0] @ whitened_terms,
        np.add.reduceat(whitened_terms * corrected[:, None], starts),
    )


def _orthonormalize_columns(columns: Floats) -> Floats:
    """Return an orthonormal basis of `columns`, whose entries are at most of order 1."""
    eigenvalues, eigenvectors = np.linalg.eigh(columns.T @ columns)
    # The tolerance is absolute, so that the rounding errors of a constant feature have rank 0.
    is_kept = eigenvalues > _RANK_TOLERANCE * len(columns)
    return columns @ (eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept]))


def _correct_for_leverage(residuals: Floats, basis: Floats, starts: Integers) -> Floats:
    """Undo the fit's shrinkage of each person's residuals, by a series for (I - H)^(-1/2).

    H is the person's block of the hat matrix `basis @ basis.T`.
    """
    sizes, term, corrected = np.diff(starts, append=len(residuals)), residuals, residuals
    for order in range(1, _SERIES_ORDER + 1):
        sums = np.add.reduceat(basis * term[:, None], starts).repeat(sizes, axis=0)
        term = (1 - 0.5 / order) * np.einsum("ij,ij->i", basis, sums)
        corrected = corrected + term
    return corrected


def compute_sign_flip_p_value(total: Floats, scores: Floats) -> float:
    """Approximate the probability that random signs give `scores` a sum longer than `total`."""
    gram, squared_norms = scores.T @ scores, (scores**2).sum(axis=1)
    statistic = total @ total - squared_norms.sum()
    # These are 2 tr(M²) and 8 tr(M³), for M = scores @ scores.T with a zero diagonal.
    variance = 2 * ((gram**2).sum() - squared_norms @ squared_norms)
    third_cumulant = 8 * (
        (gram @ gram * gram).sum()
        - 3 * squared_norms @ (scores @ gram * scores).sum(axis=1)
        + 2 * (squared_norms**3).sum()
    )
    if variance <= _RANK_TOLERANCE * squared_norms.sum() ** 2:
        return 1.0
    skewness = max(third_cumulant / variance**1.5, np.sqrt(8 / _MAX_DEGREES_OF_FREEDOM))
    degrees_of_freedom = 8 / skewness**2
    chi_square = degrees_of_freedom + statistic * np.sqrt(2 * degrees_of_freedom / variance)
    # No p-value is below the probability that all signs agree.
    return max(float(chdtrc(degrees_of_freedom, max(chi_square, 0))), 0.5 ** (len(scores) - 1))
