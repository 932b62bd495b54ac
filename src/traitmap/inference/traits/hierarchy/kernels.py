"""Compiled loops in single precision, written so that they vectorize."""

import numpy as np
from numpy import float32

from traitmap.compiling import compile_kernel

vectorized_kernel = compile_kernel(nogil=True, fastmath=True, error_model="numpy")

_MIN_LOG_RATIO = -40  # The product of two such factors is still a normal single-precision number.
_STRIDE = 64


@vectorized_kernel
def approximate_exp(exponent: float32) -> float32:
    """Return exp(`exponent`), for -40 to 40, by a Taylor series and eight squarings."""
    x = exponent * float32(1 / 256)
    square = x * x
    power = (
        float32(1) + x + square * (float32(1 / 2) + x * float32(1 / 6) + square * float32(1 / 24))
    )
    for _ in range(8):
        power *= power
    return power


def exponentiate_rows(log_values: np.ndarray) -> np.ndarray:
    """Replace each row of a matrix by exp(row - max(row)), and return the maxima."""
    _exponentiate_rows(log_values, maxima := log_values.max(axis=1), log_values, False)
    return maxima.astype(float)


def normalize_log_weights(log_weights: np.ndarray) -> np.ndarray:
    """Return the softmax along the last axis."""
    rows = np.ascontiguousarray(log_weights, float32).reshape(-1, log_weights.shape[-1])
    _exponentiate_rows(rows, rows.max(axis=1), weights := np.empty_like(rows), True)
    return weights.reshape(log_weights.shape)


@vectorized_kernel
def _exponentiate_rows(
    rows: np.ndarray, maxima: np.ndarray, output: np.ndarray, normalizes: bool
) -> None:
    buffer = np.empty(rows.shape[1], float32)  # `output` may alias `rows`.
    for index in range(len(rows)):
        row, result, maximum, total = rows[index], output[index], maxima[index], float32(0)
        for column in range(len(row)):
            buffer[column] = approximate_exp(max(row[column] - maximum, float32(_MIN_LOG_RATIO)))
            total += buffer[column]
        factor = float32(1) / total if normalizes else float32(1)
        for column in range(len(row)):
            result[column] = buffer[column] * factor


@vectorized_kernel
def normalize_log_columns(values: np.ndarray) -> None:
    """Replace each column by its softmax."""
    columns = range(values.shape[1])
    maxima, totals = values[0].copy(), np.zeros(values.shape[1], float32)
    for row in range(len(values)):
        for column in columns:
            maxima[column] = max(maxima[column], values[row, column])
    for row in range(len(values)):
        for column in columns:
            exponent = max(values[row, column] - maxima[column], float32(_MIN_LOG_RATIO))
            values[row, column] = weight = approximate_exp(exponent)
            totals[column] += weight
    for column in columns:
        totals[column] = float32(1) / totals[column]
    for row in range(len(values)):
        for column in columns:
            values[row, column] *= totals[column]


@vectorized_kernel
def search_cumulative_mass(
    likelihoods: np.ndarray, weights: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return, by person and draw, the point at which the cumulative L w reaches `targets`."""
    points = np.empty(targets.shape, np.int32)
    last = likelihoods.shape[1] - 1
    for person in range(targets.shape[0]):
        for draw in range(targets.shape[1]):
            remainder, point = targets[person, draw], 0
            while point + _STRIDE <= last:  # The sum over a whole stride vectorizes.
                likelihood, weight = likelihoods[person, point:], weights[draw, point:]
                mass = float32(0)
                for offset in range(_STRIDE):
                    mass += likelihood[offset] * weight[offset]
                if mass >= remainder:
                    break
                remainder, point = remainder - mass, point + _STRIDE
            while point < last:
                remainder -= likelihoods[person, point] * weights[draw, point]
                if remainder <= 0:
                    break
                point += 1
            points[person, draw] = point
    return points


@vectorized_kernel
def compute_binned_quantiles(
    weights: np.ndarray, bins: np.ndarray, edges: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Return shape (ascending `levels`, rows), taking each bin's weight as uniform within it."""
    quantiles, mass = np.empty((len(levels), len(weights))), np.empty(len(edges) - 1)
    for row in range(len(weights)):
        mass[:] = 0
        for column in range(len(bins)):
            mass[np.uint32(bins[column])] += weights[row, column]
        index, below = 0, 0.0
        for rank, level in enumerate(levels):
            while below + mass[index] < level and index + 1 < len(mass):
                index, below = index + 1, below + mass[index]
            width = edges[index + 1] - edges[index]
            quantiles[rank, row] = edges[index] + width * (level - below) / mass[index]
    return quantiles


@vectorized_kernel
def sum_moments(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the mean and mean square by row of `weights` and of `values`, in double precision."""
    moments = np.empty((2, len(weights), len(values)))
    for row in range(len(weights)):
        for axis in range(len(values)):
            total = first = second = 0.0
            for point in range(values.shape[1]):
                term = weights[row, point] * values[axis, point]
                total, first = total + weights[row, point], first + term
                second += term * values[axis, point]
            moments[0, row, axis], moments[1, row, axis] = first / total, second / total
    return moments


@vectorized_kernel
def compute_normal_weights(
    scores: np.ndarray, log_volume: np.ndarray, means: np.ndarray, whitening: np.ndarray
) -> np.ndarray:
    """Return the weights, of shape (people, points), of normals with one covariance.

    `scores` has shape (traits, points), and `whitening` is the inverse Cholesky factor.
    """
    weights = np.empty((len(means), len(log_volume)), float32)
    whitened, log_mass = _whiten_points(scores, log_volume, whitening)
    for person in range(len(means)):
        row, total = weights[person], float32(0)
        _write_log_weights(whitened, log_mass, means[person], whitening, row)
        for point in range(len(row)):
            row[point] = approximate_exp(max(row[point], float32(_MIN_LOG_RATIO)))
            total += row[point]
        for point in range(len(row)):
            row[point] *= float32(1) / total
    return weights


@vectorized_kernel
def compute_normal_marginals(
    scores: np.ndarray,
    log_volume: np.ndarray,
    means: np.ndarray,
    whitening: np.ndarray,
    likelihoods: np.ndarray,
) -> np.ndarray:
    """Return Σ L w by person and draw. `means` and `whitening` have a leading axis of draws."""
    marginals = np.empty((len(likelihoods), len(means)), float32)
    row = np.empty(len(log_volume), float32)
    for draw in range(len(means)):
        whitened, log_mass = _whiten_points(scores, log_volume, whitening[draw])
        for person in range(len(likelihoods)):
            _write_log_weights(whitened, log_mass, means[draw, person], whitening[draw], row)
            likelihood, marginal, total = likelihoods[person], float32(0), float32(0)
            for point in range(len(row)):
                weight = approximate_exp(max(row[point], float32(_MIN_LOG_RATIO)))
                marginal += weight * likelihood[point]
                total += weight
            marginals[person, draw] = marginal / total
    return marginals


@vectorized_kernel
def _whiten_points(
    scores: np.ndarray, log_volume: np.ndarray, whitening: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the whitened scores and log volumes, with which the weights sum to about 1."""
    whitened, log_determinant = np.zeros(scores.shape, float32), float32(0)
    for axis in range(len(scores)):
        log_determinant += np.log(whitening[axis, axis])
        for other in range(axis + 1):
            target, source, factor = whitened[axis], scores[other], whitening[axis, other]
            for point in range(len(target)):
                target[point] += factor * source[point]
    return whitened, log_volume + log_determinant


@vectorized_kernel
def _write_log_weights(
    whitened: np.ndarray,
    log_mass: np.ndarray,
    mean: np.ndarray,
    whitening: np.ndarray,
    row: np.ndarray,
) -> None:
    for point in range(len(row)):
        row[point] = log_mass[point]
    for axis in range(len(mean)):
        center, values = float32(0), whitened[axis]
        for other in range(axis + 1):
            center += whitening[axis, other] * mean[other]
        for point in range(len(row)):
            distance = values[point] - center
            row[point] -= float32(0.5) * distance * distance
