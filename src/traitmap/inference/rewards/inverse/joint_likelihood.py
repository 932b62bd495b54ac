"""The likelihood of a log whose decisions were made in several worlds with a shared reward."""

from collections.abc import Iterator, Sequence

import numpy as np

from traitmap.inference.rewards.fisher_information import estimate_information_cost
from traitmap.inference.rewards.inverse.likelihood import Likelihood, PathLikelihood
from traitmap.inference.rewards.inverse.reward_data import RewardData
from traitmap.worlds.world import Floats, World


class JointLikelihood:
    """The sum of one `Likelihood` per world. Weights are in units of the first world's noise.

    Args:
        data: The log and the features.
        worlds: Each of the worlds of `data`, at the traits to assume.
        traits: The traits to fit.
        over_paths: Whether the model is maximum entropy over paths.
    """

    def __init__(
        self,
        data: RewardData,
        worlds: Sequence[World],
        traits: Sequence[str] = (),
        *,
        over_paths: bool = False,
    ) -> None:
        self.traits, self.feature_count = tuple(traits), len(data.features[0])
        self.parts: list[Likelihood] = []
        self.decision_indices = np.empty(len(data.log), np.intp)
        self._rows, self._offsets = data.rows, [0]
        for world, features, rows in zip(worlds, data.features, data.rows, strict=True):
            arguments = world, features, data.select_decisions(rows)
            part = PathLikelihood(*arguments) if over_paths else Likelihood(*arguments, traits)
            if self.parts:
                part.scale_features(part.domain.rationality / self.rationality)
            self.parts.append(part)
            self.decision_indices[rows] = self._offsets[-1] + part.decision_indices
            self._offsets.append(self._offsets[-1] + part.decision_indices.max() + 1)
        self.information_cost = sum(
            estimate_information_cost(part.domain, self.feature_count + len(traits))
            for part in self.parts
        )

    @property
    def rationality(self) -> float:
        """The factor from rewards to the weights of a point."""
        return self.parts[0].domain.rationality

    def count_decisions(self, weights: Floats) -> Floats:
        """Return the total of the log's `weights` for each distinct decision."""
        return np.bincount(self.decision_indices, weights).astype(float)

    def compute_log_probabilities(self, point: Floats) -> Floats:
        """Solve at `point`, and return the log probability of each distinct decision."""
        return np.concatenate([part.compute_log_probabilities(point) for part in self.parts])

    def predict_actions(self) -> Floats:
        """Return the log probability of each logged action alone, at the last point solved."""
        log_probabilities = np.empty(len(self.decision_indices))
        for part, rows in zip(self.parts, self._rows, strict=True):
            log_probabilities[rows] = part.predict_actions()[part.decision_indices]
        return log_probabilities

    def __call__(self, point: Floats, counts: Floats) -> tuple[float, Floats]:
        """Return the log-likelihood of `counts` at `point`, and its gradient."""
        values, gradients = zip(
            *(part(point, n) for part, n in self._split_counts(counts)), strict=True
        )
        return sum(values), sum(gradients[1:], gradients[0])

    def sum_score_products(self, point: Floats, counts: Floats, *, empirical: bool) -> Floats:
        """Return the Fisher information and, if `empirical`, that of the observed actions alone."""
        total: Floats = np.zeros(1)
        for part, n in self._split_counts(counts):
            total = total + np.array(part.sum_score_products(point, n, empirical=empirical))
        return total

    def approximate_information_diagonal(self, counts: Floats) -> Floats:
        """Return the sum of each squared feature over `counts`, for use as a preconditioner."""
        return np.sum(
            [x.approximate_information_diagonal(n) for x, n in self._split_counts(counts)], 0
        )

    def _split_counts(self, counts: Floats) -> Iterator[tuple[Likelihood, Floats]]:
        for index, part in enumerate(self.parts):
            yield part, counts[self._offsets[index] : self._offsets[index + 1]]
