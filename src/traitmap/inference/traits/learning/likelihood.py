"""A learner's likelihood as a function of scores (see `Prior`), in batches that fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from traitmap.agents.learning.likelihood import LearnerLog
from traitmap.inference.traits.hierarchy.covariates import PersonDesign
from traitmap.inference.traits.hierarchy.kernels import vectorized_kernel
from traitmap.inference.traits.hierarchy.model import Hierarchy, transform_scores

# Interpolating the transforms on this grid is exact to 1e-5, and ten times as fast.
_MAX_SCORE, _NODE_COUNT = 12, 4097
_SCORES_PER_BATCH = 250_000
_DECISIONS_PER_SCORE = 5  # The cost of proposing and transforming one score.


@dataclass(frozen=True, eq=False)
class ScoreLikelihood:
    """The log of some people, with the model of how they differ.

    In the methods, `people` are indices and `scores` has shape (people, traits, draws). `shared` is
    one vector of hyperparameters, or one for each draw.
    """

    log: LearnerLog
    hierarchy: Hierarchy
    design: PersonDesign

    @property
    def people(self) -> np.ndarray:
        """The index of every person."""
        return np.arange(len(self.design))

    @property
    def trait_count(self) -> int:
        """The number of parameters in which people differ."""
        return len(self.hierarchy.traits)

    @property
    def operation_count(self) -> int:
        """The work of one draw for everyone, in decisions."""
        return len(self.log.decisions) + _DECISIONS_PER_SCORE * len(self.design) * self.trait_count

    def select_people(self, people: np.ndarray) -> "ScoreLikelihood":
        """Return the likelihood of `people`, who may repeat."""
        design = self.design.select_people(people)
        return replace(self, log=self.log.select_people(people), design=design)

    def compute_values(self, scores: np.ndarray, shared: np.ndarray) -> dict[str, np.ndarray]:
        """Return the fitted parameters by name. They broadcast to (people, draws)."""
        values = _interpolate_transforms(np.ascontiguousarray(scores, np.float32), self._transforms)
        traits = dict(zip(self.hierarchy.traits, values.swapaxes(0, 1), strict=True))
        return traits | transform_scores(self.hierarchy.shared, shared)

    def compute_log_likelihood(
        self, people: np.ndarray, scores: np.ndarray, shared: np.ndarray
    ) -> np.ndarray:
        """Return shape (people, draws)."""
        log_likelihood = self.log.compute_log_likelihood(
            people, self.compute_values(scores, shared)
        )
        return np.nan_to_num(log_likelihood, copy=False, nan=-1e30)

    def compute_all(self, scores: np.ndarray, shared: np.ndarray) -> np.ndarray:
        """Return `compute_log_likelihood` for everyone."""
        batches = self.split_people(self.people, scores.shape[2])
        return np.vstack([self.compute_log_likelihood(x, scores[x], shared) for x in batches])

    def split_people(self, people: np.ndarray, draw_count: int) -> list[np.ndarray]:
        """Split `people` into sets whose scores fit in the CPU cache."""
        entry_count = len(people) * self.trait_count * draw_count
        return np.array_split(people, min(-(-entry_count // _SCORES_PER_BATCH), len(people)))

    def iterate_probabilities(
        self, scores: np.ndarray, shared: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield decision indices, each one's first cell, and the probabilities (cells, draws)."""
        first_cell = np.append(0, self.log.action_counts.cumsum())
        for people in self.log.partition_people(scores.shape[2]):
            records = self.log.record_decisions(people, self.compute_values(scores[people], shared))
            rows = self.log.list_decisions(people)
            yield rows, first_cell[rows] - first_cell[rows[:1]], records.probabilities

    @cached_property
    def _transforms(self) -> np.ndarray:
        nodes = np.linspace(-_MAX_SCORE, _MAX_SCORE, _NODE_COUNT)
        priors = self.hierarchy.traits.values()
        return np.array([prior.transform_scores(nodes) for prior in priors], np.float32)


@vectorized_kernel
def _interpolate_transforms(scores: np.ndarray, transforms: np.ndarray) -> np.ndarray:
    values, last_node = np.empty_like(scores), np.float32(_NODE_COUNT - 1.01)
    for person in range(len(scores)):
        for trait, table in enumerate(transforms):
            for draw in range(scores.shape[2]):
                offset = scores[person, trait, draw] + np.float32(_MAX_SCORE)
                position = offset * np.float32((_NODE_COUNT - 1) / (2 * _MAX_SCORE))
                position = min(max(position, np.float32(0)), last_node)
                node = np.uint32(position)
                slope = table[node + np.uint32(1)] - table[node]
                values[person, trait, draw] = table[node] + (position - np.float32(node)) * slope
    return values
