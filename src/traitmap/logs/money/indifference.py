"""Parse a table of indifference points: the amount now that is worth a given amount later."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.logs.decision_log import DecisionLog
from traitmap.logs.exclusions import apply_exclusions
from traitmap.logs.ordering import rank_episodes, renumber_episodes, sort_rows
from traitmap.tables import Table, format_exclusions


@dataclass(frozen=True, eq=False, kw_only=True)
class IndifferenceLog(DecisionLog):
    """Indifference points in row order. An episode is a session, and every action is 0.

    Attributes:
        delay: The delay of the later amount.
        amount_later: That amount, or 1 if the table gives proportions.
        indifference: The immediate amount of equal value, from 0 to `amount_later`.
    """

    delay: NDArray[np.float64]
    amount_later: NDArray[np.float64]
    indifference: NDArray[np.float64]


def parse_indifference_table(table: Table, names: Mapping[str, str]) -> IndifferenceLog:
    """Return the points of `table`, in which `names` are the columns of the roles."""
    person, people = table.parse_ids(names["person"])
    column = names["indifference"]
    delay, indifference = table.numbers(names["delay_later"]), table.numbers(column)
    table.refuse(delay < 0, names["delay_later"], "is negative. A delay is 0 or more.")
    if "delay_sooner" in names:
        problem = "is not 0. An indifference point is an amount paid at once."
        table.refuse(table.numbers(names["delay_sooner"]) > 0, names["delay_sooner"], problem)
    if "amount_later" in names:
        amount = table.numbers(names["amount_later"])
        table.refuse(amount <= 0, names["amount_later"], "is no gain. Give positive amounts.")
        problem = "is not between 0 and the later amount."
    else:
        amount = np.ones(len(table))
        problem = "is no proportion from 0 to 1. For amounts, add a column 'amount_later'."
    is_proportion = not (indifference > 1).any() and not (amount <= 1).any()
    is_proportion |= "amount_later" not in names
    if is_proportion:
        indifference = indifference * amount
    table.refuse((indifference < 0) | (indifference > amount), column, problem)
    is_included, excluded_rows = apply_exclusions(
        table,
        {
            "without an answer": np.isnan(indifference),
            "with an incomplete offer": np.isnan(delay + amount),
            "without a delay": delay == 0,
        },
    )
    if not is_included.any():
        raise InputError(f"{table.name} holds no indifference point with a delay.")
    session = np.zeros(len(table), np.int32)
    if "session" in names:
        session = rank_episodes(table, names["session"], person, session, require_order=False)
    order = sort_rows(person, session)[0]
    rows = order[is_included[order]]
    meaning = "proportions of the later amount" if is_proportion else "amounts paid at once"
    return IndifferenceLog(
        people=people,
        person=person[rows],
        episode=renumber_episodes(person, session, order)[rows],
        step=pd.Series(rows).groupby([person[rows], session[rows]]).cumcount().to_numpy(np.int32),
        actions=["indifferent"],
        action=np.zeros(len(rows), np.int32),
        table=table,
        row_index=rows,
        row_person=person,
        excluded_rows=excluded_rows,
        notes=[
            f"{column!r} holds indifference points, as {meaning}.",
            *format_exclusions(excluded_rows, table.encoding),
        ],
        delay=delay[rows],
        amount_later=amount[rows],
        indifference=indifference[rows],
    )
