"""A trial's log, as weighted decisions with the status of every row."""

from dataclasses import dataclass, replace

from traitmap.results import ResultWarning
from traitmap.trials.arrays import Floats
from traitmap.trials.data.propensities import Assignment
from traitmap.trials.decisions import Decisions
from traitmap.trials.study import Study

_USED_STATUSES = ("transition", "outcome but no next state")


@dataclass(frozen=True, eq=False, kw_only=True)
class Log:
    """A trial's decisions, and the status of each row.

    Attributes:
        study: The study that describes the log, with every outcome's type and range.
        decisions: The decisions, with their propensities and weights.
        actions: The action names.
        control: The control's index in `actions`.
        features: The candidates: the study's features, then their missing indicators.
        optional_fields: The fields that were missing often enough for a policy to do without them.
        levels: The labels of each categorical field.
        outcomes: As (outcomes, decisions), in the outcomes' own units.
        moderators: Each moderator's value at each decision.
        covariates: Each covariate's value at each decision.
        contrasts: The indices of the actions in each contrast's two groups.
        account: The number of rows, or of visits, with each status. A `transition` is used for
            everything, and an `outcome but no next state` for rewards, gains and effects. With
            `dropout`, `next visit skipped` or `outcome missing`, similar decisions are weighted
            up. After a `planned end`, nothing is missing. A visit that is `unavailable`, has `no
            action` or is `not randomized` may still end the previous transition. A `baseline row`
            supplies the person's baseline values, and the other rows supply nothing.
        notes: The reader's assumptions, for the summary.
        encoding: The log's encoding, unless it is Unicode.
        assignment: The origin of the propensities.
    """

    study: Study
    decisions: Decisions
    actions: list[str]
    control: int
    features: list[str]
    optional_fields: list[str]
    levels: dict[str, list[str]]
    outcomes: Floats
    moderators: dict[str, Floats]
    covariates: dict[str, Floats]
    contrasts: dict[str, tuple[list[int], list[int]]]
    account: dict[str, int]
    notes: list[str]
    encoding: str | None
    assignment: Assignment

    @property
    def people(self) -> int:
        """The number of people with a decision."""
        return self.decisions.person_count

    @property
    def used_rows(self) -> dict[str, int]:
        """The part of `account` that gave a decision with a known reward."""
        used = (*_USED_STATUSES, *(["dropout"] if self.study.dropout_reward is not None else []))
        return {status: count for status, count in self.account.items() if status in used}

    @property
    def excluded_rows(self) -> dict[str, int]:
        """The rest of `account`, with reasons named as in other commands' results."""
        excluded = (status for status in self.account if status not in self.used_rows)
        return {status.removesuffix(" row"): self.account[status] for status in excluded}

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """A warning if the log contradicts the study's propensities."""
        if self.assignment.source != "corrected":
            return ()
        values = {"p_value": self.assignment.p_value}
        return (ResultWarning("propensities_contradicted", self.assignment.note, values),)

    def sample_people(self) -> "Log":
        """Select the data for auxiliary analyses.

        Returns:
            The log without moderators and covariates, for a fixed sample of people if it is long.
        """
        rows = self.decisions.sample_rows()
        decisions = self.decisions.select_rows(rows)
        return replace(
            self, decisions=decisions, outcomes=self.outcomes[:, rows], moderators={}, covariates={}
        )
