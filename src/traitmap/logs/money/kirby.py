"""The offers of the 27-item Monetary Choice Questionnaire (Kirby, Petry and Bickel, 1999)."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.tables import Table

OFFERS = pd.DataFrame(
    [
        *[(54, 55, 117), (55, 75, 61), (19, 25, 53), (31, 85, 7), (14, 25, 19), (47, 50, 160)],
        *[(15, 35, 13), (25, 60, 14), (78, 80, 162), (40, 55, 62), (11, 30, 7), (67, 75, 119)],
        *[(34, 35, 186), (27, 50, 21), (69, 85, 91), (49, 60, 89), (80, 85, 157), (24, 35, 29)],
        *[(33, 80, 14), (28, 30, 179), (34, 50, 30), (25, 30, 80), (41, 75, 20), (54, 60, 111)],
        *[(54, 80, 30), (22, 25, 136), (20, 55, 7)],
    ],
    index=range(1, 28),
    columns=["amount_sooner", "amount_later", "delay_later"],
    dtype=float,
).assign(delay_sooner=0.0)[["delay_sooner", "delay_later", "amount_sooner", "amount_later"]]
"""Each item's offer, by its number. Delays are in days."""

_NUMBERED_NAME = re.compile(r"(.*?)0*(\d{1,3})", re.ASCII)
_SHORT_FORM_ITEM_COUNT = 21
_MIN_REVERSED_Z_SCORE = 3


def find_item_columns(columns: Sequence[str]) -> list[str]:
    """Return the columns such as `mcq1` to `mcq27` in order, or none if there is no such set."""
    by_prefix: dict[str, dict[int, str]] = {}
    for match in filter(None, map(_NUMBERED_NAME.fullmatch, columns)):
        by_prefix.setdefault(match[1].casefold(), {})[int(match[2])] = match[0]
    sets = [names for names in by_prefix.values() if sorted(names) == list(OFFERS.index)]
    if len(sets) > 1:
        raise InputError(
            f"Both {sets[0][1]!r} and {sets[1][1]!r} begin a set of 27 numbered columns. Keep only "
            "the answers to the questionnaire."
        )
    return [sets[0][item] for item in OFFERS.index] if sets else []


def parse_items(table: Table, column: str) -> NDArray[np.intp]:
    """Return each row's item number, from a cell such as `7` or `mcq07`, or 0 if it is blank."""
    codes, labels = table.codes(column)
    matches = map(_NUMBERED_NAME.fullmatch, labels)
    item = np.array([*(int(match[2]) if match else 0 for match in matches), 0])[codes]
    problem = "is no item of Kirby's questionnaire, which are numbered from 1 to 27."
    table.refuse((codes >= 0) & ((item < 1) | (item > len(OFFERS))), column, problem)
    if item.max() <= _SHORT_FORM_ITEM_COUNT:
        raise InputError(
            f"{table.name}: the column {column!r} stops at item {item.max()}, so this may not be "
            "the 27-item questionnaire. Give the columns amount_sooner, amount_later and "
            "delay_later."
        )
    return item


def validate_direction(name: str, item: NDArray[np.intp], action: np.ndarray, coding: str) -> None:
    """Reject answers in which people wait less often as waiting pays more."""
    rate = (OFFERS["amount_later"] / OFFERS["amount_sooner"] - 1) / OFFERS["delay_later"]
    answers = pd.DataFrame({"rank": rate.rank().reindex(item).to_numpy(), "later": action}).dropna()
    if answers.corr().iloc[0, 1] * np.sqrt(len(answers)) < -_MIN_REVERSED_Z_SCORE:
        raise InputError(
            f"{name}: the answers look reversed, since people wait less where waiting pays more. "
            f"{coding} here. Swap the codes, or for a column of answers use "
            '`columns={"chose_sooner": NAME}`.'
        )
