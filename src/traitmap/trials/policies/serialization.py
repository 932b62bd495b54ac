"""The schema of a saved policy. Each field name here is a stored key, and must never change.

Version 2 added `optional_fields`, `binary_features`, `candidates` and `excluded_rows`.
"""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel, Field, FiniteFloat, ValidationError, model_validator

from traitmap.errors import InputError
from traitmap.results import ResultWarning
from traitmap.storage import FilePath, load_json, read_warnings, save_json
from traitmap.trials.arrays import list_state_labels

_FORMAT_KIND, _FORMAT_VERSION = "policy", 2


class OptionRecord(BaseModel):
    """One action in one state."""

    action: str
    count: int
    probability_best: float
    value: float


class PolicyRecord(BaseModel):
    """The content of `policy.json`, apart from its format stamp and warnings."""

    name: str
    features: list[str]
    thresholds: list[FiniteFloat]
    stages: list[dict[str, list[OptionRecord]]] = Field(min_length=1)
    levels: dict[str, list[str]]
    allowed: dict[str, str]
    once: list[str]
    tailoring_helps: bool
    optional_fields: list[str] = []
    binary_features: list[str] = []
    candidates: list[str] = []
    excluded_rows: dict[str, int] = {}

    @model_validator(mode="after")
    def _validate_shapes(self) -> Self:
        bit_count = len(self.features)
        if len(self.thresholds) != bit_count or len(self.stages[0]) != 2**bit_count:
            raise ValueError("The thresholds or the states do not match the features")
        states = list_state_labels(bit_count)
        if not all(stage.get(state) for stage in self.stages for state in states):
            raise ValueError("A state has no action")
        return self


def write_policy_record(
    record: PolicyRecord, path: FilePath, warnings: Sequence[ResultWarning]
) -> None:
    """Write `record` in the current version."""
    content = record.model_dump()
    save_json(content, path, kind=_FORMAT_KIND, version=_FORMAT_VERSION, warnings=warnings)


def read_policy_record(path: FilePath) -> tuple[PolicyRecord, tuple[ResultWarning, ...]]:
    """Read a policy of any version up to the current one, and its warnings."""
    content = load_json(path, kind=_FORMAT_KIND, version=_FORMAT_VERSION)
    try:
        return PolicyRecord.model_validate(content), read_warnings(content)
    except ValidationError as error:
        raise InputError(f"{path} is a damaged policy. Export it again from the trial.") from error
