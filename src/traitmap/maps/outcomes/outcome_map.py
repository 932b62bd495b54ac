"""The real probability of an ending, over the two axes of a behavior map."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from traitmap.errors import InputError, format_unknown_name
from traitmap.maps.mapping import BehaviorMap, MapSource, as_map, behavior_map
from traitmap.planning.endings import compute_ending_probabilities, list_endings
from traitmap.results import Overview, Result, ResultWarning
from traitmap.storage import track_inputs
from traitmap.worlds import load_world
from traitmap.worlds.formatting import build_glossary, format_names, format_percent, format_trait
from traitmap.worlds.world import Floats, World

if TYPE_CHECKING:
    import pandas as pd

_MAX_GRID_SIZE = 256


@dataclass(frozen=True, eq=False, repr=False)
class OutcomeMap(Result):
    """How probable an ending really is for each user of a behavior map.

    Attributes:
        map: The behavior map.
        world: The world in which the ending was computed.
        outcome: The ending.
        probabilities: Its exact probability at the centers of an even grid's cells, as (y, x).
        by_behavior: Its mean over the grid points with each intended behavior.
    """

    map: BehaviorMap
    world: World
    outcome: str
    probabilities: Floats
    by_behavior: dict[str, float]

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """Those of the behavior map."""
        return self.map.warnings

    @property
    def grid(self) -> tuple[Floats, Floats]:
        """The values on the horizontal axis and on the vertical axis."""
        return _create_grid(self.map, len(self.probabilities))

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the grid.

        Returns:
            One row per point, with its value on each axis and its probability.
        """
        import pandas as pd

        columns = [*np.meshgrid(*self.grid), self.probabilities]
        names = [self.map.x.name, self.map.y.name, f"probability of {self.outcome}"]
        return pd.DataFrame({name: x.ravel() for name, x in zip(names, columns, strict=True)})

    def format_finding(self) -> str:
        """Describe the probabilities.

        Returns:
            The lines that open a summary.
        """
        values, (x, y) = self.probabilities, self.map.axes
        means = [f"{name} {mean:.1%}" for name, mean in self.by_behavior.items()]
        return (
            f"{self.world.name}: the real probability of {self.outcome} runs from "
            f"{values.min():.1%} to {values.max():.1%} over {x} and {y}, with a mean of "
            f"{values.mean():.1%}.\nIts mean by intended behavior: {format_names(means)}."
        )

    def _build_overview(self) -> Overview:
        values, (x, y) = self.probabilities, self.grid
        row, column = np.unravel_index(values.argmax(), values.shape)
        low, high = format_percent(values.min()), format_percent(values.max())
        answer = f'For every user on this map, the chance of "{self.outcome}" is {low}.'
        if low != high:
            answer = (
                f'The real chance of "{self.outcome}" runs from {low} to {high}, depending on the '
                f"user. It is highest at {format_trait(self.map.x.name)} {x[column]:.2g} and "
                f"{format_trait(self.map.y.name)} {y[row]:.2g}. To see the rate among your own "
                "users, run a forecast."
            )
        facts = [self.format_finding(), *(self.map._build_overview().facts or ())]
        return Overview(answer, facts, build_glossary(self.world))

    def _format_summary(self) -> str:
        return f"{self.format_finding()}\n{self.map._format_summary()}"

    def _build_dict(self) -> dict[str, Any]:
        x, y = self.grid
        outcome = {
            "name": self.outcome,
            "x": x.tolist(),
            "y": y.tolist(),
            "probabilities": self.probabilities.tolist(),
            "mean": self.probabilities.mean(),
            "by_behavior": self.by_behavior,
        }
        return self.map._build_dict() | {"outcome": outcome}


@track_inputs
def map_outcome(world: MapSource, /, outcome: str, **settings: Any) -> OutcomeMap:
    """Map an ending's real probability, with noise, lapses and ability, over two traits.

    Args:
        world: A world, its name, its file or its map.
        outcome: A terminal state, whose real probability is drawn under the behavior boundaries.
        settings: As for `behavior_map`. The grid has twice `resolution` points per axis.

    Returns:
        The probabilities, with the behavior map.

    Raises:
        InputError: If `outcome` is no ending, or as for `behavior_map`.
    """
    if isinstance(world, BehaviorMap):
        traced_map = as_map(world, **settings)
    else:
        traced_map = behavior_map(load_world(world), **settings)
    return compute_outcome_map(traced_map, traced_map.world, outcome)


def compute_outcome_map(traced_map: BehaviorMap, world: World, outcome: str) -> OutcomeMap:
    """Propagate a grid of users over the map's axes, in a `world` that may add noise to its own."""
    endings, resolution = list_endings(world), traced_map.resolution
    if (outcome := str(outcome)) not in endings:
        raise InputError(format_unknown_name("ending", outcome, endings))
    size = min(2 * resolution, _MAX_GRID_SIZE)
    x, y = _create_grid(traced_map, size)
    users = world.resolve_parameters(**{traced_map.x.name: x, traced_map.y.name: y[:, None]})
    values = compute_ending_probabilities(world, users)[:, endings.index(outcome)].clip(0, 1)
    behavior_ids, names = traced_map.classify_points(x, y[:, None])
    labels = np.array(names)[behavior_ids.ravel()]
    by_behavior = {
        name: float(values[is_member].mean())
        for name in traced_map.behaviors
        if (is_member := labels == name).any()
    }
    return OutcomeMap(traced_map, world, outcome, values.reshape(size, size), by_behavior)


def _create_grid(traced_map: BehaviorMap, size: int) -> tuple[Floats, Floats]:
    centers = (np.arange(size) + 0.5) / size
    return traced_map.x.denormalize(centers), traced_map.y.denormalize(centers)
