"""Array types and operations that the whole package uses."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.integer]
Mask = NDArray[np.bool_]


def add_intercept(*columns: NDArray) -> Floats:
    """Return a design matrix: a column of ones, then `columns`."""
    return np.column_stack([np.ones(len(columns[0])), *columns])


def standardize_columns(columns: Floats) -> Floats:
    """Return the z-scores of each column, or zeros for a constant column."""
    scale = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), np.inf)
    return (columns - columns.mean(axis=0)) / scale


def encode_bits(bits: Mask) -> NDArray[np.int64]:
    """Return each column of `bits` as a binary number, with the first row most significant."""
    codes = np.zeros(bits.shape[1], np.int64)
    for row in bits:
        codes <<= 1
        codes |= row
    return codes


def list_state_labels(bit_count: int) -> list[str]:
    """Return every state's bit string. Without bits, the only state is ""."""
    return [format(state, f"0{bit_count}b") if bit_count else "" for state in range(2**bit_count)]


def sum_by_cell(
    shape: tuple[int, ...], *indices: Integers, weights: NDArray | None = None
) -> Floats:
    """Return the count, or the sum of `weights`, in each cell of an array of `shape`."""
    cell = indices[0].astype(np.intp, copy=False)
    for size, index in zip(shape[1:], indices[1:], strict=True):
        cell = cell * size + index
    sums = np.bincount(cell, weights, minlength=math.prod(shape))
    return sums.reshape(shape).astype(float, copy=False)


def divide_or_default(
    numerator: NDArray, denominator: NDArray, default: float | NDArray = 0.0
) -> Floats:
    """Return the quotient, or `default` where `denominator` is not positive."""
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), default)


def find_run_starts(sorted_keys: Integers) -> NDArray[np.intp]:
    """Return the index of the first entry of each run of equal, nonnegative keys."""
    return np.flatnonzero(np.diff(sorted_keys, prepend=-1))
