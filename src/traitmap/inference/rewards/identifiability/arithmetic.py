"""Floating-point and modular arithmetic for null spaces, behind one interface.

An identifiable reward change can have an effect of 1e-30, as at the end of a long stochastic chain,
which floating point cannot distinguish from 0. Integers modulo a prime can, but they give only the
dimension of the null space, and no interpretable basis.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from traitmap.inference.rewards.constants import RANK_MARGIN, RANK_TOLERANCE
from traitmap.worlds.world import Floats

# 8,192 products of two residues sum without overflow.
_PRIME = 2**25 - 39
_MAX_ROW_ENTRIES = 8_000
_MAX_DENOMINATOR = 1_000_000


@dataclass
class FloatArithmetic:
    """Floating point. It records the singular values nearest to `RANK_TOLERANCE` on each side."""

    largest_dropped: float = 0.0
    smallest_kept: float = np.inf

    @property
    def is_well_separated(self) -> bool:
        """Whether every singular value was far from `RANK_TOLERANCE`."""
        return (
            self.largest_dropped < RANK_TOLERANCE / RANK_MARGIN
            and self.smallest_kept > RANK_TOLERANCE * RANK_MARGIN
        )

    def convert_values(self, values: ArrayLike) -> NDArray:
        """Return `values` in this arithmetic."""
        return np.asarray(values, float)

    def convert_matrix(self, values: sparse.csr_array) -> sparse.csr_array:
        """Return the sparse matrix `values` in this arithmetic."""
        return values

    def reduce(self, values: NDArray) -> NDArray:
        """Return a product or sum in canonical form."""
        return values

    def restrict_basis(
        self, rows: NDArray, basis: NDArray, values: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the combinations of the columns of `basis` and `values` that `rows` maps to 0."""
        null_basis = self.compute_null_space(rows / abs(values).max(initial=1))
        return (basis, values) if null_basis is None else (basis @ null_basis, values @ null_basis)

    def normalize_basis(self, basis: NDArray) -> NDArray:
        """Return an orthonormal basis of the same space."""
        return np.linalg.qr(basis)[0]

    def compute_null_space(self, rows: Floats) -> Floats | None:
        """Return an orthonormal basis of the null space of `rows`, or None if their rank is 0."""
        if (norm := np.linalg.norm(rows)) <= RANK_TOLERANCE:
            self.largest_dropped = max(self.largest_dropped, float(norm))
            return None
        _, singular_values, directions = np.linalg.svd(np.linalg.qr(rows, mode="r"))
        rank = np.count_nonzero(singular_values > RANK_TOLERANCE)
        self.largest_dropped = singular_values[rank:].max(initial=self.largest_dropped)
        self.smallest_kept = singular_values[:rank].min(initial=self.smallest_kept)
        return directions[rank:].T


class NotRationalError(ArithmeticError):
    """A value is not a simple fraction, so modular arithmetic would treat its rounding as data."""


class ModularArithmetic:
    """Fractions modulo a prime. A rank is wrong with a probability of about 1 in 30 million."""

    def convert_values(self, values: ArrayLike) -> NDArray:
        distinct, inverse = np.unique(values, return_inverse=True)
        return np.array([_compute_residue(value) for value in distinct], np.int64)[inverse]

    def convert_matrix(self, values: sparse.csr_array) -> sparse.csr_array:
        if np.diff(values.indptr).max() > _MAX_ROW_ENTRIES:
            raise NotRationalError
        pattern = self.convert_values(values.data), values.indices, values.indptr
        return sparse.csr_array(pattern, shape=values.shape)

    def reduce(self, values: NDArray) -> NDArray:
        return values % _PRIME

    def restrict_basis(
        self, rows: NDArray, basis: NDArray, values: NDArray
    ) -> tuple[NDArray, NDArray]:
        rows = self.reduce(rows)
        if not len(rows := rows[rows.any(axis=1)]):
            return basis, values
        columns = np.hstack([rows.T, basis.T, values.T])
        kept = np.arange(len(columns))
        for row in range(len(rows)):
            entries = self.reduce(columns[kept, row])
            if len(nonzero := np.flatnonzero(entries)):
                pivot = self.reduce(columns[kept[nonzero[0]], row:])
                pivot = self.reduce(pivot * pow(int(pivot[0]), -1, _PRIME))
                columns[kept[nonzero[1:]], row:] -= np.outer(entries[nonzero[1:]], pivot)
                kept = np.delete(kept, nonzero[0])
        remaining = self.reduce(columns[kept, len(rows) :].T)
        return remaining[: len(basis)], remaining[len(basis) :]

    def normalize_basis(self, basis: NDArray) -> NDArray:
        return basis


Arithmetic = FloatArithmetic | ModularArithmetic


def _compute_residue(value: float) -> int:
    fraction = Fraction(value).limit_denominator(_MAX_DENOMINATOR)
    if abs(fraction - value) > (1e-15 * max(abs(value), 1) if fraction else 0):
        raise NotRationalError
    return fraction.numerator * pow(fraction.denominator, -1, _PRIME) % _PRIME
