"""The interface between a coach and its decision model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

import pandas as pd

from traitmap.coaching.records import (
    Context,
    Decision,
    Features,
    Outcome,
    OutcomeReport,
    PersonRecord,
    Recommendation,
    Statistics,
)


class DecisionModel(Protocol):
    """Pure functions of one person's record and of `totals`, the sum of all contributions.

    A model has no mutable state except caches, so processes that share a database agree. Calls are
    serialized. No array is changed in place, and `totals` is a new object after any change, so a
    cache may compare by identity. Any decision of a record may lack its outcome, and an undelivered
    offer is no evidence of its effect.

    Attributes:
        action_names: The interventions. Index 0 is the control.
    """

    action_names: tuple[str, ...]

    def validate_context(
        self, state: str | None, features: Mapping[str, Any]
    ) -> tuple[str | None, Features]:
        """Return the canonical state and features, or raise InputError."""

    def make_decision(
        self, context: Context, record: PersonRecord, totals: Statistics, draw: float
    ) -> Recommendation:
        """Select from `context.allowed` with the uniform `draw`. `record` lacks this decision."""

    def build_outcome(
        self, decision: Decision, report: OutcomeReport, totals: Statistics
    ) -> Outcome:
        """Interpret `report`, or raise InputError."""

    def compute_contribution(self, record: PersonRecord, totals: Statistics) -> Statistics:
        """Return the person's whole contribution. `totals` still includes `record.contribution`."""

    def compute_posterior(self, record: PersonRecord, totals: Statistics) -> Any:
        """Return the value of `Coach.posterior`."""

    def describe_person(self, record: PersonRecord, totals: Statistics) -> dict[str, Any]:
        """Return the person's posterior as JSON: {name: {mean, sd, low, high}}."""

    def estimate_effects(self, totals: Statistics) -> pd.DataFrame:
        """Return the value of `Coach.effects`."""

    def estimate_noise(self, totals: Statistics) -> pd.Series:
        """Return the value of `Coach.noise`."""

    def get_signature(self) -> dict[str, Any]:
        """Return, as JSON, what contributions depend on besides the world, menu and prior."""


def warm_up_model(model: DecisionModel, state: str | None, report: OutcomeReport) -> None:
    """Compile the model's kernels on a sample, so that no request does so under a database lock."""
    context = Context(state, allowed=tuple(range(len(model.action_names))))
    offer = model.make_decision(context, PersonRecord(), {}, 0.5)
    decision = Decision(0, None, context, replace(offer, intervention=model.action_names[1]))
    decisions = [decision.with_outcome(model.build_outcome(decision, report, {}))]
    contribution = model.compute_contribution(PersonRecord(decisions), {})
    model.make_decision(context, PersonRecord(decisions, contribution), contribution, 0.5)
