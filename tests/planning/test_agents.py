import numpy as np
import pytest

import traitmap as tm
from tests.solvers.dense_reference import by_definition, random_world
from traitmap.parameters import PLANNER_KINDS
from traitmap.planning import discount_weight, log_policy

BIASES = [
    {},
    {"present_bias": 0.4},
    {"impatience": 0.8, "discount": 1},
    {"impatience": 0.5, "curvature": 1.7, "present_bias": 0.7},
]


def assert_acts_as(act, world, stages, **settings):
    probabilities, values = (
        np.exp(log_policy(world, **settings)),
        tm.solve(world, **settings).values,
    )
    for state in np.flatnonzero(~world.terminal):
        assert values[state] == pytest.approx(act(0, state)[1], rel=1e-9, abs=1e-11)
        for time in range(stages):
            actual = probabilities[
                min(time, len(probabilities) - 1),
                slice(*world.state_action_offsets[state : state + 2]),
            ]
            np.testing.assert_allclose(actual, act(time, state)[0], atol=1e-9)


@pytest.mark.parametrize("rationality", [np.inf, 1.5])
@pytest.mark.parametrize("bias", BIASES)
@pytest.mark.parametrize("agent", PLANNER_KINDS)
def test_agents_with_a_horizon(agent, bias, rationality):
    world, traits = random_world(len(bias), 8), {**bias, "rationality": rationality}
    act = by_definition(world, agent, 6, **traits)
    assert_acts_as(act, world, 6, agent=agent, horizon=6, **traits)


@pytest.mark.parametrize("rationality", [np.inf, 1.5])
@pytest.mark.parametrize(
    ("agent", "bias"), [*(("naive", bias) for bias in BIASES), ("committed", BIASES[1])]
)
def test_no_horizon_is_the_limit_of_long_ones(agent, bias, rationality):
    world, traits = random_world(5, 6), {**bias, "discount": 0.6, "rationality": rationality}
    act = by_definition(world, agent, 60, **traits)
    assert_acts_as(act, world, 1 if agent == "naive" else 4, agent=agent, **traits)


@pytest.mark.parametrize("agent", PLANNER_KINDS)
def test_a_world_without_cycles_needs_no_horizon(agent):
    world, traits = random_world(2, 9, forward_only=True), {"impatience": 1, "rationality": 2}
    assert_acts_as(by_definition(world, agent, 12, **traits), world, 1, agent=agent, **traits)


def test_a_committed_hyperbolic_path_without_a_horizon():
    traits = {"impatience": np.linspace(0, 2, 9), "discount": 0.8, "agent": "committed"}
    endless, long = tm.solve("wall", **traits), tm.solve("wall", horizon=200, **traits)
    assert (endless.path == long.path).all()
    np.testing.assert_allclose(endless.start_value, long.start_value, rtol=1e-10)


def test_undefined_endless_agents_are_rejected():
    with pytest.raises(tm.InputError, match=r"sophisticated.*horizon"):
        tm.solve("wall", present_bias=0.5, agent="sophisticated")
    with pytest.raises(tm.InputError, match="changes at every step"):
        log_policy("wall", impatience=0.5, agent="committed")
    with pytest.raises(tm.InputError, match="over the limit"):
        tm.solve("wall", impatience=0.5, discount=1 - 1e-9)


def test_a_batch_may_mix_kinds_of_user():
    world = random_world(4)
    users = {"rationality": [np.inf, 0, 3, 1e6] * 3, "present_bias": np.repeat([1, 0.5, 0], 4)}
    together = tm.solve(world, **users).values
    for values, rationality, bias in zip(together, *users.values(), strict=True):
        alone = tm.solve(world, rationality=rationality, present_bias=bias).values
        np.testing.assert_allclose(values, alone, rtol=1e-10, atol=1e-12)


def test_noise_runs_from_uniform_to_deterministic():
    world = random_world(6)
    counts = np.diff(world.state_action_offsets)[world.state_indices]
    np.testing.assert_allclose(np.exp(log_policy(world, rationality=0))[0], 1 / counts)
    for noisy, limit in ((1e-12, 0), (1e12, np.inf)):
        values = tm.solve(world, rationality=[noisy, limit]).values
        np.testing.assert_allclose(values[0], values[1], rtol=1e-9, atol=1e-10)


def test_having_choices_earns_no_bonus():
    world = random_world(0, endings=0).with_rewards(
        np.zeros(len(random_world(0, endings=0).action_indices))
    )
    assert tm.solve(world, rationality=1, discount=0.999).start_value == pytest.approx(0, abs=1e-12)


def test_noisy_users_in_a_world_with_a_huge_penalty():
    probabilities = np.exp(log_policy("cliff", rationality=[0.01, 1, 1000], discount=0.9999))
    np.testing.assert_allclose(probabilities.reshape(3, -1, 4).sum(axis=2), 1, rtol=1e-8)


def test_a_timed_path_lists_repeats():
    assert tm.solve("riverswim", horizon=3).path.states == ("1", "0", "1", "0")


def test_discount_weight():
    weights = discount_weight([0, 2.5], discount=0.9, present_bias=0.5, impatience=2, curvature=2)
    np.testing.assert_allclose(weights, [1, 0.5 * 0.9**2.5 / 26])


def test_an_endless_hyperbolic_plan_weighs_a_far_penalty_though_an_ending_is_near():
    walk = [
        (state, "walk", [(state + 1, 1, -1 if state == 99 else 0), ("out", 0), (state, 0)])
        for state in range(100)
    ]
    world = tm.worlds.world_from_transitions(walk, start=0, terminal=[100, "out"])
    value = tm.solve(world, discount=0.5, impatience=1).start_value
    assert value / (-(0.5**99) / 100) == pytest.approx(1, rel=1e-10)
