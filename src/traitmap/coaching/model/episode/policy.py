"""The decision rule: one episode of lookahead, with epsilon-greedy exploration."""

import numpy as np

from traitmap.coaching import constants
from traitmap.coaching.model.episode.user_model import UserModel
from traitmap.coaching.model.selection import find_best, select_intervention
from traitmap.coaching.records import PersonRecord, Recommendation


class LookaheadPolicy:
    """Maximizes this episode's expected score plus the value of what the episode reveals."""

    def __init__(
        self, model: UserModel, episode_count: int | None, exploration_rate: float
    ) -> None:
        self.model, self._episode_count, self._rate = model, episode_count, exploration_rate
        self._costs = np.array([item.cost for item in model.menu], float)

    def make_decision(
        self, record: PersonRecord, allowed: tuple[int, ...], draw: float
    ) -> Recommendation:
        """Select among the menu indices in `allowed`, with the uniform `draw`."""
        model = self.model
        weights = model.compute_particle_weights(record)
        probabilities, next_scores = model.graph.forecast_interventions(weights, self._costs)
        scores = probabilities - self._costs
        lookahead = _compute_lookahead_weight(len(record.decisions), self._episode_count)
        best = find_best(scores + lookahead * next_scores, allowed)
        greedy = find_best(scores, allowed)
        alternative = model.menu[greedy].name
        cause = f"What this episode will reveal is worth more than the gain from {alternative}"
        return select_intervention(
            model.menu,
            allowed,
            best,
            exploration_rate=self._rate,
            draw=draw,
            target=model.target,
            forecasts=probabilities,
            cause=None if best == greedy else cause,
        )


def _compute_lookahead_weight(episode_index: int, episode_count: int | None) -> float:
    """Return the discounted count of the later episodes that benefit from what this one reveals."""
    count = max(episode_index, constants.MIN_LOOKAHEAD_EPISODES)
    if episode_count is not None and episode_index < episode_count:
        count = episode_count - episode_index - 1
    return (1 - constants.INFORMATION_DECAY**count) / (1 - constants.INFORMATION_DECAY)
