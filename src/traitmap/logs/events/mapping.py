"""The settings that map an app's events to the decisions of a world."""

import re
from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from traitmap.errors import InputError, format_unknown_name
from traitmap.tables import normalize_name
from traitmap.worlds import World

DAY_MS = 86_400_000
_UNIT_MS = {"second": 1000, "minute": 60_000, "hour": 3_600_000, "day": DAY_MS, "week": 7 * DAY_MS}
_DURATION = re.compile(rf"(\d{{1,6}}(?:\.\d+)?)\s*({'|'.join(_UNIT_MS)})s?", re.IGNORECASE)


def _parse_milliseconds(value: object) -> int:
    match = _DURATION.fullmatch(str(value).strip())
    if not match or (milliseconds := round(float(match[1]) * _UNIT_MS[match[2].lower()])) <= 0:
        raise ValueError(
            f'{value!r} is no positive duration. Write one like "7 days", in seconds, minutes, '
            "hours, days or weeks"
        )
    return milliseconds


def format_duration(milliseconds: int) -> str:
    """Return a duration in days, or else in the largest unit that divides it."""
    units = (unit for unit in ("day", "hour", "minute") if milliseconds % _UNIT_MS[unit] == 0)
    unit = next(units, "second")
    count = milliseconds / _UNIT_MS[unit]
    return f"{count:g} {unit}{'s' * (count != 1)}"


_Milliseconds = Annotated[int, BeforeValidator(_parse_milliseconds)]
_EventTypes = Annotated[
    list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class Dropout(BaseModel):
    """The action that a final silence of at least `timeout` stands for."""

    model_config = ConfigDict(extra="forbid")

    action: str
    timeout: _Milliseconds


class EventMapping(BaseModel):
    """A mapping file. The manual's page on events documents its keys."""

    model_config = ConfigDict(extra="forbid")

    events: str | None = None
    world: str | None = None
    person: str = "user_id"
    time: str = "timestamp"
    event: str = "event_type"
    period: _Milliseconds
    period_start: Literal["first_event", "midnight"] = "first_event"
    time_zone: str | None = None
    export_end: datetime | date | None = None
    actions: dict[str, _EventTypes] = Field(min_length=1)
    default_action: str
    dropout: Dropout | None = None
    variables: dict[str, str] = {}

    def validate_names(self, world: World, variables: list[str], source: str) -> None:
        """Raise an `InputError` for each unknown action or variable, and each reused event type."""
        actions = [*self.actions, self.default_action]
        actions += [self.dropout.action] if self.dropout else []
        problems = [
            format_unknown_name(kind, name, valid)
            for kind, names, valid in [
                ("action", actions, world.actions),
                ("variable", self.variables, variables),
            ]
            for name in dict.fromkeys(names)
            if name not in valid
        ]
        types = [normalize_name(name) for names in self.actions.values() for name in names]
        problems += [
            f"The event type {name!r} is listed twice in actions. Keep one."
            for name in dict.fromkeys(types)
            if types.count(name) > 1
        ]
        if problems:
            raise InputError(*(f"{source}: {problem}" for problem in problems))
