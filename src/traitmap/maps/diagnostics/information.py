"""The information that one observed behavior gives about a user's traits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from traitmap.maps.constants import MIN_INFORMATIVE_BITS
from traitmap.maps.geometry.traced_map import TracedMap
from traitmap.parameters import TRAITS, Range
from traitmap.results import Overview, Result
from traitmap.worlds.formatting import build_glossary, format_names, format_series
from traitmap.worlds.world import Floats, Indices

_GRID_SIZE = 384
_MAX_LISTED = 4


@dataclass(frozen=True, eq=False, repr=False)
class Revealed(Result):
    """What behavior implies about each axis, if users are uniformly distributed over the map.

    Attributes:
        intervals: By behavior and then by axis, the values at which some user has the behavior.
        bits: By axis, its mutual information with one observed behavior.
        ranges: By axis, the map's range.
    """

    intervals: dict[str, dict[str, list[Range]]]
    bits: dict[str, float]
    ranges: dict[str, Range]

    @property
    def needs_questionnaire(self) -> list[str]:
        """The axes about which behavior gives almost no information."""
        return [name for name, bits in self.bits.items() if bits < MIN_INFORMATIVE_BITS]

    def _build_overview(self) -> Overview:
        hidden = self.needs_questionnaire
        revealed = [name for name in self.bits if name not in hidden]
        sentences = []
        if revealed:
            sentences.append(
                f"What a user intends here narrows down their {format_series(revealed)}."
            )
        if hidden:
            sentences.append(f"This task says almost nothing about {' or '.join(hidden)}.")
        return Overview(" ".join(sentences), glossary=build_glossary())

    def _format_summary(self) -> str:
        amounts = " and ".join(f"{bits:.2f} bits about {name}" for name, bits in self.bits.items())
        lines = [f"Seeing one behavior gives {amounts}."]
        for behavior, by_axis in list(self.intervals.items())[:_MAX_LISTED]:
            constraints = [
                f"{name} {text}"
                for name, intervals in by_axis.items()
                if (text := _format_intervals(intervals)) != _format_intervals([self.ranges[name]])
            ]
            if constraints:
                lines.append(f"  {behavior} implies {' and '.join(constraints)}.")
        if names := self.needs_questionnaire:
            lines.append(f"  To learn {' or '.join(names)}, use a questionnaire or another task.")
        return "\n".join(lines)

    def _build_dict(self) -> dict[str, Any]:
        return {
            "intervals": self.intervals,
            "bits": self.bits,
            "needs_questionnaire": self.needs_questionnaire,
        }


def reveals(behavior_map: TracedMap, /) -> Revealed:
    """Measure what one observed behavior implies about each axis.

    Args:
        behavior_map: The map.

    Returns:
        The intervals that each behavior implies, and the mutual information with each axis.
    """
    x, y = axes = behavior_map.axes
    bounding_boxes: dict[str, list[Any]] = {name: [] for name in behavior_map.behaviors}
    for region in behavior_map.regions:
        points = np.concatenate(region.polygons)
        bounding_boxes[region.behavior].append([points.min(axis=0), points.max(axis=0)])
    intervals = {
        name: {axis.name: _merge_intervals(np.array(boxes)[:, :, i]) for i, axis in enumerate(axes)}
        for name, boxes in bounding_boxes.items()
    }
    centers = (np.arange(_GRID_SIZE) + 0.5) / _GRID_SIZE
    grid = x.denormalize(centers), y.denormalize(centers)[:, None]
    behavior_ids, _ = behavior_map.classify_points(*grid, exact=False)
    column_counts, row_counts = _count_labels(behavior_ids.T), _count_labels(behavior_ids)
    entropy = _compute_mean_entropy(row_counts.sum(axis=0, keepdims=True))
    bits = {
        x.name: max(entropy - _compute_mean_entropy(column_counts), 0),
        y.name: max(entropy - _compute_mean_entropy(row_counts), 0),
    }
    return Revealed(intervals, bits, {axis.name: axis.bounds for axis in axes})


def find_ignored_axes(traced_map: TracedMap) -> list[str]:
    """Return the names of the axes along which no user's behavior changes."""
    tolerance = traced_map.trace.precision.vertex_tolerance

    def is_constant(index: int) -> bool:
        axis = traced_map.axes[index]
        coordinates = (axis.normalize(curve.points[:, index]) for curve in traced_map.boundaries)
        return all(np.ptp(positions) <= tolerance for positions in coordinates)

    return [axis.name for index, axis in enumerate(traced_map.axes) if is_constant(1 - index)]


def format_ignored_axis(traced_map: TracedMap, name: str) -> str:
    """Return the summary line for an axis that `find_ignored_axes` lists."""
    acts_through_formulas = name in ("confidence", "ability") or name not in TRAITS
    if acts_through_formulas and name not in traced_map.world.used_names:
        return f"{traced_map.world.name} ignores {name}: nothing in it depends on that axis."
    return f"The behavior does not change with {name} in these ranges."


def _format_intervals(intervals: list[Range]) -> str:
    texts = [f"{low:.3g} to {high:.3g}" for low, high in intervals]
    return format_names(texts, _MAX_LISTED).replace(", ", " or ")


def _merge_intervals(intervals: Floats) -> list[Range]:
    merged: list[Range] = []
    for low, high in sorted(intervals.tolist()):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return merged


def _count_labels(labels: Indices) -> np.ndarray:
    """Return how often each label occurs in each row, as (rows, labels)."""
    label_count = int(labels.max()) + 1
    cells = labels + np.arange(len(labels))[:, None] * label_count
    return np.bincount(cells.ravel("K"), None, len(labels) * label_count).reshape(len(labels), -1)


def _compute_mean_entropy(counts: np.ndarray) -> float:
    """Return the mean entropy in bits of the rows of `counts`, which have equal sums."""
    probabilities = counts[counts > 0] / counts[0].sum()
    return float(probabilities @ np.log2(1 / probabilities)) / len(counts)
