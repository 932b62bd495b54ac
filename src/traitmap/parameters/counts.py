"""Validation of integer settings."""

from typing import Any

import numpy as np

from traitmap.errors import InputError

MAX_HORIZON = 10_000


def validate_count(name: str, value: Any, low: int, high: int) -> int:
    """Return `value` as an int, or raise InputError unless it is an integer in [low, high]."""
    is_number = isinstance(value, int | float | np.integer | np.floating)
    if not (is_number and low <= value <= high and value % 1 == 0):
        raise InputError(f"{name} must be one whole number from {low} to {high:,}, not {value!r}.")
    return int(value)


def validate_horizon(horizon: Any) -> int | None:
    """Return `horizon` as a count of decisions or None, or raise InputError."""
    return None if horizon is None else validate_count("horizon", horizon, 1, MAX_HORIZON)
