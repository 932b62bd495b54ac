"""The keys and value types that all world files in TOML share."""

import sys
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

VERSION = 2  # Version 2 added variables, true probabilities, and `when` in behaviors.


def _validate_expression(value: Any) -> float | str:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError('Give a number, or an expression in quotes such as "1 - confidence"')
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise ValueError("This number is too large")
    return value


ExpressionValue = Annotated[float | str, PlainValidator(_validate_expression)]
Names = Annotated[list[str], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]
_Distribution = Annotated[
    dict[str, float], BeforeValidator(lambda v: v if isinstance(v, dict) else {str(v): 1})
]


class Schema(BaseModel):
    """A table that rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _Behavior(Schema):
    ends_in: Names = Field([], min_length=1)
    visits: Names = Field([], min_length=1)
    avoids: Names = Field([], min_length=1)
    takes: Names = Field([], min_length=1)
    first_action: Names = Field([], min_length=1)
    when: str = Field("", min_length=1)


class CommonKeys(Schema):
    """The keys of every world file."""

    version: int = Field(VERSION, ge=1, le=VERSION)
    name: str | None = None
    description: str = ""
    start: _Distribution | None = None
    horizon: int | None = None
    agent: str = "naive"
    parameters: dict[str, float] = {}
    traits: dict[str, float] = {}
    behaviors: dict[str, _Behavior] = {}

    @model_validator(mode="before")
    @classmethod
    def _validate_version(cls, content: dict[str, Any]) -> dict[str, Any]:
        """Report a later version alone, since its new keys are not the user's errors."""
        if isinstance(version := content.get("version"), int | float) and version > VERSION:
            raise ValueError(
                f"This is a world of version {version}, and this traitmap reads up to version "
                f"{VERSION}. Upgrade traitmap"
            )
        return content
