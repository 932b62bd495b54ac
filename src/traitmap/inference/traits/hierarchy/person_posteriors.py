"""Each person's posterior, averaged over draws of the hyperparameters."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from traitmap.agents.likelihood import Points
from traitmap.inference.traits.constants import MIN_INFORMED_BITS, QUANTILES
from traitmap.inference.traits.hierarchy.kernels import compute_binned_quantiles, sum_moments
from traitmap.inference.traits.hierarchy.marginal_likelihood import MarginalLikelihood
from traitmap.inference.traits.hierarchy.model import transform_scores
from traitmap.inference.traits.hierarchy.quadrature import Quadrature
from traitmap.inference.traits.hierarchy.weights import GroupWeights
from traitmap.parameters import Prior

_SAMPLES_PER_BOX = 4
_MAX_PRIOR_DRAWS = 128
_DRAWS_PER_BATCH = 256


class PosteriorComponent(NamedTuple):
    """The part of the people's posteriors that comes from draws with equal shared parameters.

    Attributes:
        shared: The values of the shared parameters.
        mass: Shape (people, points). Summed over all components, each row sums to 1.
        draw_indices: The draws in this component.
        sampled_points: Shape (people, draws): a point from the person's posterior given the draw.
    """

    shared: dict[str, float]
    mass: np.ndarray
    draw_indices: np.ndarray
    sampled_points: np.ndarray


def iterate_components(
    likelihood: MarginalLikelihood, draws: np.ndarray, rng: np.random.Generator
) -> Iterator[PosteriorComponent]:
    """Yield one component for each value of the shared parameters, which has its own L."""
    person_count = len(likelihood.data.people)
    for batches in likelihood.group_draws(draws, _DRAWS_PER_BATCH):
        mass = np.zeros((person_count, len(likelihood.quadrature)), np.float32)
        samples = [np.empty((person_count, len(rows)), np.int32) for rows in batches]
        for rows, sample in zip(batches, samples, strict=True):
            weights = likelihood.build_weights(draws[rows])
            for scaled in likelihood.iterate_blocks(draws[rows[0]]):
                total, sample[scaled.block.people] = weights.sum_posteriors(scaled, rng)
                mass[scaled.block.people] += total
        mass /= len(draws)
        shared = likelihood.hierarchy.get_shared_values(draws[batches[0][0]])
        yield PosteriorComponent(shared, mass, np.concatenate(batches), np.hstack(samples))


def find_informed(
    likelihood: MarginalLikelihood, draws: np.ndarray, posteriors: np.ndarray
) -> np.ndarray:
    """Return, by person and trait, whether the posterior diverges from the prior under `draws`."""
    hierarchy, design, scores = (
        likelihood.hierarchy,
        likelihood.data.design,
        likelihood.quadrature.scores,
    )
    if hierarchy.covariate_count:
        means, covariances = hierarchy.compute_person_normals(draws, design)
        variances = np.einsum("dstt->st", covariances)[design.stratum] / len(draws)
        prior = means.mean(axis=0), means.var(axis=0) + variances
    else:
        sample = draws[:: 1 + len(draws) // _MAX_PRIOR_DRAWS]
        weights = GroupWeights(hierarchy, likelihood.quadrature, sample).by_draw.mean(axis=1)
        prior = tuple(moment[design.group] for moment in _compute_moments(weights, scores))
    return compute_divergence(*_compute_moments(posteriors, scores), *prior) > MIN_INFORMED_BITS


def compute_divergence(
    mean: np.ndarray, variance: np.ndarray, prior_mean: np.ndarray, prior_variance: np.ndarray
) -> np.ndarray:
    """Return the KL divergence in bits of a normal posterior from a normal prior."""
    ratio = np.maximum(variance / prior_variance, 1e-9)
    return (ratio + (mean - prior_mean) ** 2 / prior_variance - 1 - np.log(ratio)) / (2 * np.log(2))


@dataclass(frozen=True, eq=False)
class PosteriorSummarizer:
    """Summarizes posteriors of shape (people, points) of the traits with these `priors`."""

    quadrature: Quadrature
    priors: Mapping[str, Prior]

    def compute_estimates(self, posteriors: np.ndarray) -> dict[str, np.ndarray]:
        """Return mean, sd and the `QUANTILES`, each of shape (people, traits)."""
        quadrature, priors = self.quadrature, self.priors
        values = np.column_stack(list(transform_scores(priors, quadrature.scores).values()))
        mean, variance = _compute_moments(posteriors, values)
        levels = np.array(list(QUANTILES.values()))
        scores = [
            compute_binned_quantiles(posteriors, bins.copy(), edges.copy(), levels)
            for bins, edges in zip(quadrature.bins.T, quadrature.edges, strict=True)
        ]
        quantiles = np.stack(list(transform_scores(priors, np.stack(scores, -1)).values()), -1)
        return {
            "mean": mean,
            "sd": np.sqrt(variance),
            **dict(zip(QUANTILES, quantiles, strict=True)),
        }

    def compute_behavior_proportions(
        self, classify: Callable[[Points], np.ndarray], rng: np.random.Generator
    ) -> pd.DataFrame:
        """Return the proportion of each point's box in which `classify` gives each behavior."""
        quadrature, priors = self.quadrature, self.priors
        indices = np.arange(len(quadrature)).repeat(_SAMPLES_PER_BOX if quadrature.is_grid else 1)
        behaviors = classify(transform_scores(priors, quadrature.jitter_scores(indices, rng)))
        return pd.get_dummies(behaviors, dtype=np.float32).groupby(indices).mean()


def _compute_moments(weights: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean and variance of each column of `values`, by row of `weights`."""
    mean, mean_square = sum_moments(weights, np.ascontiguousarray(values.T))
    return mean, np.maximum(mean_square - mean**2, 0)
