"""Dense reference solvers for the kernels, and random worlds to compare them on."""

from functools import cache

import numpy as np
from scipy.special import logsumexp, softmax

from traitmap.worlds import world_from_transitions


def random_world(seed, states=12, *, endings=2, forward_only=False, **details):
    """Up to three actions per state, with failures, repeated destinations and mixed rewards."""
    rng = np.random.default_rng(seed)
    rows = []
    for state in range(states):
        for action in rng.permutation(3)[: rng.integers(1, 4)]:
            next_states = rng.integers(state + 1 if forward_only else 0, states + endings, 3)
            rewards = rng.normal(size=3).round(2)
            split = rng.uniform()
            probabilities = [
                "confidence",
                f"{split} * (1 - confidence)",
                f"{1 - split} * (1 - confidence)",
            ]
            rows.append(
                (state, action, list(zip(next_states, probabilities, rewards, strict=True)))
            )
    terminal = range(states, states + endings)
    return world_from_transitions(rows, start=0, terminal=terminal, **details)


def run_dense_policy_iteration(world, discount, confidence):
    transitions = world.build_transition_matrix(confidence=confidence).toarray()
    rewards = world.compute_expected_rewards(confidence=confidence)
    nonterminal = np.flatnonzero(~world.terminal)
    policy, values = world.state_action_offsets[nonterminal].copy(), np.zeros(len(world.states))
    for _ in range(200):
        system = np.eye(len(nonterminal)) - discount * transitions[policy][:, nonterminal]
        values[nonterminal] = np.linalg.solve(system, rewards[policy])
        action_values = rewards + discount * transitions @ values
        best = [
            a + action_values[a:b].argmax()
            for a, b in (world.state_action_offsets[s : s + 2] for s in nonterminal)
        ]
        if (action_values[best] <= action_values[policy] + 1e-13 * abs(values).max()).all():
            return values
        policy = np.array(best)
    raise AssertionError("The check itself did not converge.")


def by_definition(world, agent, horizon, *, confidence=0.8, rationality=np.inf, **discounting):
    """Return `act(time, state)`: action probabilities and value, from the discount weights."""
    transitions = world.build_transition_matrix(confidence=confidence).toarray()
    rewards = world.compute_expected_rewards(confidence=confidence)
    traits = {"discount": 0.9, "present_bias": 1, "impatience": 0, "curvature": 1} | discounting
    gamma, beta, k, s = traits.values()

    def compute_weight(delay):
        return beta * gamma**delay / (1 + (k * delay) ** s) if delay else 1

    @cache
    def compute_action_values(time, delay):
        next_values = [
            compute_value(time + 1, delay + 1, state) for state in range(len(world.states))
        ]
        return (
            rewards + compute_weight(delay + 1) / compute_weight(delay) * transitions @ next_values
        )

    def apply_choice_rule(time, delay, state):
        action_values = compute_action_values(time, delay)[
            slice(*world.state_action_offsets[state : state + 2])
        ]
        if rationality == np.inf:
            return (
                np.eye(len(action_values))[np.argmax(action_values >= action_values.max() - 1e-13)],
                action_values.max(),
                action_values,
            )
        soft_value = (
            logsumexp(rationality * action_values) - np.log(len(action_values))
        ) / rationality
        return softmax(rationality * action_values), soft_value, action_values

    def compute_value(time, delay, state):
        if time == horizon or world.terminal[state]:
            return 0
        if agent != "sophisticated":
            return apply_choice_rule(time, delay, state)[1]
        probabilities, soft_value, own_action_values = apply_choice_rule(time, 0, state)
        return (
            probabilities @ apply_choice_rule(time, delay, state)[2]
            + soft_value
            - probabilities @ own_action_values
        )

    return lambda time, state: apply_choice_rule(time, time if agent == "committed" else 0, state)[
        :2
    ]
