"""Posterior predictions of the choices: log losses, and the table of the predictive check."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from traitmap.inference.traits.constants import QUANTILES
from traitmap.inference.traits.hierarchy.choice_data import ChoiceData
from traitmap.inference.traits.hierarchy.kernels import exponentiate_rows, vectorized_kernel
from traitmap.inference.traits.hierarchy.marginal_likelihood import MarginalLikelihood
from traitmap.inference.traits.hierarchy.person_posteriors import PosteriorComponent
from traitmap.inference.traits.hierarchy.sparse_kernels import sample_systematically

THINNED_POINT_COUNT = 512
_MIN_POINTS_PER_COMPONENT = 16
_PROBABILITIES_PER_BATCH = 250_000
_REPLICATES_PER_DRAW = 8


class PredictionAccumulator:
    """Sums the posterior predictions of some people's choices over `PosteriorComponent`s.

    The probability of a choice given all other choices is 1 / E[1 / p] under the full posterior, so
    leave-one-out losses need no refit. A held-out person's choices are each predicted from their
    earlier ones, and the product of those probabilities is the marginal likelihood.

    Attributes:
        category_moments: The predicted mean and variance of each category's count, by draw.
    """

    def __init__(self, likelihood: MarginalLikelihood, draw_count: int) -> None:
        self._table, self._data = likelihood.table, likelihood.data
        self._scored = (self._data.counts + self._data.held_out).tocoo()
        self._new_people = np.flatnonzero(
            self._data.held_out.sum(axis=1) * self._data.holds_out_people
        )
        self._log_marginals = np.full(len(self._new_people), -np.inf)
        self._mass = np.zeros(len(self._data.people))
        self._sums = np.zeros((2, self._scored.nnz))  # Of p and of 1 / p.
        self._visits = self._data.visits.tocoo()
        self.category_moments = np.zeros((2, len(self._data.layout.categories), draw_count))

    def add_component(self, component: PosteriorComponent, rng: np.random.Generator) -> None:
        """Add the predictions of one `component` of the posterior."""
        size = THINNED_POINT_COUNT * len(component.draw_indices) // self.category_moments.shape[2]
        points, weights = thin_points(component.mass, max(_MIN_POINTS_PER_COMPONENT, size), rng)
        self._mass += weights.sum(axis=1)
        for rows, probability in self._iterate_batches(component, self._scored, points):
            people = self._scored.row[rows].astype(np.intp)
            self._sums[:, rows] += _sum_probabilities(probability, weights, people)
        if len(self._new_people):
            counts = self._data.held_out[self._new_people]
            likelihoods = self._table.score_choices(component.shared, counts)
            log_maxima = exponentiate_rows(likelihoods)
            log_marginals = np.log(np.vecdot(likelihoods, component.mass[self._new_people]))
            self._log_marginals = np.logaddexp(self._log_marginals, log_marginals + log_maxima)
        points = component.sampled_points
        moments = np.zeros((*self.category_moments.shape[:2], points.shape[1]))
        for rows, probability in self._iterate_batches(component, self._visits, points):
            category = self._data.layout.category[self._visits.col[rows]].astype(np.intp)
            _add_count_moments(probability, self._visits.data[rows], category, moments)
        self.category_moments[..., component.draw_indices] += moments

    def compute_losses(self) -> pd.DataFrame:
        """Return each person's count and total log loss of fitted and of held-out choices."""
        person, cell = self._scored.coords
        counts = self._data.counts[person, cell]
        held_out = self._scored.data - counts
        columns = {
            "count": counts,
            "loss": counts * np.log(self._sums[1] / self._mass[person]),
            "held_out_count": held_out,
            "held_out_loss": -held_out * np.log(self._sums[0] / self._mass[person]),
        }
        sums = {name: np.bincount(person, x, len(self._mass)) for name, x in columns.items()}
        sums["held_out_loss"][self._new_people] = -self._log_marginals
        return pd.DataFrame(sums, index=self._data.people)

    def _iterate_batches(
        self, component: PosteriorComponent, entries: sparse.coo_array, points: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield slices of `entries`, with each cell's probability at its person's `points`."""
        stride = _PROBABILITIES_PER_BATCH // points.shape[1]
        for start in range(0, entries.nnz, stride):
            rows = slice(start, start + stride)
            cells, people = entries.col[rows], entries.row[rows]
            yield rows, self._table.compute_probabilities(component.shared, cells, points, people)


@vectorized_kernel
def _sum_probabilities(
    probabilities: np.ndarray, weights: np.ndarray, people: np.ndarray
) -> np.ndarray:
    """Return the sums of p and of 1 / p over each row, under the `weights` of its person."""
    sums = np.empty((2, len(people)))
    for index, person in enumerate(people):
        total = reciprocal = np.float32(0)
        for point in range(weights.shape[1]):
            total += weights[person, point] * probabilities[index, point]
            reciprocal += weights[person, point] / probabilities[index, point]
        sums[0, index], sums[1, index] = total, reciprocal
    return sums


@vectorized_kernel
def _add_count_moments(
    probabilities: np.ndarray, visits: np.ndarray, category: np.ndarray, moments: np.ndarray
) -> None:
    """Add the binomial mean and variance of each row's count to the `moments` of its category."""
    for index, count in enumerate(visits):
        means, variances = moments[0, category[index]], moments[1, category[index]]
        for draw in range(len(means)):
            mean = count * probabilities[index, draw]
            means[draw] += mean
            variances[draw] += mean - mean * probabilities[index, draw]


def thin_points(
    mass: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return `size` points and importance weights for each row of `mass`.

    The points are sampled in proportion to the square root of the mass, so they reach the tails.
    """
    root = np.sqrt(mass, dtype=np.float32)
    steps = root.sum(axis=1) / np.float32(size)
    points = sample_systematically(root, steps.astype(float), rng.random(len(root)), size)[0]
    return points, np.take_along_axis(root, points, axis=1) * steps[:, None]


def build_check_table(
    data: ChoiceData, category_moments: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Return each category's observed proportion, and its interval over replicated choices."""
    category, categories = data.layout.category, data.layout.categories
    decisions = np.bincount(category, data.visits.sum(axis=0, dtype=float), len(categories))
    chosen = np.bincount(category, data.counts.sum(axis=0, dtype=float), len(categories))
    return summarize_categories(categories, decisions, chosen, category_moments, rng)


def summarize_categories(
    categories: pd.DataFrame,
    decisions: np.ndarray,
    chosen: np.ndarray,
    category_moments: np.ndarray,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return `build_check_table`, from how often each category was available and was chosen."""
    mean, variance = np.tile(category_moments, _REPLICATES_PER_DRAW)
    replicates = np.round(rng.normal(mean, np.sqrt(variance.clip(0))).clip(0))
    quantiles = np.quantile(replicates, list(QUANTILES.values()), axis=1)
    observed, low, predicted, high = np.clip([chosen, *quantiles] / decisions.clip(1), 0, 1)
    check = categories.assign(
        decisions=decisions.astype(int), observed=observed, predicted=predicted, low=low, high=high
    )
    return check[decisions > 0].reset_index(drop=True)
