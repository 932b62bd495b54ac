"""Parse a table with one choice between a sooner and a later amount per row."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.logs.decision_log import DecisionLog
from traitmap.logs.exclusions import apply_exclusions
from traitmap.logs.labels import blank_timeouts
from traitmap.logs.money import kirby
from traitmap.logs.ordering import Indices, rank_episodes, renumber_episodes, sort_rows
from traitmap.tables import Table, format_exclusions

_ACTION_BY_LABEL = dict.fromkeys(["later", "delayed", "ll", "ldr"], 1) | dict.fromkeys(
    ["sooner", "now", "immediate", "ss", "sir", "today"], 0
)
_DELAY_COLUMNS = ["delay_sooner", "delay_later"]
_OFFER_COLUMNS = [*_DELAY_COLUMNS, "amount_sooner", "amount_later"]
# A fit needs one table per pair of delays, which bounds their count.
_MAX_EXACT_DELAY_PAIRS = 512
MAX_DELAY_PAIRS = 4096


@dataclass(frozen=True, eq=False, kw_only=True)
class MoneyLog(DecisionLog):
    """Choices between the actions `sooner` (0) and `later` (1). An episode is a session.

    Attributes:
        questions: The distinct offers: delay_sooner, delay_later, amount_sooner, amount_later.
        question: The index into `questions`.
    """

    questions: pd.DataFrame
    question: NDArray[np.intp]


def parse_offer_table(table: Table, names: Mapping[str, str], gains_only: bool) -> MoneyLog:
    """Return the choices of `table`, in which `names` are the columns of the roles."""
    flagged_action = "sooner" if "chose_sooner" in names else "later"
    answer_column = names[f"chose_{flagged_action}"]
    table = blank_timeouts(table, answer_column)
    # Such as instruction screens, or a trailer in a frame.
    is_anonymous = table.parse_ids(names["person"], allow_missing=True)[0] < 0
    is_unanswered = table.codes(answer_column)[0] < 0
    table = table.exclude_rows(is_anonymous & is_unanswered, "without a person or an answer")
    person, people = table.parse_ids(names["person"])
    is_kirby = "item" in names
    if is_kirby:
        item = kirby.parse_items(table, names["item"])
        offers = kirby.OFFERS.reindex(item).reset_index(drop=True)
        names = {"trial": names["item"], **names}
    else:
        offers = _parse_offers(table, names, gains_only)
    session, order = _order_trials(table, names, person, offers)
    action, coding = _parse_answers(table, answer_column, flagged_action, is_kirby)
    if is_kirby:
        kirby.validate_direction(table.name, item, action, coding)
    is_included, excluded_rows = apply_exclusions(
        table,
        {
            "without an answer": np.isnan(action),
            "with an incomplete offer": offers.isna().any(axis=1).to_numpy(),
        },
    )
    rows = order[is_included[order]]
    offers = offers.iloc[rows].reset_index(drop=True)
    if not (offers["delay_later"] > 0).any():
        raise InputError(f"{table.name} holds no answered question with a delay.")
    assumption = "" if "delay_sooner" in names else ", and the sooner amount is paid at once"
    if is_kirby:
        assumption = ", and the items are those of Kirby's 27-item questionnaire, in days"
    notes = [f"{coding}{assumption}.", *format_exclusions(excluded_rows, table.encoding)]
    if len(offers[_DELAY_COLUMNS].drop_duplicates()) > _MAX_EXACT_DELAY_PAIRS:
        offers[_DELAY_COLUMNS] = _round_delays(offers[_DELAY_COLUMNS], table.name)
        notes.append("The delays are many, so each was rounded by up to 0.5%.")
    by_question = offers.groupby(_OFFER_COLUMNS)
    step = pd.Series(order).groupby([person[order], session[order]]).cumcount().to_numpy(np.int32)
    return MoneyLog(
        people=people,
        person=person[rows],
        episode=renumber_episodes(person, session, order)[rows],
        step=step[is_included[order]],
        actions=["sooner", "later"],
        action=action[rows].astype(np.int32),
        table=table,
        row_index=rows,
        row_person=person,
        excluded_rows=excluded_rows,
        notes=notes,
        questions=by_question.size().index.to_frame(index=False),
        question=by_question.ngroup().to_numpy(),
    )


def _parse_offers(table: Table, names: Mapping[str, str], gains_only: bool) -> pd.DataFrame:
    values = {
        role: table.numbers(names[role]) if role in names else np.zeros(len(table))
        for role in _OFFER_COLUMNS
    }
    is_reversed = values["delay_later"] < values["delay_sooner"]
    checks = [
        ("delay_sooner", values["delay_sooner"] < 0, "is negative. A delay is 0 or more."),
        ("delay_later", is_reversed, "is before the sooner delay."),
    ]
    if gains_only:
        problem = "is no gain. Only the difference rule takes losses."
        checks.append(("amount_sooner", values["amount_sooner"] < 0, problem))
        checks.append(("amount_later", values["amount_later"] <= 0, problem))
    for role, is_invalid, problem in checks:
        table.refuse(is_invalid, names.get(role, role), problem)
    return pd.DataFrame(values)


def _order_trials(
    table: Table, names: Mapping[str, str], person: Indices, offers: pd.DataFrame
) -> tuple[Indices, NDArray[np.intp]]:
    """Return each row's session rank and the sorted order. Without trials, keep the row order."""
    session = np.zeros(len(table), np.int32)
    if "trial" not in names:
        return session, sort_rows(person)[0]
    trial = table.codes(names["trial"])[0] + 1  # A blank is 0, and sorts first.
    if "session" in names:
        session = table.codes(names["session"])[0] + 1
        if session.all():
            session = rank_episodes(table, names["session"], person, trial, require_order=False)
    order, sort_key = sort_rows(person, session, trial)
    # Trial numbers may restart in each block, so only a repeated offer counts as a duplicate.
    keys = offers.groupby([sort_key, *offers], dropna=False).ngroup().where(trial > 0, -1)
    table.refuse_repeats(keys.to_numpy(), "person, trial and offer", "add a column `session`")
    return session, order


def _parse_answers(
    table: Table, column: str, flagged_action: str, may_count_from_one: bool
) -> tuple[np.ndarray, str]:
    """Return each row's action or NaN, and a sentence on how the column encodes it."""
    codes, labels = table.codes(column)
    if all(label.lower() in _ACTION_BY_LABEL for label in labels):
        actions = np.array([*(_ACTION_BY_LABEL[label.lower()] for label in labels), np.nan])
        return actions[codes], f"{column!r} names the amount chosen"
    if may_count_from_one and table.holds_numbers(column) and "2" in labels and "0" not in labels:
        values = table.numbers(column)
        table.refuse((values != 1) & (values != 2) & ~np.isnan(values), column, "is not 1 or 2.")
        coding = f"A 2 in {column!r} means the {flagged_action} amount"
        return values - 1 if flagged_action == "later" else 2 - values, coding
    flags = table.flags(column)
    coding = f"A 1 in {column!r} means the {flagged_action} amount"
    return flags if flagged_action == "later" else 1 - flags, coding


def _round_delays(delays: pd.DataFrame, table_name: str) -> pd.DataFrame:
    """Round the delays to a geometric grid with steps of 1%."""
    with np.errstate(divide="ignore"):
        rounded = delays.apply(lambda column: np.exp(np.log(column).round(2)))
    if (pair_count := len(rounded.drop_duplicates())) > MAX_DELAY_PAIRS:
        raise InputError(
            f"{table_name} has {pair_count:,} pairs of a sooner and a later delay, and the limit "
            f"is {MAX_DELAY_PAIRS:,}. Round the delays."
        )
    return rounded
