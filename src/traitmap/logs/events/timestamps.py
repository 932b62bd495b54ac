"""Read timestamps as milliseconds since 1970, and convert between UTC and local clocks."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.logs.events.mapping import DAY_MS
from traitmap.logs.ordering import Indices
from traitmap.tables import Table

Milliseconds = NDArray[np.int64]

# Unix times in seconds from 1973 to 5138. Each further factor of 1000 is the next smaller unit.
_MIN_UNIX_SECONDS = 1e8
_MAX_GAP_DAYS = 366
_MAX_OUTLIER_PROPORTION = 0.02


class Clocks:
    """The time zone of each person."""

    def __init__(self, table: Table, time_zone: str | None, person: Indices, count: int) -> None:
        self._zones, self._zone_index = ["UTC"], np.zeros(count, np.int32)
        self._is_utc = time_zone is None
        if time_zone is None:
            return
        if time_zone not in table:
            if (zone := _find_zone_key(time_zone)) is None:
                raise InputError(
                    f"time_zone = {time_zone!r} is neither a column of {table.name} nor a time "
                    'zone. Write one like "Europe/Berlin".'
                )
            self._zones = [zone]
            return
        codes, names = table.codes(time_zone)
        zones = [_find_zone_key(name) for name in names]
        is_unknown = np.array([zone is None for zone in zones] + [False])[codes]
        table.refuse(is_unknown, time_zone, "is no time zone. Write one like Europe/Berlin.")
        # A traveler keeps their most frequent zone, so that their periods stay contiguous.
        pairs = pd.DataFrame({"person": person, "zone": codes})[codes >= 0].value_counts()
        ranked = pairs.sort_index().sort_values(kind="stable").index.to_frame(index=False)
        modal = ranked.drop_duplicates("person", keep="last")
        self._zones, self._zone_index = [zone for zone in zones if zone], np.full(count, -1)
        self._zone_index[modal["person"]] = modal["zone"]
        problem = "leaves this person without a time zone. Fill it in."
        table.refuse(self._zone_index[person] < 0, time_zone, problem)

    def convert_to_local(self, utc: Milliseconds, person: NDArray[np.integer]) -> Milliseconds:
        """Return the reading of each person's clock at the times `utc`."""
        return self._convert(utc, person, to_local=True)

    def convert_to_utc(self, local: Milliseconds, person: NDArray[np.integer]) -> Milliseconds:
        """Invert `convert_to_local`. A repeated hour counts as standard time."""
        return self._convert(local, person, to_local=False)

    def _convert(
        self, times: Milliseconds, person: NDArray[np.integer], *, to_local: bool
    ) -> Milliseconds:
        if self._is_utc:
            return times
        converted = np.empty_like(times)
        for index, rows in pd.Series(times).groupby(self._zone_index[person]).indices.items():
            stamps, zone = pd.DatetimeIndex(times[rows].view("M8[ms]")), self._zones[index]
            if to_local:
                stamps = stamps.tz_localize("UTC").tz_convert(zone).tz_localize(None)
            else:
                is_summer = np.zeros(len(rows), bool)
                stamps = stamps.tz_localize(zone, is_summer, nonexistent="shift_forward")
            converted[rows] = stamps.as_unit("ms").asi8
        return converted

    def interpret_times(
        self, table: Table, column: str, times: Milliseconds, person: Indices
    ) -> Milliseconds:
        """Return `times` in UTC. A cell without an offset is a reading of the person's clock."""
        if self._is_utc or table.holds_numbers(column):
            return times
        is_local = ~table.has_utc_offset(column)
        times[is_local] = self.convert_to_utc(times[is_local], person[is_local])
        return times

    def resolve_end(self, export_end: datetime | date | None, utc: Milliseconds) -> Milliseconds:
        """Return the export's end for each person, in UTC. By default, it is the last event."""
        people = np.arange(len(self._zone_index))
        if export_end is None:
            return np.full(len(people), utc.max())
        if not isinstance(export_end, datetime):  # A date is included whole.
            export_end += timedelta(days=1)
        stamp = pd.Timestamp(export_end)
        end = np.full(len(people), round(stamp.timestamp() * 1000))
        return end if stamp.tzinfo else self.convert_to_utc(end, people)


def _find_zone_key(name: str) -> str | None:
    """Return `name` if it is a time zone. pandas 2 converts by name 100x as fast as by ZoneInfo."""
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        return None


def parse_timestamps(table: Table, column: str) -> NDArray[np.float64]:
    """Return whole milliseconds since 1970, or NaN, from dates or from Unix times in any unit."""
    if not table.holds_numbers(column):
        return np.round(table.times(column) * DAY_MS)
    values = table.numbers(column)
    exponent = np.floor(np.log10(values.clip(1) / _MIN_UNIX_SECONDS) / 3)
    table.refuse(
        (exponent < 0) | (exponent > 3),
        column,
        "is neither a date nor a Unix time. Write times like 2024-01-31T09:30:00Z.",
    )
    return np.round(values * 1000.0 ** (1 - exponent))


def validate_time_span(table: Table, column: str, utc: Milliseconds, has_end: bool) -> None:
    """Reject a few events from a wrong clock, which would move a first period or the end."""
    day = utc // DAY_MS
    days = np.sort(pd.unique(day))
    for index in np.flatnonzero(np.diff(days) > _MAX_GAP_DAYS):
        is_early = day <= days[index]
        sides = {"before the other events. Correct it.": is_early}
        if not has_end:
            sides["after the other events. Correct it, or set export_end."] = ~is_early
        for problem, is_outlier in sides.items():
            if is_outlier.sum() <= max(1, _MAX_OUTLIER_PROPORTION * len(day)) < len(day) / 4:
                table.refuse(is_outlier, column, f"is over a year {problem}")
