"""Report a table's excluded rows, and its encoding, in a summary or in JSON."""

from collections.abc import Mapping, Sized
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Exclusions: TypeAlias = Mapping[str, NDArray[np.integer] | list[int] | int]


def serialize_exclusions(left_out: Exclusions, encoding: str | None = None) -> dict[str, Any]:
    """Return the keys that a result's JSON gives to its input table.

    Args:
        left_out: Row numbers, or a row count, by reason for exclusion.
        encoding: The file's encoding, or None if it is Unicode.

    Returns:
        `excluded_rows`, the nonzero counts by reason, and `encoding` unless it is None.
    """
    counts = {
        reason: len(rows) if isinstance(rows, Sized) else int(rows)
        for reason, rows in left_out.items()
    }
    excluded_rows = {reason: count for reason, count in counts.items() if count}
    return {"excluded_rows": excluded_rows} | ({"encoding": encoding} if encoding else {})


def format_exclusions(left_out: Exclusions, encoding: str | None = None) -> list[str]:
    """Return the lines that a result's summary gives to its input table.

    Args:
        left_out: Row numbers, or a row count, by reason for exclusion.
        encoding: The file's encoding, or None if it is Unicode.

    Returns:
        Up to two lines, such as `Excluded 3 rows: 2 blank, 1 total.`
    """
    lines = []
    if counts := serialize_exclusions(left_out)["excluded_rows"]:
        total = sum(counts.values())
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
        lines.append(f"Excluded {total:,} row{'s' * (total != 1)}: {reasons}.")
    if encoding:
        lines.append(f"Decoded as {encoding}. If names look wrong, save the file as UTF-8.")
    return lines
