"""The likelihood of a population, with each person's traits integrated out.

With L_ig person i's likelihood at point g, and w_g the population's weight there, it is
Π_i Σ_g L_ig w_g. All hyperparameters but the shared parameters change w, and those change L.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from traitmap.agents.likelihood import ChoiceTable, SharedValues, TableFactory
from traitmap.inference.traits.hierarchy.choice_data import Block, ChoiceData
from traitmap.inference.traits.hierarchy.kernels import exponentiate_rows
from traitmap.inference.traits.hierarchy.model import Hierarchy, transform_scores
from traitmap.inference.traits.hierarchy.quadrature import Quadrature
from traitmap.inference.traits.hierarchy.weights import (
    GroupWeights,
    PointWeights,
    ScaledBlock,
    build_weights,
    thin_likelihoods,
)

MAX_CACHED_ENTRIES = 25_000_000
_DRAWS_PER_BATCH = 64
_SHARED_STEP = 0.01  # Of the finite differences of log L.


class Derivatives(NamedTuple):
    """The log posterior, its gradient, and a positive definite estimate of minus its Hessian."""

    value: float
    gradient: np.ndarray
    curvature: np.ndarray


@dataclass(frozen=True, eq=False)
class MarginalLikelihood:
    """Choice data, a hierarchy, and the choice probabilities at the points of a quadrature.

    L is thinned for the w of each group in `reference_weights`, if they are given.
    """

    data: ChoiceData
    hierarchy: Hierarchy
    quadrature: Quadrature
    table: ChoiceTable
    reference_weights: np.ndarray | None = None
    _cache: dict[tuple[float, ...], list[ScaledBlock]] = field(default_factory=dict, init=False)

    @classmethod
    def from_quadrature(
        cls,
        data: ChoiceData,
        hierarchy: Hierarchy,
        quadrature: Quadrature,
        build_table: TableFactory,
    ) -> "MarginalLikelihood":
        """Tabulate the choice probabilities at the points of `quadrature`."""
        table = build_table(transform_scores(hierarchy.traits, quadrature.scores))
        return cls(data, hierarchy, quadrature, table)

    @property
    def entry_count(self) -> int:
        """The size of L."""
        return len(self.data.people) * len(self.quadrature)

    def with_data(self, data: ChoiceData) -> "MarginalLikelihood":
        """Return the likelihood of other `data` with the same cells."""
        return replace(self, data=data)

    def with_thinning(self, draws: np.ndarray) -> "MarginalLikelihood":
        """Return a faster likelihood for populations like `draws`, which have no covariates."""
        weights = GroupWeights(self.hierarchy, self.quadrature, draws).by_draw
        thinned = replace(self, reference_weights=weights.mean(axis=1))
        for key, blocks in self._cache.items():
            thinned._cache[key] = [thinned._thin_block(scaled) for scaled in blocks]
        return thinned

    def iterate_blocks(self, hyperparameters: np.ndarray) -> Iterable[ScaledBlock]:
        """Return L by block, at the shared parameters in `hyperparameters`."""
        shared = self.hierarchy.get_shared_values(hyperparameters)
        blocks = (self._scale_block(block, shared) for block in self.data.blocks)
        if self.entry_count > MAX_CACHED_ENTRIES:
            return blocks
        if (key := tuple(shared.values())) not in self._cache:
            self._cache.clear()
            self._cache[key] = list(blocks)
        return self._cache[key]

    def build_weights(self, draws: np.ndarray) -> PointWeights:
        """Return w under each of `draws`."""
        return build_weights(self.hierarchy, self.quadrature, draws)

    def group_draws(self, draws: np.ndarray, batch_size: int) -> Iterator[list[np.ndarray]]:
        """Yield the indices of each set of `draws` that have the same L, in batches."""
        shared = self.hierarchy.select_kind("shared", draws)
        _, labels = np.unique(shared, axis=0, return_inverse=True)
        for rows in np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1]):
            yield np.array_split(rows, -(-len(rows) // batch_size))

    def compute_log_posterior(self, draws: np.ndarray) -> np.ndarray:
        """Return the log of each draw's prior density times its likelihood."""
        return self.hierarchy.compute_log_prior(draws) + self.compute_log_likelihood(draws)

    def compute_log_likelihood(self, draws: np.ndarray) -> np.ndarray:
        """Return the log probability of all choices under each draw."""
        total = np.zeros(len(draws))
        for batches in self.group_draws(draws, _DRAWS_PER_BATCH):
            for rows in batches:
                weights = self.build_weights(draws[rows])
                for scaled in self.iterate_blocks(draws[rows[0]]):
                    log_marginals = np.log(weights.compute_marginals(scaled))
                    total[rows] += log_marginals.sum(axis=0, dtype=float) + scaled.log_maxima.sum()
        return total

    def compute_derivatives(self, hyperparameters: np.ndarray) -> Derivatives:
        """Differentiate the log posterior. Its curvature is the outer product of the gradients.

        A person's gradient is the posterior mean of the gradient of log w + log L.
        """
        hierarchy, size = self.hierarchy, len(hyperparameters)
        mean, deviation = hierarchy.prior_moments
        value = float(hierarchy.compute_log_prior(hyperparameters))
        prior_gradient = (mean - hyperparameters) / deviation**2
        gradient, curvature = prior_gradient.copy(), np.diag(deviation**-2)
        weights = self.build_weights(hyperparameters[None])
        shared_stencil = [
            [hierarchy.get_shared_values(hyperparameters + side) for side in (step, -step)]
            for step in _SHARED_STEP * np.eye(len(hierarchy.shared), size)
        ]
        for scaled in self.iterate_blocks(hyperparameters):
            block, likelihoods, log_maxima, _ = scaled
            marginal, person_gradients = weights.compute_gradients(scaled)
            for axis, (upper, lower) in enumerate(shared_stencil):
                log_ratio = self.table.compute_log_ratio(upper, lower, block.counts)
                mean_ratio = np.vecdot(likelihoods * log_ratio, weights.compute_weights(block))
                person_gradients[:, axis] = mean_ratio / (2 * _SHARED_STEP * marginal)
            value += np.log(marginal, dtype=float).sum() + log_maxima.sum()
            gradient += person_gradients.sum(axis=0)
            curvature += person_gradients.T @ person_gradients
        # Near a bound of a shared parameter the gradients vanish, but its transform still curves.
        for axis, prior in enumerate(hierarchy.shared.values()):
            scores = hyperparameters[axis] + _SHARED_STEP * np.array([-1, 0, 1])
            backward, forward = np.diff(prior.transform_scores(scores))
            slope = gradient[axis] - prior_gradient[axis]
            curvature[axis, axis] += max(0, -slope * (forward / backward - 1) / _SHARED_STEP)
        return Derivatives(value, gradient, curvature)

    def compute_posteriors(self, hyperparameters: np.ndarray) -> np.ndarray:
        """Return each person's posterior over the points, given one population."""
        weights = self.build_weights(hyperparameters[None])
        joint = np.empty((len(self.data.people), len(self.quadrature)), np.float32)
        for block, likelihoods, *_ in self.iterate_blocks(hyperparameters):
            joint[block.people] = likelihoods * weights.compute_weights(block)
        joint /= joint.sum(axis=1, keepdims=True)
        return joint

    def _scale_block(self, block: Block, shared: SharedValues) -> ScaledBlock:
        likelihoods = self.table.compute_log_likelihood(shared, block.counts)
        return self._thin_block(ScaledBlock(block, likelihoods, exponentiate_rows(likelihoods)))

    def _thin_block(self, scaled: ScaledBlock) -> ScaledBlock:
        block, likelihoods = scaled.block, scaled.likelihoods
        if self.reference_weights is None:
            return scaled
        weights, rng = self.reference_weights[block.group], np.random.default_rng(block.people[0])
        return scaled._replace(thinned=thin_likelihoods(likelihoods, weights, rng))
