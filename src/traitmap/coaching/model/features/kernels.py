"""The regression's arithmetic. Its arrays are so small that NumPy's overhead would dominate.

A row of `data` is one decision: the inputs x, the trial's effects t, the centered action c, and the
reward. `terms` indexes [1, x], and selects the terms of each effect.
"""

import numpy as np
from numpy.typing import NDArray

from traitmap.compiling import compile_kernel
from traitmap.worlds.world import Floats

Terms = NDArray[np.intp]

_MAX_RESIDUAL = 4.0  # In standard deviations, so that one outlier cannot set a variance.


@compile_kernel()
def build_rows(data: Floats, input_count: int, terms: Terms) -> Floats:
    """Return the design matrix, with the reward as its last column."""
    count = (data.shape[1] - input_count - 1) // 2
    rows = np.zeros((len(data), input_count + count * len(terms) + 3))
    for index in range(len(data)):
        row = rows[index]
        row[0], row[-1] = 1, data[index, -1]
        for column in range(input_count):
            row[1 + column] = data[index, column]
        for action in range(count):
            centered = data[index, input_count + count + action]
            row[-2] += centered * data[index, input_count + action]
            for term in range(len(terms)):
                row[1 + input_count + action * len(terms) + term] = centered * row[terms[term]]
    return rows


@compile_kernel(fastmath=True)
def project_person(data: Floats, rows: Floats, prior_precision: Floats) -> tuple[Floats, Floats]:
    """Return U and W, where U'U is the posterior precision of (u, v), and U'W is [1, c]' `rows`."""
    size = len(prior_precision)
    factor, cross = prior_precision.copy(), np.zeros((size, rows.shape[1]))
    for index in range(len(data)):
        design = data[index, -size - 1 : -1].copy()
        design[0] = 1
        for first in range(size):
            _add_scaled(factor[first], design[first], design)
            _add_scaled(cross[first], design[first], rows[index])
    for pivot in range(size):  # Cholesky factorization, with the same row operations on `cross`.
        scale = 1 / np.sqrt(factor[pivot, pivot])
        for column in range(size):
            factor[pivot, column] *= scale * (column >= pivot)
        for column in range(cross.shape[1]):
            cross[pivot, column] *= scale
        for other in range(pivot + 1, size):
            _add_scaled(cross[other], -factor[pivot, other], cross[pivot])
            _add_scaled(factor[other], -factor[pivot, other], factor[pivot])
    return factor, cross


@compile_kernel(fastmath=True)
def compute_gram(rows: Floats, projections: Floats) -> Floats:
    """Return the upper triangle of `rows`' `rows` less `projections`' `projections`, by columns."""
    size, start = rows.shape[1], 0
    packed = np.zeros(size * (size + 1) // 2)
    for column in range(size):
        target = packed[start : start + column + 1]
        for index in range(len(rows)):
            _add_scaled(target, rows[index, column], rows[index])
        for index in range(len(projections)):
            _add_scaled(target, -projections[index, column], projections[index])
        start += column + 1
    return packed


@compile_kernel()
def compute_moments(data: Floats, count: int) -> Floats:
    """Return the sums, and then the sums of squares, of [1, x, t, reward]."""
    width = data.shape[1] - count + 1
    moments = np.zeros(2 * width)
    for index in range(len(data)):
        for column in range(width):
            value = data[index, column - 1 if column < width - 1 else -1] if column else 1.0
            moments[column] += value
            moments[width + column] += value**2
    return moments


@compile_kernel()
def measure_heterogeneity(
    data: Floats, rows: Floats, count: int, coefficients: Floats, noise_scale: float
) -> Floats:
    """Return the numerator and denominator of a moment estimate of v's relative variance.

    The product of two residuals of one person has the mean var(v) c_s' C c_t, where C is the prior
    correlation of the `count` effects. Both are centered within the person, which removes u.
    """
    size = len(data)
    # Each row is c, its sum, and the residual. The first two give c_s' C c_t as an inner product.
    table, means, result = np.zeros((size, count + 2)), np.zeros(count + 2), np.zeros(2)
    for index in range(size):
        for action in range(count):
            table[index, action] = data[index, action - count - 1] / np.sqrt(2)
            table[index, count] += table[index, action]
        residual = rows[index, -1] - _sum_products(coefficients, rows[index])
        table[index, -1] = residual / noise_scale
        _add_scaled(means, 1 / size, table[index])
    moments, norms = np.zeros((count + 2, count + 1)), np.zeros(size)
    for index in range(size):
        row = table[index]
        _add_scaled(row, -1.0, means)
        row[-1] = min(max(row[-1], -_MAX_RESIDUAL), _MAX_RESIDUAL)
        norms[index] = _sum_products(row[:-1], row)
        for column in range(count + 2):
            _add_scaled(moments[column], row[column], row)
    for column in range(count + 2):
        result[int(column <= count)] += _sum_products(moments[column], moments[column])
    # Centering gives two residuals a covariance of -1 / (size - 1) of their variance.
    bias = norms.sum() / max(size * (size - 1), 1)
    for index in range(size):
        result[0] -= (norms[index] + bias) * table[index, -1] ** 2
        result[1] -= (norms[index] + bias) * norms[index]
    return result


@compile_kernel(fastmath=True)
def add_prior(
    precision: Floats,
    start: int,
    terms: Terms,
    means: Floats,
    scales: Floats,
    term_precisions: Floats,
    action_precision: Floats,
) -> None:
    """Add the raw coefficients' precision for a prior that is diagonal in standardized `terms`.

    `means` and `scales` are those of [1, x]. The block begins at `start`, and is the Kronecker
    product of `action_precision` and the terms' precision.
    """
    size = len(terms)
    block = np.empty((size, size))
    for first in range(size):
        for second in range(size):
            block[first, second] = term_precisions[0] * means[terms[first]] * means[terms[second]]
        if first:
            block[first, first] += term_precisions[first] * scales[terms[first]] ** 2
    for action in range(len(action_precision)):
        for other in range(action + 1):
            for first in range(size):
                target = precision[start + action * size + first, start + other * size :]
                _add_scaled(target[:size], action_precision[action, other], block[first])


@compile_kernel(fastmath=True)
def predict_effects(
    loadings: Floats,
    coefficients: Floats,
    factor: Floats,
    person_factor: Floats,
    projections: Floats,
) -> tuple[Floats, Floats]:
    """Return the mean of `loadings` · coefficients + v, and its covariance relative to the noise.

    `factor` is the lower Cholesky factor of the coefficients' precision. The last two arguments
    are the results of `project_person`, or have no rows to leave v out.
    """
    count, size = len(loadings), len(coefficients)
    mean, roots = np.empty(count), np.zeros((count, size + len(person_factor)))
    for action in range(count):
        loading, root, person_root = loadings[action], roots[action], roots[action, size:]
        for index in range(len(person_factor)):
            remainder = 1.0 if index == action + 1 else 0.0
            for earlier in range(index):
                remainder -= person_factor[earlier, index] * person_root[earlier]
            person_root[index] = remainder / person_factor[index, index]
            _add_scaled(loading, -person_root[index], projections[index])
        mean[action] = _sum_products(coefficients, loading) - loading[-1]
        for index in range(size):
            remainder = loading[index] - _sum_products(root[:index], factor[index])
            root[index] = remainder / factor[index, index]
    covariance = np.empty((count, count))
    for action in range(count):
        for other in range(count):
            covariance[action, other] = _sum_products(roots[action], roots[other])
    return mean, covariance


@compile_kernel(fastmath=True)
def _add_scaled(total: Floats, scale: float, values: Floats) -> None:
    for index in range(len(total)):
        total[index] += scale * values[index]


@compile_kernel(fastmath=True)
def _sum_products(first: Floats, second: Floats) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total
