"""State variables: their ranges, their values in each state, and the names of such states."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from traitmap.errors import InputError, format_unknown_name
from traitmap.worlds.expressions import Label, Node, list_names

# In a composite world, a variable has this value in the states of the components that lack it.
MISSING_VALUE = -(2**31)

_MAX_NAME_TABLE_SIZE = 20_000


@dataclass(frozen=True)
class VariableSpec:
    """The values that a variable can take.

    Attributes:
        low: The minimum.
        high: The maximum.
        labels: The names of the values 0, 1, ..., or () for an integer variable.
    """

    low: int
    high: int
    labels: tuple[str, ...] = ()

    def format_value(self, value: float) -> str:
        """Return `value` as it appears in a state's name, or "" for NaN."""
        if math.isnan(value):
            return ""
        return self.labels[int(value)] if self.labels else str(int(value))

    def encode_cell(self, cell: Any) -> float:
        """Return the value of a number, numeric text or label, or NaN if it is invalid."""
        text = str(cell).strip()
        if text in self.labels:
            return self.labels.index(text)
        if self.labels:
            folded = text.removesuffix(".0").casefold()
            matches = [i for i, label in enumerate(self.labels) if label.casefold() == folded]
            return matches[0] if len(matches) == 1 else math.nan
        try:
            value = float({"true": "1", "false": "0"}.get(text.lower(), text))
        except ValueError:
            return math.nan
        return value if self.low <= value <= self.high and value.is_integer() else math.nan


@dataclass(frozen=True, eq=False, repr=False)
class StateVariables:
    """The variables of a world. Its nonterminal states precede its terminal states.

    Attributes:
        specs: The range of each variable, by name.
        values: The values as (nonterminal states, variables). A label is stored as its index,
            and no value as `MISSING_VALUE`.
        state_count: The number of states, including the terminal ones, which have no values.
        final_outcomes: The sorted indices of the outcomes that enter a terminal state.
        final_values: The values after the update of each of these, as (outcomes, variables).
    """

    specs: Mapping[str, VariableSpec]
    values: NDArray[np.int32]
    state_count: int
    final_outcomes: NDArray[np.int32]
    final_values: NDArray[np.int32]

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the variables, in the order of the columns of `values`."""
        return tuple(self.specs)

    @cached_property
    def is_complete(self) -> bool:
        """Whether every variable has a value in every nonterminal state."""
        return bool(self.values.min(initial=0) != MISSING_VALUE)

    def get_column(self, name: str) -> NDArray[np.float64]:
        """Look up one variable in every state.

        Args:
            name: The variable.

        Returns:
            Its value in each state, or NaN where it has none, as in a terminal state.

        Raises:
            InputError: If there is no such variable.
        """
        column = np.full(self.state_count, np.nan)
        column[: len(self.values)] = decode_values(self.values[:, self._get_index(name)])
        return column

    def factorize_variable(self, name: str) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """List the values of one variable.

        Args:
            name: The variable.

        Returns:
            Its sorted distinct values, and each state's index into them, or -1 if it has none.

        Raises:
            InputError: If there is no such variable.
        """
        column = self.values[:, self._get_index(name)]
        states, codes = np.flatnonzero(column != MISSING_VALUE), np.full(self.state_count, -1)
        distinct, codes[states] = factorize_column(column[states])
        return distinct.astype(np.int32), codes.astype(np.int32)

    def encode_column(self, name: str, cells: ArrayLike) -> NDArray[np.float64]:
        """Convert a table's cells to values of a variable.

        Args:
            name: The variable.
            cells: Numbers, numeric text, or labels in any letter case.

        Returns:
            The values, with NaN for each invalid cell.

        Raises:
            InputError: If there is no such variable.
        """
        spec, array = self.specs[self.names[self._get_index(name)]], np.ravel(cells)
        array = array.astype(str) if array.dtype == object else array
        distinct, inverse = np.unique(array, return_inverse=True)
        return np.array([spec.encode_cell(cell) for cell in distinct.tolist()], float)[inverse]

    def find_states(self, columns: Mapping[str, ArrayLike]) -> NDArray[np.intp]:
        """Look up states by the values of their variables.

        Args:
            columns: The cells of every variable that the states have, as for `encode_column`.
                Others are ignored.

        Returns:
            The state index of each row, or -1 unless its cells are valid and identify one state.

        Raises:
            InputError: If a variable has no column.
        """
        missing = [name for name in self.specs if name not in columns]
        if missing and self.is_complete:
            raise InputError(f"A state needs every variable. Give {', '.join(missing)} as well.")
        encoded = [
            self.encode_column(name, columns[name]) if name in columns else [MISSING_VALUE]
            for name in self.specs
        ]
        rows = np.column_stack(np.broadcast_arrays(*encoded))
        keys = _view_rows_as_keys(np.nan_to_num(rows))
        sorted_keys, states = self._sorted_keys
        positions = np.searchsorted(sorted_keys, keys).clip(max=len(states) - 1)
        is_found = (sorted_keys[positions] == keys) & ~np.isnan(rows).any(axis=1)
        return np.where(is_found, states[positions], -1)

    def find_state(self, state: Any) -> int:
        """Look up one state.

        Args:
            state: Values by variable, or text such as "pain=0, week=3" in any order.

        Returns:
            The state's index, or -1 if `state` denotes no reachable state.
        """
        if not isinstance(state, Mapping):
            pairs = [part.partition("=") for part in str(state).split(",")]
            state = {name.strip(): value for name, _, value in pairs}
            if len(state) < len(pairs):
                return -1
        is_partial = self.is_complete and len(state) < len(self.specs)
        if is_partial or not state.keys() <= self.specs.keys():
            return -1
        return int(self.find_states(state)[0])

    @cached_property
    def _sorted_keys(self) -> tuple[np.ndarray, NDArray[np.intp]]:
        """The sorted distinct rows, and the state of each, or -1 if several states have it."""
        keys = _view_rows_as_keys(self.values)
        distinct, states, counts = np.unique(keys, return_index=True, return_counts=True)
        return distinct, np.where(counts == 1, states, -1)

    def _get_index(self, name: str) -> int:
        if name not in self.specs:
            raise InputError(format_unknown_name("variable", name, self.specs))
        return self.names.index(name)


def decode_values(values: np.ndarray) -> NDArray[np.float64]:
    """Return stored `values` as floats, with NaN for `MISSING_VALUE`."""
    return np.where(values == MISSING_VALUE, np.nan, values)


def format_state_names(specs: Mapping[str, VariableSpec], values: np.ndarray) -> list[str]:
    """Return a name such as "week=3,pain=0" for each row of `values`."""
    # Adjacent variables share one table of texts, so that a state needs few concatenations.
    groups: list[tuple[np.ndarray, np.ndarray]] = []
    for index, (name, spec) in enumerate(specs.items()):
        distinct, codes = factorize_column(values[:, index])
        prefix = f"{',' * (index > 0)}{name}="
        texts = np.array(spec.labels, object)[distinct] if spec.labels else distinct.astype(str)
        table = np.add(prefix, texts.astype(object))
        if groups and len(groups[-1][0]) * len(table) <= min(_MAX_NAME_TABLE_SIZE, len(values)):
            previous_table, previous_codes = groups.pop()
            codes = previous_codes * len(table) + codes
            table = np.add.outer(previous_table, table).ravel()
        groups.append((table, codes))
    names = groups[0][0][groups[0][1]]
    for table, codes in groups[1:]:
        names += table[codes]
    return names.tolist()


def factorize_column(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct integers of `column`, and each element's index among them."""
    low = int(column.min())
    if int(column.max()) - low > 4 * len(column):
        return np.unique(column, return_inverse=True)
    offsets = np.subtract(column, low, dtype=np.intp)
    is_present = np.bincount(offsets) > 0
    return np.flatnonzero(is_present) + low, (np.cumsum(is_present) - 1)[offsets]


def resolve_labels(
    node: Node, specs: Mapping[str, VariableSpec], labels: tuple[str, ...] = ()
) -> Node:
    """Replace the labels in `node` by their indices.

    Args:
        node: A syntax tree.
        specs: The variables.
        labels: The labels that `node` must evaluate to, or () if it must be a number.

    Returns:
        The tree without labels. A variable's label that is not in `labels` evaluates to -1.

    Raises:
        InputError: If a label is unknown, or labels and numbers are mixed.
    """
    if isinstance(node, tuple) and node[0] == "if":
        branches = (resolve_labels(branch, specs, labels) for branch in node[2:])
        return ("if", resolve_labels(node[1], specs), *branches)
    node_labels = _list_labels(node, specs)
    if labels:
        if isinstance(node, Label):
            if node.text not in labels:
                raise InputError(format_unknown_name("value", node.text, labels))
            return float(labels.index(node.text))
        if not node_labels:
            raise InputError(f"Expected one of the names {', '.join(map(repr, labels))}, quoted.")
        if node_labels == labels[: len(node_labels)]:
            return node
        converted: Node = -1.0
        for index, label in enumerate(node_labels):
            if label in labels:
                has_label = ("==", node, float(index))
                converted = ("if", has_label, float(labels.index(label)), converted)
        return converted
    if node_labels or isinstance(node, Label):
        name = repr(node.text) if isinstance(node, Label) else node
        raise InputError(f"{name} is not a number. Use == or != on a variable with named values.")
    if not isinstance(node, tuple):
        return node
    if node[0] in ("==", "!="):
        labels = tuple(dict.fromkeys(x for side in node[1:] for x in _list_labels(side, specs)))
    return (node[0], *(resolve_labels(operand, specs, labels) for operand in node[1:]))


def validate_names(node: Node, valid_names: list[str], kind: str) -> None:
    """Raise InputError if `node` reads a name that is not in `valid_names`."""
    if unknown_names := sorted(list_names(node).difference(valid_names)):
        raise InputError(*(format_unknown_name(kind, n, valid_names) for n in unknown_names))


def _list_labels(node: Node, specs: Mapping[str, VariableSpec]) -> tuple[str, ...]:
    """Return the labels of the variables whose value `node` can have."""
    if isinstance(node, tuple) and node[0] == "if":
        return _list_labels(node[2], specs) + _list_labels(node[3], specs)
    return specs[node].labels if isinstance(node, str) and node in specs else ()


def _view_rows_as_keys(rows: np.ndarray) -> np.ndarray:
    """Return one sortable byte string for each row of integers."""
    return np.ascontiguousarray(rows, np.int32).view(f"S{4 * rows.shape[1]}").ravel()
