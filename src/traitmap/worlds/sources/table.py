"""Build a world from a table with one row per outcome."""

import contextlib
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any, Unpack

import numpy as np

from traitmap.errors import InputError
from traitmap.tables import Source, Table, format_exclusions, normalize_label, read_table
from traitmap.worlds.assembly import WorldDetails, append_notes
from traitmap.worlds.data import Outcome
from traitmap.worlds.formatting import format_names
from traitmap.worlds.formulas import EXPRESSION_TRAITS, Expression, Formula
from traitmap.worlds.sources.misspellings import (
    find_misspelled_sources,
    find_misspelled_terminals,
    find_orphans,
    find_reachable,
    find_similar_names,
)
from traitmap.worlds.sources.table_expressions import (
    OPTIONAL_COLUMNS,
    REQUIRED_COLUMNS,
    read_expressions,
    validate_column_names,
)
from traitmap.worlds.sources.transitions import Transition, world_from_transitions
from traitmap.worlds.world import World

_MAX_ACTION_NOTES = 3


def world_from_table(
    source: Source, *, start: Any = None, terminal: Any = None, **details: Unpack[WorldDetails]
) -> World:
    """Build a world from the columns state, action, next_state, probability and reward.

    An action's intended outcome is its first row, or the one marked in a column `intended`. A name
    in an expression that is not a trait is a parameter, which must be set. An optional column
    `true_probability` gives what really happens, where that differs from the belief.

    Args:
        source: A table file or a DataFrame, with one row per outcome.
        start: A state, or probabilities by state. By default the weights in a column `start`, or
            else the first row's state.
        terminal: The terminal states. By default those with a row that holds only a state, or
            else every state without rows.
        details: `name`, `parameters`, `traits`, `horizon` and the rest of `WorldDetails`.

    Returns:
        The world.

    Raises:
        InputError: If a cell is invalid or ambiguous, or a state or column seems misnamed.
    """
    table = read_table(source, REQUIRED_COLUMNS, OPTIONAL_COLUMNS)
    notes = [f"{table.name}: {line}" for line in format_exclusions(table.left_out, table.encoding)]
    notes += validate_column_names(table)
    is_terminal_row = (table.text("action") == "") & (table.text("next_state") == "")
    terminal_rows = table.take(np.flatnonzero(is_terminal_row))
    table = table.take(np.flatnonzero(~is_terminal_row))
    if not len(table):
        raise InputError(f"{table.name} has no transitions. Fill in action and next_state.")
    _validate_terminal_rows(terminal_rows)
    spellings: dict[str, str] = {}
    state, next_state = (
        _read_names(table, column, spellings) for column in ("state", "next_state")
    )
    action = _read_names(table, "action", {})
    outcomes = _read_outcomes(table, next_state)
    is_intended = (
        table.flags("intended") == 1 if "intended" in table else np.zeros(len(table), bool)
    )

    rows_by_pair: dict[tuple[str, str], list[int]] = {}
    for row, pair in enumerate(zip(state, action, strict=True)):
        rows_by_pair.setdefault(pair, []).append(row)
    transitions: list[Transition] = []
    for pair, rows in rows_by_pair.items():
        if "intended" in table and len(rows) > 1:
            rows = _sort_intended_first(table, rows, is_intended)
        transitions.append((*pair, [outcomes[row] for row in rows]))

    successors: dict[str, list[str]] = {}
    for name, destination in zip(state, next_state, strict=True):
        successors.setdefault(name, []).append(destination)
    if start is None:
        start = _read_start(table, state)
        if "start" not in table:
            _validate_first_state(table, successors, rows_by_pair)
    starts = _list_start_states(start, successors)
    if terminal is None:
        terminal = _read_names(terminal_rows, "state", spellings)
        if not terminal:
            terminal = _infer_terminals(table, successors, next_state, starts)
            notes += [f"Terminal for lack of rows: {format_names(terminal)}."] * bool(terminal)
    reachable = find_reachable(successors, starts)
    if unreachable := [name for name in successors if name not in reachable]:
        notes.append(f"Unreachable from the table's start: {format_names(unreachable)}.")
    if details.get("parameters") is None:
        details["parameters"] = _find_parameters({x for item in outcomes for x in item[1:]})
    action_notes = _list_similar_actions(table, action)
    try:
        world = world_from_transitions(transitions, start=start, terminal=terminal, **details)
    except InputError as error:
        messages = (f"{table.name}: {message}" for message in error.args)
        raise InputError(*action_notes, *messages) from error
    return append_notes(world, [*notes, *action_notes])


def _read_outcomes(table: Table, next_state: list[str]) -> list[Outcome]:
    """Return each row's outcome. A blank reward is 0, and a blank true probability is None."""
    probabilities, rewards, true_probabilities = (
        read_expressions(table, column) if column in table else [""] * len(table)
        for column in ("probability", "reward", "true_probability")
    )
    is_blank = np.array([probability == "" for probability in probabilities])
    table.refuse(is_blank, "probability", "is no probability. Write 1 if the outcome is certain.")
    rows = zip(next_state, probabilities, rewards, true_probabilities, strict=True)
    return [
        Outcome(to, probability, reward or 0.0, None if truth == "" else truth)
        for to, probability, reward, truth in rows
    ]


def _validate_terminal_rows(terminal_rows: Table) -> None:
    """Raise if a row without an action holds a reward or a start, which would be ignored."""
    remedies = {
        "reward": "Terminal states are worth 0: put the reward on the rows that lead there.",
        "start": "Put the start on a row with an action.",
    }
    for column, remedy in remedies.items():
        if column in terminal_rows and len(terminal_rows):
            is_set = np.array(
                [bool(expression) for expression in terminal_rows.numbers_or_text(column)]
            )
            terminal_rows.refuse(is_set, column, f"is on a row without an action. {remedy}")


def _read_names(table: Table, column: str, spellings: dict[str, str]) -> list[str]:
    """Return a column's names, each in its first spelling: Home for home, or 12 for 12.0."""
    texts = table.text(column)
    table.refuse(texts == "", column, f"names no {column.replace('_', ' ')}. Fill it in.")
    names = {
        text: spellings.setdefault(" ".join(normalize_label(text).casefold().split()), text)
        for text in dict.fromkeys(texts)
    }
    return [names[text] for text in texts]


def _sort_intended_first(table: Table, rows: list[int], is_intended: np.ndarray) -> list[int]:
    if (count := is_intended[rows].sum()) != 1:
        raise InputError(
            f"{table.format_location(rows[0], 'intended')}: this action has {count} intended "
            "outcomes. Mark exactly one."
        )
    return sorted(rows, key=lambda row: not is_intended[row])


def _infer_terminals(
    table: Table, successors: dict[str, list[str]], next_state: list[str], starts: Collection[str]
) -> list[str]:
    """Return the destinations without rows, or raise if any seems misspelled."""
    terminals = [name for name in dict.fromkeys(next_state) if name not in successors]
    if misspelled := find_misspelled_terminals(successors, terminals, starts):
        row_indices = {name: index for index, name in reversed(list(enumerate(next_state)))}
        raise InputError(
            *(
                f"{table.format_location(row_indices[name])}: {name!r} has no action. "
                f"Did you mean {expected!r}? "
                "If not, add a row for each terminal state, with only its name."
                for name, expected in misspelled.items()
            )
        )
    return terminals


def _validate_first_state(
    table: Table, successors: dict[str, list[str]], state_actions: Collection[tuple[str, str]]
) -> None:
    """Raise if the default start is a misspelling of another state."""
    first = next(iter(successors))
    if first not in find_orphans(successors, ()):
        return
    actions: dict[str, list[str]] = {name: [] for name in successors}
    for name, action in state_actions:
        actions[name].append(action)
    for expected in find_misspelled_sources(actions, [first]).values():
        raise InputError(
            f"{table.format_location(0)}: no transition leads to {first!r}. "
            f"Did you mean {expected!r}? If not, mark it with 1 in a column 'start'."
        )


def _list_similar_actions(table: Table, action: list[str]) -> list[str]:
    """Describe each action that only one row has, and that seems a typo of another."""
    counts = Counter(action)
    singletons = [name for name, count in counts.items() if count == 1]
    return [
        f"{table.format_location(action.index(name))}: "
        f"{name!r} is read as another action than {other!r}."
        for name, other in islice(find_similar_names(singletons, counts), _MAX_ACTION_NOTES)
    ]


def _list_start_states(start: Any, states: Collection[str]) -> set[str]:
    if isinstance(start, list | np.ndarray):
        return {name for name, probability in zip(states, start, strict=False) if probability}
    return set(map(str, start)) if isinstance(start, Mapping) else {str(start)}


def _read_start(table: Table, state: list[str]) -> str | dict[str, float]:
    if "start" not in table:
        return state[0]
    values = table.numbers("start")
    table.refuse(values < 0, "start", "is a negative weight. Write a number of at least 0.")
    weights = {name: weight for name, weight in zip(state, values, strict=True) if weight > 0}
    if not weights:
        raise InputError("The column start marks no state. Put 1 beside the start.")
    conflicts = (values > 0) & (values != np.array([weights.get(name, 0) for name in state]))
    table.refuse(conflicts, "start", "differs from a later row of its state. Keep one of them.")
    total = sum(weights.values())
    return {name: weight / total for name, weight in weights.items()}


def _find_parameters(expressions: set[Expression | None]) -> dict[str, None]:
    names: set[str] = set()
    for expression in expressions:
        if isinstance(expression, str):
            with contextlib.suppress(InputError):  # Reported later, with its state and action.
                names |= Formula.from_text(expression).names
    return dict.fromkeys(sorted(names.difference(EXPRESSION_TRAITS)))
