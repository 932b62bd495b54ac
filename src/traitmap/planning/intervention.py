"""An intervention: a normally distributed shift of one trait or parameter, with a cost."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from traitmap.errors import InputError
from traitmap.parameters import get_parameter_spec
from traitmap.worlds.world import Floats, ParameterValues, World

_BISECTION_COUNT = 80  # Reduces the widest bounds, 1e15, to about 1e-9.


@dataclass(frozen=True, kw_only=True)
class Intervention:
    """Something that an app can offer, and its assumed effect on the next episode alone.

    Attributes:
        name: Its name in recommendations and logs.
        shifts: The trait or parameter that it shifts, or None if it has no effect.
        mean: The mean shift.
        spread: The standard deviation of the shift between episodes.
        cost: Its cost, on a scale where the target behavior has value 1.
    """

    name: str
    shifts: str | None = None
    mean: float = 0.0
    spread: float = 0.0
    cost: float = 0.0

    def apply(
        self,
        values: ArrayLike,
        z_scores: ArrayLike = 0.0,
        bounds: tuple[float, float] | None = None,
    ) -> Floats:
        """Shift values by `mean + spread * z_scores`, and clip as `ParameterSpec.apply_shift` does.

        Args:
            values: The users' values of the parameter that `shifts` names.
            z_scores: Standard normal draws or quadrature nodes. They broadcast against `values`.
            bounds: Where a shift stops. The default is the parameter's `shift_bounds`.

        Returns:
            The shifted values.
        """
        values = np.asarray(values, float)
        if self.shifts is None:
            return values
        shifts = self.mean + self.spread * np.asarray(z_scores)
        return get_parameter_spec(self.shifts).apply_shift(values, shifts, bounds)


def find_shift_bounds(
    world: World, parameter_values: ParameterValues, name: str
) -> tuple[float, float]:
    """Narrow a parameter's `shift_bounds` to where the world's probabilities remain valid.

    Args:
        world: The world.
        parameter_values: The users' resolved traits and parameters, which are valid in `world`.
        name: The trait or parameter to shift.

    Returns:
        The lower and upper bound, for `Intervention.apply`.
    """
    values = parameter_values[name]

    def bisect_bound(valid: float, limit: float, extend: np.ufunc) -> float:
        candidate = limit
        for _ in range(_BISECTION_COUNT):
            try:
                world.evaluate_formulas({**parameter_values, name: extend(values, candidate)})
                valid = candidate
            except InputError:
                limit = candidate
            if valid == limit:
                break
            candidate = (valid + limit) / 2
        return valid

    low, high = world.get_parameter_spec(name).shift_bounds
    return (
        bisect_bound(float(values.max()), low, np.minimum),
        bisect_bound(float(values.min()), high, np.maximum),
    )
