"""Compiled loops that sample points, and that sum over sparse sets of them."""

import numpy as np
from numpy import float32
from scipy import sparse

from traitmap.inference.traits.hierarchy.kernels import vectorized_kernel


def multiply_sparse(matrix: sparse.csr_array, tiles: np.ndarray) -> np.ndarray:
    """Return `matrix @ np.hstack(tiles)`. One tile at a time stays in the CPU cache."""
    return _multiply_sparse(*_get_arrays(matrix), tiles)


def search_sparse_mass(
    likelihoods: sparse.csr_array, weights: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return `search_cumulative_mass`, for `weights` of shape (points, draws)."""
    return _search_sparse_mass(*_get_arrays(likelihoods), weights, targets.astype(float32))


def _get_arrays(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the arrays of `matrix` with fixed types, so that a kernel is compiled once."""
    return matrix.indptr.astype(np.intp), np.asarray(matrix.indices, np.int32), matrix.data


@vectorized_kernel
def _multiply_sparse(
    offsets: np.ndarray, columns: np.ndarray, values: np.ndarray, tiles: np.ndarray
) -> np.ndarray:
    width = tiles.shape[2]
    product = np.empty((len(offsets) - 1, len(tiles) * width), float32)
    total = np.empty(width, float32)
    for tile_index in range(len(tiles)):
        tile = tiles[tile_index]
        for row in range(len(product)):
            total[:], entry, stop = 0, offsets[row], offsets[row + 1]
            while entry + 4 <= stop:  # Four entries per pass save stores.
                i, j, k, m = (
                    np.uint32(columns[entry]),
                    np.uint32(columns[entry + 1]),
                    np.uint32(columns[entry + 2]),
                    np.uint32(columns[entry + 3]),
                )
                a, b, c, d = values[entry], values[entry + 1], values[entry + 2], values[entry + 3]
                for x in range(width):
                    total[x] += a * tile[i, x] + b * tile[j, x] + c * tile[k, x] + d * tile[m, x]
                entry += 4
            for rest in range(entry, stop):
                i, a = np.uint32(columns[rest]), values[rest]
                for x in range(width):
                    total[x] += a * tile[i, x]
            result = product[row, tile_index * width :]
            for x in range(width):
                result[x] = total[x]
    return product


@vectorized_kernel
def _search_sparse_mass(
    offsets: np.ndarray,
    points: np.ndarray,
    likelihoods: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
) -> np.ndarray:
    selected = np.empty(targets.shape, np.int32)
    remainders, counts = np.empty(targets.shape[1], float32), np.empty(targets.shape[1], float32)
    for person in range(len(targets)):
        for draw in range(len(counts)):
            remainders[draw], counts[draw] = targets[person, draw], 0
        for entry in range(offsets[person], offsets[person + 1] - 1):
            point, likelihood = np.uint32(points[entry]), likelihoods[entry]
            for draw in range(len(counts)):
                remainders[draw] -= likelihood * weights[point, draw]
                counts[draw] += float32(remainders[draw] > 0)
        for draw in range(len(counts)):
            selected[person, draw] = points[offsets[person] + int(counts[draw])]
    return selected


@vectorized_kernel
def sample_systematically(
    mass: np.ndarray, steps: np.ndarray, offsets: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Select the columns at which each row's cumulative `mass` passes (k + offset) * step.

    Returns:
        Shape (rows, `size`), padded with the last selected column, and each row's unpadded count.
    """
    columns, counts = np.empty((len(mass), size), np.int32), np.empty(len(mass), np.intp)
    for row in range(len(mass)):
        count, remainder, last = 0, offsets[row] * steps[row], 0
        for column in range(mass.shape[1]):
            remainder -= mass[row, column]
            while remainder < 0 and count < size:
                columns[row, count] = last = column
                count, remainder = count + 1, remainder + steps[row]
        columns[row, count:], counts[row] = last, count
    return columns, counts
