"""World files with state variables. The fields of the models below are the keys of the format."""

from typing import Annotated

from pydantic import Field, StrictInt

from traitmap.worlds.formats.schema import CommonKeys, ExpressionValue, Schema

MAX_VARIABLE_COUNT = 32
_MAX_LABEL_COUNT = 200


class VariableEntry(Schema):
    """An entry of `[variables]`."""

    min: ExpressionValue | None = None
    max: ExpressionValue | None = None
    values: Annotated[list[str], Field(min_length=1, max_length=_MAX_LABEL_COUNT)] | None = None
    start: ExpressionValue | None = None
    clip: bool = False


class _EachStep(Schema):
    update: dict[str, ExpressionValue] = Field({})
    reward: ExpressionValue = 0.0


class _Outcome(_EachStep):
    probability: ExpressionValue = 1.0
    true_probability: ExpressionValue | None = None
    to: str | None = None


class RuleEntry(Schema):
    """An entry of `[[transitions]]`."""

    action: str = Field(min_length=1)
    when: ExpressionValue = 1.0
    reward: ExpressionValue = 0.0
    outcomes: list[_Outcome] = Field(min_length=1)


class _Terminal(Schema):
    when: ExpressionValue = 0.0
    reward: ExpressionValue = 0.0


class ProgramFile(CommonKeys):
    """The content of a world file with `[variables]`."""

    variables: dict[str, VariableEntry] = Field(min_length=1, max_length=MAX_VARIABLE_COUNT)
    options: dict[str, StrictInt] = Field({})
    each_step: _EachStep = _EachStep(update={})
    terminal: dict[str, _Terminal] = Field({})
    transitions: list[RuleEntry] = Field(min_length=1)
