"""Parse a column of visit times: numbers, labels such as `week 2`, durations or dates."""

import re
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.tables import Table, is_missing

_COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_MIN_COMPACT_DATE = 19_000_000
_LABEL_PREFIX = re.compile(r"^[^\W\d]+[ .-]?(?=\d{1,3}$)")
_BASELINE = re.compile(r"^(?:baseline|enroll?ment|screening)(?:_arm_\d+)?$", re.IGNORECASE)
_REDCAP_ARM = re.compile(r"_arm_\d+$")


def parse_visit_times(table: Table, column: str) -> tuple[NDArray[np.float64], bool]:
    """Return each row's time, and whether times are in days. `baseline` sorts first."""
    try:
        return _parse_times(table, column)
    except InputError as error:
        codes, labels = table.codes(column)
        is_baseline = np.array([*(bool(_BASELINE.fullmatch(text)) for text in labels), False])[
            codes
        ]
        table = table.map_column(column, lambda text: _BASELINE.sub("", _REDCAP_ARM.sub("", text)))
        with suppress(InputError):
            times, is_in_days = _parse_times(table, column)
            distinct = np.unique(times[~np.isnan(times)])
            if len(distinct) > 1 and not is_in_days:
                times = np.where(is_baseline, 2 * distinct[0] - distinct[1], times)
            return times, is_in_days
        raise InputError(
            f"{error} If visits have names, list them in order under `times`."
        ) from error


def _parse_times(table: Table, column: str) -> tuple[NDArray[np.float64], bool]:
    """Parse numbers, dates and durations. 20240131 is a date, and `week 2` is a number."""
    if table.holds_numbers(column):
        times = table.numbers(column)
        if not np.fmin.reduce(times) > _MIN_COMPACT_DATE:
            return times, False
    texts = [text for text in set(table.text(column)) if not is_missing(text)]
    if all(map(_COMPACT_DATE.fullmatch, texts)):
        table = table.map_column(column, partial(_COMPACT_DATE.sub, r"\1-\2-\3"))
    elif len({text.lower().rstrip("0123456789") for text in texts}) == 1:
        table = table.map_column(column, partial(_LABEL_PREFIX.sub, ""))
    return table.times(column), not table.holds_numbers(column)
