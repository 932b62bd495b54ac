"""The loop of a simulated study: the same users under the coach, baselines and an oracle.

A round is an episode or a step of every user. `EpisodeStudy` and `StepStudy` simulate it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from traitmap.coaching import constants
from traitmap.coaching.coach import Coach
from traitmap.coaching.evaluation.baselines import (
    POOLED_THOMPSON,
    Offers,
    PooledThompson,
    Strategy,
    Successes,
    build_baselines,
)
from traitmap.coaching.simulation.cohort import Cohort
from traitmap.errors import InputError
from traitmap.progress import track_progress

People = NDArray[np.intp]

EXPLORING_NOTHING = "nothing, exploring"


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """How the simulated users differ from the coach's model. See `compare_strategies`."""

    effect_scale: float
    drift: float
    learning: float
    disengagement: float
    wear_off: float


class Study(ABC):
    """Each strategy's interventions, successes and scores, as (people, rounds) by its name.

    Args:
        coach: The coach, whose exploration rate applies to the baselines too.
        cohort: The users, with the true menu.
        conditions: How they change.
        round_count: The maximum number of decisions per user.
        rivals: Further strategies.
        rng: The source of all randomness.
    """

    round_name: str
    # The baselines that a subclass implements in `_select_informed_offers`.
    informed_names: tuple[str, ...] = ("oracle",)

    def __init__(
        self,
        coach: Coach,
        cohort: Cohort,
        conditions: Conditions,
        round_count: int,
        rivals: Mapping[str, Strategy],
        rng: np.random.Generator,
    ) -> None:
        self._coach, self._cohort, self._conditions, self._rng = coach, cohort, conditions, rng
        digit_count = len(str(cohort.size))
        self.person_ids = [f"p{index + 1:0{digit_count}}" for index in range(cohort.size)]
        self._costs = np.array([item.cost for item in coach.menu])
        self._strategies = build_baselines(coach.menu)
        if coach.explore:
            self._strategies[EXPLORING_NOTHING] = self._strategies["nothing"]
        names = ["coach", *self.informed_names, POOLED_THOMPSON, *self._strategies]
        for name in rivals.keys() & names:
            raise InputError(f"`rivals` has the name {name!r} of a built-in strategy. Rename it.")
        self._strategies |= rivals
        self._names = pd.Index([*names, *rivals], name="strategy")
        self._round_count, self._round_index, shape = round_count, 0, (cohort.size, round_count)
        self._offers = {name: np.zeros(shape, np.int8) for name in self._names}
        self._successes = {name: np.zeros(shape, bool) for name in self._names}
        self._scores = {name: np.zeros(shape) for name in self._names}
        self._counts = {
            name: np.zeros((cohort.size, len(self._costs)), int) for name in self._names
        }
        repetition_count = min(round_count, constants.MAX_REPETITIONS) if conditions.wear_off else 1
        self._multiples = np.array(
            [(1.0 - conditions.wear_off) ** n for n in range(repetition_count)]
        )
        self._pooled = PooledThompson(self._costs, self._count_contexts())
        self._random_offers = np.empty(0, int)  # -1 where a baseline does not explore.

    def run(self, batch_size: int) -> None:
        """Simulate all rounds. Strategies learn across people after each `batch_size` of them."""
        conditions, size, rng = self._conditions, self._cohort.size, self._rng
        trends = {"confidence": conditions.learning, "ability": conditions.learning}
        trends["discount"] = -conditions.disengagement
        do_users_change = bool(conditions.drift) or any(trends.values())
        with track_progress("Coaching", self._round_count) as advance:
            for index in range(self._round_count):
                self._round_index = index
                if index and do_users_change:
                    self._cohort = self._cohort.apply_changes(conditions.drift, trends, rng)
                self._start_round(are_users_new=not index or do_users_change)
                random_offers = rng.integers(len(self._costs), size=size)
                is_random = rng.random(size) < self._coach.explore
                self._random_offers = np.where(is_random, random_offers, -1)
                for name in self._names:
                    people = self._list_active_people(name)
                    stride = batch_size if name in ("coach", POOLED_THOMPSON) else size
                    for start in range(0, len(people), stride):
                        self._run_batch(name, people[start : start + stride])
                advance()

    def summarize_strategies(self) -> pd.DataFrame:
        """Return `Comparison.strategies`. The ratio's standard error is by the delta method."""
        divisor = self.count_episodes()
        scores = pd.DataFrame([x.sum(axis=1) / divisor for x in self._scores.values()], self._names)
        gains = scores - scores.loc["nothing"]
        oracle_gain = gains.loc["oracle"].mean()
        oracle_gain = oracle_gain if oracle_gain > constants.MIN_ORACLE_GAIN else np.nan
        ratio, score = gains.mean(axis=1) / oracle_gain, scores.mean(axis=1)
        cost = np.array([(counts @ self._costs).mean() for counts in self._counts.values()])
        columns = {
            "share": ratio,
            "error": (gains - np.outer(ratio, gains.loc["oracle"])).sem(axis=1) / oracle_gain,
            "score": score,
            "success": (score + cost / divisor).clip(0, 1),
            "cost": cost / divisor,
            "lead_error": (scores - scores.loc["coach"]).sem(axis=1),
        }
        return pd.DataFrame(columns)

    def summarize_scores(self) -> pd.DataFrame:
        """Return the mean score of each strategy in each episode."""
        episodes = pd.RangeIndex(1, self.count_episodes() + 1, name="episode")
        means = [
            x.mean(axis=0).reshape(len(episodes), -1).sum(axis=1) for x in self._scores.values()
        ]
        return pd.DataFrame(means, self._names, episodes)

    def summarize_offers(self) -> pd.DataFrame:
        """Return the proportion of the coach's decisions for each intervention, by round."""
        counts = np.eye(len(self._costs))[self._offers["coach"]] * self._get_decided()[..., None]
        rounds = pd.RangeIndex(1, self._round_count + 1, name=self.round_name)
        table = pd.DataFrame(counts.sum(axis=0), rounds, [item.name for item in self._coach.menu])
        return table.div(table.sum(axis=1), axis=0).dropna()

    def summarize_retention(self) -> pd.DataFrame | None:
        """Return `Comparison.retention`."""
        return None

    @abstractmethod
    def count_episodes(self) -> int:
        """Return the number of episodes per user."""

    def _run_batch(self, name: str, people: People) -> None:
        index, contexts = self._round_index, self._get_contexts(name, people)
        if name == "coach":
            offers: ArrayLike = self._request_offers(people)
        elif name == POOLED_THOMPSON:
            offers = self._pooled.select_offers(contexts, self._rng)
        elif name in self.informed_names:
            offers = self._select_informed_offers(name, people)
        else:
            offers = self._call_strategy(name)[people]
        if name not in ("coach", "oracle", "nothing"):
            offers = np.where(self._random_offers[people] < 0, offers, self._random_offers[people])
        selected = self._offers[name][people, index] = np.asarray(offers, np.int8)
        repetitions = self._get_repetitions(name, people)[np.arange(len(people)), selected]
        scores, successes = self._apply_offers(name, people, selected, repetitions)
        self._scores[name][people, index] = scores - self._costs[selected]
        self._successes[name][people, index] = successes
        self._counts[name][people, selected] += 1
        if name == POOLED_THOMPSON:
            self._pooled.add_outcomes(contexts, selected, successes)

    def _call_strategy(self, name: str) -> NDArray[np.intp]:
        past = np.s_[:, : self._round_index]
        offers = self._strategies[name](
            self._offers[name][past], self._successes[name][past], self._rng
        )
        if not np.isin(offers, range(len(self._costs))).all():
            raise InputError(
                f"The strategy {name!r} in `rivals` must return indices into the menu, from 0 "
                f"to {len(self._costs) - 1}."
            )
        return np.broadcast_to(offers, self._cohort.size)

    def _get_repetitions(self, name: str, people: People) -> NDArray[np.intp]:
        """Return the index in `_multiples` of the next delivery, as (people, interventions)."""
        return np.minimum(self._counts[name][people], len(self._multiples) - 1)

    def _list_active_people(self, name: str) -> People:
        return np.arange(self._cohort.size)

    def _get_decided(self) -> Successes:
        """Return whether the coach made a decision, as (people, rounds)."""
        return np.arange(self._round_count) < self._counts["coach"].sum(axis=1, keepdims=True)

    def _count_contexts(self) -> int:
        return 1

    def _get_contexts(self, name: str, people: People) -> NDArray[np.intp]:
        """Return what pooled Thompson sampling knows about each of `people`."""
        return np.zeros_like(people)

    @abstractmethod
    def _start_round(self, *, are_users_new: bool) -> None:
        """Draw the round's common random numbers, and tabulate the users if they have changed."""

    @abstractmethod
    def _request_offers(self, people: People) -> list[int]:
        """Return the coach's offers."""

    @abstractmethod
    def _select_informed_offers(self, name: str, people: People) -> ArrayLike:
        """Return the offers of a strategy that knows the true users."""

    @abstractmethod
    def _apply_offers(
        self, name: str, people: People, offers: Offers, repetitions: NDArray[np.intp]
    ) -> tuple[NDArray[np.floating], Successes]:
        """Return the scores before costs and the successes. The coach is told the outcomes."""
