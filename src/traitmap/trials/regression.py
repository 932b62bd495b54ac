"""Ridge regression, multinomial logit, and least squares with errors clustered by person."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import log_softmax, stdtr, stdtrit

from traitmap.errors import ConvergenceError
from traitmap.trials.arrays import Floats, Integers, Mask, divide_or_default, find_run_starts
from traitmap.trials.constants import (
    INTERVAL_QUANTILE,
    LINEAR_RIDGE_PENALTY,
    LOGIT_RIDGE_PENALTY,
    MAX_PEOPLE_FOR_CORRECTION,
)
from traitmap.trials.decisions import Decisions


@dataclass(frozen=True, eq=False)
class CovariateRegression:
    """A ridge regression on the pre-treatment covariates, clipped to the target's range.

    Slopes are estimated within actions, so that they absorb no effect of an uneven assignment.
    """

    thresholds: Floats
    intercept: float
    slopes: Floats
    bounds: tuple[float, float]

    @classmethod
    def fit(cls, decisions: Decisions, target: Floats, thresholds: Floats) -> "CovariateRegression":
        covariates = decisions.build_covariates(thresholds)
        mean = covariates.mean(axis=0)
        one_hot = np.eye(decisions.action_count)[decisions.action]
        action_means = divide_or_default(one_hot.T @ covariates, one_hot.sum(axis=0)[:, None])
        covariates -= one_hot @ action_means
        gram = covariates.T @ covariates
        scale = np.sqrt(gram.diagonal() / len(covariates))
        scale = np.where(scale > 1e-12 * np.abs(mean), scale, np.inf)
        gram = gram / np.outer(scale, scale) + LINEAR_RIDGE_PENALTY * np.eye(len(gram))
        slopes = np.linalg.solve(gram, target @ covariates / scale) / scale
        return cls(thresholds, target.mean() - mean @ slopes, slopes, (target.min(), target.max()))

    def predict(self, decisions: Decisions) -> Floats:
        offsets = decisions.map_blocks(
            lambda block: block.build_covariates(self.thresholds) @ self.slopes
        )
        return (self.intercept + offsets).clip(*self.bounds)


def fit_logit(design: Floats, labels: Integers, is_allowed: Mask) -> Floats:
    """Fit a multinomial logit with a small ridge penalty.

    Args:
        design: The design matrix, whose first column is the intercept.
        labels: Each row's observed class.
        is_allowed: The possible classes, broadcastable to (rows, classes).

    Returns:
        The coefficients, as (columns, classes).

    Raises:
        ConvergenceError: If the optimizer stops far from a minimum.
    """
    from scipy.optimize import minimize

    shape, rows = (design.shape[1], is_allowed.shape[1]), np.arange(len(design))
    penalty = np.r_[1e-3, np.full(shape[0] - 1, LOGIT_RIDGE_PENALTY)][:, None]

    def compute_loss_and_gradient(flattened: Floats) -> tuple[float, Floats]:
        coefficients = flattened.reshape(shape)
        logits = np.where(is_allowed, design @ coefficients, -np.inf)
        log_probabilities = log_softmax(logits, axis=1)
        residuals = np.exp(log_probabilities)
        residuals[rows, labels] -= 1
        loss = (penalty * coefficients**2).sum() / 2 - log_probabilities[rows, labels].sum()
        gradient = design.T @ residuals + penalty * coefficients
        return loss / len(rows), gradient.ravel() / len(rows)

    start = np.zeros(shape).ravel()
    result = minimize(compute_loss_and_gradient, start, jac=True, method="L-BFGS-B")
    if np.abs(result.jac).max() > 1e-2:
        raise ConvergenceError(f"The model of assignment or dropout failed: {result.message}")
    return result.x.reshape(shape)


def fit_clustered_least_squares(
    design: Floats,
    target: Floats,
    weights: Floats,
    person: Integers,
    max_degrees_of_freedom: float = np.inf,
) -> pd.DataFrame:
    """Fit weighted least squares with Mancl and DeRouen's (2001) small-sample sandwich errors.

    Args:
        design: The design matrix.
        target: The response.
        weights: Each row's weight.
        person: Each row's cluster, sorted.
        max_degrees_of_freedom: A cap on those of the t distribution.

    Returns:
        The table of `tabulate_estimates`.
    """
    scale = compute_column_scales(design, weights)
    design = design / scale
    weighted = design * weights[:, None]
    gram = design.T @ weighted
    slopes = invert_matrix(gram) @ (target @ weighted)
    return tabulate_estimates(
        slopes,
        scale,
        gram,
        weighted=weighted,
        gradients=design,
        residuals=target - design @ slopes,
        person=person,
        max_degrees_of_freedom=max_degrees_of_freedom,
    )


def tabulate_estimates(
    coefficients: Floats,
    scale: Floats,
    jacobian: Floats,
    *,
    weighted: Floats,
    gradients: Floats,
    residuals: Floats,
    person: Integers,
    max_degrees_of_freedom: float,
) -> pd.DataFrame:
    """Tabulate the root of `residuals @ weighted`, with Mancl and DeRouen's sandwich errors.

    Their correction inverts I - H for each person's hat matrix H. By Woodbury's identity, that
    equals removing the person's own term from `jacobian`, which needs no matrix of rows by rows.

    Args:
        coefficients: The root, for columns that were divided by `scale`.
        scale: Each column's scale.
        jacobian: The negated derivative of the estimating function.
        weighted: Each row's multiplier of its residual.
        gradients: The derivative of each row's fitted mean.
        residuals: Each row's residual.
        person: Each row's cluster, sorted.
        max_degrees_of_freedom: A cap on those of the t distribution.

    Returns:
        Each column's estimate, low, high, p_value, standard_error, degrees_of_freedom and row of
        the covariance matrix. A collinear column has NaN.
    """
    starts, inverse = find_run_starts(person), invert_matrix(jacobian)
    scores = np.add.reduceat(weighted * residuals[:, None], starts)
    if len(starts) > MAX_PEOPLE_FOR_CORRECTION:
        influence = scores @ inverse.T
    else:
        person_terms = np.stack(
            [np.add.reduceat(gradients * column[:, None], starts) for column in weighted.T], axis=1
        )
        influence = (invert_matrix(jacobian - person_terms) @ scores[..., None])[..., 0]
    identifiability = (inverse @ jacobian).diagonal()
    estimate = np.where(identifiability > 1 - 1e-6, coefficients / scale, np.nan)
    influence = np.where(np.isnan(estimate), np.nan, influence / scale)
    standard_error = np.linalg.norm(influence, axis=0) + 1e-300
    rank = round(identifiability.sum())
    degrees_of_freedom = max(1, min(len(starts) - rank, max_degrees_of_freedom))
    margin = stdtrit(degrees_of_freedom, INTERVAL_QUANTILE) * standard_error
    p_value = 2 * stdtr(degrees_of_freedom, -np.abs(estimate).round(14) / standard_error)
    columns = {"estimate": estimate, "low": estimate - margin, "high": estimate + margin}
    return pd.DataFrame(columns).assign(
        p_value=p_value,
        standard_error=standard_error,
        degrees_of_freedom=degrees_of_freedom,
        covariance=list(influence.T @ influence),
    )


def compute_column_scales(design: Floats, weights: Floats) -> Floats:
    """Return each column's weighted norm, which is positive even for a column of zeros."""
    return np.sqrt(weights @ design**2) + 1e-300


def invert_matrix(matrix: Floats) -> Floats:
    """Return the pseudoinverse of one matrix or of a stack, so that collinear columns are valid."""
    return np.asarray(np.linalg.pinv(matrix, 1e-10), float)


def adjust_p_values(p_values: Floats) -> Floats:
    """Return the p-values with Holm's correction, which is valid under any dependence."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)
