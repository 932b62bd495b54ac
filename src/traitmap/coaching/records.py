"""The records that a decision model and a state store exchange.

The field names are keys of the saved coach and of the database. A renamed field needs a migration,
and a new field needs a default.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from traitmap.worlds.world import Floats

Step = tuple[str, str]  # The names of a state and of the action taken in it.
Features = dict[str, float | str]
# Additive statistics: the totals are the sum of all people's contributions. A missing key means 0.
Statistics = dict[str, Floats]

STEP_KEY = "step"  # In a step's `Recommendation.details`: the number of earlier steps.


@dataclass(frozen=True, slots=True)
class Context:
    """What was known and allowed at a decision.

    Attributes:
        state: The name of the person's state, if it was given.
        features: The person's features or covariates.
        allowed: The sorted indices of the interventions that could be selected. 0 is always one.
        time: Seconds since the Unix epoch.
        restriction: Why only index 0 was allowed, unless the caller listed no other intervention.
    """

    state: str | None = None
    features: Features = field(default_factory=dict)
    allowed: tuple[int, ...] = (0,)
    time: float = 0.0
    restriction: Literal["unavailable", "budget"] | None = None


@dataclass(frozen=True, slots=True)
class Recommendation:
    """The intervention to offer.

    Attributes:
        intervention: Its name on the menu.
        reason: An explanation, in sentences.
        probability: The probability with which it was selected.
        chance: The predicted probability of the target with it. None without a world.
        unaided_chance: The predicted probability with no intervention. None without a world.
        probabilities: The selection probability of each intervention, in the menu's order.
        details: Further values that the decision model logs.
        decision_id: The random ID that `record_outcome` takes. Comparisons ignore it.
    """

    intervention: str
    reason: str
    probability: float
    chance: float | None = None
    unaided_chance: float | None = None
    probabilities: tuple[float, ...] = ()
    details: dict[str, float] = field(default_factory=dict, hash=False)
    decision_id: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class OutcomeReport:
    """The arguments of `record_outcome`. Two reports are the same outcome if they are equal."""

    behavior: str | None = None
    steps: tuple[Step, ...] = ()
    action: str | None = None
    next_state: str | None = None
    outcomes: dict[str, float] = field(default_factory=dict)
    delivered: bool = True


@dataclass(frozen=True, slots=True)
class Outcome:
    """A report, with the decision model's interpretation of it.

    Attributes:
        report: What the caller reported.
        behaviors: The behaviors that are consistent with the report; empty if there is none.
        steps: The steps taken; empty if they were not reported, or the world does not allow them.
        is_explained: Whether the model gives the observation a positive probability.
        is_truncated: Whether the steps stop before the world's rules decide the target behavior.
    """

    report: OutcomeReport
    behaviors: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    is_explained: bool = True
    is_truncated: bool = False

    def shows_behavior(self, behavior: str) -> bool | None:
        """Return whether the episode shows `behavior`, or None if that is undetermined."""
        if self.is_truncated or not self.behaviors:
            return None
        if behavior not in self.behaviors:
            return False
        return True if len(self.behaviors) == 1 else None


@dataclass(frozen=True, slots=True)
class Decision:
    """A recommendation in its context. `index` counts the person's earlier decisions."""

    index: int
    request_id: str | None
    context: Context
    recommendation: Recommendation
    outcome: Outcome | None = None

    @property
    def decision_id(self) -> str:
        """The ID of the recommendation."""
        return self.recommendation.decision_id

    @property
    def is_delivered(self) -> bool:
        """Whether the offer reached the person, which is assumed until an outcome denies it."""
        return self.outcome is None or self.outcome.report.delivered

    def with_outcome(self, outcome: Outcome) -> Self:
        """Return the decision with `outcome`."""
        return type(self)(self.index, self.request_id, self.context, self.recommendation, outcome)


@dataclass(frozen=True, slots=True)
class PersonRecord:
    """Everything that is stored about one person. A change creates a new record.

    Attributes:
        decisions: All decisions in the order in which they were made, with or without an outcome.
        contribution: The person's current term in the totals.
    """

    decisions: list[Decision] = field(default_factory=list)
    contribution: Statistics = field(default_factory=dict)


def replace_contribution(totals: Statistics, old: Statistics, new: Statistics) -> Statistics:
    """Return `totals` - `old` + `new`. No argument changes, and other keys keep their arrays."""
    if old is new:
        return totals
    changes: dict[str, Any] = {key: new.get(key, 0.0) - old.get(key, 0.0) for key in old | new}
    return totals | {key: totals.get(key, 0.0) + change for key, change in changes.items()}
