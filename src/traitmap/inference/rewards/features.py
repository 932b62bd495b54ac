"""The parameterization of an unknown reward as a weighted sum of features.

A feature belongs to a state-action pair or to arrival in a state, so worlds that differ only in
their transitions share their features. A terminal state's features are rewarded on arrival.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, sparse

from traitmap.errors import InputError, format_unknown_name
from traitmap.parameters import validate_array
from traitmap.tables import (
    Source,
    Table,
    format_exclusions,
    normalize_name,
    read_table,
    serialize_exclusions,
)
from traitmap.worlds.world import Floats, World

# A key of REWARD_FORMS, a table of features, or each feature's array by name.
RewardForm = str | Source | Mapping[str, ArrayLike]

REWARD_FORMS = {
    "state-action": "one for each action in each state",
    "state": "one for each state",
    "arrival": "one for arriving in each state",
}


@dataclass(frozen=True, eq=False)
class Features:
    """Features as (state-actions, features) and (states, features), each divided by its `unit`."""

    kind: str
    labels: pd.Index
    state_action_features: sparse.csr_array
    arrival_features: sparse.csr_array
    unit: Any = 1.0
    table_report: Mapping[str, Any] = field(default_factory=dict)
    """For a table of features, its `excluded_rows`, `ignored_columns` and any `encoding`."""

    def __len__(self) -> int:
        return len(self.labels)

    def compute_outcome_features(self, world: World) -> sparse.csr_array:
        """Return the features of each outcome of `world`."""
        return (
            self.state_action_features[world.outcome_state_actions]
            + self.arrival_features[world.next_state]
        )

    def compute_state_action_features(self, world: World) -> sparse.csr_array:
        """Return each state-action's features, averaged over its believed outcomes in `world`."""
        if not self.arrival_features.nnz:
            return self.state_action_features
        return self.state_action_features + world.build_transition_matrix() @ self.arrival_features

    def count_observations(self, world: World, action_counts: Floats) -> Floats:
        """Return how often each feature is expected to be nonzero, given `action_counts`."""
        arrivals = action_counts @ world.build_transition_matrix()
        return action_counts @ (self.state_action_features != 0) + arrivals @ (
            self.arrival_features != 0
        )

    def format_description(self) -> str:
        """Return a phrase that names the unknowns."""
        if self.kind in REWARD_FORMS:
            return f"{len(self):,} unknown rewards, {REWARD_FORMS[self.kind]}"
        return f"the unknown weights of {len(self):,} features"

    def format_table_report(self) -> list[str]:
        """Return a summary's lines on the parts of the feature table that were not used."""
        report = self.table_report
        lines = format_exclusions(report.get("excluded_rows", {}), report.get("encoding"))
        if columns := report.get("ignored_columns"):
            lines.append(f"Ignored the columns {', '.join(columns)}, which do not hold numbers.")
        return [f"Feature table: {line}" for line in lines]

    def tabulate_basis(self, basis: Floats) -> pd.DataFrame:
        """Return `basis` in the user's units, with a pivot row of its own for each column."""
        basis = (basis.T / self.unit).T
        if basis.size:
            pivots = np.sort(linalg.qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]])
            basis = np.linalg.solve(basis[pivots].T, basis.T).T.round(10) + 0.0
        return pd.DataFrame(basis, self.labels, [f"change {n + 1}" for n in range(basis.shape[1])])


def format_label(label: Hashable) -> str:
    """Return an unknown's name for a sentence or a figure."""
    return f"{label[1]} in {label[0]}" if isinstance(label, tuple) else str(label)


def build_features(world: World, form: RewardForm) -> Features:
    """Return the features that `form` describes in `world`.

    Raises:
        InputError: If `form` is an unknown name, or an invalid table or array.
    """
    if isinstance(form, Mapping):
        return _build_named_features(
            {str(name): _broadcast_feature(world, name, form[name]) for name in form}, world
        )
    if _is_table(form):
        return _read_feature_table([world], [None], form)[0]
    assert isinstance(form, str)
    if form not in REWARD_FORMS:
        message = format_unknown_name("form of reward", form, REWARD_FORMS)
        raise InputError(f"{message} Or give a table of features.")
    state_action_count, state_count = len(world.state_indices), len(world.states)
    if form == "state-action":
        levels, codes = [world.states, world.actions], [world.state_indices, world.action_indices]
        pairs = pd.MultiIndex(levels, codes, names=["state", "action"], verify_integrity=False)
        return Features(
            form,
            pairs,
            _build_indicators(np.arange(state_action_count), state_action_count),
            sparse.csr_array((state_count, state_action_count)),
        )
    rewarded_states = np.arange(state_count) if form == "state" else np.unique(world.next_state)
    labels = pd.Index([world.states[state] for state in rewarded_states], name="state")
    indicators = _build_indicators(rewarded_states, state_count)
    if form == "arrival":
        return Features(
            form, labels, sparse.csr_array((state_action_count, len(rewarded_states))), indicators
        )
    terminal_indicators = sparse.diags_array(world.terminal.astype(float), format="csr")
    return Features(form, labels, indicators[world.state_indices], terminal_indicators)


def build_shared_features(
    worlds: Sequence[World], names: Sequence[str | None], form: RewardForm
) -> list[Features]:
    """Return each world's features, with one column for each label that any of them has.

    Args:
        worlds: The worlds that share a reward.
        names: The name by which a table's column `world` selects each, or None.
        form: What is unknown.

    Raises:
        InputError: If `form` is an unknown name, or an invalid table or array.
    """
    if _is_table(form):
        parts = _read_feature_table(worlds, names, form)
    else:
        parts = [build_features(world, form) for world in worlds]
    if len(parts) == 1:
        return parts
    labels = parts[0].labels.append([part.labels for part in parts[1:]]).unique()
    columns = [labels.get_indexer(part.labels) for part in parts]
    unit = np.zeros(len(labels))
    for part, indices in zip(parts, columns, strict=True):
        totals = abs(part.state_action_features).sum(0) + abs(part.arrival_features).sum(0)
        np.maximum.at(unit, indices, part.unit * (totals > 0))
    unit[unit == 0] = 1
    aligned = []
    for part, indices in zip(parts, columns, strict=True):
        entries = part.unit / unit[indices], (np.arange(len(part)), indices)
        selection = sparse.csr_array(entries, shape=(len(part), len(labels)))
        matrices = part.state_action_features @ selection, part.arrival_features @ selection
        aligned.append(Features(part.kind, labels, *matrices, unit, part.table_report))
    return aligned


def _is_table(form: RewardForm) -> bool:
    return "." in form if isinstance(form, str) else not isinstance(form, Mapping)


def _build_indicators(rows: NDArray[np.integer], row_count: int) -> sparse.csr_array:
    """Return a matrix with one indicator column for each of `rows`."""
    entries = np.ones(len(rows)), (rows, np.arange(len(rows)))
    return sparse.csr_array(entries, shape=(row_count, len(rows)))


def _build_named_features(tables: Mapping[str, Floats], world: World) -> Features:
    """Return the features in `tables`, each of shape (states, actions)."""
    if not tables:
        raise InputError("There are no features. Give at least one, as a column of numbers.")
    columns, units = [], []
    for table in tables.values():
        state_action_values, terminal_values = (
            table[world.state_indices, world.action_indices],
            table[:, 0] * world.terminal,
        )
        # Each feature is scaled to a range of 1, so that the prior does not depend on its unit.
        units.append(
            max(np.ptp(state_action_values), abs(terminal_values).max())
            or abs(state_action_values[0])
            or 1.0
        )
        columns.append(
            sparse.csc_array(np.append(state_action_values, terminal_values)[:, None] / units[-1])
        )
    stacked, state_action_count = sparse.hstack(columns, format="csr"), len(world.state_indices)
    labels = pd.Index(list(tables), name="feature")
    return Features(
        "features",
        labels,
        stacked[:state_action_count],
        stacked[state_action_count:],
        np.array(units),
    )


def _broadcast_feature(world: World, name: str, values: Any) -> Floats:
    array = validate_array(f"Feature {name!r}", values)
    shape = len(world.states), len(world.actions)
    if array.shape not in (shape, shape[:1]):
        raise InputError(f"Feature {name!r} has shape {array.shape}. Give {shape[:1]} or {shape}.")
    return np.broadcast_to(array.reshape(shape[0], -1), shape)


def _read_feature_table(
    worlds: Sequence[World], names: Sequence[str | None], source: Any
) -> list[Features]:
    """Read a table of features. A blank action or world stands for all of them, and rows add up."""
    world_names = [name for name in dict.fromkeys(names) if name is not None]
    categories = {
        "state": list(dict.fromkeys(state for world in worlds for state in world.states)),
        "action": list(dict.fromkeys(action for world in worlds for action in world.actions)),
    } | ({"world": world_names} if world_names else {})
    table = read_table(source, ["state"], list(categories)[1:])
    keys = {
        column: table.codes(column, labels)[0] if column in table else np.full(len(table), -1)
        for column, labels in categories.items()
    }
    table.refuse(keys["state"] < 0, "state", "names no state. Fill it in.")
    repeated = pd.DataFrame(keys).duplicated().to_numpy()
    table.refuse(repeated, "state", "repeats the state and action of an earlier row. Keep one.")
    columns, ignored_columns = _read_feature_columns(table, list(categories))
    parts, is_used, has_action = [], np.zeros(len(table), bool), keys["action"] >= 0
    for world, name in zip(worlds, names, strict=True):
        state = pd.Index(world.states).get_indexer(categories["state"])[keys["state"]]
        action = pd.Index(world.actions).get_indexer(categories["action"])[keys["action"]]
        applies = state >= 0
        if name is not None:
            applies &= np.isin(keys["world"], [-1, world_names.index(name)])
        in_terminal_state = applies & world.terminal[state] & has_action
        table.refuse(in_terminal_state, "action", "is taken in a terminal state. Leave it blank.")
        # The last column holds the rows without an action.
        available = np.zeros((len(world.states), len(world.actions) + 1), bool)
        available[world.state_indices, world.action_indices] = True
        applies &= available[state, action] | ~has_action
        is_used |= applies
        cells, tables = (state[applies], np.where(has_action, action, -1)[applies]), {}
        for feature, column in columns.items():
            values = np.zeros(available.shape)
            np.add.at(values, cells, column[applies])
            tables[feature] = values[:, :-1] + values[:, -1:]
        parts.append(_build_named_features(tables, world))
    reason = "with an unavailable " + ("action" if len(worlds) == 1 else "state or action")
    report = serialize_exclusions(table.left_out | {reason: table.rows[~is_used]}, table.encoding)
    report["ignored_columns"] = ignored_columns
    return [replace(part, table_report=report) for part in parts]


def _read_feature_columns(
    table: Table, key_columns: Sequence[str]
) -> tuple[dict[str, Floats], list[str]]:
    """Return the numeric columns with 0 for a blank, and the names of the other columns."""
    columns, ignored_columns = {}, []
    for name in table.columns:
        if normalize_name(name) in key_columns:
            continue
        if not table.holds_numbers(name) or (table.text(name) == "").all():
            ignored_columns.append(name)
            continue
        column = table.numbers(name)
        if (missing := np.isnan(column)).any():
            missing &= table.text(name) != ""
            table.refuse(missing, name, "marks an unknown value. Give a number, or a blank for 0.")
        columns[name] = np.nan_to_num(column)
    return columns, ignored_columns
