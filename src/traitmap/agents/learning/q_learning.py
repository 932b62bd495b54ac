"""Q-learning, with the extensions that human choices call for.

After taking action a in state s, receiving reward r and reaching s', the prediction error is

    δ = r + discount · max Q(s', ·) - Q(s, a).

Each value then gains α δ e. The rate α is `learning_rate`, or `loss_learning_rate` if δ < 0. The
eligibility e is 1 for (s, a), and (discount · trace)^k for the episode's decision k steps earlier.

The other actions of s lose the fraction `forgetting` of their distance from `initial_value`, and so
do, once per episode, the actions of the states that it did not visit. Those of s then also lose
`counterfactual_weight` · α δ.

The choice kernel is a bonus in log odds. On each visit to s, it moves by `kernel_rate` toward
`kernel_weight` for a, plus `kernel_offset` after an episode's first decision, and toward 0 for the
other actions. On the next visit only, a has the further bonus `surprise_weight` · δ.
"""

from typing import Any

import numpy as np
from numpy import float32

from traitmap.agents.learning.rule import Memory, Task, helper_kernel, rule_kernel

# The rows of `parameters`, in the order of `AGENT_TRAITS`.
LEARNING_RATE, LOSS_LEARNING_RATE, DISCOUNT, TRACE, FORGETTING, INITIAL_VALUE = range(6)
COUNTERFACTUAL_WEIGHT, KERNEL_RATE, KERNEL_WEIGHT, KERNEL_OFFSET, SURPRISE_WEIGHT = range(6, 11)

# The tables of the memory. Lane 0 of `VISITS` holds the flags below, and row 0 of `CHANGE` α δ.
ELIGIBILITY, VISITS, KERNEL, CHANGE, TABLE_COUNT = range(5)
_UNVISITED, _AVAILABLE, _TAKEN = range(3)


@helper_kernel
def select_rate(error: float32, parameters: np.ndarray, lane: int) -> float32:
    """Return the learning rate for the sign of `error`."""
    gain_rate, loss_rate = parameters[LEARNING_RATE, lane], parameters[LOSS_LEARNING_RATE, lane]
    return loss_rate if error < 0 else gain_rate


@helper_kernel
def forget_value(
    values: np.ndarray, state_action: int, parameters: np.ndarray, initial_fraction: float32
) -> None:
    """Move the value of `state_action` toward `initial_fraction` of the initial value."""
    for lane in range(values.shape[1]):
        distance = initial_fraction * parameters[INITIAL_VALUE, lane] - values[state_action, lane]
        values[state_action, lane] += parameters[FORGETTING, lane] * distance


@helper_kernel
def update_alternative(
    values: np.ndarray,
    state_action: int,
    parameters: np.ndarray,
    initial_fraction: float32,
    change: np.ndarray,
) -> None:
    """Update an action that was not chosen, given the `change` in the value of the chosen one."""
    forget_value(values, state_action, parameters, initial_fraction)
    for lane in range(len(change)):
        values[state_action, lane] -= parameters[COUNTERFACTUAL_WEIGHT, lane] * change[lane]


@helper_kernel
def update_chosen(
    values: np.ndarray, chosen: int, parameters: np.ndarray, error: np.ndarray, change: np.ndarray
) -> None:
    """Turn the targets in `error` into prediction errors, and apply and store their `change`."""
    for lane in range(len(error)):
        error[lane] = difference = error[lane] - values[chosen, lane]
        change[lane] = step = select_rate(difference, parameters, lane) * difference
        values[chosen, lane] += step


@helper_kernel
def begin_episode(
    values: np.ndarray, tables: np.ndarray, starts_block: bool, parameters: np.ndarray
) -> None:
    """Initialize `values`, or else apply forgetting to the states that the last episode missed."""
    for state_action in range(len(values)):
        if starts_block:
            for lane in range(values.shape[1]):
                values[state_action, lane] = parameters[INITIAL_VALUE, lane]
        elif tables[VISITS, state_action, 0] == _UNVISITED:
            forget_value(values, state_action, parameters, float32(1))
        tables[VISITS, state_action, 0] = _UNVISITED


@helper_kernel
def learn_values(values: np.ndarray, memory: Memory, decision: Any, parameters: np.ndarray) -> None:
    """Update the model-free `values`, and the choice kernel and prediction error in `memory`."""
    tables, error, chosen = memory.tables, memory.error, np.int64(decision.state_action)
    lanes, reward, change = range(len(error)), decision.reward, memory.tables[CHANGE, 0]
    has_future = decision.next_start < decision.next_stop
    for lane in lanes:
        error[lane] = float32(-1e30) if has_future else reward
    for successor in range(decision.next_start, decision.next_stop):
        for lane in lanes:
            target = reward + parameters[DISCOUNT, lane] * values[successor, lane]
            error[lane] = max(error[lane], target)
    update_chosen(values, chosen, parameters, error, change)

    has_trace = not decision.starts_episode and (len(error) > 1 or parameters[TRACE, 0] > 0)
    for earlier in range(len(values) if has_trace else 0):
        if tables[VISITS, earlier, 0] == _TAKEN and earlier != chosen:
            for lane in lanes:
                decay = parameters[DISCOUNT, lane] * parameters[TRACE, lane]
                eligibility = decay * tables[ELIGIBILITY, earlier, lane]
                tables[ELIGIBILITY, earlier, lane] = eligibility
                values[earlier, lane] += change[lane] * eligibility
    for lane in lanes:
        tables[ELIGIBILITY, chosen, lane] = 1

    is_later = float32(not decision.starts_episode)
    for pair in range(decision.start, decision.stop):
        kernel, bonus = tables[KERNEL, pair], memory.bonuses[pair]
        if pair == chosen:
            tables[VISITS, pair, 0] = _TAKEN
            for lane in lanes:
                weight = (
                    parameters[KERNEL_WEIGHT, lane] + is_later * parameters[KERNEL_OFFSET, lane]
                )
                habit = kernel[lane] + parameters[KERNEL_RATE, lane] * (weight - kernel[lane])
                kernel[lane] = habit
                bonus[lane] = habit + parameters[SURPRISE_WEIGHT, lane] * error[lane]
        else:
            tables[VISITS, pair, 0] = max(tables[VISITS, pair, 0], _AVAILABLE)
            update_alternative(values, pair, parameters, float32(1), change)
            for lane in lanes:
                bonus[lane] = kernel[lane] = kernel[lane] * (
                    float32(1) - parameters[KERNEL_RATE, lane]
                )


@helper_kernel
def is_unvisited(tables: np.ndarray, state_action: int) -> bool:
    """Return whether the episode has not been in the state of `state_action`."""
    return tables[VISITS, state_action, 0] == _UNVISITED


@rule_kernel
def prepare(memory: Memory, decision: Any, parameters: np.ndarray, task: Task) -> None:
    """See `traitmap.agents.learning.rule`."""
    if decision.starts_episode:
        begin_episode(memory.values, memory.tables, decision.starts_block, parameters)


@rule_kernel
def update(memory: Memory, decision: Any, parameters: np.ndarray, task: Task) -> None:
    """See `traitmap.agents.learning.rule`."""
    learn_values(memory.values, memory, decision, parameters)
