"""The choice rule of every agent.

An agent turns its action values Q into a policy, π(a) ∝ exp(rationality · Q(a)), in which tied
actions share their probability. Perseveration multiplies the odds of the previous action by
exp(perseveration), which gives π'. With n available actions, it then chooses a with probability

    (1 - lapse) π'(a) + lapse / n.

A planner's previous action is that of the episode's last step. A learner's is that of its last
visit to the same state. Neither lapse nor perseveration plays a part in planning.

Learners apply the rule to many parameter values at once, in `learning.scan`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from traitmap.compiling import compile_kernel
from traitmap.worlds.world import Floats

NOISE_TRAITS = ("rationality", "lapse")
CHOICE_RULE_TRAITS = (*NOISE_TRAITS, "perseveration")
_MAX_LOG_ODDS_RATIO = 60  # Its exponential is still a normal single-precision number.
MIN_LOG_PROBABILITY = -70  # Likewise.


def get_lapse(parameter_values: Mapping[str, Any]) -> Any:
    """Return the lapse rate in `parameter_values`, which is 0 unless it is set."""
    return parameter_values.get("lapse", 0.0)


def compute_repeat_odds(parameter_values: Mapping[str, Any]) -> Any:
    """Return exp(perseveration), the factor of the previous action's odds. It is 1 by default."""
    bonus = parameter_values.get("perseveration", 0.0)
    return np.exp(np.clip(bonus, -_MAX_LOG_ODDS_RATIO, _MAX_LOG_ODDS_RATIO))


def apply_lapse(policy: Any, lapse: Any, uniform_probability: Any) -> Any:
    """Mix a policy with uniformly random choice.

    Args:
        policy: The probability of each action without lapses.
        lapse: The lapse rate. It broadcasts against `policy`.
        uniform_probability: 1 divided by the number of actions available with each action.

    Returns:
        The probability with which each action is chosen.
    """
    return (1 - lapse) * policy + lapse * uniform_probability


@compile_kernel(nogil=True, inline="always")
def sample_action(
    policy: Floats,
    start: int,
    stop: int,
    lapse: float,
    repeated: int,
    repeat_odds: float,
    rng: np.random.Generator,
) -> int:
    """Return a state-action from `start` to `stop` - 1, drawn by the choice rule from `policy`.

    `repeated` is the state-action that would repeat the previous action, or -1.
    """
    # If rounding leaves a remainder, the last action with a positive probability is selected.
    remainder, selected = rng.random(), 0
    if repeated >= 0:
        remainder *= 1 - policy[repeated] + repeat_odds * policy[repeated]
    for state_action in range(start, stop):
        if remainder >= 0 and policy[state_action] > 0:
            odds = repeat_odds if state_action == repeated else 1.0
            remainder, selected = remainder - odds * policy[state_action], state_action
    if lapse > 0 and rng.random() < lapse:
        selected = start + int(rng.random() * (stop - start))
    return selected
