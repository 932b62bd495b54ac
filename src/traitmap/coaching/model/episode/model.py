"""The episode model's implementation of `DecisionModel`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from traitmap.coaching import constants
from traitmap.coaching.menu import Menu
from traitmap.coaching.model.episode.policy import LookaheadPolicy
from traitmap.coaching.model.episode.user_model import UserModel
from traitmap.coaching.model.summaries import describe_traits, summarize_effects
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
from traitmap.errors import InputError
from traitmap.planning import Population
from traitmap.worlds import World


class EpisodeModel:
    """A `DecisionModel` whose statistics are the messages of a `FactorGraph`."""

    def __init__(
        self,
        world: World,
        target: str,
        menu: Menu,
        prior: Population,
        *,
        episode_count: int | None,
        exploration_rate: float,
    ) -> None:
        self.action_names = tuple(item.name for item in menu)
        self.users = UserModel(world, target, menu, prior)
        self._policy = LookaheadPolicy(self.users, episode_count, exploration_rate)

    def validate_context(
        self, state: str | None, features: Mapping[str, Any]
    ) -> tuple[str | None, Features]:
        """Raise InputError if there is a state or a feature, which this model would ignore."""
        if state is not None or features:
            raise InputError(
                "This coach decides before an episode, so it takes no `state` or `features`. "
                'Omit them, or create it with `decision_point="step"`.'
            )
        return None, {}

    def make_decision(
        self, context: Context, record: PersonRecord, totals: Statistics, draw: float
    ) -> Recommendation:
        """Decide on the person's next episode."""
        self.users.graph.set_totals(totals)
        return self._policy.make_decision(record, context.allowed, draw)

    def build_outcome(
        self, decision: Decision, report: OutcomeReport, totals: Statistics
    ) -> Outcome:
        """Classify the episode."""
        if report.action is not None or report.next_state is not None or report.outcomes:
            raise InputError(
                "The outcome of an episode is its `behavior` or its `steps`, not `action`, "
                "`next_state` or `outcomes`."
            )
        self.users.graph.set_totals(totals)
        return self.users.build_outcome(report)

    def compute_contribution(self, record: PersonRecord, totals: Statistics) -> Statistics:
        """Return the person's messages."""
        self.users.graph.set_totals(totals)
        return self.users.compute_messages(record)

    def compute_posterior(self, record: PersonRecord, totals: Statistics) -> Population:
        """Return the prior conditioned on the person's episodes."""
        self.users.graph.set_totals(totals)
        return self.users.compute_person_posterior(record)

    def describe_person(self, record: PersonRecord, totals: Statistics) -> dict[str, Any]:
        """Return the mean, standard deviation and 90% interval of each finite trait."""
        return describe_traits(self.compute_posterior(record, totals))

    def estimate_effects(self, totals: Statistics) -> pd.DataFrame:
        """Return each intervention's given mean shift, its posterior mean and its interval."""
        self.users.graph.set_totals(totals)
        return summarize_effects(self.users.menu, self.users.graph.compute_effect_probabilities())

    def estimate_noise(self, totals: Statistics) -> pd.Series:
        """Return the proportion of people by rationality, which is empty unless it is learned."""
        return self.users.noise.summarize_levels(totals)

    def get_signature(self) -> dict[str, Any]:
        """Return the lengths of the messages."""
        return {
            "effect_grid": len(constants.EFFECT_MULTIPLES),
            "noise_model": len(self.users.noise.log_prior),
        }
