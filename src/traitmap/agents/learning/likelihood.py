"""A learner's likelihood, in which every person has parameter draws of their own.

Each decision's probabilities are conditional on all of that person's earlier decisions in the
block, so a decision that is not scored still teaches, and can be predicted one step ahead.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from traitmap.agents.learning.rule import Memory, Task, allocate_memory, run_kernel
from traitmap.agents.learning.scan import Records, scan_decisions
from traitmap.agents.likelihood import expand_ranges

if TYPE_CHECKING:
    from traitmap.agents.learning.learner import Learner

_MAX_LANES = 512
_MAX_MEMORY_ENTRIES = 200_000  # More would leave the CPU cache.
_RECORDS_PER_BATCH = 1_000_000
_VECTOR_WIDTH = 32  # The compiled loops take this many lanes per iteration.


@dataclass(frozen=True, eq=False)
class LearnerLog:
    """A log as one learner reads it.

    In the methods, `people` are indices, and `values` holds parameters by name, which broadcast to
    (people, draws). A *cell* is one available action of one decision.

    Attributes:
        learner: The agent.
        task: What it knows of the log's worlds.
        decisions: Records of the type `DECISION`.
        person_offsets: The index of each person's first decision, then the decision count.
        fixed: The values of the parameters that `values` may omit.
    """

    learner: Learner
    task: Task
    decisions: np.ndarray
    person_offsets: np.ndarray
    fixed: Mapping[str, float]

    @property
    def action_counts(self) -> np.ndarray:
        """The number of cells of each decision."""
        return self.decisions["stop"] - self.decisions["start"]

    @property
    def has_unknown_outcome(self) -> np.ndarray:
        """Whether the log lacks something that the rule reads of each decision's outcome."""
        return np.logical_or(
            *self.learner.find_unknown_outcomes(self.task, self.decisions).values()
        )

    def partition_people(self, draw_count: int) -> list[np.ndarray]:
        """Return consecutive sets of people whose `record_decisions` fit in the CPU cache."""
        first_cell = np.append(0, self.action_counts.cumsum())[self.person_offsets[:-1]]
        batch = first_cell * draw_count // _RECORDS_PER_BATCH
        return np.split(np.arange(len(batch)), np.flatnonzero(np.diff(batch)) + 1)

    def with_scored(self, scored: np.ndarray) -> LearnerLog:
        """Return the log whose likelihood is that of the state-actions `scored`, -1 for none."""
        decisions = self.decisions.copy()
        decisions["scored"] = scored
        return replace(self, decisions=decisions)

    def select_people(self, people: np.ndarray) -> LearnerLog:
        """Return the log of `people`, who may repeat."""
        offsets = np.append(0, np.diff(self.person_offsets)[people].cumsum())
        decisions = self.decisions[self.list_decisions(people)]
        return replace(self, decisions=decisions, person_offsets=offsets)

    def list_decisions(self, people: np.ndarray) -> np.ndarray:
        """Return the indices of the decisions of `people`."""
        starts = self.person_offsets[people]
        return expand_ranges(starts, self.person_offsets[people + 1] - starts)

    def compute_log_likelihood(self, people: np.ndarray, values: Mapping[str, Any]) -> np.ndarray:
        """Return the log likelihood of the scored decisions, as (people, draws)."""
        arguments = self.build_arguments(people, values, self._scored_stops)
        return self._run_scan(arguments, Records())

    def record_decisions(
        self, people: np.ndarray, values: Mapping[str, Any], *, with_values: bool = False
    ) -> Records:
        """Return the probabilities of all cells, and optionally action values and errors."""
        arguments = self.build_arguments(people, values, self.person_offsets[1:])
        decisions, draw_count = self.decisions[self.list_decisions(people)], arguments[-1].shape[2]
        cell_count = (decisions["stop"] - decisions["start"]).sum()
        row_counts = cell_count, cell_count * with_values, len(decisions) * with_values
        records = Records(*(np.empty((count, draw_count), np.float32) for count in row_counts))
        self._run_scan(arguments, records)
        return records

    def build_arguments(
        self, people: np.ndarray, values: Mapping[str, Any], stops: np.ndarray
    ) -> tuple[Task, Memory, np.ndarray, np.ndarray, np.ndarray]:
        """Return the arguments of a kernel that scans each person's decisions up to `stops`."""
        parameters = self.learner.stack_parameters({**self.fixed, **values})
        if len(parameters) != len(people):
            parameters = parameters.repeat(len(people), axis=0)
        draw_count, table_count = parameters.shape[2], self.learner.table_count
        row_count = (2 + table_count) * len(self.task.outcome_offsets)
        max_lanes = np.clip(_MAX_MEMORY_ENTRIES // row_count, _VECTOR_WIDTH, _MAX_LANES)
        chunk_count = -(-draw_count // max_lanes)
        lane_count = -(-draw_count // (chunk_count * _VECTOR_WIDTH)) * _VECTOR_WIDTH
        ranges = np.column_stack([self.person_offsets[people], stops[people]])
        memory = allocate_memory(table_count, self.task, lane_count)
        return self.task, memory, self.decisions, ranges, parameters

    def _run_scan(self, arguments: tuple[Any, ...], records: Records) -> np.ndarray:
        (person_count, row_count, draw_count), memory = arguments[-1].shape, arguments[1]
        lanes = np.empty((2 + row_count, len(memory.error)), np.float32)
        exponents = np.empty(len(memory.error), np.int32)
        result = np.empty((person_count, draw_count), np.float32)
        run_kernel(scan_decisions, self.learner.rule, *arguments, records, lanes, exponents, result)
        return result

    @cached_property
    def _scored_stops(self) -> np.ndarray:
        """For each person, the index after their last scored decision."""
        stops = np.append(0, np.flatnonzero(self.decisions["scored"] >= 0) + 1)
        return stops[stops.searchsorted(self.person_offsets[1:], "right") - 1]
