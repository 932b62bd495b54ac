"""The forward recursion. Each step visits only the nodes that have a positive probability."""

from typing import NamedTuple

import numpy as np

from traitmap.compiling import compile_kernel
from traitmap.planning.propagation.chain import Chain
from traitmap.worlds.world import Floats, Indices

NEGLIGIBLE_MASS = 1e-13


class UserTables(NamedTuple):
    """How a batch of users chooses, and how the world responds to them.

    Attributes:
        policy: Probabilities before perseveration and lapses, as (users, stages, state-actions).
        outcome_probabilities: The true probabilities, as (users, outcomes).
        lapse: Each user's lapse rate.
        repeat_odds: The exponential of each user's perseveration.
    """

    policy: Floats
    outcome_probabilities: Floats
    lapse: Floats
    repeat_odds: Floats


class Queries(NamedTuple):
    """For each distribution to propagate: its user, first node (or -1), and range of steps."""

    user: Indices
    node: Indices
    first_step: Indices
    step_count: Indices


class Distributions(NamedTuple):
    """The results of propagation, with one row per query.

    Attributes:
        mass: The probability of each node at the end.
        action_counts: The expected count of each action.
        retention: The probability of a nonterminal state after each of the recorded steps.
    """

    mass: Floats
    action_counts: Floats
    retention: Floats


class Occupancy(NamedTuple):
    """Accumulates the weighted arrivals at each step in categories of states.

    Attributes:
        categories: The categories of each state, as (states, any count). Negative ones are skipped.
        weights: The weight of each query.
        totals: The sums, as (recorded steps, categories).
    """

    categories: Indices
    weights: Floats
    totals: Floats


@compile_kernel(nogil=True, _nrt=False, forceinline=True, error_model="numpy")
def _write_choice_probabilities(
    chain: Chain, users: UserTables, user: int, stage: int, node: int, probabilities: Floats
) -> None:
    """Apply perseveration and then lapses to the policy, for the state-actions of `node`."""
    state = chain.state[node]
    start, stop = chain.state_action_offsets[state], chain.state_action_offsets[state + 1]
    total = 0.0
    for state_action in range(start, stop):
        weight = users.policy[user, stage, state_action]
        if chain.action_indices[state_action] == chain.previous_action[node]:
            weight *= users.repeat_odds[user]
        probabilities[state_action] = weight
        total += weight
    scale, floor = (1 - users.lapse[user]) / total, users.lapse[user] / (stop - start)
    for state_action in range(start, stop):
        probabilities[state_action] = scale * probabilities[state_action] + floor


@compile_kernel(nogil=True)
def compute_choice_probabilities(
    chain: Chain, users: UserTables, user_indices: Indices, stage: int, pair_count: int
) -> Floats:
    """Return the probabilities at `stage`, as (`user_indices`, node and state-action pairs)."""
    result, buffer = np.empty((len(user_indices), pair_count)), np.empty(users.policy.shape[2])
    offsets = chain.state_action_offsets
    for row, user in enumerate(user_indices):
        pair = 0
        for node, state in enumerate(chain.state):
            _write_choice_probabilities(chain, users, user, stage, node, buffer)
            for state_action in range(offsets[state], offsets[state + 1]):
                result[row, pair] = buffer[state_action]
                pair += 1
    return result


@compile_kernel(nogil=True, _nrt=False, error_model="numpy")
def propagate_queries(
    chain: Chain,
    users: UserTables,
    queries: Queries,
    result: Distributions,
    occupancy: Occupancy,
    nodes: Indices,
    masses: Floats,
    arrivals: Floats,
    choices: Floats,
) -> None:
    """Add to `result` and `occupancy`.

    The last four arguments are buffers: `nodes` has two rows of one element per node, `masses` and
    the zeroed `arrivals` have one element per node, and `choices` has one per state-action.
    """
    offsets = chain.state_action_offsets
    for query in range(len(queries.user)):
        user, arrival_count = queries.user[query], 1
        if queries.node[query] >= 0:
            nodes[1, 0], arrivals[queries.node[query]] = queries.node[query], 1.0
        else:
            arrival_count = len(chain.start_nodes)
            for index in range(arrival_count):
                nodes[1, index] = chain.start_nodes[index]
                arrivals[chain.start_nodes[index]] = chain.start_probabilities[index]
        for step in range(queries.step_count[query] + 1):
            active_count, active_mass = 0, 0.0
            for index in range(arrival_count):
                node = nodes[1, index]
                state, mass, arrivals[node] = chain.state[node], arrivals[node], 0.0
                if step < len(occupancy.totals):
                    for column in range(occupancy.categories.shape[1]):
                        category = occupancy.categories[state, column]
                        if category >= 0:
                            occupancy.totals[step, category] += occupancy.weights[query] * mass
                if offsets[state] == offsets[state + 1]:
                    result.mass[query, node] += mass
                else:
                    nodes[0, active_count], masses[active_count] = node, mass
                    active_count, active_mass = active_count + 1, active_mass + mass
            if 0 < step <= result.retention.shape[1]:
                result.retention[query, step - 1] = active_mass
            if step == queries.step_count[query] or active_mass < NEGLIGIBLE_MASS:
                for index in range(active_count):
                    result.mass[query, nodes[0, index]] = masses[index]
                break
            stage = min(queries.first_step[query] + step, users.policy.shape[1] - 1)
            arrival_count = 0
            for index in range(active_count):
                node = nodes[0, index]
                state, edge_offset = chain.state[node], chain.edge_offset[node]
                _write_choice_probabilities(chain, users, user, stage, node, choices)
                for state_action in range(offsets[state], offsets[state + 1]):
                    flow = masses[index] * choices[state_action]
                    if flow == 0:
                        continue
                    result.action_counts[query, chain.action_indices[state_action]] += flow
                    first = chain.outcome_offsets[state_action]
                    for outcome in range(first, chain.outcome_offsets[state_action + 1]):
                        mass = flow * users.outcome_probabilities[user, outcome]
                        if mass > 0:
                            target = chain.next_node[edge_offset + outcome]
                            if arrivals[target] == 0:
                                nodes[1, arrival_count] = target
                                arrival_count += 1
                            arrivals[target] += mass
