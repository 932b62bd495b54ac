"""The proportions of a population that a normally distributed shift converts and harms.

Each user's line along a lever enters and leaves the target behavior at a few offsets from the user.
The probability that a shift ends inside is a signed sum of normal tail probabilities at those
offsets, so no shift is sampled.
"""

from typing import Any, NamedTuple

import numpy as np

from traitmap.maps.constants import GAIN_TIE_TOLERANCE, PLATEAU_TOLERANCE
from traitmap.maps.nudges.crossings import Crossings
from traitmap.maps.tracing.space import Axis
from traitmap.worlds.world import Floats

MIN_GAIN = 1e-9  # A smaller gain is rounding error.

_BIN_COUNT = 4096
_MAX_EDGE_CANDIDATES = 1024
_CURVE_POSITIONS = np.arange(-200, 201) / 200


class Impact(NamedTuple):
    """The proportions of all users who gain and who lose the behavior under a mean `effect`."""

    effect: float
    converted: float
    harmed: float

    @property
    def gain(self) -> float:
        """The net proportion."""
        return self.converted - self.harmed


class Response(NamedTuple):
    """How a population responds to one lever.

    Attributes:
        spread: The standard deviation of the shift.
        given: The impact of the requested effect, if there is one.
        best: That of the best effect. If the gain levels off, of the smallest with 99% of it.
        curve: An `Impact` with an array in each field.
    """

    spread: float
    given: Impact | None
    best: Impact
    curve: Any


class _Steps(NamedTuple):
    """What a shift past each offset adds to the converted and to the harmed proportion."""

    offsets: Floats
    converted: np.ndarray
    harmed: np.ndarray

    def compute_impact(self, effect: Any, standard_deviation: float) -> Any:
        from scipy.special import ndtr

        excess = np.subtract.outer(effect, self.offsets) * np.where(self.offsets >= 0, 1, -1)
        passes = ndtr(excess / standard_deviation) if standard_deviation else excess > 0
        # Adding 0 turns -0.0 into 0.0.
        totals = (np.round(passes @ x, 12).clip(0, 1) + 0 for x in (self.converted, self.harmed))
        return Impact(effect, *totals)


def compute_response(
    crossings: Crossings, lever: Axis, mean: float | None, standard_deviation: float
) -> Response:
    """Evaluate the shifts of one lever.

    Args:
        crossings: Where the users enter and leave the behavior along `lever`.
        lever: The lever, whose range bounds the shift.
        mean: The requested effect, if any.
        standard_deviation: That of every shift.

    Returns:
        The impacts of the requested effect, of the best one, and of a grid of effects.
    """
    steps = _convert_to_steps(crossings, lever)
    # The search for the best effect uses binned offsets; only its result is evaluated exactly.
    max_offset = max(abs(steps.offsets).max(initial=0), 1e-3 * lever.width)
    binned, bin_edges = _bin_steps(steps, max_offset)
    max_effect = max(max_offset + 4 * standard_deviation, lever.width)
    curve = binned.compute_impact(_CURVE_POSITIONS * max_effect, standard_deviation)
    candidates = curve
    if standard_deviation < max_effect / 50 and len(binned.offsets) < _MAX_EDGE_CANDIDATES:
        # The gain is then nearly a step function, whose maximum may lie between grid points.
        effects = np.union1d(curve.effect, bin_edges)
        candidates = binned.compute_impact(effects, standard_deviation)
    best = steps.compute_impact(_select_best_effect(candidates), standard_deviation)
    given = None if mean is None else steps.compute_impact(mean, standard_deviation)
    best = best if best.gain > MIN_GAIN else Impact(0.0, 0.0, 0.0)
    return Response(standard_deviation, given, best, curve)


def _convert_to_steps(crossings: Crossings, lever: Axis) -> _Steps:
    initial_values = crossings.initial_values[crossings.user_indices]
    # The limits of `ParameterSpec.apply_shift`, with the lever's range as the bounds.
    low, high = np.minimum(lever.low, initial_values), np.maximum(lever.high, initial_values)
    is_reachable = (low < crossings.values) & (crossings.values < high)
    offsets = (crossings.values - initial_values)[is_reachable]
    users = crossings.user_indices[is_reachable]
    gains = crossings.weights[users] * crossings.signs[is_reachable] * np.where(offsets >= 0, 1, -1)
    has_behavior = crossings.has_behavior[users]
    return _Steps(offsets, np.where(has_behavior, 0, gains), np.where(has_behavior, -gains, 0))


def _bin_steps(steps: _Steps, max_offset: float) -> tuple[_Steps, Floats]:
    """Return the steps summed at the centers of their bins, and the edges of the occupied bins."""
    bins = ((steps.offsets / max_offset + 1) * (_BIN_COUNT / 2)).astype(int).clip(0, _BIN_COUNT - 1)
    converted, harmed = (np.bincount(bins, x, _BIN_COUNT) for x in (steps.converted, steps.harmed))
    occupied = np.flatnonzero((converted != 0) | (harmed != 0))
    centers = ((occupied + 0.5) * (2 / _BIN_COUNT) - 1) * max_offset
    edges = (np.union1d(occupied, occupied + 1) * (2 / _BIN_COUNT) - 1) * max_offset * (1 + 1e-9)
    return _Steps(centers, converted[occupied], harmed[occupied]), edges


def _select_best_effect(candidates: Any) -> float:
    gains = candidates.gain
    has_plateau = max(gains[0], gains[-1]) >= gains.max() * (1 - GAIN_TIE_TOLERANCE)
    tolerance = PLATEAU_TOLERANCE if has_plateau else MIN_GAIN
    effects = candidates.effect[gains >= gains.max() - abs(gains.max()) * tolerance]
    return float(effects[abs(effects).argmin()])
