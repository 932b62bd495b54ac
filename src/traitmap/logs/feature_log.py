"""Read a log whose states are described by feature columns, with no world behind them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from traitmap.errors import InputError
from traitmap.logs.behavior.trial_table import find_trial_columns, order_trials
from traitmap.logs.decision_log import DecisionLog
from traitmap.logs.exclusions import Mask, apply_exclusions
from traitmap.logs.feature_columns import (
    LAG_PREFIX,
    find_availability_columns,
    lag_column,
    select_feature_columns,
)
from traitmap.logs.labels import blank_timeouts, parse_actions
from traitmap.logs.ordering import Indices, Timeline, parse_timeline
from traitmap.tables import Source, Table, format_exclusions, normalize_name, read_table
from traitmap.tables.formats.header import MissingColumnsError

_REQUIRED_COLUMNS = ("person", "episode", "step", "action")


@dataclass(frozen=True, eq=False, kw_only=True)
class FeatureLog(DecisionLog):
    """Decisions in states that are described by features.

    Attributes:
        features: One row per decision, and one float32 or categorical column per feature.
        lagged_columns: The columns whose previous values are the features `previous_COLUMN`.
        ignored_columns: The columns that the default selection of features omitted.
    """

    features: pd.DataFrame
    lagged_columns: list[str]
    ignored_columns: list[str]


def read_feature_log(
    source: Source,
    *,
    features: Sequence[str] | Mapping[str, Sequence[str]] = (),
    lagged: Sequence[str] = (),
    actions: Sequence[str] | None = None,
    available_actions: Mapping[str, Sequence[str]] | None = None,
    open_ended: bool = False,
) -> FeatureLog:
    """Read the columns person, episode, step and action, and one column for each feature.

    A table with one row per trial may have the columns person, trial and choice instead. A row that
    lacks its action or a feature, or is in a terminal state, is excluded.

    Args:
        source: A table, or a directory or glob with one file per person.
        features: The state's columns: by default `state` if there is one, and else all the others
            that are mostly filled in and are not lagged. A mapping fixes all features, and gives
            the labels that each may hold, or none for a number.
        lagged: Columns that are known only after the action. Each becomes a feature of the person's
            next decision. Without `features`, columns named like outcomes are added, and in a table
            of trials all but the state's. A mapping's lagged column is blank if the log lacks it.
        actions: The valid action names.
        available_actions: The actions of each label in the column `state`; none if it is terminal.
        open_ended: Keep a person's last row even if it has no action. Its `action` is then -1.

    Returns:
        The decisions, sorted by person, episode and step.

    Raises:
        InputError: A column is missing, a cell is invalid, or the order of episodes is ambiguous.
    """
    labels = features if isinstance(features, Mapping) else {}
    current = [name for name in features if name not in {LAG_PREFIX + c for c in lagged}]
    required = current if labels else [*current, *lagged]
    table, index_columns, timeline = _read_layout(source, required, lagged)
    people, person, episode, step, order = timeline
    is_trial_table, ignored_columns = "step" not in index_columns, list[str]()
    if not labels:
        current, lagged, ignored_columns = select_feature_columns(
            table, index_columns, current, lagged, is_trial_table=is_trial_table
        )
    if not (current or lagged):
        raise InputError(
            f"{table.name} needs a column for the state, besides {', '.join(index_columns)}."
        )
    known_actions = actions or table.codes("action")[1]
    flags = {a: current[i] for a, i in find_availability_columns(current, known_actions).items()}
    states = pd.DataFrame(
        {
            name: table.flags(name).astype(np.float32)
            if name in flags.values()
            else _parse_feature(table, name, labels.get(name))
            for name in current
        },
        pd.RangeIndex(len(table)),
    )
    if available_actions and actions:
        action, is_terminal = _parse_available_actions(
            table, states["state"], actions, available_actions
        )
    else:
        (action, actions), is_terminal = table.codes("action", actions), np.zeros(len(table), bool)
    for action_index, name in flags.items():
        is_closed = (action == action_index) & (states[name] == 0).to_numpy()
        table.refuse(is_closed, name, "closes the action that this row takes. Correct the log.")
    lacks_action = action < 0
    if open_ended:
        lacks_action[order[np.diff(person[order], append=-1) != 0]] = False
    is_included, excluded_rows = apply_exclusions(
        table,
        {
            "without a state": states.isna().any(axis=1).to_numpy(),
            "in a terminal state": is_terminal,
            "without an action": lacks_action,
        },
    )
    if not is_included.any():
        raise InputError(
            f"{table.name} holds no step: every row lacks a state or an action, or is terminal."
        )
    rows = order[is_included[order]]
    states = states.iloc[rows].reset_index(drop=True)
    for column in lagged:
        if (name := LAG_PREFIX + column) in states:
            raise InputError(f"{table.name}: lagging {column} would replace {name}. Rename one.")
        states[name] = lag_column(
            _parse_feature(table, column, labels.get(name))[rows], person[rows]
        )
    return FeatureLog(
        people=people,
        person=person[rows],
        episode=episode[rows],
        step=step[rows],
        actions=list(actions),
        action=action[rows],
        table=table,
        row_index=rows,
        row_person=person,
        excluded_rows=excluded_rows,
        notes=format_exclusions(excluded_rows, table.encoding),
        features=states,
        lagged_columns=list(lagged),
        ignored_columns=ignored_columns,
    )


def _read_layout(
    source: Source, columns: Sequence[str], optional: Sequence[str]
) -> tuple[Table, list[str], Timeline]:
    """Return the table, its index and action columns, and its rows' order."""
    try:
        table = read_table(source, [*_REQUIRED_COLUMNS, *columns], optional, file_column="person")
    except MissingColumnsError as error:
        roles = find_trial_columns(error.columns, {})
        if roles is None or "choice" not in roles:
            raise
    else:
        return table, list(_REQUIRED_COLUMNS), parse_timeline(table)
    aliases = {"person": roles.get("person", "person"), "action": roles["choice"]}
    table = read_table(source, [*aliases.values(), *columns], file_column=aliases["person"])
    if table.holds_numbers(aliases["action"]):
        table = blank_timeouts(table, aliases["action"])
    table = table.alias_columns(aliases)
    person, people = table.parse_ids("person")
    episode, order = order_trials(table, person)
    timeline = Timeline(people, person, episode, np.zeros_like(episode), order)
    return table, [*aliases.values(), "trial"], timeline


def _parse_available_actions(
    table: Table,
    state: pd.Series,
    actions: Sequence[str],
    available_actions: Mapping[str, Sequence[str]],
) -> tuple[Indices, Mask]:
    """Return each row's action, and whether its state is terminal."""
    masks = build_action_masks(list(state.cat.categories), actions, available_actions)
    state_codes = state.cat.codes.to_numpy()
    is_terminal = (state_codes >= 0) & (masks.sum(axis=1) == 0)[state_codes]
    action = parse_actions(table, list(actions), is_terminal)
    is_unavailable = (state_codes >= 0) & (action >= 0) & ~masks[state_codes, action]
    table.refuse(is_unavailable, "action", "is not available in that row's state. Correct the log.")
    return action, is_terminal


def _parse_feature(
    table: Table, column: str, labels: Sequence[str] | None
) -> np.ndarray | pd.Categorical:
    if column not in table:  # Only a lagged column is optional.
        codes = np.full(len(table), -1)
        return pd.Categorical.from_codes(codes, pd.Index(labels)) if labels else codes * np.nan
    if labels or (labels is None and not table.holds_numbers(column)):
        return _parse_categories(table, column, labels)
    values = table.numbers(column)
    if labels is None and normalize_name(column) == "state" and not np.nansum(values % 1):
        return _parse_categories(table, column, None)  # Worlds often number their states.
    table.refuse(np.abs(values) > np.finfo(np.float32).max, column, "is too large. Rescale it.")
    return values.astype(np.float32)


def _parse_categories(table: Table, column: str, known: Sequence[str] | None) -> pd.Categorical:
    codes, labels = table.codes(column, known)
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=str))


def build_action_masks(
    states: Sequence[str], actions: Sequence[str], available_actions: Mapping[str, Sequence[str]]
) -> np.ndarray:
    """Return (states, actions) availability. A state absent from `available_actions` has all."""
    masks, names = np.ones((len(states), len(actions)), bool), pd.Index(actions)
    for index, state in enumerate(states):
        if state in available_actions:
            masks[index] = names.isin(available_actions[state])
    return masks
