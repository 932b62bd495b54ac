"""Compare estimated rewards with the worlds' own, and find the cause of a large regret."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from traitmap.inference.rewards import metrics
from traitmap.worlds import World

# From this regret on, the result says where the estimate's optimal policy goes.
_MIN_EXPLAINED_REGRET = 0.1


class RewardScores(NamedTuple):
    """The scores in one world. The last two fields are None unless the regret is large.

    Attributes:
        starc: The STARC distance.
        returns: The terms of the regret.
        ending_probability: The probability that the estimate's optimal policy ends its episode.
        main_state: Its most likely terminal state if it usually ends, else its most visited state.
    """

    starc: float
    returns: metrics.Returns
    ending_probability: float | None = None
    main_state: str | None = None


def score_rewards(
    sources: Mapping[str, World], fitted_worlds: Mapping[str, World]
) -> dict[str, RewardScores]:
    """Return the scores of each of `sources` that has rewards of its own, by name."""
    return {
        name: _score_world(source, fitted_worlds[name])
        for name, source in sources.items()
        if source.compute_expected_rewards().any()
    }


def _score_world(source: World, fitted_world: World) -> RewardScores:
    truth = source.set(discount=fitted_world.traits["discount"])
    starc = metrics.starc(truth, fitted_world)
    returns = metrics.compute_returns(truth, fitted_world)
    if returns.regret < _MIN_EXPLAINED_REGRET:
        return RewardScores(starc, returns)
    visits, ending_probability = metrics.compute_greedy_occupancy(truth, fitted_world)
    candidates = source.terminal == (ending_probability > 0.5)
    main_state = source.states[int(np.argmax(visits * candidates))]
    return RewardScores(starc, returns, ending_probability, main_state)
