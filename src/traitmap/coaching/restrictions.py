"""Availability, allowed interventions and the budget, which limit what a decision may select."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from traitmap.coaching.records import Context, Decision
from traitmap.errors import InputError, format_unknown_name
from traitmap.parameters import validate_count

_PERIOD = re.compile(r"(\d{1,6}(?:\.\d+)?)\s*(second|minute|hour|day|week)s?", re.IGNORECASE)
_MAX_BUDGET_COUNT = 1_000_000


@dataclass(frozen=True)
class Budget:
    """At most `count` interventions per person within any `period_seconds`."""

    count: int
    period_seconds: float

    def is_exhausted(self, decisions: Sequence[Decision], control: str, time: float) -> bool:
        """Return whether `decisions` use up the budget at `time`. Undelivered ones do not count."""
        start = time - self.period_seconds
        offer_count = sum(
            decision.context.time > start
            and decision.recommendation.intervention != control
            and decision.is_delivered
            for decision in decisions
        )
        return offer_count >= self.count


def parse_budget(budget: Budget | Mapping[str, Any] | None) -> Budget | None:
    """Convert a mapping with `count` and `period`, or raise InputError."""
    if budget is None or isinstance(budget, Budget):
        return budget
    if not isinstance(budget, Mapping) or set(budget) != {"count", "period"}:
        raise InputError('`budget` must have the keys count and period, as in 3 and "7 days".')
    period = budget["period"]
    if match := _PERIOD.fullmatch(str(period).strip()):
        period = timedelta(**{f"{match[2].lower()}s": float(match[1])})
    if not isinstance(period, timedelta) or period <= timedelta(0):
        raise InputError(
            "The period of `budget` must be a positive number of seconds, minutes, hours, days or "
            f'weeks, as in "7 days", not {budget["period"]!r}.'
        )
    count = validate_count("budget.count", budget["count"], 0, _MAX_BUDGET_COUNT)
    return Budget(count, period.total_seconds())


def index_allowed(allowed: Iterable[str] | None, options: Mapping[str, int]) -> tuple[int, ...]:
    """Return the sorted indices of the names in `allowed` and of the control."""
    if allowed is None:
        return tuple(options.values())
    if isinstance(allowed, str) or not isinstance(allowed, Iterable):
        raise InputError(f"`allowed` must be a list of intervention names, not {allowed!r}.")
    names = [str(name) for name in allowed]
    if unknown_names := [name for name in names if name not in options]:
        raise InputError(
            format_unknown_name("intervention in `allowed`", unknown_names[0], options)
        )
    return tuple(sorted({0, *(options[name] for name in names)}))


def apply_budget(
    context: Context, budget: Budget | None, decisions: Sequence[Decision], control: str
) -> Context:
    """Return `context`, restricted to the control if the earlier `decisions` exhaust `budget`."""
    if budget and not context.restriction and budget.is_exhausted(decisions, control, context.time):
        return replace(context, allowed=(0,), restriction="budget")
    return context


def describe_restriction(context: Context) -> str | None:
    """Return the reason for a decision that could only select the control, or else None."""
    if context.restriction == "unavailable":
        return "The person is unavailable, so nothing is offered."
    if context.restriction == "budget":
        return "The person's budget for this period is exhausted, so nothing is offered."
    return "No intervention is allowed, so nothing is offered." if context.allowed == (0,) else None
