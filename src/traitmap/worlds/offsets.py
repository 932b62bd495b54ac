"""Consecutive ranges that are given by their offsets, as in a compressed sparse row matrix."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def compute_offsets(sizes: Iterable[int] | np.ndarray) -> np.ndarray:
    """Return the start of each consecutive range of these `sizes`, and the end of the last."""
    counts = np.asarray(sizes, np.int32)
    offsets = np.zeros(len(counts) + 1, np.int32)
    np.add.accumulate(counts, out=offsets[1:])
    return offsets


def concatenate_ranges(offsets: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(offsets[i], offsets[i + 1])` for each i in `indices`."""
    sizes = offsets[indices + 1] - offsets[indices]
    return np.repeat(offsets[indices] - compute_offsets(sizes)[:-1], sizes) + np.arange(sizes.sum())


def expand_offsets(offsets: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return, for each element of the ranges that `offsets` delimit, the index of its range."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))
