"""The forecast of one design, and the difference between two."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from traitmap.errors import InputError
from traitmap.planning.forecasts.occupancy import VariableDistribution
from traitmap.worlds.world import Floats, World

if TYPE_CHECKING:
    import pandas as pd

INTERVAL_LEVEL = 0.9

_MAX_JSON_CELLS = 20_000
_MAX_JSON_VALUES = 50


class Quantity(NamedTuple):
    """An estimate, or an array of them, with its uncertainty.

    Attributes:
        value: The estimate.
        deviations: For a fitted population, each posterior replicate's offset from the estimate.
        standard_error: The sampling error, or None if the estimate is exact.
    """

    value: Any
    deviations: Floats | None = None
    standard_error: Any = None

    def subtract(self, other: Quantity) -> Quantity:
        """Return the difference. Replicates are paired, and samples are independent."""
        errors = [q.standard_error for q in (self, other) if q.standard_error is not None]
        is_fitted = self.deviations is not None or other.deviations is not None
        left, right = (0 if q.deviations is None else q.deviations for q in (self, other))
        return Quantity(
            self.value - other.value,
            np.subtract(left, right) if is_fitted else None,
            np.linalg.norm(errors, axis=0) if errors else None,
        )

    def select_elements(self, index: Any) -> Quantity:
        """Return the elements at `index` of the last axis."""
        return Quantity(*(None if part is None else part[..., index][()] for part in self))

    def compute_interval(self, low: float = -np.inf, high: float = np.inf) -> Floats | None:
        """Return the posterior interval along a new last axis, within `low` and `high`."""
        if self.deviations is None:
            return None
        levels = (1 - INTERVAL_LEVEL) / 2, (1 + INTERVAL_LEVEL) / 2
        bounds = self.value + np.quantile(self.deviations, levels, axis=0)
        return bounds.T.clip(low, high)


@dataclass(frozen=True, eq=False, repr=False)
class _Outcomes:
    """The estimates that a design and a difference have in common."""

    name: str
    ending_estimates: Mapping[str, Quantity]
    unfinished_estimate: Quantity
    retention_estimate: Quantity
    action_estimates: Mapping[str, Quantity]

    @property
    def endings(self) -> dict[str, float]:
        """The probability of each terminal state."""
        return {name: float(quantity.value) for name, quantity in self.ending_estimates.items()}

    @property
    def unfinished(self) -> float:
        """The probability of reaching no terminal state."""
        return float(self.unfinished_estimate.value)

    @property
    def retention(self) -> Floats:
        """The probability of being in no terminal state after step 1, 2, ..."""
        return self.retention_estimate.value

    @property
    def action_counts(self) -> dict[str, float]:
        """The expected count of each action in an episode."""
        return {name: float(quantity.value) for name, quantity in self.action_estimates.items()}

    @property
    def intervals(self) -> dict[str, Any] | None:
        """For a fit, `[low, high]` in place of each number of the four properties above."""
        if self.retention_estimate.deviations is None:
            return None
        low = 0 if isinstance(self, Variant) else -np.inf
        return self._map_quantities(lambda quantity, high: quantity.compute_interval(low, high))

    @property
    def standard_errors(self) -> dict[str, Any] | None:
        """If the forecast was sampled, the standard error of each of those numbers."""
        if self.retention_estimate.standard_error is None:
            return None
        return self._map_quantities(lambda quantity, _: quantity.standard_error)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, endings={self.endings})"

    def _map_quantities(self, function: Any) -> dict[str, Any]:
        def convert_quantity(quantity: Quantity, high: float = 1) -> Any:
            return np.asarray(function(quantity, high)).tolist()

        return {
            "endings": {name: convert_quantity(q) for name, q in self.ending_estimates.items()},
            "unfinished": convert_quantity(self.unfinished_estimate),
            "retention": convert_quantity(self.retention_estimate),
            "action_counts": {
                n: convert_quantity(q, np.inf) for n, q in self.action_estimates.items()
            },
        }

    def _build_dict(self) -> dict[str, Any]:
        uncertainty = {"intervals": self.intervals, "standard_errors": self.standard_errors}
        return self._map_quantities(lambda quantity, _: quantity.value) | uncertainty


@dataclass(frozen=True, eq=False, repr=False)
class Variant(_Outcomes):
    """What will happen under one design.

    Attributes:
        name: The design's label: its world, if there are several, and its varied settings.
        world: The world with all settings applied.
        settings: The varied settings.
        endings_by_step: For each terminal state, its probability by step 1, 2, ...
        variables: The distribution of each state variable over time.
        assumptions: The summary's line about the users.
    """

    world: World
    settings: dict[str, Any]
    endings_by_step: dict[str, Floats]
    variables: dict[str, VariableDistribution]
    assumptions: str
    _occupancy: Floats | None = field(default=None)

    @property
    def variable_means(self) -> dict[str, Floats]:
        """Each integer variable's mean after step 1, 2, ... among those in no terminal state."""
        means = {name: distribution.means for name, distribution in self.variables.items()}
        return {name: values[1:] for name, values in means.items() if values is not None}

    @property
    def has_occupancy(self) -> bool:
        """Whether `occupancy` was recorded: states times steps are at most 5 million."""
        return self._occupancy is not None

    @property
    def occupancy(self) -> pd.DataFrame:
        """The columns step (from 0), state and probability, for every positive probability."""
        import pandas as pd

        if self._occupancy is None:
            raise InputError(
                "There are too many states to record each at each step. Lower `steps`."
            )
        steps, states = np.nonzero(self._occupancy)
        names = pd.Categorical.from_codes(states, self.world.states)
        return pd.DataFrame(
            {"step": steps, "state": names, "probability": self._occupancy[steps, states]}
        )

    def _build_dict(self) -> dict[str, Any]:
        occupancy = None
        if self._occupancy is not None and np.count_nonzero(self._occupancy) <= _MAX_JSON_CELLS:
            occupancy = [
                {self.world.states[state]: row[state] for state in np.flatnonzero(row)}
                for row in self._occupancy[1:]
            ]
        return {
            "name": self.name,
            "world": self.world.name,
            "settings": {n: getattr(value, "name", value) for n, value in self.settings.items()},
            **super()._build_dict(),
            "endings_by_step": {name: x.tolist() for name, x in self.endings_by_step.items()},
            "variable_means": {name: x.tolist() for name, x in self.variable_means.items()},
            "variable_distributions": {
                name: dict(zip(map(str, values), probabilities[1:].T.tolist(), strict=True))
                for name, (values, probabilities) in self.variables.items()
                if len(values) <= _MAX_JSON_VALUES
            },
            "occupancy": occupancy,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Difference(_Outcomes):
    """The outcomes of the design `name` minus those of `baseline`, over the steps of both."""

    baseline: str

    @classmethod
    def from_variants(cls, variant: Variant, baseline: Variant) -> Difference:
        """Subtract two designs.

        Args:
            variant: The design to assess.
            baseline: The design to compare it with.

        Returns:
            The difference. An ending or action that one world lacks counts as 0 there.
        """

        def subtract_by_name(left: Mapping[str, Quantity], right: Mapping[str, Quantity]) -> Any:
            zero = Quantity(0.0)
            return {n: left.get(n, zero).subtract(right.get(n, zero)) for n in {**right, **left}}

        steps = slice(min(len(variant.retention), len(baseline.retention)))
        retention = [item.retention_estimate.select_elements(steps) for item in (variant, baseline)]
        return cls(
            variant.name,
            subtract_by_name(variant.ending_estimates, baseline.ending_estimates),
            variant.unfinished_estimate.subtract(baseline.unfinished_estimate),
            Quantity.subtract(*retention),
            subtract_by_name(variant.action_estimates, baseline.action_estimates),
            baseline.name,
        )

    def _build_dict(self) -> dict[str, Any]:
        return {"name": self.name, "baseline": self.baseline, **super()._build_dict()}
