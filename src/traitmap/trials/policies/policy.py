"""A standalone policy, which is saved as JSON and recommends from a new person's raw answers."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from traitmap.errors import InputError, format_unknown_name
from traitmap.results import Overview, Result, ResultWarning
from traitmap.storage import FilePath, check_not_input
from traitmap.tables import normalize_name
from traitmap.trials.data.features import format_indicator_name, get_field_name
from traitmap.trials.policies.answers import Answers
from traitmap.trials.policies.descriptions import describe_bits, format_action, format_probability
from traitmap.trials.policies.recommendation import (
    Option,
    Recommendation,
    deserialize_option,
    serialize_option,
)
from traitmap.trials.policies.serialization import (
    PolicyRecord,
    read_policy_record,
    write_policy_record,
)

_TIE_TOLERANCE = 1e-9
_UNPROVEN_TAILORING_WARNING = ResultWarning(
    "tailoring_not_shown", "It has not been shown that tailoring beats the best single action."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Policy(Result):
    """A ranking of the actions in each state.

    Attributes:
        name: The study's name.
        features: The selected features, in the order of a state's bits.
        thresholds: A feature's bit is 1 at or above its threshold.
        stages: The options by state, for each step of the horizon. The last stage repeats.
        levels: The labels that the trial observed in each categorical field.
        allowed: For each restricted action, the flag that allows it.
        once: The actions that nobody gets twice.
        tailoring_helps: Whether the policy beat the best single action on held-out people.
        optional_fields: The fields that may lack an answer. Their bits are then 0, and
            `missing(field)` is 1.
        binary_features: The selected features whose only values are 0 and 1.
        candidates: All features of the trial, selected or not.
        excluded_rows: The rows of the trial's log that the policy was not fitted to, by reason.
        warnings: Those of the trial.
    """

    name: str
    features: list[str]
    thresholds: list[float]
    stages: list[dict[str, list[Option]]]
    levels: dict[str, list[str]]
    allowed: dict[str, str]
    once: list[str]
    tailoring_helps: bool
    optional_fields: list[str]
    binary_features: list[str]
    candidates: list[str]
    excluded_rows: dict[str, int]
    warnings: tuple[ResultWarning, ...] = ()

    @property
    def first_stage(self) -> dict[str, list[Option]]:
        """The first step's options in each state that a person can be in."""
        stage = self.stages[0]
        return {state: options for state, options in stage.items() if self._is_possible(state)}

    def recommend(
        self, answers: Mapping[str, Any], *, step: int = 0, given: Iterable[object] = ()
    ) -> Recommendation:
        """Say what to offer a new person.

        Args:
            answers: Raw answers by name. An optional field may be omitted, None or NaN.
            step: The number of the person's earlier decisions.
            given: The person's earlier actions.

        Returns:
            The person's state, and the allowed actions from best to worst.

        Raises:
            InputError: If a required answer is missing or invalid, or no action is allowed.
        """
        if step < 0:
            raise InputError(f"`step` is {step}. It counts earlier decisions, so give 0 or more.")
        parsed = Answers(answers, self.levels)
        state, missing_fields = self._encode_state(parsed)
        ranking = self.stages[min(step, len(self.stages) - 1)][state]
        options = self._select_allowed(
            ranking, parsed, [given] if isinstance(given, str) else given
        )
        warnings = self.warnings
        if state and not self.tailoring_helps:
            warnings += (_UNPROVEN_TAILORING_WARNING,)
        return Recommendation(
            state,
            self.describe_state(state) if state else "",
            options,
            self.tailoring_helps,
            missing_fields,
            self.excluded_rows,
            warnings,
        )

    def describe_state(self, state: str) -> str:
        """Put a state into words.

        Args:
            state: A bit for each of `features`, such as "01".

        Returns:
            A phrase such as "low self_efficacy, high energy", or "everyone" without features.

        Raises:
            InputError: If the policy has no such state.
        """
        if state not in self.stages[0]:
            raise InputError(format_unknown_name("state", state, self.stages[0]))
        is_set = {name: bit == "1" for name, bit in zip(self.features, state, strict=True)}
        return describe_bits(is_set, self.levels, self.optional_fields, self.binary_features)

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the policy's first step.

        Returns:
            A row for each state: its description, the best action, its statistics and its ties.
        """
        records = {}
        for state, (best, *others) in self.first_stage.items():
            ties = [
                other.action for other in others if abs(other.value - best.value) < _TIE_TOLERANCE
            ]
            record: dict[str, Any] = {"description": self.describe_state(state)}
            record |= serialize_option(best).model_dump()
            records[state or "everyone"] = record | {"ties": ", ".join(ties)}
        return pd.DataFrame.from_dict(records, "index").rename_axis("state")

    def save(self, path: FilePath) -> None:
        """Write the policy as JSON, which `load_policy` reads.

        Args:
            path: The output file.

        Raises:
            InputError: If `path` is one of the trial's inputs, or cannot be written.
        """
        check_not_input(self, path)
        write_policy_record(_serialize_policy(self), path, self.warnings)

    def _build_overview(self) -> Overview:
        return Overview(format_advice(self))

    def _format_summary(self) -> str:
        return format_policy(self)

    def _build_dict(self) -> dict[str, Any]:
        return _serialize_policy(self).model_dump()

    def _is_possible(self, state: str) -> bool:
        """Return whether `state` has no field that is both missing and above its threshold."""
        set_bits = [name for name, bit in zip(self.features, state, strict=True) if bit == "1"]
        fields = (get_field_name(name, self.levels) for name in set_bits)
        return not any(format_indicator_name(name) in set_bits for name in fields)

    def _encode_state(self, answers: Answers) -> tuple[str, list[str]]:
        """Return the state's bit string, and the optional fields that lack an answer."""
        indicators = {format_indicator_name(name): name for name in self.optional_fields}
        fields = [
            indicators.get(name) or get_field_name(name, self.levels) for name in self.features
        ]
        missing_fields = [
            field
            for field in dict.fromkeys(fields)
            if field in self.optional_fields and self._is_unanswered(answers, field)
        ]
        state = ""
        for feature, field, threshold in zip(self.features, fields, self.thresholds, strict=True):
            if feature in indicators:
                value = float(field in missing_fields)
            else:
                value = -math.inf if field in missing_fields else answers.parse_feature(feature)
            state += "1" if value >= threshold else "0"
        return state, missing_fields

    def _is_unanswered(self, answers: Answers, field: str) -> bool:
        """Return whether an optional field lacks an answer. A misspelled name is an error."""
        fields = [get_field_name(name, self.levels) for name in self.candidates]
        if not answers.has_answer(field):
            answers.check_spelling(field, [*fields, *self.allowed.values()])
            return True
        if field in fields:  # Validate it, even if only its presence is used.
            answers.parse_feature(self.candidates[fields.index(field)])
        return False

    def _select_allowed(
        self, options: list[Option], answers: Answers, given: Iterable[object]
    ) -> list[Option]:
        actions = [option.action for option in options]
        excluded = {
            normalize_name(action)
            for action, flag in self.allowed.items()
            if answers.parse_feature(flag) != 1
        }
        for action in map(str, given):
            if normalize_name(action) not in map(normalize_name, actions):
                raise InputError(format_unknown_name("action", action, actions))
            excluded |= {normalize_name(action)} & {*map(normalize_name, self.once)}
        allowed = [option for option in options if normalize_name(option.action) not in excluded]
        if not allowed:
            raise InputError("No action is allowed for this person. Check their answers.")
        return allowed


def format_advice(policy: Policy) -> str:
    """Return plain sentences on what to offer, and on the evidence for tailoring."""
    features = " and ".join(policy.features)
    if policy.tailoring_helps:
        return (
            f"Choose what to offer by {features}. For people whom the policy had not seen, that "
            "did better than giving everyone the best single action."
        )
    if features:
        return (
            f"The best guess is to choose by {features}, but this trial does not show that this "
            "beats giving everyone the same action."
        )
    best = policy.stages[0][""][0]
    advice = (
        f"The best guess is to offer everyone {format_action(best.action)}, which is "
        f"{format_probability(best.probability_best)} likely to be the best."
    )
    return advice + " This trial shows no gain from tailoring." * bool(policy.candidates)


def format_policy(policy: Policy) -> str:
    """Return the text of a policy's thresholds and first-step actions, without its warnings."""
    stage = policy.first_stage
    labels = {state: f"{policy.describe_state(state)}: " if state else "" for state in stage}
    label_width = max(map(len, labels.values()))
    action_width = max(len(options[0].action) for options in stage.values())
    title = "Policy" if policy.features else "Policy, the same for everyone"
    lines = [f"{title}{', at the first step' * (len(policy.stages) > 1)}:"] + [
        f"  {labels[state]:<{label_width}}offer {best.action:<{action_width}}  "
        f"{best.count:>5,} decisions, "
        f"{format_probability(best.probability_best):>3} likely to be best"
        for state, (best, *_) in stage.items()
    ]
    thresholds = [
        f"{name} >= {threshold:.4g}"
        for name, threshold in zip(policy.features, policy.thresholds, strict=True)
        if name not in policy.binary_features and get_field_name(name, policy.levels) == name
    ]
    if thresholds:
        lines.append(f"High means {', '.join(thresholds)}.")
    return "\n".join(lines)


def load_policy(path: FilePath) -> Policy:
    """Read a saved policy.

    Args:
        path: A file that `Policy.save` or the command `trial` wrote.

    Returns:
        The policy. One of version 1 has no optional fields.

    Raises:
        InputError: If the file is damaged, is no policy, or has a later version.
    """
    record, warnings = read_policy_record(path)
    return Policy(
        name=record.name,
        features=record.features,
        thresholds=record.thresholds,
        stages=[
            {state: [*map(deserialize_option, options)] for state, options in stage.items()}
            for stage in record.stages
        ],
        levels=record.levels,
        allowed=record.allowed,
        once=record.once,
        tailoring_helps=record.tailoring_helps,
        optional_fields=record.optional_fields,
        binary_features=record.binary_features,
        candidates=record.candidates,
        excluded_rows=record.excluded_rows,
        warnings=warnings,
    )


def _serialize_policy(policy: Policy) -> PolicyRecord:
    return PolicyRecord(
        name=policy.name,
        features=policy.features,
        thresholds=policy.thresholds,
        stages=[
            {state: [*map(serialize_option, options)] for state, options in stage.items()}
            for stage in policy.stages
        ],
        levels=policy.levels,
        allowed=policy.allowed,
        once=policy.once,
        tailoring_helps=policy.tailoring_helps,
        optional_fields=policy.optional_fields,
        binary_features=policy.binary_features,
        candidates=policy.candidates,
        excluded_rows=policy.excluded_rows,
    )
