"""Normalize the arguments of a decision and of an outcome, so that repeated calls compare equal."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from traitmap.coaching.records import OutcomeReport
from traitmap.errors import InputError


def validate_flag(name: str, value: object) -> bool:
    """Return `value` as a bool. Text such as "false" raises InputError, since it is truthy."""
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise InputError(f"`{name}` must be True or False, not {value!r}.")
    return bool(value)


def validate_mapping(name: str, value: object) -> dict[str, Any]:
    """Return `value` as a dictionary with text keys. None is empty."""
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise InputError(f"`{name}` must map names to values, not {value!r}.")
    return {str(key): item for key, item in value.items()}


def format_state(state: object) -> str | None:
    """Return the name of a state that is given by name, or as a mapping of its variables."""
    if isinstance(state, Mapping):
        return ",".join(f"{name}={value}" for name, value in state.items())
    return _format_optional(state)


def build_report(
    *,
    action: object = None,
    next_state: object = None,
    behavior: object = None,
    steps: Iterable[Any] | None = None,
    outcomes: object = None,
    delivered: object = True,
) -> OutcomeReport:
    """Return the arguments of `record_outcome` as a record, or raise InputError."""
    try:
        pairs = () if steps is None else steps
        named_steps = tuple([(str(format_state(state)), str(name)) for state, name in pairs])
    except (TypeError, ValueError):
        raise InputError("`steps` must be (state, action) pairs, in order.") from None
    values = {}
    for name, value in validate_mapping("outcomes", outcomes).items():
        if value is not None and not isinstance(value, Real | np.bool_):
            raise InputError(f"The value of {name!r} in `outcomes` is {value!r}. Give a number.")
        if value is not None and not math.isnan(value):
            values[name] = float(value)
    return OutcomeReport(
        behavior=_format_optional(behavior),
        steps=named_steps,
        action=_format_optional(action),
        next_state=format_state(next_state),
        outcomes=values,
        delivered=validate_flag("delivered", delivered),
    )


def _format_optional(value: object) -> str | None:
    return None if value is None else str(value)
