"""The result of tracing a map, and its flat form for files and checkpoints."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from traitmap.maps.tracing.edges import EDGES
from traitmap.maps.tracing.line_scan import ScanLine
from traitmap.maps.tracing.space import Precision
from traitmap.worlds.world import Floats, Indices


class TraceArrays(NamedTuple):
    """The concatenated lines, the four edges first and then the rows, and the concatenated paths.

    Attributes:
        heights: Each row's position on the vertical axis.
        segment_counts: Each line's number of segments.
        segment_ends: Each segment's upper end, as a position.
        path_ids: Its path ID.
        behavior_ids: Its behavior ID.
        path_lengths: Each path's number of steps.
        state_actions: Each step's state-action.
    """

    heights: Floats
    segment_counts: np.ndarray
    segment_ends: Floats
    path_ids: Indices
    behavior_ids: Indices
    path_lengths: np.ndarray
    state_actions: Indices


@dataclass(frozen=True)
class Trace:
    """The scanned lines of a map, in the unit square.

    Attributes:
        precision: The tolerances of `rows`.
        edges: The lines in the order of `EDGES`.
        rows: The horizontal lines by height, from the bottom edge to the top edge.
        paths: The state-action indices of each path ID.
        behaviors: The name of each behavior ID.
    """

    precision: Precision
    edges: dict[str, ScanLine]
    rows: dict[float, ScanLine]
    paths: Sequence[Indices]
    behaviors: Sequence[str]

    @classmethod
    def from_arrays(cls, arrays: TraceArrays, resolution: int, behaviors: Sequence[str]) -> Trace:
        """Invert `to_arrays`."""
        ends, path_ids, behavior_ids = arrays.segment_ends, arrays.path_ids, arrays.behavior_ids
        lines = [
            ScanLine(ends[start : stop - 1], path_ids[start:stop], behavior_ids[start:stop])
            for start, stop in pairwise([0, *arrays.segment_counts.cumsum().tolist()])
        ]
        return cls(
            Precision(resolution),
            dict(zip(EDGES, lines, strict=False)),
            dict(zip(arrays.heights.tolist(), lines[len(EDGES) :], strict=True)),
            np.split(arrays.state_actions, arrays.path_lengths.cumsum()[:-1]),
            behaviors,
        )

    def to_arrays(self) -> TraceArrays:
        """Concatenate the lines and the paths."""
        breakpoints, path_ids, behavior_ids = zip(
            *self.edges.values(), *self.rows.values(), strict=True
        )
        counts = np.array(list(map(len, path_ids)))
        return TraceArrays(
            np.array(list(self.rows)),
            counts,
            np.insert(np.concatenate(breakpoints), (counts - 1).cumsum(), 1),
            np.concatenate(path_ids),
            np.concatenate(behavior_ids),
            np.array(list(map(len, self.paths))),
            np.concatenate(self.paths),
        )
