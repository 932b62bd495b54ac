import subprocess
import sys

import numpy as np
import pytest

import traitmap as tm

gym = pytest.importorskip("gymnasium")
check_env = pytest.importorskip("gymnasium.utils.env_checker").check_env


@pytest.mark.parametrize("name", [*tm.worlds.BUILT_IN, "gymnasium:FrozenLake-v1"])
def test_every_world_passes_the_checker(name):
    check_env(tm.coaching.WorldEnv(name))


@pytest.mark.parametrize("settings", [{}, {"rationality": 2}, {"episodes": 1}])
def test_coaching_passes_the_checker(settings):
    check_env(tm.coaching.CoachingEnv("wall", "around", **settings))


def test_following_the_plan_earns_its_value(ankle_file):
    env, plan = tm.coaching.WorldEnv(ankle_file), tm.solve(ankle_file)
    policy, returns = plan.policy.values, np.zeros(1500)
    for episode in range(len(returns)):
        (state, _), weight, ended = env.reset(seed=episode), 1, False
        while not ended:
            state, reward, ended, _, _ = env.step(env.world.actions.index(policy[state]))
            returns[episode] += weight * reward
            weight *= 0.9
    assert returns.mean() == pytest.approx(plan.start_value, abs=4 * returns.std() / 1500**0.5)


def test_transitions_follow_ability_and_the_horizon_truncates(ankle_file):
    env = tm.coaching.WorldEnv(ankle_file, confidence=1, ability=0, horizon=2)
    start, info = env.reset(seed=0)
    unavailable_action = env.world.actions.index("push_hard")
    assert info["action_mask"][unavailable_action] == 0
    assert env.step(unavailable_action)[:4] == (start, -1, False, False)
    with pytest.raises(tm.InputError, match="must be in"):
        env.step(-1)
    assert env.step(0)[:4] == (start, -1, False, True)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_coaching_rewards_the_behavior_less_the_cost():
    env = tm.coaching.CoachingEnv("chain", "exercise", discount=0.55, confidence=0.6, episodes=2)
    env.reset(seed=0)
    assert env.step(0)[1:] == (0, False, False, {"behavior": "disengage"})
    counts, reward, ended, _, _ = env.step(3)
    assert (reward, ended, counts[0, 0], counts[3, 1], counts.sum()) == (0.8, True, 1, 1, 2)


def test_environments_vectorize():
    envs = gym.make_vec(tm.coaching.WorldEnv("wall").spec, num_envs=3)
    assert envs.reset(seed=0)[0].shape == (3,)


def test_a_coach_does_not_import_gymnasium():
    code = "import sys, traitmap as tm; tm.Coach; assert 'gymnasium' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
