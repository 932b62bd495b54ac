"""Elementary functions and vector operations, for any lane width."""

import math
from typing import Any

from traitmap.solvers.kernels.compilation import compile_inline, compile_reduction
from traitmap.solvers.kernels.lanes import (
    Lanes,
    count_lanes,
    load,
    maximum,
    shift_into_exponent,
    shift_out_of_exponent,
    splat,
    store,
)

UNDERFLOW = 1e-300

_ROUNDING_OFFSET = 1.5 * 2**52 + 1023  # Adding it leaves a biased exponent in the low bits.
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(order) for order in range(13, 1, -1))
_ATANH_SERIES = tuple(2 / order for order in range(21, 1, -2))


@compile_inline
def expm1(x: Lanes) -> Lanes:
    """exp(x) - 1 for x ≤ 0, as 2^k (exp(r) - 1) + (2^k - 1) with a Taylor series in r."""
    x = maximum(x, -40.0)
    rounded = x * (1 / math.log(2.0)) + _ROUNDING_OFFSET
    exponent = rounded - _ROUNDING_OFFSET
    remainder = (x - exponent * _LOG_2_HIGH) - exponent * _LOG_2_LOW
    square = remainder * remainder
    series = splat(0.0, x)
    for index in range(0, len(_EXP_SERIES), 2):
        series = series * square + (_EXP_SERIES[index] * remainder + _EXP_SERIES[index + 1])
    power = shift_into_exponent(rounded)
    return power * (series * square + remainder) + (power - 1.0)


@compile_inline
def log1p(x: Lanes) -> Lanes:
    """log(1 + x) for -1 < x ≤ 0, as k log(2) + 2 atanh(f / (2 + f)), where 1 + x = 2^k (1 + f)."""
    exponent = shift_out_of_exponent((1.0 + x) * math.sqrt(2.0)) - (2.0**52 + 1023)
    power = shift_into_exponent(_ROUNDING_OFFSET - exponent)
    fraction = (power - 1.0) + power * x
    ratio = fraction / (2.0 + fraction)
    square, series = ratio * ratio, splat(0.0, x)
    for index in range(0, len(_ATANH_SERIES), 2):
        pair = _ATANH_SERIES[index] * square + _ATANH_SERIES[index + 1]
        series = series * (square * square) + pair
    return exponent * math.log(2.0) + ratio * (2.0 + square * series)


@compile_reduction
def compute_dot_product(
    left: Any, left_start: int, right: Any, right_start: int, count: int
) -> Lanes:
    """Return the sum of the products of `count` consecutive rows of `left` and of `right`."""
    first = second = third = splat(0.0, right)
    # LLVM vectorizes a scalar loop. A vector loop needs independent sums to hide the latency.
    unrolled_count = count - count % 3 if count_lanes(right) > 1 else 0
    for index in range(0, unrolled_count, 3):
        first += load(left, left_start + index) * load(right, right_start + index)
        second += load(left, left_start + index + 1) * load(right, right_start + index + 1)
        third += load(left, left_start + index + 2) * load(right, right_start + index + 2)
    for index in range(unrolled_count, count):
        first += load(left, left_start + index) * load(right, right_start + index)
    return first + second + third


@compile_inline
def add_scaled_rows(
    target: Any, target_start: int, factor: Lanes, source: Any, source_start: int, count: int
) -> None:
    """Add `factor` times `count` consecutive rows of `source` to those of `target`."""
    for index in range(count):
        addend = factor * load(source, source_start + index)
        store(target, target_start + index, load(target, target_start + index) + addend)
