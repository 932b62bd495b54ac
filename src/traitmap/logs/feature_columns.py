"""Decide which columns of a feature log describe the state, and which follow the action."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from traitmap.errors import InputError
from traitmap.tables import Table, normalize_name

LAG_PREFIX = "previous_"
AVAILABILITY_PREFIX = "available_"
BLANK_LABEL = "(blank)"  # A lagged label that is missing, as before a person's first decision.
_MAX_LAGGED_LABEL_COUNT = 64
_MIN_FILLED_PROPORTION = 0.5
# A column with one of these words in its name is known only after the action.
_OUTCOME_WORDS = re.compile(
    r"reward(s|ed)?|outcomes?|next|gains?|loss(es)?|payoff|payout|feedback|(in)?correct|accuracy"
    r"|success|result|wins?|won|points|earned|earnings|rt|reaction|response|chosen|done"
)
_EARLIER_WORDS = {"previous", "prev", "last", "lag", "lagged", "past", "yesterday"}


class FeatureColumns(NamedTuple):
    """The optional columns of a log, by their use."""

    current: list[str]
    lagged: list[str]
    ignored: list[str]


def select_feature_columns(
    table: Table,
    index_columns: Sequence[str],
    features: Sequence[str],
    lagged: Sequence[str],
    *,
    is_trial_table: bool,
) -> FeatureColumns:
    """Complete the columns that the caller named, as `read_feature_log` describes."""
    named = {normalize_name(name) for name in (*index_columns, *features, *lagged)}
    if len(named) < len({*map(normalize_name, index_columns)}) + len(features) + len(lagged):
        raise InputError(
            f"{table.name}: name each column once in `features` and `lagged`, and none of "
            f"{', '.join(index_columns)}."
        )
    columns = FeatureColumns(list(features), list(lagged), [])
    if features and not is_trial_table:
        return columns
    for name in table.columns:
        if normalize_name(name) in named:
            continue
        is_state = normalize_name(name) == "state"
        if (is_state or name.lower().startswith(AVAILABILITY_PREFIX)) and not features:
            columns.current.append("state" if is_state else name)
        elif is_trial_table or _is_outcome(name):
            (columns.lagged if _can_lag(table, name) else columns.ignored).append(name)
        elif "state" not in table and (table.text(name) != "").mean() > _MIN_FILLED_PROPORTION:
            columns.current.append(name)
        else:
            columns.ignored.append(name)
    return columns


def lag_column(
    values: np.ndarray | pd.Categorical, person: np.ndarray
) -> np.ndarray | pd.Categorical:
    """Return each decision's predecessor within `person`. Missing is 0, or `BLANK_LABEL`."""
    previous = pd.Series(values).groupby(person).shift()
    if not isinstance(values, pd.Categorical):
        return previous.fillna(0).to_numpy(np.float32)
    labels = list(dict.fromkeys([*values.categories, BLANK_LABEL]))
    return pd.Categorical(previous.cat.set_categories(labels).fillna(BLANK_LABEL))


def find_availability_columns(columns: Sequence[str], actions: Sequence[str]) -> Mapping[int, int]:
    """Return the index in `columns` of `available_ACTION`, by the index of each such action."""
    indices = {normalize_name(name): index for index, name in enumerate(columns)}
    keys = [normalize_name(AVAILABILITY_PREFIX + action) for action in actions]
    return {action: indices[key] for action, key in enumerate(keys) if key in indices}


def _is_outcome(column: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower())
    return any(map(_OUTCOME_WORDS.fullmatch, words)) and _EARLIER_WORDS.isdisjoint(words)


def _can_lag(table: Table, column: str) -> bool:
    """Return whether a column holds numbers or a few labels, unlike timestamps and comments."""
    if not (table.text(column) != "").any():
        return False
    return table.holds_numbers(column) or len(table.codes(column)[1]) <= _MAX_LAGGED_LABEL_COUNT
