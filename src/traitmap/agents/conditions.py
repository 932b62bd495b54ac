"""The conditions of a log: its columns that set or shift a planner's parameters."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from traitmap.errors import InputError
from traitmap.logs.behavior.log import SHIFT_DEVIATION_SUFFIX, SHIFT_SUFFIX, BehaviorLog
from traitmap.parameters import TRAITS
from traitmap.worlds import World

# The nodes and weights of three-point Gauss-Hermite quadrature, for a shift that was not observed.
_NORMAL_QUADRATURE = (-math.sqrt(3), 1 / 6), (0.0, 2 / 3), (math.sqrt(3), 1 / 6)
_POINT_MASS = ((0.0, 1.0),)

Values = Mapping[str, np.ndarray | float]


class Condition(NamedTuple):
    """A world and the values of the condition columns, with the cells that occur under them."""

    world_index: int
    column_values: dict[str, float]
    step: np.ndarray
    state_action: np.ndarray

    def iterate_parameter_values(
        self, world: World, person_values: Values
    ) -> Iterator[tuple[float, dict[str, Any]]]:
        """Yield a weight and all parameter values for each quadrature node of the shifts."""
        names, given = (
            dict.fromkeys([*TRAITS, *world.parameters]),
            {**person_values, **self.column_values},
        )
        resolved = world.resolve_parameters(**{key: given[key] for key in names if key in given})
        unshifted: dict[str, Any] = {"confidence": TRAITS["confidence"].default, **resolved}
        nodes_by_name = {}
        for name in names:
            mean = self.column_values.get(name + SHIFT_SUFFIX, 0)
            deviation = self.column_values.get(name + SHIFT_DEVIATION_SUFFIX, 0)
            if mean or deviation:
                spec = world.get_parameter_spec(name)
                nodes_by_name[name] = [
                    (weight, spec.apply_shift(unshifted[name], mean + z * deviation))
                    for z, weight in (_NORMAL_QUADRATURE if deviation else _POINT_MASS)
                ]
        for selection in product(*nodes_by_name.values()):
            shifted = dict(zip(nodes_by_name, (values for _, values in selection), strict=True))
            yield math.prod(weight for weight, _ in selection), {**resolved, **shifted}


def read_condition_column(log: BehaviorLog, name: str) -> np.ndarray:
    """Return each decision's value in the column `name`, or raise InputError if one is invalid."""
    try:
        values = log.table.numbers(name)
    except InputError as error:
        raise InputError(f"{error} Or rename the column, if it is not to set {name}.") from error
    if (spec := log.worlds[0].trait_specs.get(name)) is not None:
        problem = f"must be {spec.allowed}. Correct it or rename the column."
        log.table.refuse((values < spec.low) | (values > spec.high), name, problem)
    return values[log.row_index]
