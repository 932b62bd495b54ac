import itertools

import numpy as np
import pytest

from tests.inference.rewards.cases import random_world, simulate_log
from traitmap.inference.rewards.features import build_features
from traitmap.inference.rewards.inverse.likelihood import (
    Likelihood,
    PathLikelihood,
    constrain_traits,
)
from traitmap.logs import read_behavior_log
from traitmap.planning import log_policy

MODELS = [
    (None, "naive", ()),
    (5, "naive", ()),
    (5, "naive", ("discount",)),
    *itertools.product(
        [5],
        ["naive", "sophisticated", "committed"],
        [("present_bias",), ("impatience",), ("discount", "present_bias", "impatience")],
    ),
]


def build_likelihood(horizon, agent, traits, form="state-action"):
    world = random_world(3, horizon=horizon, agent=agent, rationality=1, discount=0.8)
    log = read_behavior_log(world, simulate_log(world, 30, steps=8))
    if traits is None:
        likelihood = PathLikelihood(world.set(discount=1), build_features(world, form), log)
    else:
        likelihood = Likelihood(world, build_features(world, form), log, traits)
    point = np.random.default_rng(0).normal(
        size=likelihood.features.shape[1] + len(likelihood.traits)
    )
    return world, log, likelihood, np.bincount(likelihood.decision_indices).astype(float), point


def compute_central_differences(function, point):
    steps = 1e-5 * np.eye(len(point))
    return np.array([function(point + h) - function(point - h) for h in steps]) / 2e-5


@pytest.mark.parametrize(("horizon", "agent", "traits"), MODELS)
def test_likelihood_is_that_of_the_solver(horizon, agent, traits):
    world, log, likelihood, counts, point = build_likelihood(horizon, agent, traits)
    rewards, rest = np.split(point, [len(world.state_indices)])
    policy = log_policy(world.with_rewards(rewards), **constrain_traits(traits, rest))
    expected = policy[np.minimum(log.step, len(policy) - 1), log.state_action].sum()
    assert likelihood(point, counts)[0] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("form", ["state-action", "state", "arrival"])
@pytest.mark.parametrize(("horizon", "agent", "traits"), [*MODELS, (5, "naive", None)])
def test_gradient_matches_finite_differences(horizon, agent, traits, form):
    *_, likelihood, counts, point = build_likelihood(horizon, agent, traits, form)
    expected = compute_central_differences(lambda at: likelihood(at, counts)[0], point)
    assert likelihood(point, counts)[1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("horizon", "agent", "traits"), MODELS)
def test_information_matches_finite_differences(horizon, agent, traits):
    world, log, likelihood, counts, point = build_likelihood(horizon, agent, traits)

    def compute_log_policy(at):
        likelihood.compute_log_probabilities(at)
        return np.log(likelihood.policy.probabilities).ravel()

    visits = np.zeros((horizon or 1, len(world.states)))
    np.add.at(visits, (log.step * bool(horizon), log.state), 1)
    weights = visits[:, world.state_indices].ravel() * np.exp(compute_log_policy(point))
    scores = compute_central_differences(compute_log_policy, point)
    expected = scores * weights @ scores.T
    information, empirical = likelihood.sum_score_products(point, counts, empirical=True)
    assert information == pytest.approx(expected, abs=1e-6)
    observed = scores[:, log.step * bool(horizon) * len(world.state_indices) + log.state_action]
    assert empirical == pytest.approx(observed @ observed.T, abs=1e-6)


def test_maxent_weights_each_path_by_probability_and_return():
    world, log, likelihood, counts, point = build_likelihood(4, "naive", None, "arrival")
    arrival_rewards = build_features(world, "arrival").arrival_features @ point
    transitions, action_counts = (
        world.build_transition_matrix().toarray(),
        np.diff(world.state_action_offsets),
    )

    def iterate_paths(state, remaining_steps):
        if not remaining_steps or world.terminal[state]:
            yield (), 1.0
            return
        for state_action in np.flatnonzero(world.state_indices == state):
            for end in np.flatnonzero(transitions[state_action]):
                weight = (
                    transitions[state_action, end]
                    * np.exp(arrival_rewards[end])
                    / action_counts[state]
                )
                yield from (
                    ((state_action, *rest), weight * suffix_weight)
                    for rest, suffix_weight in iterate_paths(end, remaining_steps - 1)
                )

    all_paths = list(iterate_paths(0, 4))
    expected = sum(
        np.log(
            sum(
                weight
                for state_actions, weight in all_paths
                if state_actions[: len(observed)] == tuple(observed)
            )
        )
        - np.log(sum(weight for _, weight in all_paths))
        for observed in np.split(log.state_action, np.flatnonzero(log.step == 0)[1:])
    )
    assert likelihood(point, counts)[0] == pytest.approx(expected)
