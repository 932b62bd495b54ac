"""Parse the state and action columns, in which a response may be missing or a filler."""

import numpy as np

from traitmap.logs.exclusions import Mask
from traitmap.logs.ordering import Indices
from traitmap.tables import Table, normalize_name

_TIMED_OUT = "None"  # What PsychoPy and other Python tools write for a missing response.
_NO_RESPONSE = {
    normalize_name(text)
    for text in ("none", "null", "timeout", "time out", "timed out", "no response")
}


def blank_timeouts(table: Table, column: str) -> Table:
    """Blank the cells in which experiment software marks a response that timed out."""
    return table.map_column(
        column, lambda text: "" if normalize_name(text) in _NO_RESPONSE else text
    )


def parse_labels(table: Table, column: str, known: list[str]) -> Indices:
    """Return each row's index in `known`, or -1 for a missing or timed-out response."""
    homonyms = [name for name in known if normalize_name(name) == normalize_name(_TIMED_OUT)]
    if not homonyms:
        codes = table.codes(column, [*known, _TIMED_OUT])[0]
        return np.where(codes == len(known), -1, codes).astype(np.int32)
    if _TIMED_OUT not in known and ((cells := table.text(column)) == homonyms[0]).any():
        problem = f"may mean {homonyms[0]!r} or no response. Write {homonyms[0]!r} or a blank."
        table.refuse(cells == _TIMED_OUT, column, problem)
    return table.codes(column, known)[0]


def parse_actions(table: Table, actions: list[str], is_terminal: Mask) -> Indices:
    """Return each row's index in `actions`, or -1. A terminal row may hold a filler, as `none`."""
    if not is_terminal.any():
        return parse_labels(table, "action", actions)
    terminal_rows = table.take(np.flatnonzero(is_terminal))
    codes, labels = terminal_rows.codes("action")
    known = {*map(normalize_name, actions)}
    action_codes = [code for code, label in enumerate(labels) if normalize_name(label) in known]
    problem = "is taken in a terminal state. Leave it blank."
    terminal_rows.refuse(np.isin(codes, action_codes), "action", problem)
    action = np.full(len(table), -1, np.int32)
    action[~is_terminal] = parse_labels(table.take(np.flatnonzero(~is_terminal)), "action", actions)
    return action
