"""The specification of one named number: a trait, or a parameter of an agent or a world."""

import math
import sys
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from traitmap.errors import InputError

Range = tuple[float, float]

MAX_FLOAT = sys.float_info.max  # As a bound, it admits every finite value and excludes infinity.
MIN_POSITIVE = 1e-12  # As a lower bound, it excludes 0.
_MAX_SHIFTED_MAGNITUDE = 1e15  # Keeps the rewards that a shifted value enters from overflowing.


@dataclass(frozen=True)
class Prior:
    """A distribution on the open interval (low, high): a transformed standard normal score z.

    The transform is a probit between two bounds, and exponential above a lower bound. Without
    bounds it is linear near `median` and exponential in the tails, so it reaches any magnitude.

    Attributes:
        median: The value at z = 0.
        scale: The factor of z. One unit of z is about as much as people plausibly differ.
        low: The lower end of the support.
        high: The upper end of the support.
    """

    median: float
    scale: float = 1.0
    low: float = -math.inf
    high: float = math.inf

    def transform_scores(self, scores: ArrayLike) -> NDArray[np.float64]:
        """Apply the transform, which is increasing.

        Args:
            scores: Standard normal scores.

        Returns:
            The values with the same quantiles.
        """
        z, width = np.asarray(scores, dtype=float), self.high - self.low
        if math.isfinite(width):
            from scipy.special import ndtr, ndtri  # Loading a world must not import SciPy.

            return self.low + width * ndtr(ndtri((self.median - self.low) / width) + self.scale * z)
        if math.isfinite(self.low):
            return self.low + (self.median - self.low) * np.exp(self.scale * z)
        return self.median + self.scale * 2 * np.sinh(z / 2)


@dataclass(frozen=True)
class ParameterSpec:
    """Everything that the library assumes about one named number.

    Attributes:
        name: The name in settings, expressions and tables.
        meaning: A one-sentence definition.
        default: The value unless it is set, or None if there is none.
        low: The minimum valid value.
        high: The maximum valid value.
        transform: The link function under which an optimizer treats it as unbounded.
        prior: The prior for fitting, or None if it depends on the world or cannot be fitted.
        default_range: The range of maps and populations that are given none. If None, the value
            is fixed in them.
        shift_range: The range to which an intervention's shift is clipped, by default the bounds.
    """

    name: str
    meaning: str = ""
    _: KW_ONLY
    default: float | None = None
    low: float = -MAX_FLOAT
    high: float = MAX_FLOAT
    transform: Literal["identity", "log", "logit"] = "identity"
    prior: Prior | None = None
    default_range: Range | None = None
    shift_range: Range | None = None

    @property
    def allowed(self) -> str:
        """The bounds in words, to follow "must be"."""
        if self.high < MAX_FLOAT:
            is_bounded = self.low > -MAX_FLOAT
            return f"from {self.low:g} to {self.high:g}" if is_bounded else f"at most {self.high:g}"
        if self.low == MIN_POSITIVE:
            return "above 0"
        return f"at least {self.low:g}" if self.low > -MAX_FLOAT else "a finite number"

    @property
    def shift_bounds(self) -> Range:
        """The finite range to which a shifted value is clipped."""
        low, high = self.shift_range or (self.low, self.high)
        return max(low, -_MAX_SHIFTED_MAGNITUDE), min(high, _MAX_SHIFTED_MAGNITUDE)

    def apply_shift(
        self, values: ArrayLike, shifts: ArrayLike, bounds: Range | None = None
    ) -> NDArray[np.float64]:
        """Add shifts to values. A shift stops at a bound; a value beyond one is never pulled in.

        Args:
            values: The values before the shift.
            shifts: The amounts to add, which broadcast with `values`.
            bounds: The (low, high) to clip to, by default `shift_bounds`.

        Returns:
            The shifted values.
        """
        low, high = bounds or self.shift_bounds
        return np.clip(np.add(values, shifts), np.minimum(values, low), np.maximum(values, high))

    def validate_array(self, value: Any) -> NDArray[np.float64]:
        """Validate values against the bounds.

        Args:
            value: A number or an array.

        Returns:
            The values as an array.

        Raises:
            InputError: If an element is not a number within the bounds.
        """
        if isinstance(value, float) and self.low <= value <= self.high:
            return np.array(value)
        try:
            values = np.asarray(value, dtype=float)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{self.name} must be a number, not {value!r}.") from None
        if values.size and not (self.low <= values.min() and values.max() <= self.high):
            invalid = values[~((self.low <= values) & (values <= self.high))].flat[0]
            raise InputError(f"{self.name} must be {self.allowed}, not {invalid:g}.")
        return values

    def validate_scalar(self, value: Any) -> float:
        """Validate one value against the bounds.

        Args:
            value: A number.

        Returns:
            The value as a float.

        Raises:
            InputError: If it is not one number within the bounds.
        """
        values = self.validate_array(value)
        if values.ndim:
            raise InputError(f"{self.name} must be one number here, not {values.size} of them.")
        return float(values)

    def constrain_values(self, unbounded: ArrayLike) -> NDArray[np.float64]:
        """Invert `transform`: apply the logistic, exponential or identity function.

        Args:
            unbounded: Values on the optimizer's scale.

        Returns:
            The values of the parameter.
        """
        values = np.asarray(unbounded, dtype=float)
        if self.transform == "logit":
            return 1 / (1 + np.exp(-values))
        return np.exp(values) if self.transform == "log" else values

    def with_prior_range(self, bounds: Range | None) -> "ParameterSpec":
        """Replace the prior by a uniform one.

        Args:
            bounds: Its (low, high), or None to keep the prior.

        Returns:
            The specification with that prior.

        Raises:
            InputError: If `bounds` is not an increasing pair of finite, valid values.
        """
        if bounds is None:
            return self
        if np.shape(bounds) != (2,):
            raise InputError(
                f"The range of {self.name} must be a pair (low, high), not {bounds!r}."
            )
        low, high = map(self.validate_scalar, bounds)
        if not (math.isfinite(high - low) and low < high):
            raise InputError(
                f"The range of {self.name} must be two finite numbers, the lower first, "
                f"not {low:g}:{high:g}."
            )
        return replace(self, prior=Prior((low + high) / 2, 1.0, low, high))
