import numpy as np
import pytest
from scipy.linalg import null_space

import traitmap as tm
from tests.inference.rewards.cases import REFERENCE, from_arrays, random_world
from traitmap.planning import log_policy
from traitmap.worlds import world_from_grid


def parametrize_cases(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["name"])


def compute_policy_jacobian(world):
    """By central differences of the solver, wherever the user can be."""
    rewards, transitions = world.compute_expected_rewards(), world.build_transition_matrix()
    occupancy = [world.start > 0]
    for _ in range((world.horizon or len(world.states)) - 1):
        occupancy.append(occupancy[-1][world.state_indices] @ transitions > 0)
    reachable = np.array(occupancy if world.horizon else [np.any(occupancy, axis=0)])[
        :, world.state_indices
    ]
    return np.transpose(
        [
            (
                log_policy(world.with_rewards(rewards + h))
                - log_policy(world.with_rewards(rewards - h))
            )[reachable]
            / 2e-4
            for h in 1e-4 * np.eye(len(rewards))
        ]
    )


@parametrize_cases(REFERENCE["identifiability"])
def test_reference_cases(case):
    world = from_arrays(case["P"], starts=case["starts"])
    for reference in case["by_horizon"]:
        result = tm.identify(world, horizon=reference["H"], discount=reference["gamma"])
        expected = reference["weak"], reference["strong"], reference["policy_nullity"]
        assert (result.weak, result.strong, result.nullity) == expected, reference
    assert result.graph.strongly_connected == case["strongly_connected"]
    assert (result.period, result.graph.cover_time) == (case["period"], case["cover_time"])


@parametrize_cases(REFERENCE["stationary_experts"])
def test_several_experts_and_features(case):
    first, *others = [from_arrays(e["P"]).set(discount=e["gamma"]) for e in case["experts"]]
    rewards = "state-action"
    if table := case["features_rows_s_major"]:
        columns = np.transpose(table).reshape(-1, len(first.states), len(first.actions))
        rewards = dict(enumerate(columns))
    assert tm.identify(first, rewards=rewards, experts=others).nullity == case["nullity"]


@pytest.mark.parametrize("seed", range(24))
def test_invisible_changes_are_those_that_the_solver_ignores(seed):
    bias = [{}, {}, {"impatience": 1}, {"present_bias": 0.5}][seed % 4]
    world = random_world(
        seed,
        terminals=seed % 3,
        outcomes=1 + seed % 2,
        horizon=None if seed % 8 == 0 else 2 + seed % 4,
        agent=["naive", "sophisticated", "committed"][seed // 8],
        rationality=1,
        **bias,
    )
    jacobian, result = compute_policy_jacobian(world), tm.identify(world)
    assert result.nullity == null_space(jacobian, rcond=1e-7).shape[1]
    assert abs(jacobian @ result.invisible.to_numpy()).max(initial=0) < 1e-5


@pytest.mark.parametrize("seed", range(60))
def test_graph_tests_match_powers_of_the_domain_graph(seed):
    world = random_world(seed, states=4 + seed % 4, terminals=0, outcomes=1)
    edges = world.build_transition_matrix().toarray()[:, world.state_indices] > 0
    powers = [edges]
    for _ in range(60):
        powers.append(powers[-1] @ edges)
    covering = [t for t, p in enumerate(powers, 1) if p[world.state_indices == 0].all(axis=1).any()]
    cycles = [t for t, power in enumerate(powers, 1) if power.diagonal().any()]
    graph = tm.identify(world, horizon=2).graph
    assert graph.cover_time == min(covering, default=None)
    assert graph.period == (np.gcd.reduce(cycles) if np.any(powers, axis=0).all() else None)
    assert not covering or tm.identify(world, horizon=graph.horizon_bound).strong


def build_stochastic_chain(length, probability):
    transitions = np.zeros((length, 2, length))
    for state in range(length):
        transitions[state, 0, min(state + 1, length - 1)] += probability
        transitions[state, 0, state] += 1 - probability
        transitions[state, 1, max(state - 1, 0)] = 1
    return from_arrays(transitions, starts=[0], horizon=length)


def test_a_change_below_float_precision_counts_as_visible():
    result = tm.identify(build_stochastic_chain(20, 0.1))
    assert (result.strong, result.nullity) == (True, 1)
    assert "Too small" in result.summary()


def test_irrational_probabilities_use_floating_point():
    weather = np.random.default_rng(0).dirichlet([1, 1, 1], 3)
    transitions = (
        np.einsum("ab,wv->wabv", np.eye(2), weather)[None].repeat(2, axis=0).reshape(6, 2, 6)
    )
    result = tm.identify(from_arrays(transitions, horizon=5))
    assert (result.weak, result.nullity) == (False, 3)
    assert result.to_dict()["singular_values"]["smallest_kept"] > 1e-3


def test_a_terminal_state_identifies_the_constant():
    world = from_arrays([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], starts=[0], terminal=[1])
    result = tm.identify(world, horizon=3)
    assert (result.strong, result.nullity, result.period) == (True, 0, None)
    stationary = tm.identify(world)
    assert (stationary.strong, stationary.nullity) == (False, 1)


def test_redundant_features_are_no_invisible_change():
    world = from_arrays(REFERENCE["identifiability"][0]["P"], horizon=3)
    result = tm.identify(world, rewards={"minutes": [0, 2], "seconds": [0, 120]})
    assert (result.strong, result.nullity) == (True, 0)
    assert "Redundant" in result.summary()


def test_remedies_match_direct_tests():
    result = tm.identify("wall")
    remedies = result.remedies.set_index("change")["nullity"]
    assert result.nullity == 9
    assert remedies["a horizon of 11"] == tm.identify("wall", horizon=11).nullity == 0
    assert tm.identify("wall", experts=[{"discount": 0.45}]).strong
    assert "rewards, not traits" in result.summary()


def test_errors_match_the_closed_form_of_one_decision():
    world = from_arrays([[[1], [1]]], [[0, 0.5]], horizon=1).set(rationality=2)
    probability = 1 / (1 + np.exp(-1))
    expected = (2 * 50 * 4 * probability * (1 - probability)) ** -0.5
    assert tm.identify(world, episodes=50).errors == pytest.approx([expected])


def test_past_the_limit_only_the_graph_is_tested():
    result = tm.identify(world_from_grid(["S" + "." * 44, *["." * 45] * 44], horizon=200))
    assert (result.strong, result.period, result.graph.cover_time) == (None, 1, 88)
    assert [warning.code for warning in result.warnings] == ["no_verdict"]
    assert result.to_dict()["nullity"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rewards": "stat"}, "Did you mean 'state'"),
        ({"rewards": {"size": [1, 2]}}, "has shape"),
        ({"rewards": {}}, "no features"),
        ({"experts": ["cliff"]}, "cannot share a reward"),
        ({"discount": 1}, "needs a horizon"),
        ({"present_bias": 0.5}, "need a horizon"),
        ({"episodes": 0}, "whole number"),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(tm.InputError, match=message):
        tm.identify("wall", **options)
