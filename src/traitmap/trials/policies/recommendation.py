"""An action's statistics in one state, and the recommendation for one person."""

from dataclasses import dataclass
from typing import Any

from traitmap.results import Overview, Result, ResultWarning
from traitmap.tables import format_exclusions
from traitmap.trials.policies.descriptions import format_probability
from traitmap.trials.policies.serialization import OptionRecord


@dataclass(frozen=True)
class Option:
    """An action in a state.

    Attributes:
        action: The action's name.
        count: The number of the trial's decisions that gave it in this state.
        probability_best: The posterior probability that it has the highest value.
        value: Its value by the fitted model.
    """

    action: str
    count: int
    probability_best: float
    value: float


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation(Result):
    """What to offer one person.

    Attributes:
        state: The person's state, as a bit string.
        description: That state in words, or "" if the policy uses no feature.
        options: The allowed actions, best first.
        tailoring_helps: Whether the policy beat the best single action on held-out people.
        missing_answers: The fields that the policy uses and that had no answer.
        excluded_rows: The rows of the trial's log that the policy was not fitted to, by reason.
        warnings: Those of the policy, and one if tailoring was not shown to help.
    """

    state: str
    description: str
    options: list[Option]
    tailoring_helps: bool
    missing_answers: list[str]
    excluded_rows: dict[str, int]
    warnings: tuple[ResultWarning, ...] = ()

    @property
    def action(self) -> str:
        """The recommended action."""
        return self.options[0].action

    def _build_overview(self) -> Overview:
        return Overview(f"Offer {self.action}.")

    def _format_summary(self) -> str:
        best, in_state = self.options[0], f" to people with {self.description}" * bool(self.state)
        text = (
            f"The trial gave it {best.count:,} times{in_state}, and its probability of being best "
            f"is {format_probability(best.probability_best)}."
        )
        if self.missing_answers:
            text += f" This is for a person with no answer for {', '.join(self.missing_answers)}."
        exclusions = format_exclusions(self.excluded_rows)
        return "\n".join([text, *(f"From the trial's log: {line}" for line in exclusions)])

    def _build_dict(self) -> dict[str, Any]:
        options = [serialize_option(option).model_dump() for option in self.options]
        return options[0] | {
            "state": self.state,
            "description": self.description,
            "options": options,
            "tailoring_helps": self.tailoring_helps,
            "missing_answers": self.missing_answers,
            "excluded_rows": self.excluded_rows,
        }


def serialize_option(option: Option) -> OptionRecord:
    """Return the stored form of `option`."""
    return OptionRecord(
        action=option.action,
        count=option.count,
        probability_best=option.probability_best,
        value=option.value,
    )


def deserialize_option(record: OptionRecord) -> Option:
    """Return the option that `record` stores."""
    return Option(record.action, record.count, record.probability_best, record.value)
