"""Two estimators of a proximal effect: as a difference, and as a ratio.

A is 1 for treatment, p the numerator probability, W the stabilized weight, S the terms of the
effect, Z the control variables (which include S), and X = ((A - p) S, Z).

    WCLS (Boruvka et al., 2018):   Σ W (Y - X'(β, α)) X = 0
    EMEE (Qian et al., 2021):      Σ W (Y exp(-A S'β) - exp(Z'α)) X = 0

S'β is the difference in the mean outcome for WCLS, and the logarithm of its ratio for EMEE. Both
are consistent even if the model Z'α is wrong.
"""

import numpy as np
import pandas as pd

from traitmap.trials.arrays import Floats
from traitmap.trials.constants import MIN_PERSON_COUNT
from traitmap.trials.evaluation.comparisons import Comparison
from traitmap.trials.regression import (
    compute_column_scales,
    fit_clustered_least_squares,
    invert_matrix,
    tabulate_estimates,
)

_MAX_NEWTON_ITERATIONS = 100
_MAX_LOG_STEP = 2.0  # A Newton step changes no decision's log mean by more than this.
_STEP_TOLERANCE = 1e-8
_SCORE_TOLERANCE = 1e-7  # Relative to the weighted sum of the outcome.


def fit_difference(comparison: Comparison, basis: Floats, controls: Floats) -> list[dict]:
    """Return WCLS's estimate for each column of `basis`, or empty records for too few people."""
    if (person_count := comparison.count_people()) < MIN_PERSON_COUNT:
        return [{}] * basis.shape[1]
    fit = fit_clustered_least_squares(
        comparison.build_design(basis, controls),
        comparison.outcome,
        comparison.stabilized_weight,
        comparison.person,
        person_count - 1,
    )
    return fit[: basis.shape[1]].to_dict("records")


def fit_ratio(comparison: Comparison, basis: Floats, controls: Floats) -> list[dict]:
    """Return EMEE's ratio for each column of `basis`, or empty records if there is no solution.

    The first column of `basis` is the intercept. `standard_error` is that of the log ratio.
    """
    if comparison.count_people() < MIN_PERSON_COUNT or not comparison.count_people(
        comparison.outcome > 0
    ):
        return [{}] * basis.shape[1]
    fit = _solve_emee(comparison, basis, controls)
    if fit is None:
        return [{}] * basis.shape[1]
    ratios = ["estimate", "low", "high"]
    with np.errstate(over="ignore"):
        fit[ratios] = np.exp(fit[ratios])
    return fit[: basis.shape[1]].to_dict("records")


def _solve_emee(comparison: Comparison, basis: Floats, controls: Floats) -> pd.DataFrame | None:
    """Solve for (β, α) by damped Newton steps. Return None if the equations have no root."""
    term_count, weight, is_treated = (
        basis.shape[1],
        comparison.stabilized_weight,
        comparison.is_treated,
    )
    weight = weight / weight.sum()
    outcome = comparison.outcome / (weight @ comparison.outcome)  # α then starts near 0.
    centered_design = comparison.build_design(basis, controls)
    scale = compute_column_scales(centered_design, weight)
    weighted = centered_design * weight[:, None] / scale
    design = np.column_stack([basis * is_treated[:, None], basis, controls]) / scale
    effect_design, control_design = design[:, :term_count], design[:, term_count:]
    coefficients = np.zeros(design.shape[1])
    for _ in range(_MAX_NEWTON_ITERATIONS):
        untreated_outcome = outcome * np.exp(-effect_design @ coefficients[:term_count])
        mean = np.exp(control_design @ coefficients[term_count:])
        score = (untreated_outcome - mean) @ weighted
        jacobian = np.column_stack(
            [
                weighted.T @ (effect_design * untreated_outcome[:, None]),
                weighted.T @ (control_design * mean[:, None]),
            ]
        )
        step = invert_matrix(jacobian) @ score
        if (step_size := np.abs(design @ step).max()) < _STEP_TOLERANCE:
            break
        coefficients += step * min(1.0, _MAX_LOG_STEP / step_size)
    if np.abs(score).max() > _SCORE_TOLERANCE:
        return None
    return tabulate_estimates(
        coefficients,
        scale,
        jacobian,
        weighted=weighted,
        gradients=design * mean[:, None],
        residuals=untreated_outcome - mean,
        person=comparison.person,
        max_degrees_of_freedom=comparison.count_people() - 1,
    )
