"""Soft backward induction, and the reverse-mode gradient of the actions' log-likelihood.

A reward d steps ahead has the weight D(d), and ρ(d) = D(d + 1) / D(d). At step t and delay d,

    Q[t, d] = r + ρ(d) P V[t + 1, d + 1],      V[t, d] = log mean exp Q[t, d].

The last ratio holds for all longer delays, so exponential discounting has one layer of delay and
present bias two. A sophisticated agent expects later selves to choose by delay 0, and so has

    V[t, d] = V[t, 0] + Σ π[t, 0] (Q[t, d] - Q[t, 0]).

A committed agent needs only the delay t, and acts by it. The others act by delay 0.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from traitmap.compiling import compile_kernel
from traitmap.worlds.world import Floats, Indices


class Transitions(NamedTuple):
    """Each state's range of state-actions, and P in compressed sparse rows."""

    state_action_offsets: NDArray[np.uint32]
    outcome_offsets: NDArray[np.uint32]
    next_state: NDArray[np.uint32]
    probability: Floats


class Layers(NamedTuple):
    """Q, π and V by step and delay. V has a last step of zeros."""

    action_values: Floats
    policy: Floats
    values: Floats


@compile_kernel(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def run_soft_backward_induction(
    transitions: Transitions,
    rewards: Floats,
    ratios: Floats,
    sophisticated: bool,
    committed: bool,
    layers: Layers,
) -> None:
    """Fill `layers`, from the last step to the first."""
    state_action_offsets, outcome_offsets, next_state, probability = transitions
    max_delay = len(ratios) - 1
    for step in range(len(layers.action_values) - 1, -1, -1):
        last_delay = min(step, max_delay)
        for delay in range(last_delay if committed else 0, last_delay + 1):
            action_values, policy = layers.action_values[step, delay], layers.policy[step, delay]
            values, next_values = (
                layers.values[step, delay],
                layers.values[step + 1, min(delay + 1, max_delay)],
            )
            for state_action in range(len(rewards)):
                expected_next_value = 0.0
                for outcome in range(
                    outcome_offsets[state_action], outcome_offsets[state_action + 1]
                ):
                    expected_next_value += probability[outcome] * next_values[next_state[outcome]]
                action_values[state_action] = (
                    rewards[state_action] + ratios[delay] * expected_next_value
                )
            for state in range(len(values)):
                begin, end = state_action_offsets[state], state_action_offsets[state + 1]
                if begin == end:
                    continue
                if sophisticated and delay:
                    values[state] = layers.values[step, 0, state]
                    for state_action in range(begin, end):
                        policy[state_action] = layers.policy[step, 0, state_action]
                        value_difference = (
                            action_values[state_action]
                            - layers.action_values[step, 0, state_action]
                        )
                        values[state] += policy[state_action] * value_difference
                    continue
                max_value, total = action_values[begin], 0.0
                for state_action in range(begin, end):
                    max_value = max(max_value, action_values[state_action])
                for state_action in range(begin, end):
                    policy[state_action] = np.exp(action_values[state_action] - max_value)
                    total += policy[state_action]
                for state_action in range(begin, end):
                    policy[state_action] *= 1 / total
                values[state] = max_value + np.log(total / (end - begin))


@compile_kernel(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def backpropagate_log_likelihood(
    transitions: Transitions,
    state_indices: NDArray[np.uint32],
    ratios: Floats,
    sophisticated: bool,
    committed: bool,
    layers: Layers,
    counts: tuple[Indices, Indices, Floats],
    reward_gradient: Floats,
    ratio_gradient: Floats,
) -> None:
    """Accumulate both gradients. `counts` holds sorted steps, state-actions and weights."""
    _, outcome_offsets, next_state, probability = transitions
    steps, state_actions, weights = counts
    max_delay, row = len(ratios) - 1, 0
    action_value_adjoint = np.zeros(layers.action_values.shape[1:])
    value_adjoint, next_value_adjoint = (
        np.zeros(layers.values.shape[1:]),
        np.zeros(layers.values.shape[1:]),
    )
    for step in range(len(layers.action_values)):
        last_delay = min(step, max_delay)
        acting_delay = last_delay if committed else 0
        while row < len(steps) and steps[row] == step:
            action_value_adjoint[acting_delay, state_actions[row]] += weights[row]
            value_adjoint[acting_delay, state_indices[state_actions[row]]] -= weights[row]
            row += 1
        for delay in range(last_delay, acting_delay - 1, -1):
            next_delay = min(delay + 1, max_delay)
            action_values, policy = layers.action_values[step, delay], layers.policy[step, delay]
            values, next_values = layers.values[step], layers.values[step + 1, next_delay]
            ratio, ratio_adjoint = ratios[delay], 0.0
            for state_action in range(len(reward_gradient)):
                state = state_indices[state_action]
                policy_adjoint = value_adjoint[delay, state] * policy[state_action]
                if sophisticated and delay:
                    value_difference = (
                        action_values[state_action] - layers.action_values[step, 0, state_action]
                    )
                    action_value_adjoint[0, state_action] += policy_adjoint * (
                        value_difference + values[0, state] - values[delay, state]
                    )
                adjoint = action_value_adjoint[delay, state_action] + policy_adjoint
                action_value_adjoint[delay, state_action] = 0
                if adjoint:
                    reward_gradient[state_action] += adjoint
                    for outcome in range(
                        outcome_offsets[state_action], outcome_offsets[state_action + 1]
                    ):
                        outcome_adjoint = adjoint * probability[outcome]
                        ratio_adjoint += outcome_adjoint * next_values[next_state[outcome]]
                        next_value_adjoint[next_delay, next_state[outcome]] += (
                            ratio * outcome_adjoint
                        )
            ratio_gradient[delay] += ratio_adjoint
            value_adjoint[delay] = 0
        value_adjoint, next_value_adjoint = next_value_adjoint, value_adjoint
