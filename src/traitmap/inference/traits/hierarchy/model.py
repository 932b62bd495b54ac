"""The model of how people differ.

Person i's scores (see `Prior`) are z_i = μ_k + c_i B + σ s(x_i), where k is their group, c_i holds
their covariates, and x_i is a vector of correlated standard normals. s(x) = sinh(asinh x + λ) -
sinh λ skews each trait's distribution (Jones and Pewsey, 2009). λ is 0 with covariates, for
learners, and with more traits than a grid can hold.

One vector of *hyperparameters* describes a population: the scores of the shared parameters, the
mean of the μ_k, their contrasts between groups, B, log σ, the inverse tanh of the partial
correlations, and λ. Each has an independent normal prior. `draws` is a matrix of such vectors.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.linalg import helmert

from traitmap.inference.traits.constants import HYPERPRIORS, NOISE_FREE_HYPERPRIORS
from traitmap.inference.traits.hierarchy.covariates import PersonDesign
from traitmap.inference.traits.hierarchy.quadrature import (
    MAX_ABSOLUTE_SCORE,
    MAX_GRID_TRAITS,
    Normals,
    Quadrature,
)
from traitmap.parameters import Prior


def transform_scores(priors: Mapping[str, Prior], scores: np.ndarray) -> dict[str, np.ndarray]:
    """Return parameter values by name. The last axis of `scores` starts with `priors`, in order."""
    return {
        name: prior.transform_scores(scores[..., axis])
        for axis, (name, prior) in enumerate(priors.items())
    }


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The parameters that differ between people, those that they share, and the design's size."""

    traits: Mapping[str, Prior]
    shared: Mapping[str, Prior]
    group_count: int
    covariate_count: int = 0
    allows_skew: bool = True
    is_noise_free: bool = False

    @property
    def is_skewed(self) -> bool:
        """Whether λ is among the hyperparameters."""
        return self.allows_skew and not self.covariate_count and len(self.traits) <= MAX_GRID_TRAITS

    @property
    def location_slice(self) -> slice:
        """The hyperparameters that multiply `build_design_matrix`, in shape (columns, traits)."""
        size = (self.group_count + self.covariate_count) * len(self.traits)
        return slice(len(self.shared), len(self.shared) + size)

    @cached_property
    def _kinds(self) -> np.ndarray:
        """The key in `HYPERPRIORS` of each hyperparameter."""
        count = len(self.traits)
        sizes = {
            "shared": len(self.shared),
            "center": count,
            "contrast": count * (self.group_count - 1),
            "coefficient": count * self.covariate_count,
            "log_scale": count,
            "correlation": count * (count - 1) // 2,
            "skew": count * self.is_skewed,
        }
        return np.repeat(list(sizes), list(sizes.values()))

    @cached_property
    def _contrasts(self) -> np.ndarray:
        return helmert(self.group_count)

    @cached_property
    def prior_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The prior mean and standard deviation of each hyperparameter."""
        priors = NOISE_FREE_HYPERPRIORS if self.is_noise_free else HYPERPRIORS
        mean, deviation = np.array([priors[kind] for kind in self._kinds]).T
        return mean, deviation

    def compute_log_prior(self, draws: np.ndarray) -> np.ndarray:
        """Return the log prior density of each vector of hyperparameters."""
        mean, deviation = self.prior_moments
        terms = ((draws - mean) / deviation) ** 2 + np.log(2 * np.pi * deviation**2)
        return -0.5 * terms.sum(axis=-1)

    def select_kind(self, kind: str, draws: np.ndarray) -> np.ndarray:
        """Return the hyperparameters of one `kind`, a key of `HYPERPRIORS`."""
        return draws[..., self._kinds == kind]

    def get_shared_values(self, hyperparameters: np.ndarray) -> dict[str, float]:
        """Return the values of the shared parameters in one population."""
        values = transform_scores(self.shared, hyperparameters)
        return {name: float(value) for name, value in values.items()}

    def compute_means(self, draws: np.ndarray) -> np.ndarray:
        """Return μ, of shape (groups, draws, traits)."""
        shape = len(draws), self.group_count - 1, len(self.traits)
        contrasts = self.select_kind("contrast", draws).reshape(shape)
        offsets = np.einsum("ck,mct->kmt", self._contrasts, contrasts)
        return self.select_kind("center", draws) + offsets

    def get_coefficients(self, draws: np.ndarray) -> np.ndarray:
        """Return B, of shape (draws, covariate columns, traits)."""
        shape = len(draws), self.covariate_count, len(self.traits)
        return self.select_kind("coefficient", draws).reshape(shape)

    def get_locations(self, draws: np.ndarray) -> np.ndarray:
        """Return the factors of `build_design_matrix`, of shape (draws, columns, traits)."""
        return draws[:, self.location_slice].reshape(len(draws), -1, len(self.traits))

    def build_design_matrix(self, design: PersonDesign) -> np.ndarray:
        """Return each person's intercept, group contrasts and covariates."""
        contrasts = self._contrasts.T[design.group]
        return np.column_stack([np.ones(len(design)), contrasts, design.values])

    def compute_person_normals(
        self, draws: np.ndarray, design: PersonDesign
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return z's mean by draw and person, and its covariance by draw and stratum."""
        means = self.build_design_matrix(design) @ self.get_locations(draws)
        return means, self.compute_total_covariances(
            draws, design.missing_covariances[:, None]
        ).swapaxes(0, 1)

    def compute_total_covariances(self, draws: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """Return `compute_covariances` plus the effect of covariates with this `covariance`."""
        coefficients = self.get_coefficients(draws)
        return self.compute_covariances(draws) + coefficients.mT @ covariance @ coefficients

    def compute_cholesky_factors(self, draws: np.ndarray) -> np.ndarray:
        """Return, for each draw, the Cholesky factor of the correlation matrix of x."""
        count = len(self.traits)
        partial = np.tanh(self.select_kind("correlation", draws))
        factors = np.tile(np.eye(count), (len(draws), 1, 1))
        for pair, (column, row) in enumerate(combinations(range(count), 2)):
            factors[:, row, column] = factors[:, row, row] * partial[:, pair]
            factors[:, row, row] *= np.sqrt(1 - partial[:, pair] ** 2)
        return factors

    def compute_covariances(self, draws: np.ndarray) -> np.ndarray:
        """Return, for each draw, the covariance that z would have without skew."""
        scales = np.exp(self.select_kind("log_scale", draws))
        factors = scales[:, :, None] * self.compute_cholesky_factors(draws)
        return factors @ factors.mT

    def apply_skew(self, draws: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return s(x). The last two axes of `x` are draws and traits."""
        if not self.is_skewed:
            return x
        skew = self.select_kind("skew", draws)
        return np.sinh(np.arcsinh(x) + skew) - np.sinh(skew)

    def compute_scores(
        self, draws: np.ndarray, design: PersonDesign, noise: np.ndarray
    ) -> np.ndarray:
        """Return the z of each person in `design`, from their row of `draws` and normal `noise`."""
        errors = design.missing_covariances[design.stratum]
        covariances = self.compute_total_covariances(draws, errors)
        deviations = np.sqrt(np.einsum("ntt->nt", covariances))
        x = np.einsum("nst,nt->ns", np.linalg.cholesky(covariances), noise) / deviations
        means = np.einsum("np,npt->nt", self.build_design_matrix(design), self.get_locations(draws))
        scores = means + deviations * self.apply_skew(draws, x)
        return scores.clip(-MAX_ABSOLUTE_SCORE, MAX_ABSOLUTE_SCORE)  # The support of a quadrature.

    def compute_log_density(self, draws: np.ndarray, quadrature: Quadrature) -> np.ndarray:
        """Return shape (groups, draws, points) at c = 0, up to a constant for each draw."""
        if self.is_skewed:
            return self.compute_skewed_log_density(draws, quadrature.scores.T.copy())
        return self.compute_monomial_factors(draws) @ quadrature.monomials.T

    def compute_monomial_factors(self, draws: np.ndarray) -> np.ndarray:
        """Return the log density without skew, as (groups, draws, monomials)."""
        covariances = self.compute_covariances(draws)
        normals = (Normals(centers, covariances) for centers in self.compute_means(draws))
        return np.array([one.compute_coefficients() for one in normals])

    def compute_skewed_log_density(self, draws: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return shape (groups, draws, points), in the precision of `scores`.

        `scores` broadcasts to (draws, traits, points).
        """
        whitening = np.linalg.inv(self.compute_cholesky_factors(draws)).astype(scores.dtype)
        skew, log_scale, means = (
            values[..., None].astype(scores.dtype)
            for values in (
                self.select_kind("skew", draws),
                self.select_kind("log_scale", draws),
                self.compute_means(draws),
            )
        )
        y = (scores - means) * np.exp(-log_scale) + np.sinh(skew)
        hypotenuse = np.sqrt(1 + y * y)
        # This is exp(asinh y - λ), in a form without cancellation.
        power = np.abs(y) + hypotenuse
        power = np.where(y > 0, power, 1 / power) * np.exp(-skew)
        x = (power - (reciprocal := 1 / power)) / 2
        jacobian = ((power + reciprocal) / (2 * hypotenuse)).prod(axis=-2)
        log_factor = np.log(np.einsum("ntt->nt", whitening))[..., None] - log_scale
        return np.log(jacobian) - ((whitening @ x) ** 2).sum(axis=-2) / 2 + log_factor.sum(axis=1)
