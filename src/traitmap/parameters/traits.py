"""The traits that every user has."""

import math
from collections.abc import Container
from typing import Any

import numpy as np
from numpy.typing import NDArray

from traitmap.parameters.specs import MIN_POSITIVE, ParameterSpec, Prior, Range

_DEFAULT_RANGE = (0.4, 0.99)  # The axes of the maps of Ankile et al. (2023).
_SHIFT_RANGE = (0.01, 0.99)  # No intervention makes a user certain, or fully myopic or patient.
_MAX_FITTED_DISCOUNT = 0.9999  # At 1, values without a horizon may diverge.
_MAX_PERSEVERATION = 1e6

_TRAIT_SPECS = (
    ParameterSpec(
        "discount",
        "a person's patience, not a price cut: at 0.9, a reward keeps 90% of its value with each "
        "step of delay",
        default=0.9,
        low=0,
        high=1,
        transform="logit",
        prior=Prior(0.8, 0.55, 0.0, _MAX_FITTED_DISCOUNT),
        default_range=_DEFAULT_RANGE,
        shift_range=_SHIFT_RANGE,
    ),
    ParameterSpec(
        "confidence",
        "how likely a person believes that an attempt will succeed",
        default=0.8,
        low=0,
        high=1,
        transform="logit",
        prior=Prior(0.7, 0.55, 0.0, 1.0),
        default_range=_DEFAULT_RANGE,
        shift_range=_SHIFT_RANGE,
    ),
    ParameterSpec(
        "present_bias",
        "the weight of everything but the present: below 1, people put things off",
        default=1.0,
        low=0,
        transform="logit",
        prior=Prior(0.7, 0.55, 0.0, 1.0),
    ),
    ParameterSpec(
        "impatience",
        "how much more the first steps of a wait cost than later ones (hyperbolic discounting)",
        default=0.0,
        low=0,
        transform="log",
        prior=Prior(0.3, 1.2, 0.0),
    ),
    ParameterSpec(
        "curvature",
        "how strongly the dislike of short delays extends to long ones",
        default=1.0,
        low=MIN_POSITIVE,
        transform="log",
        prior=Prior(1.0, 0.5, 0.0),
    ),
    ParameterSpec(
        "rationality",
        "how reliably a person takes the action that they think is best: at 0, they pick at random",
        default=math.inf,
        low=0,
        high=math.inf,
        transform="log",
        prior=Prior(1.0, 1.2, 0.0),  # A fit rescales the median to the world's unit of reward.
    ),
    ParameterSpec(
        "ability", "how likely an attempt really is to succeed", low=0, high=1, transform="logit"
    ),
    ParameterSpec(
        "lapse",
        "how often a person acts at random, as when distracted",
        default=0.0,
        low=0,
        high=1,
        transform="logit",
        prior=Prior(0.01, 0.8, 0.0, 1.0),
    ),
    ParameterSpec(
        "perseveration",
        "the pull to repeat the last action, whatever its value (in log odds)",
        default=0.0,
        low=-_MAX_PERSEVERATION,
        high=_MAX_PERSEVERATION,
        prior=Prior(0.0, 1.0),
    ),
)
TRAITS = {spec.name: spec for spec in _TRAIT_SPECS}


def get_parameter_spec(name: str) -> ParameterSpec:
    """Return the specification of the trait `name`, or else of an unbounded, finite parameter."""
    return TRAITS.get(name) or ParameterSpec(name, "a named number of a world")


def get_default_ranges(excluded: Container[str] = ()) -> dict[str, Range]:
    """Return the range of each trait that varies by default, except the names in `excluded`."""
    return {
        name: spec.default_range
        for name, spec in TRAITS.items()
        if spec.default_range and name not in excluded
    }


def validate_array(name: str, value: Any) -> NDArray[np.float64]:
    """Return `value` as an array, or raise InputError if an element is invalid for `name`."""
    return get_parameter_spec(name).validate_array(value)


def validate_scalar(name: str, value: Any) -> float:
    """Return `value` as a float, or raise InputError unless it is one valid value of `name`."""
    return get_parameter_spec(name).validate_scalar(value)
