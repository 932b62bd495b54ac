import gymnasium
import pytest
from gymnasium import wrappers

import traitmap as tm
from traitmap.cli.app import main
from traitmap.worlds import world_from_gymnasium


@pytest.mark.parametrize("name", ["FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4"])
def test_gymnasium_worlds_keep_the_table_probabilities(name):
    table = gymnasium.make(name).unwrapped.P
    plan = tm.solve(f"gymnasium:{name}", discount=0.95)
    values = dict(zip(plan.world.states, plan.values.to_numpy(), strict=True))
    for state in plan.world.state_indices:
        best = max(
            sum(p * (r + 0.95 * values[str(to)] * (not ended)) for p, to, r, ended in row)
            for row in table[int(plan.world.states[state])].values()
        )
        assert values[plan.world.states[state]] == pytest.approx(best, rel=1e-10)


def test_full_confidence_gives_the_non_slippery_environment():
    plan = tm.solve("gymnasium:FrozenLake-v1", discount=0.9, confidence=1)
    assert plan.start_value == pytest.approx(0.9**5)


def test_a_slip_into_the_intended_state_is_not_the_intended_outcome():
    slippery, deterministic = "gymnasium:CliffWalkingSlippery-v1", "gymnasium:CliffWalking-v1"
    expected = tm.solve(deterministic).action_values
    assert tm.solve(slippery, confidence=1).action_values == pytest.approx(expected)


class RandomActions(gymnasium.ActionWrapper):
    def action(self, action):
        return self.np_random.integers(4) if self.np_random.random() < 0.1 else action


class NoSlips(gymnasium.Wrapper):
    """Gives only outcomes that the table lists, but at other frequencies."""

    def step(self, action):
        _, state, reward, terminated = self.unwrapped.P[self.unwrapped.s][action][1]
        self.unwrapped.s = state
        return state, reward, terminated, False, {}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: wrappers.TransformReward(env, lambda reward: 10 * reward),
        lambda env: wrappers.TransformAction(env, lambda action: 3 - action, None),
        lambda env: wrappers.TransformObservation(env, lambda state: state // 2, None),
        lambda env: gymnasium.make("Taxi-v4", fickle_passenger=True),
        RandomActions,
        NoSlips,
    ],
)
def test_an_environment_that_departs_from_its_table_is_rejected(wrap):
    with pytest.raises(tm.InputError, match="does not follow its table"):
        world_from_gymnasium(wrap(gymnasium.make("FrozenLake8x8-v1")))


def test_harmless_wrappers_are_accepted_and_the_environment_is_unchanged():
    plain = gymnasium.make("FrozenLake-v1", max_episode_steps=7)
    environment = wrappers.RecordEpisodeStatistics(wrappers.FlattenObservation(plain))
    environment.reset(seed=1)
    assert world_from_gymnasium(environment).time_limit == 7
    assert environment.episode_count == 0


def test_a_time_limit_is_stated_unless_the_horizon_is_within_it(capsys):
    assert main(["map", "gymnasium:FrozenLake-v1"]) == 0
    assert "time limit of 100 steps is not modeled" in capsys.readouterr().out
    assert tm.load_world("gymnasium:FrozenLake-v1", horizon=100).notes == []
