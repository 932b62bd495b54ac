"""A mixture of Q-learning and planning, in any world.

Beside the model-free values Q of `q_learning`, the agent learns each state-action's reward R, by
the same rule without a trace. It knows the transition probabilities P, and plans without a horizon:

    M(s, a) = R(s, a) + discount · Σ P(s' | s, a) max M(s', ·).

It chooses by model_weight · M + (1 - model_weight) · Q. R starts at `initial_value` times the
probability of ending the episode, so that M and Q agree on an episode's last decision.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy import float32

from traitmap.agents.learning import q_learning
from traitmap.agents.learning.learner import Learner
from traitmap.agents.learning.q_learning import DISCOUNT, INITIAL_VALUE
from traitmap.agents.learning.rule import Memory, Task, helper_kernel, rule_kernel
from traitmap.worlds.world import ParameterValues, World

_MODEL_WEIGHT = q_learning.SURPRISE_WEIGHT + 1
# `_STATE_VALUES` holds the value of each nonterminal state in the row of its first state-action.
_MODEL_FREE, _REWARDS, _PLANNED, _STATE_VALUES, TABLE_COUNT = range(
    q_learning.TABLE_COUNT, q_learning.TABLE_COUNT + 5
)
_TOLERANCE = 1e-5  # Of the values' change in one sweep, relative to the largest value.
_MAX_SWEEPS = 1000


class Hybrid(Learner):
    """The learner whose task holds the believed probabilities and an order of the states."""

    def build_task(self, worlds: Sequence[World], users: ParameterValues | None = None) -> Task:
        task = super().build_task(worlds)
        settings = {} if users is None else users
        beliefs = [np.atleast_2d(world.compute_probabilities(**settings)) for world in worlds]
        probability = np.ascontiguousarray(np.hstack(beliefs), float32)
        return task._replace(probability=probability, indices=_order_states(task))

    def count_state_values(
        self, world: World, parameter_values: ParameterValues, step_limit: int
    ) -> int:
        return super().count_state_values(world, parameter_values, step_limit) + len(
            world.next_state
        )


def _order_states(task: Task) -> np.ndarray:
    """Return the sweep limit, then the nonterminal states in depth-first postorder.

    In that order one sweep solves a world without cycles.
    """
    first_outcome = task.outcome_offsets[task.state_action_offsets].tolist()
    next_states = task.next_state.tolist()
    successors = [iter(next_states[start:stop]) for start, stop in pairwise(first_outcome)]
    is_visited = (np.diff(first_outcome) == 0).tolist()
    order, sweep_limit = [], 1
    path = {-1: iter(range(len(successors)))}  # A root that leads to every state.
    while path:
        state = next(next(reversed(path.values())), None)
        if state is None:
            order.append(path.popitem()[0])
        elif state in path:
            sweep_limit = _MAX_SWEEPS
        elif not is_visited[state]:
            is_visited[state], path[state] = True, successors[state]
    return np.array([sweep_limit, *order[:-1]], np.int32)


@helper_kernel
def _compute_end_probability(task: Task, user: int, state_action: int) -> float32:
    total, offsets = float32(0), task.state_action_offsets
    for outcome in range(
        task.outcome_offsets[state_action], task.outcome_offsets[state_action + 1]
    ):
        if offsets[task.next_state[outcome]] == offsets[task.next_state[outcome] + 1]:
            total += task.probability[user, outcome]
    return total


@helper_kernel
def _plan_values(memory: Memory, user: int, parameters: np.ndarray, task: Task) -> None:
    """Run Gauss-Seidel value iteration, from the previous decision's solution."""
    tables, best, offsets = memory.tables, memory.error, task.state_action_offsets
    lanes, sweep_limit = range(len(best)), task.indices[0]
    for _ in range(sweep_limit):
        max_change = max_value = float32(0)
        for position in range(1, len(task.indices)):
            start, stop = offsets[task.indices[position]], offsets[task.indices[position] + 1]
            for pair in range(start, stop):
                for lane in lanes:
                    tables[_PLANNED, pair, lane] = tables[_REWARDS, pair, lane]
                for outcome in range(task.outcome_offsets[pair], task.outcome_offsets[pair + 1]):
                    successor = offsets[task.next_state[outcome]]
                    if successor < offsets[task.next_state[outcome] + 1]:
                        probability = task.probability[user, outcome]
                        for lane in lanes:
                            future = probability * tables[_STATE_VALUES, successor, lane]
                            tables[_PLANNED, pair, lane] += parameters[DISCOUNT, lane] * future
                for lane in lanes:
                    value = tables[_PLANNED, pair, lane]
                    best[lane] = value if pair == start else max(best[lane], value)
            for lane in range(len(best) if sweep_limit > 1 else 0):
                max_change = max(max_change, abs(best[lane] - tables[_STATE_VALUES, start, lane]))
                max_value = max(max_value, abs(best[lane]))
            for lane in lanes:
                tables[_STATE_VALUES, start, lane] = best[lane]
        if max_change <= _TOLERANCE * max_value:
            return


@rule_kernel
def prepare(memory: Memory, decision: Any, parameters: np.ndarray, task: Task) -> None:
    """See `traitmap.agents.learning.rule`."""
    tables, lanes = memory.tables, range(len(memory.error))
    if decision.starts_episode:
        for pair in range(len(memory.values)):
            if q_learning.is_unvisited(tables, pair):
                fraction = _compute_end_probability(task, decision.user, pair)
                if decision.starts_block:
                    for lane in lanes:
                        tables[_REWARDS, pair, lane] = fraction * parameters[INITIAL_VALUE, lane]
                else:
                    q_learning.forget_value(tables[_REWARDS], pair, parameters, fraction)
        q_learning.begin_episode(tables[_MODEL_FREE], tables, decision.starts_block, parameters)
    # Without cycles, what the episode has taught concerns only states that it cannot reach again.
    if decision.starts_episode or task.indices[0] > 1:
        _plan_values(memory, decision.user, parameters, task)
    for pair in range(decision.start, decision.stop):
        for lane in lanes:
            model_free = tables[_MODEL_FREE, pair, lane]
            difference = tables[_PLANNED, pair, lane] - model_free
            memory.values[pair, lane] = model_free + parameters[_MODEL_WEIGHT, lane] * difference


@rule_kernel
def update(memory: Memory, decision: Any, parameters: np.ndarray, task: Task) -> None:
    """See `traitmap.agents.learning.rule`."""
    rewards, change = memory.tables[_REWARDS], memory.tables[q_learning.CHANGE, 0]
    reward, chosen = decision.reward, np.int64(decision.state_action)
    for lane in range(len(change)):
        memory.error[lane] = reward
    q_learning.update_chosen(rewards, chosen, parameters, memory.error, change)
    for pair in range(decision.start, decision.stop):
        if pair != chosen:
            fraction = _compute_end_probability(task, decision.user, pair)
            q_learning.update_alternative(rewards, pair, parameters, fraction, change)
    q_learning.learn_values(memory.tables[_MODEL_FREE], memory, decision, parameters)
