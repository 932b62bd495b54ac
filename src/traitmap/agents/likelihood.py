"""The batched likelihood of a log, in the form that planners provide.

A *choice set* is a set of decisions that have the same action probabilities for any given person:
a state under a condition, after a previous action. A *cell* is one action of
one choice set. A *point* is one value of each parameter in which people differ. With n_ic the
number of times that person i chose cell c, their log likelihood at point x is Σ_c n_ic log p_c(x).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from traitmap.agents.choice_rule import MIN_LOG_PROBABILITY as MIN_LOG_PROBABILITY
from traitmap.logs.ordering import expand_ranges as expand_ranges
from traitmap.worlds import World

Points = Mapping[str, np.ndarray]
SharedValues = Mapping[str, float]


class ChoiceTable(ABC):
    """The probabilities p_c(x) at a fixed list of points, in single precision.

    In every method, `shared` holds the parameters that have one value at all points.
    """

    @abstractmethod
    def compute_probabilities(
        self, shared: SharedValues, cells: np.ndarray, points: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Return the probability of each `cells[i]` at the point indices `points[rows[i]]`."""

    @abstractmethod
    def compute_log_likelihood(self, shared: SharedValues, counts: sparse.csr_array) -> np.ndarray:
        """Return shape (people, points), from `counts` of shape (people, cells)."""

    def score_choices(self, shared: SharedValues, counts: sparse.csr_array) -> np.ndarray:
        """Return the log likelihood of the choices alone, without any other logged evidence."""
        return self.compute_log_likelihood(shared, counts)

    def compute_log_ratio(
        self, numerator: SharedValues, denominator: SharedValues, counts: sparse.csr_array
    ) -> np.ndarray:
        """Return the log likelihood ratio of two nearby values of the shared parameters."""
        upper, lower = (self.compute_log_likelihood(x, counts) for x in (numerator, denominator))
        return upper - lower


TableFactory = Callable[[Points], ChoiceTable]


@dataclass(frozen=True, eq=False)
class CellLayout:
    """The cells of a log.

    Attributes:
        chosen_cell: The cell of each decision.
        choice_set: The choice set of each cell. The cells of one choice set are adjacent.
        category: Each cell's row in `categories`.
        categories: The `context` and `option` by which a predictive check aggregates cells.
    """

    chosen_cell: np.ndarray
    choice_set: np.ndarray
    category: np.ndarray
    categories: pd.DataFrame


class EncodedLog(ABC):
    """A log in the form from which one kind of agent computes its likelihood.

    The argument `worlds` is the log's `worlds`, on which the known parameters are set.
    """

    layout: CellLayout

    @abstractmethod
    def build_table(self, worlds: Sequence[World], points: Points) -> ChoiceTable:
        """Return the choice probabilities at `points`."""

    @abstractmethod
    def count_operations(self, worlds: Sequence[World], default_depth: int) -> int:
        """Return the work per point. `default_depth` is the planning depth without a horizon."""


def count_cells(person: np.ndarray, cell: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """Return how often each person chose each cell, as an array of `shape` (people, cells)."""
    return sparse.csr_array((np.ones(len(cell), np.float32), (person, cell)), shape=shape)


def categorize_cells(
    worlds: Sequence[World], world_index: np.ndarray, state_action: np.ndarray
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return `CellLayout.category` and `.categories`: one category per state and action."""
    offsets = np.cumsum([0, *(len(world.action_indices) for world in worlds)])
    codes, distinct = pd.factorize(offsets[world_index] + state_action)
    labels = []
    for pair, index in zip(distinct, offsets.searchsorted(distinct, "right") - 1, strict=True):
        world, local = worlds[index], pair - offsets[index]
        prefix = f"{world.name}: " if len(worlds) > 1 else ""
        state, action = world.state_indices[local], world.action_indices[local]
        labels.append((prefix + world.states[state], world.actions[action]))
    category, categories = pd.MultiIndex.from_tuples(labels).factorize()
    return category[codes], categories.to_frame(index=False, name=["context", "option"])
