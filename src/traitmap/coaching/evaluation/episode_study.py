"""A simulated study with a decision before each episode."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from traitmap.agents import Rollouts
from traitmap.coaching.evaluation.baselines import Offers, Successes
from traitmap.coaching.evaluation.study import People, Study
from traitmap.coaching.simulation.behaviors import index_state_actions
from traitmap.coaching.simulation.responses import Float32s, tabulate_responses
from traitmap.worlds.world import Indices, ParameterValues


class _Episodes(NamedTuple):
    """One episode of every user under one offer. `rollouts` is None until it is needed."""

    parameter_values: ParameterValues
    behavior_codes: Indices
    rollouts: Rollouts | None


class EpisodeStudy(Study):
    """Strategies learn from sampled behaviors, and are credited with the expected score."""

    round_name = "episode"

    def count_episodes(self) -> int:
        """Return the number of episodes per user."""
        return self._round_count

    def _start_round(self, *, are_users_new: bool) -> None:
        cohort, rng = self._cohort, self._rng
        self._target_code = cohort.encode_behavior(self._coach.to)
        if are_users_new:
            responses = tabulate_responses(cohort, self._multiples, rng)
            # As (interventions, repetitions, people).
            self._probabilities = responses.compute_probabilities(self._target_code)
        self._z_scores, self._rollout_seed = rng.normal(size=cohort.size), rng.integers(2**63)
        self._get_episodes = cache(self._simulate_episodes)
        self._get_steps = cache(self._split_steps)

    def _request_offers(self, people: People) -> list[int]:
        decisions = (self._coach.recommend(self.person_ids[person]) for person in people)
        return [self._coach.options[decision.intervention] for decision in decisions]

    def _select_informed_offers(self, name: str, people: People) -> NDArray[np.intp]:
        offers, repetitions = np.arange(len(self._costs)), self._get_repetitions(name, people)
        return (self._probabilities[offers, repetitions, people[:, None]] - self._costs).argmax(1)

    def _apply_offers(
        self, name: str, people: People, offers: Offers, repetitions: NDArray[np.intp]
    ) -> tuple[Float32s, Successes]:
        repetitions = repetitions * (offers > 0)
        keys = list(zip(offers.tolist(), repetitions.tolist(), strict=True))
        codes = np.empty(len(people), np.int32)
        for key in sorted(set(keys)):
            is_selected = (offers == key[0]) & (repetitions == key[1])
            codes[is_selected] = self._get_episodes(*key).behavior_codes[people[is_selected]]
        if name == "coach":
            names = list(index_state_actions(self._cohort.world))
            for person, key, code in zip(people, keys, codes, strict=True):
                steps = [names[index] for index in self._get_steps(*key)[person].tolist()]
                behavior = self._cohort.behaviors[code]
                self._coach.update(self.person_ids[person], behavior, steps=steps)
        return self._probabilities[offers, repetitions, people], codes == self._target_code

    def _simulate_episodes(self, offer: int, repetition: int) -> _Episodes:
        cohort = self._cohort
        values = cohort.apply_interventions(
            offer, self._z_scores, multiple=self._multiples[repetition]
        )
        rollouts = self._roll_out(values) if cohort.is_noisy else None
        return _Episodes(values, cohort.classify_behaviors(values, rollouts), rollouts)

    def _split_steps(self, offer: int, repetition: int) -> list[Indices]:
        """Return each user's state-actions."""
        episodes = self._get_episodes(offer, repetition)
        rollouts = episodes.rollouts or self._roll_out(episodes.parameter_values)
        return np.split(rollouts.state_action, np.flatnonzero(rollouts.step == 0)[1:])

    def _roll_out(self, values: ParameterValues) -> Rollouts:
        return self._cohort.simulate_episodes(values, np.random.default_rng(self._rollout_seed))
