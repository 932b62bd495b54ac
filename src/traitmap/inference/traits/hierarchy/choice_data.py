"""Choices as counts by person and cell, which is all that the hierarchy knows of a task.

See `traitmap.agents.likelihood` for choice sets and cells.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from traitmap.agents.likelihood import CellLayout, count_cells
from traitmap.inference.traits.hierarchy.covariates import PersonDesign
from traitmap.logs import DecisionLog
from traitmap.logs.hold_out import HoldOut

_PEOPLE_PER_BLOCK = 128


class Block(NamedTuple):
    """People of one stratum, few enough for their likelihoods to stay in the CPU cache."""

    people: np.ndarray
    design: PersonDesign
    counts: sparse.csr_array

    @property
    def group(self) -> int:
        """The group index of all these people."""
        return int(self.design.group[0])


@dataclass(frozen=True, eq=False)
class ChoiceData:
    """How often each person chose each cell: `counts` are fitted, and `held_out` only scored."""

    people: pd.Index
    design: PersonDesign
    layout: CellLayout
    counts: sparse.csr_array
    held_out: sparse.csr_array
    holds_out_people: bool = False

    def select_people(self, indices: np.ndarray) -> "ChoiceData":
        """Return the data of the people at `indices`."""
        return replace(
            self,
            people=self.people[indices],
            design=self.design.select_people(indices),
            counts=self.counts[indices],
            held_out=self.held_out[indices],
        )

    def replace_choices(self, person: np.ndarray, cell: np.ndarray) -> "ChoiceData":
        """Return the same people with other choices, of which none is held out."""
        shape = self.counts.shape
        held_out = sparse.csr_array(shape, dtype=np.float32)
        return replace(self, counts=count_cells(person, cell, shape), held_out=held_out)

    @cached_property
    def visits(self) -> sparse.csr_array:
        """How often each cell was available to each person."""
        return (self.counts @ self._membership @ self._membership.T).sorted_indices()

    @property
    def is_deterministic(self) -> bool:
        """Whether nobody chose two different cells of one choice set."""
        return self.counts.nnz == (self.counts @ self._membership).nnz

    @cached_property
    def blocks(self) -> list[Block]:
        """A partition of the people."""
        return [
            Block(people, self.design.select_stratum(people), self.counts[people])
            for people in self.design.partition_people(_PEOPLE_PER_BLOCK)
        ]

    @cached_property
    def _membership(self) -> sparse.csr_array:
        """The indicator matrix of shape (cells, choice sets)."""
        cells = np.arange(len(self.layout.choice_set))
        return sparse.csr_array((np.ones(len(cells), np.float32), (cells, self.layout.choice_set)))


def build_choice_data(
    log: DecisionLog, layout: CellLayout, design: PersonDesign, hold_out: HoldOut
) -> ChoiceData:
    """Count the fitted and the held-out choices of `log`."""
    shape = len(log.people), len(layout.choice_set)
    counts, held_out = (
        count_cells(log.person[rows], layout.chosen_cell[rows], shape)
        for rows in (~hold_out.is_held_out, hold_out.is_held_out)
    )
    return ChoiceData(
        pd.Index(log.people), design, layout, counts, held_out, hold_out.kind == "people"
    )
