"""The weights w that draws of the hyperparameters give to the points of a quadrature.

Without covariates, the people of a group share w, and a sum over points is a matrix product. With
covariates each person has their own w, which a kernel computes as it sums.

A person's posterior rests on a small part of many points. In a large study, their row of L is
therefore *thinned* (Fearnhead and Clifford, 2003): heavy points are kept, and light ones are
sampled and scaled up. The thinned row estimates Σ L w without bias, under any w.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from traitmap.inference.traits.hierarchy.choice_data import Block
from traitmap.inference.traits.hierarchy.kernels import (
    compute_normal_marginals,
    compute_normal_weights,
    normalize_log_columns,
    normalize_log_weights,
    search_cumulative_mass,
)
from traitmap.inference.traits.hierarchy.model import Hierarchy
from traitmap.inference.traits.hierarchy.quadrature import Quadrature
from traitmap.inference.traits.hierarchy.sparse_kernels import (
    multiply_sparse,
    sample_systematically,
    search_sparse_mass,
)

_STEP = 1e-6  # Of the finite differences of log w.
# A point is kept if its posterior mass exceeds the reciprocal of this. The error that thinning adds
# is then below that of the quadrature, whose posteriors have a few hundred effective points.
MAX_THINNED_POINTS = 1024
_COVARIANCE_STRIDE = 8


class ScaledBlock(NamedTuple):
    """A block's L with each row divided by its maximum, and the logarithms of those maxima."""

    block: Block
    likelihoods: np.ndarray
    log_maxima: np.ndarray
    thinned: sparse.csr_array | None = None


def thin_likelihoods(
    likelihoods: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> sparse.csr_array:
    """Return the thinned `likelihoods`, which are most accurate for a w near `weights`."""
    inclusion = likelihoods * weights
    inclusion *= MAX_THINNED_POINTS / (likelihoods @ weights)[:, None]
    np.minimum(inclusion, 1, out=inclusion)
    steps, offsets = np.ones(len(inclusion)), rng.random(len(inclusion))
    points, counts = sample_systematically(inclusion, steps, offsets, MAX_THINNED_POINTS)
    points = points[np.arange(MAX_THINNED_POINTS) < counts[:, None]]
    entries = np.arange(len(counts)).repeat(counts) * len(weights) + points
    values = likelihoods.take(entries) / inclusion.take(entries)
    return sparse.csr_array((values, points, np.append(0, counts.cumsum())), likelihoods.shape)


class PointWeights(ABC):
    """w under each of `draws`."""

    def __init__(self, hierarchy: Hierarchy, quadrature: Quadrature, draws: np.ndarray) -> None:
        self._hierarchy, self._quadrature, self._draws = hierarchy, quadrature, draws

    @abstractmethod
    def compute_weights(self, block: Block, draw: int = 0) -> np.ndarray:
        """Return w under one draw, which broadcasts to shape (people, points)."""

    @abstractmethod
    def compute_marginals(self, scaled: ScaledBlock) -> np.ndarray:
        """Return Σ L w, of shape (people, draws)."""

    @abstractmethod
    def sum_posteriors(
        self, scaled: ScaledBlock, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the sum over draws of each person's posterior, and a point sampled from each."""

    @abstractmethod
    def compute_gradients(self, scaled: ScaledBlock) -> tuple[np.ndarray, np.ndarray]:
        """Return Σ L w at the first draw, and each person's posterior mean gradient of log w."""

    @property
    def _stencil(self) -> np.ndarray:
        """The first draw, followed by one step from it along each hyperparameter."""
        size = self._draws.shape[1]
        return self._draws[0] + _STEP * np.eye(size + 1, size, -1)


def build_weights(hierarchy: Hierarchy, quadrature: Quadrature, draws: np.ndarray) -> PointWeights:
    """Return the weights of the points of `quadrature` under each of `draws`."""
    weights_class = _PersonWeights if hierarchy.covariate_count else GroupWeights
    return weights_class(hierarchy, quadrature, draws)


class GroupWeights(PointWeights):
    """The weights of a model without covariates."""

    def compute_weights(self, block: Block, draw: int = 0) -> np.ndarray:
        return self.by_draw[block.group, draw]

    def compute_marginals(self, scaled: ScaledBlock) -> np.ndarray:
        if scaled.thinned is not None:
            return multiply_sparse(scaled.thinned, self._by_point[scaled.block.group, None])
        return scaled.likelihoods @ self.by_draw[scaled.block.group].T

    def sum_posteriors(
        self, scaled: ScaledBlock, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        group, marginals = scaled.block.group, self.compute_marginals(scaled)
        targets = marginals * rng.random(marginals.shape)
        if scaled.thinned is None:
            points = search_cumulative_mass(scaled.likelihoods, self.by_draw[group], targets)
            return scaled.likelihoods * (1 / marginals @ self.by_draw[group]), points
        # The mean of w / Σ L w is a product of means plus a covariance. That is the effect of one
        # person on a large population, so it is small, and a subset of the draws estimates it.
        reciprocals = 1 / marginals[:, ::_COVARIANCE_STRIDE]
        deviations = reciprocals / reciprocals.sum(axis=1, keepdims=True) - 1 / reciprocals.shape[1]
        mean_weights, subset = self._mean_and_subset
        mass = deviations @ subset[group].T
        mass += mean_weights[group]
        np.maximum(mass, 0, out=mass)
        mass *= scaled.likelihoods  # Unthinned, since held-out choices may lie in the tails.
        mass *= len(self._draws) / mass.sum(axis=1, keepdims=True)
        return mass, search_sparse_mass(scaled.thinned, self._by_point[group], targets)

    def compute_gradients(self, scaled: ScaledBlock) -> tuple[np.ndarray, np.ndarray]:
        likelihoods = scaled.likelihoods if scaled.thinned is None else scaled.thinned
        sums = (likelihoods @ self._weighted_slopes[scaled.block.group]).astype(float)
        return sums[:, 0], sums[:, 1:] / sums[:, :1]

    @cached_property
    def by_draw(self) -> np.ndarray:
        """w, of shape (groups, draws, points)."""
        return normalize_log_weights(self._compute_log_weights(by_point=False))

    @cached_property
    def _by_point(self) -> np.ndarray:
        """w, of shape (groups, points, draws). Transposing `by_draw` would take longer."""
        weights = np.ascontiguousarray(self._compute_log_weights(by_point=True), np.float32)
        for matrix in weights:
            normalize_log_columns(matrix)
        return weights

    @cached_property
    def _mean_and_subset(self) -> tuple[np.ndarray, np.ndarray]:
        return self._by_point.mean(axis=2), self._by_point[..., ::_COVARIANCE_STRIDE].copy()

    @cached_property
    def _weighted_slopes(self) -> np.ndarray:
        """By group and point, w and then its products with the derivatives of log w."""
        if self._hierarchy.is_skewed:
            log_density = self._hierarchy.compute_log_density(self._stencil, self._quadrature)
            slopes = ((log_density - log_density[:, :1]) / _STEP).mT.astype(np.float32, "C")
        else:
            factors = self._hierarchy.compute_monomial_factors(self._stencil)
            differences = ((factors - factors[:, :1]) / _STEP).astype(np.float32)
            slopes = self._quadrature.single_monomials @ differences.mT
        slopes -= self.by_draw[:, :1] @ slopes
        slopes[..., 0] = 1
        slopes *= self.by_draw[:, 0, :, None]
        return slopes

    def _compute_log_weights(self, *, by_point: bool) -> np.ndarray:
        hierarchy, quadrature = self._hierarchy, self._quadrature
        log_volume = quadrature.log_volume.astype(np.float32)
        if hierarchy.is_skewed:
            scores = quadrature.scores.T.astype(np.float32, "C")
            values = hierarchy.compute_skewed_log_density(self._draws, scores) + log_volume
            return values.mT if by_point else values
        factors = hierarchy.compute_monomial_factors(self._draws).astype(np.float32)
        monomials = quadrature.single_monomials
        values = monomials @ factors.mT if by_point else factors @ monomials.T
        values += log_volume[:, None] if by_point else log_volume
        return values


class _PersonWeights(PointWeights):
    def __init__(self, hierarchy: Hierarchy, quadrature: Quadrature, draws: np.ndarray) -> None:
        super().__init__(hierarchy, quadrature, draws)
        self._points = (
            quadrature.scores.T.astype(np.float32, "C"),
            quadrature.log_volume.astype(np.float32),
        )

    def compute_weights(self, block: Block, draw: int = 0) -> np.ndarray:
        means, whitening = self._whiten_normals(block, self._draws[draw, None])
        return compute_normal_weights(*self._points, means[0], whitening[0])

    def compute_marginals(self, scaled: ScaledBlock) -> np.ndarray:
        normals = self._whiten_normals(scaled.block, self._draws)
        return compute_normal_marginals(*self._points, *normals, scaled.likelihoods)

    def sum_posteriors(
        self, scaled: ScaledBlock, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        block, likelihoods = scaled.block, scaled.likelihoods
        mass, points, ones = np.zeros_like(likelihoods), [], np.ones_like(likelihoods[:1])
        for normals in zip(*self._whiten_normals(block, self._draws), strict=True):
            joint = compute_normal_weights(*self._points, *normals)
            joint *= likelihoods
            joint /= joint @ ones.T
            points.append(search_cumulative_mass(joint, ones, rng.random((len(joint), 1))))
            mass += joint
        return mass, np.hstack(points)

    def compute_gradients(self, scaled: ScaledBlock) -> tuple[np.ndarray, np.ndarray]:
        """A normal log density is linear in the monomials, so only their means matter."""
        block, likelihoods = scaled.block, scaled.likelihoods
        means, covariances = self._hierarchy.compute_person_normals(self._stencil, block.design)
        precisions = np.linalg.inv(covariances[:, 0])
        weights = self.compute_weights(block)
        marginals = np.vecdot(likelihoods, weights)
        moments = weights * (likelihoods / marginals[:, None] - 1) @ self._quadrature.monomials
        first, second = np.hsplit(moments[:, 1:], [means.shape[-1]])
        quadratic = precisions.reshape(len(precisions), -1) @ second.T
        values = np.vecdot(means @ precisions, first) - quadratic / 2
        return marginals, (values[1:] - values[0]).T / _STEP

    def _whiten_normals(self, block: Block, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the people's means by draw, and each draw's inverse Cholesky factor."""
        means, covariances = self._hierarchy.compute_person_normals(draws, block.design)
        whitening = np.linalg.inv(np.linalg.cholesky(covariances[:, 0]))
        return means.astype(np.float32, "C"), whitening.astype(np.float32, "C")
