"""The compiled scan of a learning rule over logged decisions, for many lanes at once."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy import float32, int32

from traitmap.agents.choice_rule import MIN_LOG_PROBABILITY
from traitmap.agents.learning.rule import Memory, Task, clear_memory, driver_kernel, helper_kernel

# The last rows of `parameters` are those of the choice rule.
RATIONALITY, LAPSE, PERSEVERATION = -3, -2, -1

_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127


class Records(NamedTuple):
    """The optional outputs of a scan. One without rows is not written.

    Attributes:
        probabilities: Of each decision's actions, as (cells, draws).
        values: The action values before each decision, in the same shape.
        errors: The prediction errors, as (decisions, draws).
    """

    probabilities: np.ndarray = np.empty((0, 0), float32)
    values: np.ndarray = np.empty((0, 0), float32)
    errors: np.ndarray = np.empty((0, 0), float32)


@intrinsic
def _reinterpret_bits(typing_context: Any, value: Any) -> Any:
    """Reinterpret a float32 as an int32, or the reverse."""
    result = types.int32 if value == types.float32 else types.float32

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value), generate_code


@helper_kernel
def _compute_exp(exponent: float32) -> float32:
    """Return exp(`exponent`), for -80 to 80, to a relative error of 1e-5, without a call."""
    power = np.rint(exponent * float32(1 / np.log(2)))
    x = exponent - power * float32(np.log(2))
    series = float32(1 / 6) + x * (float32(1 / 24) + x * float32(1 / 120))
    series = float32(1) + x * (float32(1) + x * (float32(1 / 2) + x * series))
    return series * _reinterpret_bits(int32((int32(power) + _EXPONENT_BIAS) << _MANTISSA_BITS))


@helper_kernel
def compute_probability(
    memory: Memory, decision: Any, parameters: np.ndarray, chosen: int, result: np.ndarray
) -> None:
    """Write the probability of the state-action `chosen` in each lane to `result`.

    The softmax is 1 / (1 + Σ odds of the other actions against `chosen`), which needs no maximum.
    """
    values, bonuses, limit = memory.values, memory.bonuses, float32(-MIN_LOG_PROBABILITY)
    for lane in range(len(result)):
        result[lane] = 1
    for other in range(decision.start, decision.stop):
        repeats = float32(other == decision.repeated) - float32(chosen == decision.repeated)
        for lane in range(len(result) if other != chosen else 0):
            log_odds = parameters[RATIONALITY, lane] * (values[other, lane] - values[chosen, lane])
            bonus = bonuses[other, lane] - bonuses[chosen, lane]
            log_odds += bonus + repeats * parameters[PERSEVERATION, lane]
            result[lane] += _compute_exp(min(max(log_odds, -limit), limit))
    uniform = float32(1 / (decision.stop - decision.start))
    for lane in range(len(result)):
        probability = float32(1) / result[lane]
        result[lane] = probability + parameters[LAPSE, lane] * (uniform - probability)


@helper_kernel
def _multiply_probabilities(
    mantissas: np.ndarray, exponents: np.ndarray, probabilities: np.ndarray
) -> None:
    """Multiply the numbers mantissa · 2^exponent by `probabilities`, which saves a logarithm."""
    for lane in range(len(mantissas)):
        bits = _reinterpret_bits(mantissas[lane] * probabilities[lane])
        exponents[lane] += int32((bits >> _MANTISSA_BITS) - _EXPONENT_BIAS)
        mantissa_bits = bits & (2**_MANTISSA_BITS - 1) | _EXPONENT_BIAS << _MANTISSA_BITS
        mantissas[lane] = _reinterpret_bits(int32(mantissa_bits))


@helper_kernel
def load_lanes(parameters: np.ndarray, person: int, first_draw: int, lanes: np.ndarray) -> int:
    """Copy draws from `parameters` (people, rows, draws) to `lanes`, and return their count."""
    count = min(lanes.shape[1], parameters.shape[2] - first_draw)
    for row in range(len(lanes)):
        source = parameters[person, row, first_draw:]
        for lane in range(count):
            lanes[row, lane] = source[lane]
        for lane in range(count, lanes.shape[1]):
            lanes[row, lane] = source[0]
    return count


@helper_kernel
def _record_lanes(source: np.ndarray, target: np.ndarray, row: int, first_draw: int) -> None:
    if len(target):
        draws = target[row, first_draw:]
        for lane in range(min(len(draws), len(source))):
            draws[lane] = source[lane]


@driver_kernel
def scan_decisions(
    prepare: Any,
    update: Any,
    task: Task,
    memory: Memory,
    decisions: np.ndarray,
    ranges: np.ndarray,
    parameters: np.ndarray,
    records: Records,
    lanes: np.ndarray,
    exponents: np.ndarray,
    log_likelihood: np.ndarray,
) -> None:
    """Fill `log_likelihood` (people, draws) for the scored decisions, and `records`.

    Person i's decisions are `ranges[i, 0]` to `ranges[i, 1]` - 1, and `parameters[i]` has shape
    (rows, draws). `lanes` (2 + rows, lanes) and `exponents` (lanes,) are scratch space.
    """
    probabilities, mantissas, lanes = lanes[0], lanes[1], lanes[2:]
    first_cell = cell = first_row = row = 0
    for person in range(len(ranges)):
        for first_draw in range(0, parameters.shape[2], len(mantissas)):
            count = load_lanes(parameters, person, first_draw, lanes)
            for lane in range(len(mantissas)):
                mantissas[lane], exponents[lane] = 1, 0
            cell, row = first_cell, first_row
            for index in range(ranges[person, 0], ranges[person, 1]):
                decision = decisions[index]
                if decision.starts_block:
                    clear_memory(memory)
                prepare(memory, decision, lanes, task)
                for pair in range(decision.start, decision.stop):
                    if pair == decision.scored or len(records.probabilities):
                        compute_probability(memory, decision, lanes, pair, probabilities)
                        _record_lanes(probabilities, records.probabilities, cell, first_draw)
                        _record_lanes(memory.values[pair], records.values, cell, first_draw)
                    if pair == decision.scored:
                        _multiply_probabilities(mantissas, exponents, probabilities)
                    cell += 1
                update(memory, decision, lanes, task)
                _record_lanes(memory.error, records.errors, row, first_draw)
                row += 1
            for lane in range(count):
                total = np.log(mantissas[lane]) + exponents[lane] * np.log(2)
                log_likelihood[person, first_draw + lane] = total
        first_cell, first_row = cell, row
