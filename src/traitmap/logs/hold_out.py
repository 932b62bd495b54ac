"""Select the decisions of a log that are excluded from a fit and scored afterward."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.logs.decision_log import DecisionLog

HoldOutKind = Literal["every", "last", "people"]


@dataclass(frozen=True)
class HoldOutRule:
    """A parsed `hold_out` argument.

    Attributes:
        kind: "every" holds out every Nth decision of each person, "last" the final proportion of
            each person's decisions, and "people" all decisions of a random proportion of people.
        size: N, or the proportion.
    """

    kind: HoldOutKind
    size: float


@dataclass(frozen=True, eq=False)
class HoldOut:
    """The held-out decisions of one log.

    Attributes:
        kind: That of the `HoldOutRule`, or None if nothing is held out.
        is_held_out: One flag per decision.
        notes: Summary lines on what is held out.
    """

    kind: HoldOutKind | None
    is_held_out: NDArray[np.bool_]
    notes: tuple[str, ...] = ()


def parse_hold_out(hold_out: int | str | None) -> HoldOutRule | None:
    """Parse a `hold_out` argument.

    Args:
        hold_out: An integer N (or its text), "last:PROPORTION", "people:PROPORTION", or None.

    Returns:
        The rule, or None if nothing is held out.

    Raises:
        InputError: If `hold_out` has another form, or its number is out of range.
    """
    if hold_out is None:
        return None
    kind, _, number = str(hold_out).lower().replace(" ", "").rpartition(":")
    try:
        size = float(number)
    except ValueError:
        size = np.nan
    if not kind and size >= 2 and size % 1 == 0:
        return HoldOutRule("every", size)
    if kind in ("last", "people") and 0 < size < 1:
        return HoldOutRule("last" if kind == "last" else "people", size)
    raise InputError(
        "`hold_out` must be an integer of at least 2 (5 holds out every fifth choice), or last: or "
        f"people: with a proportion between 0 and 1, as in last:0.2. It is {hold_out!r}."
    )


def split_log(log: DecisionLog, rule: HoldOutRule | None, seed: int = 0) -> HoldOut:
    """Apply a rule to a log.

    Args:
        log: The decisions, in chronological order within each person.
        rule: The result of `parse_hold_out`.
        seed: The seed that selects the held-out people.

    Returns:
        The held-out decisions. "last:p" fits the first floor((1 - p) n) of a person's n decisions.

    Raises:
        InputError: If no decision is left to fit.
    """
    if rule is None:
        return HoldOut(None, np.zeros(len(log), bool))
    index, counts = (
        np.arange(len(log)) - log.person_offsets[log.person],
        np.diff(log.person_offsets),
    )
    if rule.kind == "every":
        is_held_out = (index + 1) % rule.size == 0
        description = f"one of every {rule.size:g} choices of each person"
    elif rule.kind == "last":
        # The tolerance keeps a product such as (1 - 0.9) * 10 from being rounded down to 0.
        is_held_out = index >= np.floor((1 - rule.size) * counts + 1e-9)[log.person]
        description = f"the last {100 * rule.size:g}% of each person's choices"
    else:
        people = np.random.default_rng(seed).permutation(np.flatnonzero(counts))
        held_out_count = max(1, round(rule.size * len(people)))
        is_held_out = np.isin(log.person, people[:held_out_count])
        description = f"all choices of {held_out_count:,} of {len(people):,} people"
    if is_held_out.all():
        raise InputError(f"`hold_out` leaves no choice of {log.table.name} to fit. Lower it.")
    return HoldOut(rule.kind, is_held_out, (f"Held out: {description} ({is_held_out.sum():,}).",))
