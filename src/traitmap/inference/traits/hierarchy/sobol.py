"""Scrambled Sobol points. `scipy.stats.qmc` has them too, but takes a second to import.

Each dimension has an irreducible polynomial over GF(2), stored as the bits of an integer (Faure and
Lemieux, 2016). The scrambling is a random linear one, followed by a digital shift.
"""

from functools import cache
from itertools import count, islice

import numpy as np

_PRECISION_BITS = 30
_MAX_ATTEMPTS = 16


def sample_sobol(size: int, dimension_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `size` points strictly inside the unit cube. The first 2^k of them are balanced."""
    bit_count = (size - 1).bit_length()
    diagonal = 1 << (_PRECISION_BITS - 1 - np.arange(bit_count))[:, None]
    scrambling = diagonal | rng.integers(diagonal, size=(bit_count, dimension_count))
    points = rng.integers(1 << _PRECISION_BITS, size=(1, dimension_count))
    for digits in _build_generator_matrices(dimension_count, bit_count):
        points = np.vstack([points, points ^ np.bitwise_xor.reduce(digits * scrambling)])
    return (points[:size] + 0.5) / (1 << _PRECISION_BITS)


@cache
def _build_generator_matrices(dimension_count: int, bit_count: int) -> np.ndarray:
    """Return the binary digits of the direction numbers, as (numbers, digits, dimensions)."""
    matrices = np.eye(bit_count, dtype=np.int64)[..., None].repeat(dimension_count, axis=2)
    polynomials = islice(filter(_is_irreducible, count(3, 2)), max(dimension_count - 1, 0))
    rng, used_keys = np.random.default_rng(0), set[bytes]()
    for dimension, polynomial in enumerate(polynomials, start=1):
        # Two dimensions are correlated if their leading digits are linearly dependent.
        for _ in range(_MAX_ATTEMPTS):
            matrix = matrices[..., dimension] = _sample_matrix(polynomial, bit_count, rng)
            keys = {(matrix[:, :end].sum(axis=1) % 2).tobytes() for end in (1, 2)}
            if used_keys.isdisjoint(keys):
                break
        used_keys |= keys
    return matrices


def _sample_matrix(polynomial: int, bit_count: int, rng: np.random.Generator) -> np.ndarray:
    """Extend random initial direction numbers by the recurrence of `polynomial`."""
    matrix, degree = np.eye(bit_count, dtype=np.int64), polynomial.bit_length() - 1
    matrix[:degree] |= np.tril(rng.integers(2, size=matrix[:degree].shape))
    lags = np.array([lag for lag in range(1, degree + 1) if polynomial >> (degree - lag) & 1])
    for index in range(degree, bit_count):
        matrix[index] = np.bitwise_xor.reduce(matrix[index - lags])
        matrix[index, degree:] ^= matrix[index - degree, :-degree]
    return matrix


def _is_irreducible(polynomial: int) -> bool:
    for divisor in range(3, 1 << (polynomial.bit_length() + 1) // 2, 2):
        remainder = polynomial
        while (shift := remainder.bit_length() - divisor.bit_length()) >= 0:
            remainder ^= divisor << shift
        if not remainder:
            return False
    return True
