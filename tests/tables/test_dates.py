from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from traitmap.errors import InputError
from traitmap.tables import read_table


def parse_times(cells):
    return read_table(pd.DataFrame({"time": cells}), ["time"]).times("time")


@pytest.mark.parametrize(
    "date_format",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y/%m/%d %H:%M",
        "%a %d/%m/%Y %H:%M",
        "%H:%M %d/%m/%Y",
        "%H:%M %d-%m-%Y",
        "%m/%d/%Y %I:%M %p",
        "%m/%d/%y %H:%M",
        "%d/%m/%y %H:%M",
        "%d.%m.%y, %H:%M",
        "%d-%b-%Y %H:%M",
        "%d-%b-%y %H:%M",
        "%d%b%Y %H:%M:%S",
        "%A, %B %d, %Y at %I:%M%p",
        "%a %b %d %H:%M:%S %Y",
        "%a, %d %b %Y %H:%M:%S %z",
        "%a %b %d %Y %H:%M:%S GMT%z (Some Standard Time)",
        "%Y-%m-%d %H:%M UTC%z",
        "%Y-%m-%dT%H:%M:%S%z",
        "%Y%m%dT%H%M%S",
    ],
)
def test_formatted_times_round_trip(date_format):
    rng = np.random.default_rng(0)
    start = datetime(2024, 1, 1, tzinfo=UTC)
    times = [start + timedelta(minutes=int(minute)) for minute in rng.integers(500_000, size=40)]
    offsets = rng.choice([-420, 0, 330], 40) if "%z" in date_format else np.zeros(40)
    cells = [
        time.astimezone(timezone(timedelta(minutes=int(offset)))).strftime(date_format)
        for time, offset in zip(times, offsets, strict=True)
    ]
    expected = [time.timestamp() / 86400 for time in times]
    np.testing.assert_allclose(parse_times(cells), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "cells",
    [
        ["09:00 05/02/2024", "09:00 12/02/2024", "09:00 19/02/2024"],
        ["Mon 05/02/2024", "Mon 12/02/2024"],
        ["February 5th, 2024", "12 Feb 2024"],
        ["2024年2月5日", "2024年2月12日"],
    ],
)
def test_one_order_holds_for_the_column(cells):
    assert set(np.diff(parse_times(cells))) == {7}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["24-02-05", "24-02-19"], "row 1.*day or the year"),
        (["24/02/05", "24/02/19"], "day or the year"),
        (["13/02/2024", "02/13/2024"], "row 2.*unlike the other dates"),
        (["2024-01-31", "31/02/2024"], "row 2.*not a date"),
        (["Tue 19/02/2024"], "not a date"),
        (["5 March", "6 March"], "not a date"),
        (["5 Mar 2024 10:00 CST"], "not a date"),
        (["2024-03-05 10:00+02:00", "2024-03-05 11:00"], "row 2.*no UTC offset"),
        (["2024-05-02", "2024-12-02", "19/02/2024"], "row 3.*swapped"),
    ],
)
def test_undetermined_dates_are_rejected(cells, message):
    with pytest.raises(InputError, match=message):
        parse_times(cells)


def test_dates_beyond_the_range_of_nanoseconds():
    cells = ["0001-01-01", "2024-01-31", "9999-12-31"]
    expected = np.array(cells, "datetime64[D]").astype(float)
    for column in (cells, np.array(cells, "datetime64[s]")):
        np.testing.assert_array_equal(parse_times(column), expected)


DURATIONS = [timedelta(hours=6), timedelta(hours=36), None]


@pytest.mark.parametrize(
    "cells", [DURATIONS, ["6:00", "36:00:00", "None"], ["6:00:00", "1 day, 12:00:00", ""]]
)
def test_durations_are_in_days(cells):
    table = read_table(pd.DataFrame({"time": cells, "score": 1}), ["time"])
    np.testing.assert_array_equal(table.times("time"), [0.25, 1.5, np.nan])
    np.testing.assert_array_equal(table.numbers("time"), [0.25, 1.5, np.nan])


def test_a_long_column_of_distinct_times_keeps_its_rows(tmp_path):
    seconds = np.arange(120_000)
    texts = np.char.add(seconds.astype("M8[s]").astype(str), "Z").tolist()
    texts[5], texts[-1] = "", " 1970-01-01T02:00:00+01:00 "
    (path := tmp_path / "times.csv").write_text("id,time\n" + "".join(f"1,{t}\n" for t in texts))
    expected = np.where(seconds == 5, np.nan, np.append(seconds[:-1], 3600))
    np.testing.assert_allclose(read_table(path, ["time"]).times("time") * 86400, expected)
