"""Value iteration for several reward vectors at once, with tie-breaking by a second reward."""

import numpy as np

from traitmap.solvers.sparse_mdp import SparseMDP
from traitmap.worlds.world import Floats

_NEGLIGIBLE_WEIGHT = 1e-12  # Without a horizon, iteration stops when γ^steps is below this.


def run_value_iteration(
    mdp: SparseMDP, rewards: Floats, *, discount: float, tie_tolerance: float
) -> Floats:
    """Maximize the return of each reward, the last only over the first one's optimal actions.

    Args:
        mdp: The transitions and the horizon.
        rewards: Expected rewards, as (state-actions, objectives).
        discount: The exponential discount factor, below 1 if `mdp` has no horizon.
        tie_tolerance: The relative difference within which the first objective's actions tie.

    Returns:
        The values at the first step, as (states, objectives).
    """
    world, nonterminal = mdp.world, ~mdp.world.terminal
    offsets = world.state_action_offsets[:-1][nonterminal]
    step_count = world.horizon or 1 + int(
        np.log(_NEGLIGIBLE_WEIGHT) / np.log(max(discount, _NEGLIGIBLE_WEIGHT))
    )
    values = np.zeros((mdp.state_count, rewards.shape[1]))
    for _ in range(step_count):
        action_values, previous = rewards + discount * (mdp.transitions @ values), values.copy()
        values[nonterminal, 0] = np.maximum.reduceat(action_values[:, 0], offsets)
        optimum = values[mdp.state_indices, 0]
        threshold = optimum - tie_tolerance * (abs(optimum) + abs(rewards[:, 0]))
        action_values[action_values[:, 0] < threshold, -1] = -np.inf
        values[nonterminal] = np.maximum.reduceat(action_values, offsets)
        if (values == previous).all():
            break
    return values
