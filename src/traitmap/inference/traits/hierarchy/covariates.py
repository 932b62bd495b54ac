"""What is known of people before their choices: their group and their covariates.

A number is one *column* of the design, and a category has one for each level but the first. The
columns are centered and scaled. A missing value is integrated out under a multivariate normal
model of the columns: it takes its conditional mean, and its conditional variance widens that
person's prior.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from traitmap.errors import InputError, format_unknown_name

MAX_COVARIATE_COLUMNS = 24
_SAMPLE_SIZE = 2048
_INDICATOR_SCALE = 0.5  # Its own standard deviation would give a rare level a very wide prior.
_EM_ITERATION_COUNT = 25
_RIDGE = 1e-6

Levels = Mapping[str, Sequence[str] | None]


@dataclass(frozen=True, eq=False)
class PersonDesign:
    """The predictors of some people's traits.

    Attributes:
        group: Each person's group index.
        values: Shape (people, columns), standardized and imputed.
        stratum: Each person's combination of a group and a pattern of missing values. Without
            covariates it is `group`.
        missing_covariances: Shape (strata, columns, columns): the error of the imputation.
    """

    group: np.ndarray
    values: np.ndarray
    stratum: np.ndarray
    missing_covariances: np.ndarray

    @classmethod
    def from_complete_values(
        cls, group: np.ndarray, group_count: int, values: np.ndarray | None = None
    ) -> "PersonDesign":
        """Return the design of people without missing `values`, by default without covariates."""
        values = np.empty((len(group), 0)) if values is None else values
        return cls(group, values, group, np.zeros((group_count, *2 * values.shape[1:])))

    def __len__(self) -> int:
        return len(self.group)

    def select_people(self, indices: np.ndarray | slice) -> "PersonDesign":
        """Return the design of the people at `indices`. The strata keep their numbers."""
        group, values, stratum = self.group[indices], self.values[indices], self.stratum[indices]
        return PersonDesign(group, values, stratum, self.missing_covariances)

    def select_stratum(self, indices: np.ndarray) -> "PersonDesign":
        """Return the design of the people at `indices`, who share a stratum, with only that one."""
        design = self.select_people(indices)
        covariances = self.missing_covariances[design.stratum[:1]]
        return replace(design, stratum=0 * design.stratum, missing_covariances=covariances)

    def partition_people(self, max_size: int) -> list[np.ndarray]:
        """Return sets of at most `max_size` person indices, each within one stratum."""
        strata = pd.Series(self.stratum).groupby(self.stratum).indices.values()
        return [part for x in strata for part in np.array_split(x, -(-len(x) // max_size))]


class Column(NamedTuple):
    """A column of the design: a numeric covariate, or one level of a category."""

    covariate: str
    level: str | None

    @property
    def label(self) -> str:
        """The name in the table of coefficients."""
        return self.covariate if self.level is None else f"{self.covariate}={self.level}"


@dataclass(frozen=True, eq=False, kw_only=True)
class CovariateModel:
    """How groups and covariates are coded, and their distribution among the fitted people.

    Attributes:
        group_column: The log's column of groups, if any.
        groups: The group labels.
        levels: By covariate, its labels, of which the first is the reference. None for a number.
        center: The mean of each column.
        scale: The unit of each column.
        is_indicator: Whether each column holds only 0 and 1.
        covariance: That of the standardized columns.
        sample_groups: The group indices of a representative sample of people, in ascending order.
        sample_values: Their standardized columns, with each missing value drawn at random.
    """

    group_column: str | None
    groups: Sequence[str]
    levels: Levels
    center: np.ndarray
    scale: np.ndarray
    is_indicator: np.ndarray
    covariance: np.ndarray
    sample_groups: np.ndarray
    sample_values: np.ndarray

    @property
    def columns(self) -> list[Column]:
        """The columns of the design."""
        return _list_columns(self.levels)

    def encode_people(self, covariates: pd.DataFrame, group: np.ndarray) -> PersonDesign:
        """Return the design of people with these `covariates` and `group` indices."""
        if not self.levels:
            return PersonDesign.from_complete_values(group, len(self.groups))
        standardized = (_expand_columns(covariates, self.levels) - self.center) / self.scale
        values, pattern, covariances = _impute_values(standardized, self.covariance)
        stratum, keys = pd.factorize(pattern * len(self.groups) + group, sort=True)
        return PersonDesign(group, values, stratum, covariances[keys // len(self.groups)])

    def sample_design(
        self, quantiles: np.ndarray, group: str | None, covariates: Mapping[str, object]
    ) -> PersonDesign:
        """Return one person for each of `quantiles`, with the given `group` and `covariates`."""
        if group is not None and group not in self.groups:
            raise InputError(format_unknown_name("group", group, self.groups))
        if unknown_names := [name for name in covariates if name not in self.levels]:
            raise InputError(format_unknown_name("covariate", unknown_names[0], self.levels))
        is_eligible = np.array([group in (None, label) for label in self.groups])
        rows = np.flatnonzero(is_eligible[self.sample_groups])
        rows = rows[(quantiles * len(rows)).astype(int)]
        groups, values = self.sample_groups[rows], self.sample_values[rows]
        if pd.isna(list(covariates.values())).all():
            return PersonDesign.from_complete_values(groups, len(self.groups), values)
        table = pd.DataFrame([covariates] * len(self.groups), columns=list(self.levels))
        return self.encode_people(table, np.arange(len(table))).select_people(groups)


def fit_covariate_model(
    covariates: pd.DataFrame, groups: pd.Categorical, group_column: str | None
) -> tuple[CovariateModel, PersonDesign]:
    """Return the coding of `covariates` and `groups`, and the design of these people."""
    levels = {str(name): _list_levels(values) for name, values in covariates.items()}
    if (column_count := len(_list_columns(levels))) > MAX_COVARIATE_COLUMNS:
        raise InputError(
            f"`covariates` need {column_count:,} coefficients per trait, and the limit is "
            f"{MAX_COVARIATE_COLUMNS}. A category needs one for each level but the first, so merge "
            "levels or list fewer covariates."
        )
    values = _expand_columns(covariates, levels)
    is_indicator = (np.isin(values, [0, 1]) | np.isnan(values)).all(axis=0)
    center = np.nanmean(values, axis=0)
    scale = np.where(is_indicator, _INDICATOR_SCALE, np.nanstd(values, axis=0))
    covariance = np.eye(column_count)
    for _ in range(_EM_ITERATION_COUNT if np.isnan(values).any() else 1):
        imputed, pattern, errors = _impute_values((values - center) / scale, covariance)
        center = center + scale * imputed.mean(axis=0)
        imputed -= imputed.mean(axis=0)
        covariance = (imputed.T @ imputed + errors.T @ np.bincount(pattern)) / len(values)

    rng, group = np.random.default_rng(0), np.asarray(groups.codes, int)
    order = rng.permutation(len(group))
    order = order[np.argsort(group[order], kind="stable")]
    is_sampled = np.diff(group[order], prepend=-1) > 0  # Every group has a member.
    is_sampled[np.linspace(0, len(order) - 1, _SAMPLE_SIZE).round().astype(int)] = True
    rows = order[is_sampled]
    factors = np.linalg.cholesky(errors + _RIDGE * np.eye(column_count))[pattern[rows]]
    noise = rng.standard_normal(imputed[rows].shape)
    sample = imputed[rows] + np.einsum("nij,nj->ni", factors, noise)
    model = CovariateModel(
        group_column=group_column,
        groups=list(groups.categories),
        levels=levels,
        center=center,
        scale=scale,
        is_indicator=is_indicator,
        covariance=covariance,
        sample_groups=group[rows],
        sample_values=sample - sample.mean(axis=0),
    )
    return model, model.encode_people(covariates, group)


def _list_levels(values: pd.Series) -> list[str] | None:
    if (count := values.nunique()) < 2:
        problem = "the same value for everyone" if count else "no value for anyone in the log"
        raise InputError(f"The covariate {values.name!r} has {problem}. Remove it.")
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return None
    return list(values.cat.remove_unused_categories().cat.categories)


def _list_columns(levels: Levels) -> list[Column]:
    return [
        Column(name, level)
        for name, labels in levels.items()
        for level in ([None] if labels is None else labels[1:])
    ]


def _expand_columns(covariates: pd.DataFrame, levels: Levels) -> np.ndarray:
    """Return shape (people, columns), with NaN where a covariate is missing."""
    columns = [np.empty((len(covariates), 0))]
    for name, labels in levels.items():
        values = covariates[name]
        if labels is None:
            numbers = pd.to_numeric(values, errors="coerce").to_numpy(float)
            for value in values[values.notna() & ~np.isfinite(numbers)].head(1):
                raise InputError(f"The covariate {name!r} must be a finite number, not {value!r}.")
            columns.append(numbers[:, None])
        else:
            codes = pd.Index(labels).get_indexer(pd.Index(values.astype(object)))[:, None]
            for value in values[values.notna() & (codes[:, 0] < 0)].head(1):
                raise InputError(format_unknown_name(f"level of {name}", value, labels))
            columns.append(np.where(codes < 0, np.nan, codes == np.arange(1, len(labels))))
    return np.hstack(columns)


def _impute_values(
    values: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the conditional means, each row's pattern, and each pattern's error covariance."""
    is_missing, imputed = np.isnan(values), values.copy()
    pattern, keys = pd.factorize(is_missing @ 2 ** np.arange(len(covariance)))
    errors = np.zeros((len(keys), *covariance.shape))
    for error, rows in zip(
        errors, pd.Series(pattern).groupby(pattern).indices.values(), strict=True
    ):
        missing, known = np.flatnonzero(is_missing[rows[0]]), np.flatnonzero(~is_missing[rows[0]])
        cross = covariance[np.ix_(known, missing)]
        slopes = np.linalg.solve(
            covariance[np.ix_(known, known)] + _RIDGE * np.eye(len(known)), cross
        )
        imputed[np.ix_(rows, missing)] = values[np.ix_(rows, known)] @ slopes
        error[np.ix_(missing, missing)] = covariance[np.ix_(missing, missing)] - cross.T @ slopes
    return imputed, pattern, errors
