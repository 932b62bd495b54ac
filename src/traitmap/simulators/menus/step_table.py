"""The steps of a search in the main menu, as numbers that an assistant may read."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from traitmap.compiling import compile_kernel
from traitmap.simulators.menus.foraging import ITEM_COUNT, QUIT

NO_HIGHLIGHT = ITEM_COUNT
STEP_COLUMNS = (
    *("gaze", "move", "highlight", "submenu_step_count"),
    *(
        f"{name}_{i + 1}"
        for name in ("observed", "opened", "promotions")
        for i in range(ITEM_COUNT)
    ),
    *(f"{half}_topic_{i + 1}" for i in range(ITEM_COUNT) for half in ("first", "second")),
)
_SUBMENU_STEP_COUNT = STEP_COLUMNS.index("submenu_step_count")
_OBSERVED, _OPENED, _PROMOTIONS, _TOPICS = (4 + block * ITEM_COUNT for block in range(4))
_COLUMN_COUNT = len(STEP_COLUMNS)


class StepTable(NamedTuple):
    """Views of an array or a tensor whose last axis holds `STEP_COLUMNS`."""

    gaze: Any
    move: Any  # The user's action. A move to the entry under the gaze opens it.
    highlight: Any  # The entry that was highlighted just before it, or `NO_HIGHLIGHT`.
    submenu_step_count: Any  # The steps in the sub-menu that it opened, or 0.
    observed: Any  # By entry.
    opened: Any  # By entry.
    promotions: Any  # By entry: its highlights since the user last left it.
    topics: Any

    @classmethod
    def from_array(cls, rows: Any) -> StepTable:
        scalars = [rows[..., column] for column in range(_OBSERVED)]
        blocks = [rows[..., i : i + ITEM_COUNT] for i in (_OBSERVED, _OPENED, _PROMOTIONS)]
        return cls._make([*scalars, *blocks, rows[..., _TOPICS:]])


@compile_kernel(nogil=True)
def build_step_rows(
    states: np.ndarray, moves: np.ndarray, highlights: np.ndarray, topics: np.ndarray
) -> np.ndarray:
    """Return a row of `STEP_COLUMNS` for each step in the main menu, by replaying all steps."""
    rows, row = np.empty((len(moves), _COLUMN_COUNT), np.int64), np.zeros(_COLUMN_COUNT, np.int64)
    row_count, is_in_submenu = 0, False
    for index in range(len(topics)):
        row[_TOPICS + index] = topics[index]
    for step, move in enumerate(moves):
        if is_in_submenu:
            rows[row_count - 1, _SUBMENU_STEP_COUNT] += 1
            if move == QUIT:
                row[_OPENED + row[0]], row[_PROMOTIONS + row[0]], is_in_submenu = 1, 0, False
            continue
        row[0], row[1], row[2] = int(states[step, -1]), move, highlights[step]
        for entry in range(ITEM_COUNT):
            row[_OBSERVED + entry] = states[step, 2 * entry] > 0
            row[_PROMOTIONS + entry] += highlights[step] == entry
        for column in range(_COLUMN_COUNT):
            rows[row_count, column] = row[column]
        row_count, is_in_submenu = row_count + 1, move == row[0]
    return rows[:row_count]
