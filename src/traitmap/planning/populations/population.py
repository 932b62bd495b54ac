"""A population: weighted draws of traits and parameters."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from traitmap.errors import InputError
from traitmap.parameters import (
    PLANNER_KINDS,
    TRAITS,
    ParameterizedAgent,
    validate_array,
    validate_count,
)
from traitmap.planning.populations.distributions import sample_distributions
from traitmap.planning.populations.resampling import resample_indices, update_weights
from traitmap.planning.populations.table import TableReport
from traitmap.results import Overview, Result, ResultWarning
from traitmap.worlds.formatting import build_glossary, format_series
from traitmap.worlds.world import Floats, World

if TYPE_CHECKING:
    import pandas as pd

_MAX_DRAW_COUNT = 100_000_000
EMPTY_REPORT = TableReport()


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Population(Result):
    """Weighted draws of users' traits and parameters.

    Args:
        draws: One value per draw, or one for all draws, by name; a mapping or a frame.
        weights: The non-negative weight of each draw, normalized to sum to 1. By default, equal.
        warnings: The warnings of the estimate that produced the draws.
        person_ids: One ID per draw, if the draws are the people of a table.
        table_report: The rows and columns of the source table that were not used.
        replicates: For an estimated population, the populations that its posterior finds
            plausible: for each name that varies, an array of (posterior draws, people).
        agent: The agent whose traits were estimated, by name or as an object.

    Raises:
        InputError: If a value is out of bounds, the lengths differ, or no weight is positive.
    """

    draws: dict[str, Floats]
    weights: Floats
    person_ids: Sequence[str] | None
    table_report: TableReport
    replicates: dict[str, Floats]
    agent: str | ParameterizedAgent | None
    warnings: tuple[ResultWarning, ...] = ()

    def __init__(
        self,
        draws: Any,
        weights: Any = None,
        *,
        warnings: Sequence[ResultWarning] = (),
        person_ids: Sequence[str] | None = None,
        table_report: TableReport | None = None,
        replicates: Mapping[str, ArrayLike] | None = None,
        agent: str | ParameterizedAgent | None = None,
    ) -> None:
        columns = {str(name): validate_array(name, values) for name, values in draws.items()}
        shapes = {np.shape(values) for values in (*columns.values(), weights)} - {()} or {(1,)}
        shape = shapes.pop()
        if shapes or len(shape) != 1 or shape == (0,):
            raise InputError("A population needs values and weights that are all of one length.")
        weights = np.ones(shape) * validate_array("weight", 1 if weights is None else weights)
        if weights.min() < 0 or not weights.any():
            raise InputError("No weight may be negative, and some must be above 0.")
        columns = {name: np.broadcast_to(values, shape).copy() for name, values in columns.items()}
        object.__setattr__(self, "draws", columns)
        object.__setattr__(self, "weights", weights / weights.sum())
        object.__setattr__(self, "warnings", tuple(warnings))
        object.__setattr__(self, "person_ids", person_ids)
        object.__setattr__(self, "table_report", table_report or EMPTY_REPORT)
        object.__setattr__(self, "replicates", _validate_replicates(replicates or {}, columns))
        object.__setattr__(self, "agent", agent)

    @classmethod
    def of(cls, size: int = 4096, *, seed: int = 0, **distributions: Any) -> Population:
        """Create quasi-random draws of independent traits, each truncated to its bounds.

        Args:
            size: The number of draws.
            seed: The seed of the lattice's random shift.
            **distributions: By name: a range `(low, high)` or `"low:high"`, a constant, a frozen
                SciPy distribution, or one of `"uniform(low, high)"`, `"normal(mean, sd)"`,
                `"beta(a, b)"` and `"lognormal(median, sd of the log)"`.

        Returns:
            Equally weighted draws.

        Raises:
            InputError: If `size` or a distribution is invalid.
        """
        size = validate_count("size", size, 1, _MAX_DRAW_COUNT)
        return cls(sample_distributions(distributions, size, np.random.default_rng(seed)))

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def notes(self) -> list[str]:
        """Summary lines on the excluded rows and ignored columns of the source table."""
        return self.table_report.format_lines()

    def sample(
        self, size: int, *, seed: int | np.random.Generator = 0, stratify: bool = False
    ) -> Population:
        """Resample systematically: each draw occurs `size` times its weight, rounded up or down.

        Args:
            size: The number of draws to return.
            seed: A seed or a generator.
            stratify: Whether to select at even quantiles of the first trait that varies.

        Returns:
            Equally weighted draws, in random order.

        Raises:
            InputError: If `size` is not an integer from 1 to 100 million.
        """
        rng = np.random.default_rng(seed)
        return self.select_draws(self.sample_indices(size, rng, stratify=stratify))

    def sample_indices(
        self, size: int, rng: np.random.Generator, *, stratify: bool = False
    ) -> NDArray[np.intp]:
        """Select the draws that `sample` would.

        Args:
            size: The number of indices.
            rng: The source of randomness.
            stratify: As for `sample`.

        Returns:
            The indices of the selected draws.

        Raises:
            InputError: If `size` is not an integer from 1 to 100 million.
        """
        size = validate_count("size", size, 1, _MAX_DRAW_COUNT)
        order = np.lexsort([self.weights, *reversed(self.draws.values())]) if stratify else None
        return resample_indices(self.weights, size, rng, order)

    def select_draws(self, indices: NDArray[np.intp]) -> Population:
        """Select draws by index.

        Args:
            indices: The draws to select, which may repeat.

        Returns:
            Those draws, equally weighted.
        """
        draws = {name: values[indices] for name, values in self.draws.items()}
        return Population(draws, np.ones(len(indices)))

    def reweight(self, log_likelihood: ArrayLike) -> Population:
        """Condition on data by Bayes' rule.

        Args:
            log_likelihood: The log likelihood of the data under each draw.

        Returns:
            The same draws with their posterior weights.

        Raises:
            InputError: If the data are impossible under every draw.
        """
        weights = update_weights(self.weights, log_likelihood)
        return Population(self.draws, weights, warnings=self.warnings, agent=self.agent)

    def drop_parameters(self, names: Collection[str]) -> Population:
        """Remove columns, so that settings for all users can apply.

        Args:
            names: The traits and parameters to remove, if present. "agent" removes the agent.

        Returns:
            The population without them.
        """
        result = self.replace_draws({n: x for n, x in self.draws.items() if n not in names})
        if "agent" in names:
            object.__setattr__(result, "agent", None)
        return result

    def replace_draws(self, draws: Mapping[str, ArrayLike]) -> Population:
        """Replace all columns.

        Args:
            draws: The new values by name, for the same users.

        Returns:
            A population with the same weights, IDs, warnings and agent. It keeps the
            replicates only if every remaining column is unchanged.

        Raises:
            InputError: If a value is out of bounds, or a length differs.
        """
        keeps_replicates = self.replicates and all(x is self.draws.get(n) for n, x in draws.items())
        return Population(
            draws,
            self.weights,
            warnings=self.warnings,
            person_ids=self.person_ids,
            table_report=self.table_report,
            replicates={name: self.replicates[name] for name in draws if keeps_replicates},
            agent=self.agent,
        )

    def apply_agent(self, world: World) -> World:
        """Give a world the agent for which these traits were estimated.

        Args:
            world: The world.

        Returns:
            The world with that agent. It keeps its own planner if the fitted one had no bias, since
            all planners then choose alike.

        Raises:
            InputError: If a saved fit names an agent that is not built in.
        """
        name = getattr(self.agent, "name", self.agent)
        has_bias = any(
            (self.draws[trait] != TRAITS[trait].default).any()
            for trait in self.draws.keys() & {"present_bias", "impatience"}
        )
        is_equivalent = not has_bias and {name, world.agent_name} <= {*PLANNER_KINDS}
        if name in (None, world.agent_name) or is_equivalent:
            return world
        return world.set(agent=self.agent)

    def broadcast_settings(self, world: World) -> dict[str, Floats]:
        """Convert the draws to settings.

        Args:
            world: The world, which supplies a constant column if no trait is drawn.

        Returns:
            Arrays by name, which give `world` one user per draw.
        """
        if self.draws:
            return self.draws
        name = next(iter(parameter_values := world.resolve_parameters()))
        return {name: np.full(len(self), parameter_values[name])}

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the draws.

        Returns:
            One row per draw, with its `weight`.
        """
        import pandas as pd

        return pd.DataFrame({**self.draws, "weight": self.weights})

    def _build_overview(self) -> Overview:
        varying = [name for name, values in self.draws.items() if (values != values[0]).any()]
        answer = (
            f"These users differ in {format_series(varying)}."
            if varying
            else "These users are all alike."
        )
        return Overview(
            f"{answer} Run a forecast to see what they will do.", glossary=build_glossary()
        )

    def _format_summary(self) -> str:
        parts = [
            f"{name} {stats['mean']:.3g} on average, from {stats['low']:.3g} to {stats['high']:.3g}"
            for name, stats in self._build_dict()["traits"].items()
        ]
        line = f"A population of {len(self):,} draws: {'; '.join(parts) or 'all alike'}."
        return "\n".join([line, *self.notes])

    def _build_dict(self) -> dict[str, Any]:
        traits = {
            name: {"mean": self.weights @ values, "low": values.min(), "high": values.max()}
            for name, values in self.draws.items()
        }
        return {"draws": len(self), "traits": traits} | self.table_report.to_dict()


def _validate_replicates(
    replicates: Mapping[str, ArrayLike], draws: Mapping[str, Floats]
) -> dict[str, Floats]:
    arrays = {name: validate_array(name, values) for name, values in replicates.items()}
    shapes = {values.shape for values in arrays.values()}
    if not arrays:
        return {}
    constants = {n: x[0] for n, x in draws.items() if n not in arrays and (x == x[0]).all()}
    if {*arrays, *constants} != draws.keys() or [len(shape) for shape in shapes] != [2]:
        raise InputError("`replicates` needs a matrix for each draw that varies, all of one shape.")
    (shape,) = shapes
    return arrays | {name: np.full(shape, value) for name, value in constants.items()}
