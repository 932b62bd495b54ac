"""The steps of simulated or logged users."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from traitmap.errors import InputError

if TYPE_CHECKING:
    from traitmap.logs import FeatureLog

INDEX_COLUMNS = ("person", "episode", "step")
FIXED_COLUMNS = (*INDEX_COLUMNS, "action")


@dataclass(frozen=True, eq=False)
class Histories:
    """Users' steps and, for simulated users, their true parameters.

    Attributes:
        log: A behavior log in time order, with one column for each feature of the state.
            People, episodes and steps count from 0.
        parameters: One row for each person, indexed by their name.
        left_out: The numbers of a file's rows that hold no step, by reason.
        encoding: That file's encoding, unless it is Unicode.
        source: That file's decisions, which are the last rows of `log`.
    """

    log: pd.DataFrame
    parameters: pd.DataFrame
    left_out: Mapping[str, np.ndarray] = field(default_factory=dict)
    encoding: str | None = None
    source: FeatureLog | None = None

    @property
    def states(self) -> pd.DataFrame:
        """The columns of the log that describe the state."""
        return self.log.drop(columns=list(FIXED_COLUMNS))

    def find_group_offsets(self, *columns: str) -> np.ndarray:
        """Find the boundaries of the log's groups.

        Args:
            columns: The index columns that identify a group, such as "person".

        Returns:
            The first row of each group, followed by the row count.
        """
        changes = [
            np.diff(self.log[column].to_numpy(), prepend=-1, append=-1) != 0 for column in columns
        ]
        return np.flatnonzero(np.any(changes, axis=0))

    def to_columns(self) -> dict[str, Any]:
        """Convert the histories for a checkpoint.

        Returns:
            The log and the parameters as arrays and lists.
        """
        return {"log": _encode_frame(self.log), "parameters": _encode_frame(self.parameters)}

    @classmethod
    def from_columns(cls, columns: Mapping[str, Any]) -> Histories:
        """Restore histories from a checkpoint.

        Args:
            columns: What `to_columns` returned.

        Returns:
            The histories.
        """
        return cls(_decode_frame(*columns["log"]), _decode_frame(*columns["parameters"]))


def _encode_frame(frame: pd.DataFrame) -> tuple[int, dict[Any, Any]]:
    columns: dict[Any, Any] = {}
    for name, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            columns[name] = column.cat.codes.to_numpy(), column.cat.categories.tolist()
        else:
            values = column.to_numpy()
            columns[name] = values.tolist() if values.dtype.hasobject else values
    return len(frame), columns


def _decode_frame(row_count: int, columns: Mapping[Any, Any]) -> pd.DataFrame:
    decoded = {
        name: pd.Categorical.from_codes(*column) if isinstance(column, tuple) else column
        for name, column in columns.items()
    }
    return pd.DataFrame(decoded, index=pd.RangeIndex(row_count))


def concatenate_histories(parts: Sequence[Histories]) -> Histories:
    """Concatenate groups of users, and renumber them in order."""
    person_offsets = np.cumsum([0, *(len(part.parameters) for part in parts[:-1])]).tolist()
    logs = [
        part.log.assign(person=part.log["person"] + offset)
        for part, offset in zip(parts, person_offsets, strict=True)
    ]
    if len({frozenset(log) for log in logs}) > 1:
        raise InputError(
            "The states do not all have the same features. Give each state all of them."
        )
    log = pd.DataFrame(
        {name: _concatenate_columns([log[name] for log in logs]) for name in logs[0]}, copy=False
    )
    return Histories(log, pd.concat([part.parameters for part in parts], ignore_index=True))


def _concatenate_columns(columns: list[pd.Series]) -> pd.Categorical | np.ndarray:
    is_categorical = {isinstance(column.dtype, pd.CategoricalDtype) for column in columns}
    if len(is_categorical) > 1:
        raise InputError(f"{columns[0].name} holds both text and numbers. Use one type.")
    return union_categoricals(columns) if is_categorical.pop() else np.concatenate(columns)
