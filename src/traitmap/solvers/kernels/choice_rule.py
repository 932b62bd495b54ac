"""The softmax choice rule and the tie rule, over the actions of one state."""

import math

from traitmap.solvers.kernels.arithmetic import expm1, log1p
from traitmap.solvers.kernels.arrays import Floats
from traitmap.solvers.kernels.compilation import compile_inline
from traitmap.solvers.kernels.lanes import Lanes, any_lane, load, maximum, splat, store, where

# Two values tie if they differ by less than this fraction of their magnitude.
TIE_TOLERANCE = 1e-12


@compile_inline
def apply_choice_rule(
    values: Floats,
    probabilities: Floats,
    action_count: int,
    max_value: Lanes,
    greedy_action: Lanes,
    rationality: Lanes,
) -> Lanes:
    """Set `probabilities`, and return the state's value, log(mean(exp(α Q))) / α, for Q = `values`.

    At infinite `rationality`, `greedy_action` has probability 1 and the value is `max_value`.
    """
    noisy = rationality < math.inf
    if not any_lane(noisy):
        for action in range(action_count):
            store(probabilities, action, where(greedy_action == action, 1.0, 0.0))
        return max_value
    total = splat(0.0, values)
    for action in range(action_count):
        # expm1 and log1p keep the value accurate as `rationality` approaches 0.
        weight_minus_one = expm1(rationality * (load(values, action) - max_value))
        store(probabilities, action, weight_minus_one + 1.0)
        total += weight_minus_one
    scale = 1.0 / (total + action_count)
    for action in range(action_count):
        deterministic = where(greedy_action == action, 1.0, 0.0)
        store(
            probabilities, action, where(noisy, load(probabilities, action) * scale, deterministic)
        )
    return where(noisy, max_value + log1p(total * (1 / action_count)) / rationality, max_value)


@compile_inline
def compute_expectation(probabilities: Floats, values: Floats, action_count: int) -> Lanes:
    """Return the mean of the per-action `values` under `probabilities`."""
    mean = splat(0.0, values)
    for action in range(action_count):
        mean += load(probabilities, action) * load(values, action)
    return mean


@compile_inline
def select_greedy_action(
    values: Floats, magnitudes: Floats, action_count: int, max_value: Lanes, max_magnitude: Lanes
) -> Lanes:
    """Return the first action whose value ties with `max_value`, which has `max_magnitude`."""
    greedy_action = splat(0.0, values)
    for action in range(action_count - 1, -1, -1):
        tolerance = TIE_TOLERANCE * maximum(load(magnitudes, action), max_magnitude)
        greedy_action = where(load(values, action) >= max_value - tolerance, action, greedy_action)
    return greedy_action
