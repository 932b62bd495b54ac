"""The bodies of the studio's requests. None holds a path: a world arrives as its text."""

from typing import Annotated, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

MAX_TEXT_LENGTH = 1_000_000

Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]
Value = float | Literal["inf"]


class _Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Design(_Schema):
    """A world's text, and the parameters and options whose sliders differ from it."""

    name: str = Field("world", max_length=255)
    text: Text
    values: dict[str, float] = {}


class People(_Schema):
    """The users. The columns of `upload` take precedence over `values` and `ranges`."""

    values: dict[str, Value] = {}
    ranges: dict[str, tuple[float, float]] = {}
    upload: str | None = Field(default=None, pattern=r"^[0-9a-f]{64}$")


class Query(_Schema):
    """The state of the page. Each operation reads the fields that it needs."""

    design: Design
    pinned: Design | None = None
    people: People = People()
    axes: list[tuple[str, float, float]] = Field([], max_length=2)
    point: tuple[float, float] = (0, 0)
    outcome: str | None = None
    is_draft: bool = False
    target: str = ""
    effect: float = 0.1
    report: Literal["forecast", "map", "nudge"] = "forecast"


class Upload(_Schema):
    """A file that the user chose in the browser."""

    name: str = Field(max_length=255)
    content: Base64Bytes


class OpenRequest(_Schema):
    """An example, or a file of the workspace."""

    kind: Literal["example", "file"]
    name: str


class SaveRequest(_Schema):
    """`revision` is that of the file to replace, or None to create one."""

    name: str
    text: Text
    revision: str | None = None
