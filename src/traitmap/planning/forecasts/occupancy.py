"""The categories of states whose probability a forecast records at every step."""

from typing import NamedTuple

import numpy as np

from traitmap.worlds.world import Floats, Indices, World

_MAX_STATE_CELLS = 5_000_000  # Of states times steps. Beyond it, only endings and variables count.


class VariableDistribution(NamedTuple):
    """A variable's distribution over time.

    Attributes:
        values: Its reachable integers, or its names.
        probabilities: The probability of being in a nonterminal state with each value, as (steps
            from 0, values).
    """

    values: list[int] | list[str]
    probabilities: Floats

    @property
    def means(self) -> Floats | None:
        """The mean among those in a nonterminal state, or NaN; None if the values are names."""
        if isinstance(self.values[0], str):
            return None
        with np.errstate(invalid="ignore"):
            return self.probabilities @ self.values / self.probabilities.sum(axis=1)

    @property
    def is_clock(self) -> bool:
        """Whether it only counts the steps, up or down."""
        changes = np.diff([] if (means := self.means) is None else means[~np.isnan(means)])
        return len(changes) > 1 and any(np.allclose(changes, step) for step in (1, -1))


class StateCategories:
    """Numbers the recorded states, and then the values of each variable.

    Attributes:
        table: As `Occupancy.categories`.
        count: The number of categories.
    """

    def __init__(self, world: World, step_count: int) -> None:
        self._terminal = world.terminal
        has_all_states = len(world.states) * (step_count + 1) <= _MAX_STATE_CELLS
        self._states = np.flatnonzero(world.terminal | has_all_states)
        specs = {} if world.variables is None else world.variables.specs
        self.table: Indices = np.full((len(world.states), 1 + len(specs)), -1, np.int32)
        self.table[self._states, 0] = np.arange(len(self._states))
        self.count = len(self._states)
        self._variables: dict[str, tuple[list[int] | list[str], slice]] = {}
        for index, (name, spec) in enumerate(specs.items()):
            assert world.variables is not None
            values, codes = world.variables.factorize_variable(name)
            self.table[:, index + 1] = np.where(codes < 0, -1, self.count + codes)
            labels = [spec.labels[value] for value in values] if spec.labels else values.tolist()
            self._variables[name] = labels, slice(self.count, self.count + len(values))
            self.count += len(values)

    def split_totals(
        self, totals: Floats
    ) -> tuple[Floats, Floats | None, dict[str, VariableDistribution]]:
        """Convert arrivals by step to the occupancy of endings, of states and of variables."""
        states, is_terminal = totals[:, : len(self._states)].copy(), self._terminal[self._states]
        states[:, is_terminal] = states[:, is_terminal].cumsum(axis=0)
        variables = {
            name: VariableDistribution(values, totals[:, columns])
            for name, (values, columns) in self._variables.items()
        }
        has_all_states = len(self._states) == len(self._terminal)
        return states[:, is_terminal], states if has_all_states else None, variables
