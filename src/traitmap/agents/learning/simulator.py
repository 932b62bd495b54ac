"""The compiled simulator of learners, from a blank memory or from the end of a logged history."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from traitmap.agents.dynamics import (
    Dynamics,
    compute_reward,
    sample_outcome,
    sample_start,
    write_row,
)
from traitmap.agents.learning.rule import (
    DECISION,
    Memory,
    Task,
    clear_memory,
    driver_kernel,
    helper_kernel,
)
from traitmap.agents.learning.scan import LAPSE, compute_probability, load_lanes
from traitmap.worlds.world import Floats, Indices

_MAX_REJECTIONS = 50  # In search of an outcome that pays the logged reward.


class Actor(NamedTuple):
    """The mutable state of one simulated person. Every array with lanes has one.

    Attributes:
        memory: What they have learned.
        parameters: Their parameter values.
        probability: Scratch space for the probability of one action.
        decision: The current decision, as an array of one record.
        last_choices: By state, the state-action that they last chose there, or -1.
    """

    memory: Memory
    parameters: np.ndarray
    probability: np.ndarray
    decision: np.ndarray
    last_choices: np.ndarray


def create_actor(memory: Memory, parameter_count: int, task: Task) -> Actor:
    """Allocate an actor around a `memory` of one lane."""
    last_choices = np.empty(len(task.state_action_offsets) - 1, np.int32)
    parameters = np.empty((parameter_count, 1), float32)
    return Actor(memory, parameters, np.empty(1, float32), np.zeros(1, DECISION), last_choices)


@helper_kernel
def _clear_choices(last_choices: Indices) -> None:
    for state in range(len(last_choices)):
        last_choices[state] = -1


@helper_kernel
def _get_probability(actor: Actor, state_action: int) -> float:
    decision = actor.decision[0]
    compute_probability(actor.memory, decision, actor.parameters, state_action, actor.probability)
    return actor.probability[0]


@helper_kernel
def _choose_action(
    prepare: Any, task: Task, actor: Actor, state: int, rng: np.random.Generator
) -> None:
    decision, offsets = actor.decision[0], task.state_action_offsets
    decision.state, decision.start, decision.stop = state, offsets[state], offsets[state + 1]
    decision.repeated = actor.last_choices[state]
    prepare(actor.memory, decision, actor.parameters, task)
    remainder, state_action = rng.random(), np.int64(decision.start)
    while state_action + 1 < decision.stop:
        remainder -= _get_probability(actor, state_action)
        if remainder < 0:
            break
        state_action += 1
    decision.state_action = state_action
    actor.last_choices[state] = decision.state_action


@helper_kernel
def _learn_outcome(update: Any, task: Task, actor: Actor, next_state: int, reward: float) -> None:
    decision, offsets = actor.decision[0], task.state_action_offsets
    decision.next_state, decision.reward = next_state, reward
    decision.next_start, decision.next_stop = offsets[next_state], offsets[next_state + 1]
    update(actor.memory, decision, actor.parameters, task)
    decision.starts_block = decision.starts_episode = False
    decision.step += 1


@driver_kernel
def run_episodes(
    prepare: Any,
    update: Any,
    task: Task,
    actor: Actor,
    dynamics: Dynamics,
    parameters: np.ndarray,
    first_person: int,
    lapses: Floats,
    episode_count: int,
    step_limit: int,
    rng: np.random.Generator,
    rows: Indices,
    first_episode: int,
) -> tuple[int, int]:
    """Choose and learn in turn, with `parameters` (users, rows, 1). See `iterate_row_chunks`."""
    offsets, decision, row_count = task.state_action_offsets, actor.decision[0], 0
    for batch_episode in range(first_episode, len(lapses) * episode_count):
        if row_count + step_limit > rows.shape[1]:
            return batch_episode, row_count
        index, episode = divmod(batch_episode, episode_count)
        person, user = first_person + index, index % len(parameters)
        if episode == 0:
            load_lanes(parameters, user, 0, actor.parameters)
            actor.parameters[LAPSE, 0] = lapses[index]
            clear_memory(actor.memory)
            _clear_choices(actor.last_choices)
            decision.starts_block, decision.user = True, user
        decision.starts_episode, decision.step = True, 0
        state = sample_start(dynamics.cumulative_start, rng)
        for step in range(step_limit):
            if offsets[state] == offsets[state + 1]:
                break
            _choose_action(prepare, task, actor, state, rng)
            state_action = np.int64(decision.state_action)
            outcome = sample_outcome(dynamics, state_action, user, rng)
            next_state = np.int64(dynamics.next_state[outcome])
            _learn_outcome(update, task, actor, next_state, compute_reward(dynamics, outcome, user))
            row = person, episode, step, state, state_action, next_state, outcome
            write_row(rows, row_count, row)
            state, row_count = next_state, row_count + 1
    return len(lapses) * episode_count, row_count


class Continuation(NamedTuple):
    """How to continue histories that end in one world of a task, and the sums of what happens.

    Attributes:
        dynamics: That world's dynamics, with a user for each person and draw, or one for all.
        first_state: The index in the task of that world's first state.
        horizon: The step at which an episode ends.
        step_limit: The maximum count of further decisions.
        rollout_count: The number of continuations of each draw.
        next_action: By person, the summed probability of each of the log's actions.
        endings: By person, the count of each ending.
        action: The column in `next_action` of each of that world's state-actions.
        ending: The column in `endings` of each of that world's states.
    """

    dynamics: Dynamics
    first_state: int
    horizon: int
    step_limit: int
    rollout_count: int
    next_action: Floats
    endings: Floats
    action: Indices
    ending: Indices


@helper_kernel
def _copy_lane(source: Memory, lane: int, target: Memory) -> None:
    for pair in range(len(source.values)):
        target.values[pair, 0] = source.values[pair, lane]
        target.bonuses[pair, 0] = source.bonuses[pair, lane]
        for table in range(len(source.tables)):
            target.tables[table, pair, 0] = source.tables[table, pair, lane]


@helper_kernel
def _continue_episode(
    prepare: Any,
    update: Any,
    task: Task,
    actor: Actor,
    plan: Continuation,
    person: int,
    user: int,
    rng: np.random.Generator,
) -> None:
    """Complete the logged decision in `actor`, and then its episode."""
    decision, dynamics, offsets = actor.decision[0], plan.dynamics, task.state_action_offsets
    first_pair, state, reward = offsets[plan.first_state], decision.next_state, decision.reward
    for step in range(max(plan.step_limit, 1) + 1):
        if step or state < 0:
            is_logged = step == 0 and not np.isnan(reward)
            for _ in range(_MAX_REJECTIONS if is_logged else 1):
                outcome = sample_outcome(dynamics, decision.state_action - first_pair, user, rng)
                if np.float32(compute_reward(dynamics, outcome, user)) == reward:
                    break
            state = plan.first_state + dynamics.next_state[outcome]
            if not is_logged:
                reward = compute_reward(dynamics, outcome, user)
        _learn_outcome(update, task, actor, state, reward)
        has_ended = offsets[state] == offsets[state + 1] or decision.step >= plan.horizon
        if step <= plan.step_limit and (has_ended or step == plan.step_limit):
            plan.endings[person, plan.ending[state - plan.first_state]] += 1
        if step and (has_ended or step >= plan.step_limit):
            return
        if has_ended:
            decision.starts_episode, decision.step = True, 0
            state = plan.first_state + sample_start(dynamics.cumulative_start, rng)
        _choose_action(prepare, task, actor, state, rng)
        for pair in range(decision.start, decision.stop if step == 0 else 0):
            probability = _get_probability(actor, pair)
            plan.next_action[person, plan.action[pair - first_pair]] += probability
        if has_ended:
            return


@driver_kernel
def continue_histories(
    prepare: Any,
    update: Any,
    task: Task,
    memory: Memory,
    decisions: np.ndarray,
    ranges: np.ndarray,
    parameters: np.ndarray,
    actor: Actor,
    plan: Continuation,
    lanes: np.ndarray,
    last_choices: Indices,
    rng: np.random.Generator,
) -> None:
    """Replay each person's decisions for all draws (see `scan_decisions`), and continue each.

    `lanes` (rows, lanes) and `last_choices` (states,) are scratch space.
    """
    lane_count, draw_count = len(memory.error), parameters.shape[2]
    user_count = plan.dynamics.formula_values.shape[1]
    for person in range(len(ranges)):
        last = ranges[person, 1] - 1
        for first_draw in range(0, draw_count, lane_count):
            count = load_lanes(parameters, person, first_draw, lanes)
            for index in range(ranges[person, 0], last + 1):
                decision = decisions[index]
                if decision.starts_block:
                    clear_memory(memory)
                    _clear_choices(last_choices)
                prepare(memory, decision, lanes, task)
                last_choices[decision.state] = decision.state_action
                if index < last:
                    update(memory, decision, lanes, task)
            for rollout in range(count * plan.rollout_count):
                lane = rollout % count
                _copy_lane(memory, lane, actor.memory)
                for row in range(len(lanes)):
                    actor.parameters[row, 0] = lanes[row, lane]
                for state in range(len(last_choices)):
                    actor.last_choices[state] = last_choices[state]
                actor.decision[0] = decisions[last]
                user = (person * draw_count + first_draw + lane) % user_count
                _continue_episode(prepare, update, task, actor, plan, person, user, rng)
