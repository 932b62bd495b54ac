"""The study file: which columns of a trial's log mean what, and how the trial was designed."""

import csv
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from traitmap.errors import InputError
from traitmap.storage import FilePath, read_toml, validate_settings
from traitmap.tables import normalize_name
from traitmap.tables.formats.file_sets import R_SUFFIXES

MAX_ACTION_COUNT = 60
MAX_FEATURE_COUNT = 60
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".sav", ".dta", *R_SUFFIXES)


def _parse_list(value: Any) -> Any:
    """Accept one name, `a,b` and `["a", "b"]`, as a command line supplies them."""
    if not isinstance(value, str | int | float):
        return value
    text = " ".join(str(value).splitlines()).strip()
    text = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    items = next(csv.reader([text], skipinitialspace=True), [])
    return [name for item in items if (name := item.strip(" '"))]


Names = Annotated[list[str], BeforeValidator(_parse_list)]
Probability = Annotated[float, Field(gt=0, le=1)]


class _Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class Outcome(_Section):
    """One measured result of an action."""

    range: tuple[float, float] | None = None
    """The limits of the scale, not of the sample. Only the reward depends on them."""
    reported: Literal["next", "same"]
    """Whether the outcome stands on the person's following row or on the action's own."""
    weight: float = Field(default=1.0, ge=0)
    better: Literal["higher", "lower"] = "higher"
    type: Literal["auto", "binary", "count", "continuous"] = "auto"
    """A binary or count outcome has relative risks as well as differences."""

    @property
    def bounds(self) -> tuple[float, float]:
        """`range`, for a reward. Without one, this raises `InputError`."""
        if self.range is None:
            raise InputError("A reward needs each outcome's `range`, as in range = [0, 1].")
        return self.range

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError('Write range = [low, high]. If less is better, add better = "lower"')
        return self


class Contrast(_Section):
    """A comparison of two groups of actions. A list alone is `actions`."""

    actions: Names = Field(min_length=1)
    against: Names = []
    """By default, the control."""

    @model_validator(mode="before")
    @classmethod
    def _parse_actions(cls, value: Any) -> Any:
        return value if isinstance(value, Mapping | cls) else {"actions": value}


class Study(_Section):
    """A trial, as its study file describes it. docs/trials.md explains every key."""

    name: str = "Trial"
    log: Path | None = None
    people: Path | None = None
    person: str = "person"
    time: str | None = None
    episode: str | None = None
    times: Names | None = None
    question: str | None = None
    answer: str | None = None
    action: str = "action"
    features: Names = Field(default=[], max_length=MAX_FEATURE_COUNT)
    outcomes: dict[str, Outcome] = Field(min_length=1)

    actions: Names | None = None
    available: str | None = None
    valid: str | None = None
    allowed: dict[str, str] = {}
    once: Names = []
    propensity: dict[str, Probability] | str | None = None
    treatment_probability: float | str | None = None
    """The probability of any action but the control: one number, or a column."""
    visits: int | None = Field(default=None, ge=1)
    max_gap: float | None = Field(default=None, gt=0)

    control: str | None = None
    moderators: Names = []
    covariates: Names = Field(default=[], max_length=MAX_FEATURE_COUNT)
    contrasts: dict[str, Contrast] = Field(default={}, max_length=MAX_ACTION_COUNT)
    numerator_probability: float | None = Field(default=None, gt=0, lt=1)
    reward: Literal["centered", "linear"] = "centered"
    dropout_reward: float | None = Field(default=None, ge=-1, le=1)
    discount: float = Field(default=0.85, ge=0, le=1)
    horizon: int | None = Field(default=None, ge=1, le=1000)
    max_features: int = Field(default=3, ge=0, le=5)
    min_count: int | None = Field(default=None, ge=0)

    @field_validator("treatment_probability")
    @classmethod
    def _parse_probability(cls, value: float | str | None) -> float | str | None:
        with suppress(ValueError):
            value = None if value is None else float(value)
        if isinstance(value, float) and not 0 < value < 1:
            raise ValueError(f"{value:g} is invalid. Give a number between 0 and 1, or a column")
        return value

    @field_validator("propensity", mode="before")
    @classmethod
    def _reject_number(cls, value: Any) -> Any:
        if isinstance(value, float):
            raise ValueError(
                f"Name each action's probability, or write treatment_probability = {value:g}"
            )
        return value

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        problems = []
        if (self.question is None) != (self.answer is None):
            problems.append("Give both `question` and `answer`, or neither")
        if self.question and not self.time:
            problems.append("A log with one row per question needs `time`")
        if self.propensity is not None and self.treatment_probability is not None:
            problems.append("Give `propensity` or `treatment_probability`, not both")
        if self.discount == 1 and self.horizon is None:
            problems.append("A discount of 1 needs a `horizon`")
        if self.dropout_reward is not None and self.visits is None:
            problems.append("`dropout_reward` needs `visits`, to tell dropout from the planned end")
        if not any(outcome.weight for outcome in self.outcomes.values()):
            problems.append("Give at least one outcome a weight above 0")
        for key in ("features", "moderators", "covariates", "actions", "times"):
            names = getattr(self, key) or []
            if len(set(map(normalize_name, names))) < len(names):
                problems.append(f"`{key}` lists a name twice")
        post_treatment = [name for name, spec in self.outcomes.items() if spec.reported == "same"]
        for name in (*self.features, *self.moderators, *self.covariates):
            if normalize_name(name) in map(normalize_name, [self.action, *post_treatment]):
                problems.append(
                    f"{name!r} is not known before the action, so it is no feature, "
                    "moderator or covariate"
                )
        if isinstance(self.propensity, dict):
            total = sum(self.propensity.values())
            if abs(total - 1) > 0.0051 * len(self.propensity):
                problems.append(f"The propensities add up to {total:g}. Make them add up to 1")
            if self.actions and set(self.actions) != set(self.propensity):
                problems.append("`actions` and `propensity` must name the same actions")
        if problems:
            raise ValueError(". ".join(problems))
        return self


def load_study(source: FilePath | Study | Mapping[str, Any], **settings: Any) -> Study:
    """Read and validate a study.

    Args:
        source: A study file, a mapping with its keys, or a `Study`.
        **settings: Values that replace the study's own. A list may be given as `"a,b"`. Either
            of `propensity` and `treatment_probability` replaces the other.

    Returns:
        The study, with its tables' paths resolved against the study file's directory.

    Raises:
        InputError: If the file cannot be read, or a key is unknown or has an invalid value.
    """
    is_path = isinstance(source, str | PathLike)
    if hasattr(source, "columns") or (is_path and str(source).lower().endswith(_TABLE_SUFFIXES)):
        raise InputError(
            f"{source if is_path else 'The study'} is a table. Give a study file, which names the "
            "log and says what its columns mean. The command traitmap trial example writes one."
        )
    if isinstance(source, str | PathLike):
        study = read_toml(source, Study)
        tables = {"log": study.log, "people": study.people}
        paths = {key: Path(source).parent / name for key, name in tables.items() if name}
        source = study.model_copy(update=paths)
    if isinstance(source, Study) and not settings:
        return source
    probabilities = dict.fromkeys(["propensity", "treatment_probability"])
    if any(settings.get(key) is not None for key in probabilities):
        settings = probabilities | settings
    return validate_settings({**dict(source), **settings}, Study, "The study")
