"""Read a study's actions, a request's features and an outcome's reward."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from traitmap.coaching.records import Features
from traitmap.errors import InputError, format_unknown_name
from traitmap.tables import is_missing, normalize_name, parse_number
from traitmap.trials.data.actions import find_control
from traitmap.trials.reward import combine_outcomes
from traitmap.trials.study import Study

# Totals are subtracted on erasure, which would leave a large rounding error after a larger value.
_MAX_MAGNITUDE = 1e9
_MAX_LABEL_LENGTH = 200
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def order_actions(study: Study, actions: Sequence[str]) -> tuple[tuple[str, ...], bool]:
    """Return `actions` with the control first, and whether it is one or merely the first action."""
    if len(actions) < 2:
        raise InputError(
            "A policy on features needs two or more actions. List them under `actions` in the "
            "study, or give a trial's `policy`."
        )
    index = find_control(study, ["", *actions]) - 1  # -1 if nothing names a control.
    control = actions[max(index, 0)]
    if normalize_name(control) in map(normalize_name, [*study.allowed, *study.once]):
        raise InputError(
            f"{control!r} is offered when nothing else may be, so `allowed` and `once` cannot "
            "restrict it. Set `control` in the study to another action."
        )
    return (control, *(name for name in actions if name != control)), index >= 0


class FeatureParser:
    """Converts raw features to numbers. The feature `place=home` is 1 if `place` is `home`.

    Args:
        features: The names of the numeric features and of the indicators.
        flags: Further numeric fields that a request may have.
        levels: The valid labels of a categorical field, where they are known.
    """

    def __init__(
        self, features: Sequence[str], flags: Sequence[str], levels: Mapping[str, Sequence[str]]
    ) -> None:
        parts = [name.partition("=") for name in features]
        self._features = [(field.strip(), normalize_name(level)) for field, _, level in parts]
        self._categorical = {field for field, level in self._features if level}
        fields = [*(field for field, _ in self._features), *flags]
        self._fields, self._levels = {normalize_name(name): name for name in fields}, levels

    def validate_fields(self, values: Mapping[str, Any]) -> Features:
        """Return the fields that have a value, as numbers or labels."""
        fields: Features = {}
        for key, value in values.items():
            name = self._fields.get(key) or self._fields.get(normalize_name(str(key)))
            if name is None:
                raise InputError(format_unknown_name("feature", key, self._fields.values()))
            if type(value) is float and name not in self._categorical and not math.isnan(value):
                fields[name] = _parse_value(name, value)
                continue
            text = "" if value is None else str(value).strip()
            if name in self._categorical:
                if label := self._parse_label(name, text.removesuffix(".0")):
                    fields[name] = label
            elif not is_missing(text):
                fields[name] = _parse_value(name, text)
        return fields

    def encode_fields(self, fields: Features) -> list[float]:
        """Return the value of each feature, or NaN where its field is absent."""
        return [
            float(normalize_name(str(fields[field])) == level)
            if level and field in fields
            else float(fields.get(field, np.nan))
            for field, level in self._features
        ]

    def _parse_label(self, name: str, text: str) -> str | None:
        known = {normalize_name(level): level for level in self._levels.get(name, ())}
        if (label := normalize_name(text)) in known:
            return known[label]
        if (name, label) not in self._features and is_missing(text):
            return None
        if known or len(text) > _MAX_LABEL_LENGTH:
            raise InputError(format_unknown_name(name, text[:_MAX_LABEL_LENGTH], known.values()))
        return text


def validate_outcomes(study: Study, values: Mapping[str, float]) -> None:
    """Raise InputError if an outcome is not the study's, or is outside its range."""
    for name, value in values.items():
        if name not in study.outcomes:
            raise InputError(format_unknown_name("outcome", name, study.outcomes))
        low, high = study.outcomes[name].bounds
        if not low <= value <= high:
            raise InputError(
                f"The outcome {name!r} must be from {low:g} to {high:g}, not {value:g}."
            )


def compute_reward_terms(study: Study) -> tuple[float, dict[str, float]]:
    """Return the intercept and slopes of the reward, which is linear and from -1 to 1."""
    names = list(study.outcomes)
    intercept, *values = 2 * combine_outcomes(np.eye(len(names), len(names) + 1, 1), study) - 1
    slopes = {name: float(value - intercept) for name, value in zip(names, values, strict=True)}
    return float(intercept), {name: x for name, x in slopes.items() if study.outcomes[name].weight}


def _parse_value(name: str, value: float | str) -> float:
    number = _FLAGS.get(value.lower(), parse_number(value)) if isinstance(value, str) else value
    if number is None:
        raise InputError(
            f"The feature {name!r} must be a number, not {value!r}. If it has labels, list each "
            f'in the study, as in features = ["{name}={value}"].'
        )
    if not abs(number) <= _MAX_MAGNITUDE:
        raise InputError(f"The feature {name!r} must be within ±{_MAX_MAGNITUDE:g}. Rescale it.")
    return float(number)
