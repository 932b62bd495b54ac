"""Attribute each excluded row to exactly one reason."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from traitmap.tables import Table

Mask = NDArray[np.bool_]


def partition_rows(reasons: Mapping[str, Mask]) -> tuple[Mask, dict[str, Mask]]:
    """Return the rows to which no reason applies, and the others by their first reason."""
    is_included = np.ones_like(next(iter(reasons.values())))
    excluded = {}
    for reason, applies in reasons.items():
        excluded[reason] = is_included & applies
        is_included &= ~applies
    return is_included, excluded


def apply_exclusions(
    table: Table, reasons: Mapping[str, Mask]
) -> tuple[Mask, dict[str, NDArray[np.intp]]]:
    """Return the included rows, and the numbers of all other rows of the file by reason."""
    is_included, excluded = partition_rows(reasons)
    row_numbers = {reason: table.rows[mask] for reason, mask in excluded.items() if mask.any()}
    return is_included, table.left_out | row_numbers
