"""The ordered decisions of a log, its per-person covariates, and its excluded rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.logs.ordering import Indices
from traitmap.logs.people import read_person_labels, read_person_numbers
from traitmap.tables import Table, serialize_exclusions

MAX_GROUP_COUNT = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class DecisionLog:
    """Decisions sorted by person, episode and step. Each array has one entry per decision.

    Each reader returns a subclass, which adds its representation of the state.

    Attributes:
        people: Every ID in the log, including people without a decision.
        person: The index into `people`.
        episode: The episode's chronological index among that person's episodes.
        step: The step within the episode, from 0.
        actions: The action names.
        action: The index into `actions`.
        table: The source table.
        row_index: The index of the decision's row in `table`.
        row_person: The index into `people` of each row of `table`, including excluded rows.
        excluded_rows: The numbers of the rows that hold no decision, by reason.
        notes: Summary lines on excluded rows, the encoding and the reader's assumptions.
    """

    people: list[str]
    person: Indices
    episode: Indices
    step: Indices
    actions: list[str]
    action: Indices
    table: Table
    row_index: NDArray[np.intp]
    row_person: Indices
    excluded_rows: dict[str, NDArray[np.intp]]
    notes: list[str]

    def __len__(self) -> int:
        return len(self.action)

    @cached_property
    def person_offsets(self) -> NDArray[np.intp]:
        """CSR offsets: person `i` made the decisions from entry `i` up to entry `i + 1`."""
        return np.searchsorted(self.person, np.arange(len(self.people) + 1))

    @cached_property
    def reward(self) -> NDArray[np.float64]:
        """Each decision's logged reward, or NaN. The column is parsed on first access."""
        return self.read_column("reward") if "reward" in self.table else np.full(len(self), np.nan)

    def read_column(self, column: str) -> NDArray[np.float64]:
        """Read a numeric column.

        Args:
            column: The column's name.

        Returns:
            Each decision's value, or NaN if it is missing.

        Raises:
            InputError: If the column is absent or holds text.
        """
        return self.table.numbers(column)[self.row_index]

    def read_covariates(self, columns: Sequence[str]) -> pd.DataFrame:
        """Read columns that are constant within a person. A value on any one row suffices.

        Args:
            columns: The columns' names.

        Returns:
            One row per person, indexed by ID: floats or categories, and NaN where missing.

        Raises:
            InputError: If a column is absent, or varies within a person.
        """
        covariates = {
            column: (
                read_person_numbers if self.table.holds_numbers(column) else read_person_labels
            )(self.table, column, self.row_person, len(self.people))
            for column in columns
        }
        return pd.DataFrame(covariates, index=pd.Index(self.people))

    def read_groups(self, column: str | None) -> pd.Categorical:
        """Read each person's group from a label on any of their rows.

        Args:
            column: The column's name, or None for a single unnamed group.

        Returns:
            The group of each of `people`.

        Raises:
            InputError: If a person has no group or several, or there are over `MAX_GROUP_COUNT`.
        """
        if column is None:
            return pd.Categorical.from_codes(np.zeros(len(self.people), int), pd.Index([""]))
        if (group_count := len(self.table.codes(column)[1])) > MAX_GROUP_COUNT:
            raise InputError(
                f"{self.table.name}: the column {column!r} has {group_count:,} groups, and the "
                f"limit is {MAX_GROUP_COUNT}. Merge some of them."
            )
        groups = read_person_labels(self.table, column, self.row_person, len(self.people), "group")
        problem = "leaves this person without a group. Fill it in."
        self.table.refuse(groups.codes[self.row_person] < 0, column, problem)
        return groups

    def serialize_exclusions(self) -> dict[str, Any]:
        """Return the keys `excluded_rows` and, unless it is Unicode, `encoding` for JSON."""
        return serialize_exclusions(self.excluded_rows, self.table.encoding)
