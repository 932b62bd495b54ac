import numpy as np
import pytest

from tests.solvers.dense_reference import random_world
from traitmap.solvers.policy_evaluation import evaluate_policy


@pytest.mark.parametrize(("horizon", "stage_count"), [(None, 1), (4, 4), (4, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_action_values_match_forward_propagation(seed, horizon, stage_count):
    world = random_world(seed)
    transitions, rewards = world.build_transition_matrix(), world.compute_expected_rewards()
    states = world.state_indices
    policy = np.random.default_rng(seed).random((stage_count, len(states)))
    policy /= policy @ np.equal.outer(states, states)

    occupancy, expected = np.eye(len(states)), 0
    for step in range(horizon or 200):
        expected += 0.8**step * occupancy @ rewards
        occupancy = (occupancy @ transitions)[:, states] * policy[min(step + 1, stage_count - 1)]

    values = evaluate_policy(transitions, rewards, policy, states, discount=0.8, horizon=horizon)
    assert values.shape == (horizon or 1, len(states))
    assert values[0] == pytest.approx(expected)
