"""What a trial's policy says about each action's effect, as the starting point of a deployment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from traitmap.errors import InputError
from traitmap.trials.data.features import format_indicator_name, get_field_name
from traitmap.trials.policies.policy import Policy


@dataclass(frozen=True)
class TrialPrior:
    """A policy's values. The field names are keys of the stored coach.

    Attributes:
        bits: For each bit of a state: a feature, and its threshold or None for "is missing".
        effects: By stage and state, the value of each action less that of the control.
        counts: The trial's number of decisions for each action.
    """

    bits: Sequence[tuple[str, float | None]]
    effects: Sequence[Mapping[str, Sequence[float]]]
    counts: Sequence[int]

    @classmethod
    def from_policy(cls, policy: Policy, actions: Sequence[str]) -> TrialPrior:
        """Convert `policy`, or raise InputError if it has other actions than `actions`."""
        if (known := set(list_policy_actions(policy))) != set(actions):
            raise InputError(
                f"`policy` has the actions {', '.join(sorted(known))}, and the study has "
                f"{', '.join(sorted(actions))}. Give the policy of a trial with the same actions."
            )
        indicators = {
            format_indicator_name(get_field_name(name, policy.levels)): name
            for name in policy.candidates
        }
        bits = [
            (indicators[name], None) if name in indicators else (name, threshold)
            for name, threshold in zip(policy.features, policy.thresholds, strict=True)
        ]
        effects: list[dict[str, list[float]]] = [{} for _ in policy.stages]
        for stage, table in zip(policy.stages, effects, strict=True):
            for state, options in stage.items():
                # An action with too few decisions is ranked last, whatever its value.
                ranked = np.minimum.accumulate([option.value for option in options]).tolist()
                values = dict(zip([option.action for option in options], ranked, strict=True))
                table[state] = [values[name] - values[actions[0]] for name in actions[1:]]
        options = [option for ranking in policy.stages[0].values() for option in ranking]
        counts = [sum(x.count for x in options if x.action == name) for name in actions]
        return cls(bits, effects, counts)

    def get_effects(self, values: Mapping[str, float], step: int) -> Sequence[float]:
        """Return the effects for the feature `values`, which are NaN where they are missing."""
        state = "".join(
            "1" if (np.isnan(values[name]) if limit is None else values[name] >= limit) else "0"
            for name, limit in self.bits
        )
        return self.effects[min(step, len(self.effects) - 1)][state]


def list_policy_actions(policy: Policy) -> list[str]:
    """Return the actions of `policy`, sorted."""
    return sorted(option.action for option in next(iter(policy.stages[0].values())))


def list_policy_features(policy: Policy) -> list[str]:
    """Return the candidate features of `policy`, without its indicators of missing values."""
    indicators = set(map(format_indicator_name, policy.optional_fields))
    return [name for name in policy.candidates if name not in indicators]
