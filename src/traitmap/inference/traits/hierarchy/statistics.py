"""Convert hyperparameters to statistics on the traits' own scales."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from traitmap.inference.traits.constants import INTERVAL_LEVEL, MAX_RETAINED_PRIOR_MASS, QUANTILES
from traitmap.inference.traits.hierarchy.covariates import CovariateModel
from traitmap.inference.traits.hierarchy.model import Hierarchy, transform_scores
from traitmap.inference.traits.hierarchy.sobol import sample_sobol
from traitmap.parameters import Prior

COEFFICIENT_COLUMNS = ["trait", "covariate", "estimate", "low", "high", "reference"]
_PRIOR_DRAW_COUNT = 1024
_HERMITE_NODE_COUNT = 31
_AVERAGED_PERSON_COUNT = 512
_SLOPE_STEP = 1e-4


class Statistic(NamedTuple):
    """The key of a row of `Fit.parameters`."""

    statistic: str
    trait: str
    group: str = ""


def build_parameter_table(
    hierarchy: Hierarchy, covariates: CovariateModel, draws: np.ndarray
) -> pd.DataFrame:
    """Return each statistic's posterior median and interval, and whether the data informed it."""
    mean, deviation = hierarchy.prior_moments
    uniform = sample_sobol(_PRIOR_DRAW_COUNT, len(mean), np.random.default_rng(0))
    prior = compute_statistics(hierarchy, covariates, mean + deviation * ndtri(uniform))
    rows = []
    for key, values in compute_statistics(hierarchy, covariates, draws).items():
        # No interpolation, since draws of a shared rationality may be infinite.
        low, estimate, high = np.quantile(values, list(QUANTILES.values()), method="nearest")
        prior_mass = ((low <= prior[key]) & (prior[key] <= high)).mean()
        rows.append(
            (*key, estimate, low, high, prior_mass < INTERVAL_LEVEL * MAX_RETAINED_PRIOR_MASS)
        )
    return pd.DataFrame(rows, columns=[*Statistic._fields, "estimate", "low", "high", "informed"])


@np.errstate(over="ignore", invalid="ignore")  # An unbounded rate may have infinite moments.
def compute_statistics(
    hierarchy: Hierarchy, covariates: CovariateModel, draws: np.ndarray
) -> dict[Statistic, np.ndarray]:
    """Return, by draw, the shared parameters and the distribution of the traits.

    Every group is described at the covariates of all people, whose total effect is taken as normal.
    """
    groups, shared = covariates.groups, transform_scores(hierarchy.shared, draws)
    statistics = {Statistic("shared", name): values for name, values in shared.items()}
    nodes, weights = np.polynomial.hermite_e.hermegauss(_HERMITE_NODE_COUNT)
    weights /= weights.sum()
    means = hierarchy.compute_means(draws)
    covariances = hierarchy.compute_total_covariances(draws, covariates.covariance)
    deviations = np.sqrt(np.einsum("ntt->nt", covariances))
    offsets = deviations * hierarchy.apply_skew(draws, nodes[:, None, None])
    for axis, (trait, prior) in enumerate(hierarchy.traits.items()):
        medians = dict(zip(groups, prior.transform_scores(means[..., axis]), strict=True))
        for group, center in zip(groups, means[..., axis], strict=True):
            values = prior.transform_scores(center + offsets[..., axis])
            mean = weights @ values
            statistics[Statistic("median", trait, group)] = medians[group]
            statistics[Statistic("mean", trait, group)] = mean
            statistics[Statistic("sd", trait, group)] = np.sqrt(weights @ (values - mean) ** 2)
        for first, second in combinations(groups, 2):
            key = Statistic("difference", trait, f"{second} - {first}")
            statistics[key] = medians[second] - medians[first]
    for (i, first), (j, second) in combinations(enumerate(hierarchy.traits), 2):
        key = Statistic("correlation", f"{first}, {second}")
        statistics[key] = covariances[:, i, j] / (deviations[:, i] * deviations[:, j])
    return statistics


def build_coefficient_table(
    hierarchy: Hierarchy, covariates: CovariateModel, draws: np.ndarray
) -> pd.DataFrame:
    """Return the posterior median and interval of each average marginal effect."""
    labels = {column.label: covariates.levels[column.covariate] for column in covariates.columns}
    rows = []
    for (trait, label), values in compute_marginal_effects(hierarchy, covariates, draws).items():
        low, estimate, high = np.quantile(values, list(QUANTILES.values()))
        rows.append((trait, label, estimate, low, high, (labels[label] or [""])[0]))
    return pd.DataFrame(rows, columns=COEFFICIENT_COLUMNS)


def compute_marginal_effects(
    hierarchy: Hierarchy, covariates: CovariateModel, draws: np.ndarray
) -> dict[tuple[str, str], np.ndarray]:
    """Return, by trait and column, each draw's mean change in the trait per unit of the column.

    For a number it is the slope, averaged over people. For an indicator it is the mean difference
    between everyone at that level and everyone at the reference level.
    """
    if not (columns := covariates.columns):
        return {}
    uniform = sample_sobol(_AVERAGED_PERSON_COUNT, 2, np.random.default_rng(0))
    design = covariates.sample_design(uniform[:, 0], None, {})
    means, covariances = hierarchy.compute_person_normals(draws, design)
    slopes = hierarchy.get_coefficients(draws) / covariates.scale[:, None]
    values = design.values * covariates.scale + covariates.center
    effects = {}
    for axis, (trait, prior) in enumerate(hierarchy.traits.items()):
        scores = means[..., axis] + np.sqrt(covariances[:, :1, axis, axis]) * ndtri(uniform[:, 1])

        def compute_mean(scores: np.ndarray, prior: Prior = prior) -> np.ndarray:
            return prior.transform_scores(scores).mean(axis=1)

        derivative = (compute_mean(scores + _SLOPE_STEP) - compute_mean(scores)) / _SLOPE_STEP
        for index, column in enumerate(columns):
            slope = slopes[:, index, axis]
            effects[trait, column.label] = derivative * slope
            if covariates.is_indicator[index]:
                siblings = [other.covariate == column.covariate for other in columns]
                reference = scores - slopes[..., axis][:, siblings] @ values[:, siblings].T
                change = compute_mean(reference + slope[:, None]) - compute_mean(reference)
                effects[trait, column.label] = change
    return effects
