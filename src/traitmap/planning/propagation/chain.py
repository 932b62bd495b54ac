"""The Markov chain on which a distribution is propagated.

A *node* is a state together with whatever else of the episode's history matters, such as the
previous action. The first nodes of a state chain are the world's states, without any history.
"""

from typing import NamedTuple

import numpy as np

from traitmap.worlds.world import Floats, Indices, World

NO_ACTION = -1


class Chain(NamedTuple):
    """The pattern of the chain, which all users share.

    Attributes:
        state_action_offsets: As in `World`.
        action_indices: As in `World`.
        outcome_offsets: As in `World`.
        state: The state of each node.
        previous_action: Each node's previous action, or `NO_ACTION` where it has no effect.
        edge_offset: From node n, outcome o leads to `next_node[edge_offset[n] + o]`.
        next_node: The targets of the edges.
        start_nodes: The nodes in which an episode can start.
        start_probabilities: Their probabilities.
    """

    state_action_offsets: Indices
    action_indices: Indices
    outcome_offsets: Indices
    state: Indices
    previous_action: Indices
    edge_offset: Indices
    next_node: Indices
    start_nodes: Indices
    start_probabilities: Floats


def create_chain(world: World, *node_arrays: np.ndarray) -> Chain:
    """Return the chain of `world` with the fields from `state` to `start_nodes`."""
    pattern = world.state_action_offsets, world.action_indices, world.outcome_offsets
    # Writable copies of one type, so that the kernels compile once.
    arrays = [np.array(array, np.int32) for array in (*pattern, *node_arrays)]
    return Chain._make([*arrays, world.start[world.start > 0].astype(float)])


def build_state_chain(world: World, has_perseveration: bool) -> Chain:
    """Return the chain of the states and, with perseveration, one more node per state-action."""
    state = np.arange(len(world.states))
    previous_action, next_node = np.full(len(state), NO_ACTION), world.next_state
    if has_perseveration:
        state = np.append(state, world.state_indices)
        previous_action = np.append(previous_action, world.action_indices)
        actions = world.action_indices[world.outcome_state_actions]
        next_node = find_nodes(world, world.next_state, actions)
    starts = np.flatnonzero(world.start)
    return create_chain(world, state, previous_action, np.zeros(len(state)), next_node, starts)


def find_nodes(world: World, states: np.ndarray, previous_actions: np.ndarray) -> np.ndarray:
    """Return the nodes of the state chain with perseveration. A negative state is returned as is.

    A previous action that the state does not offer cannot be repeated, so it has no node.
    """
    action_count = len(world.actions)
    keys = world.state_indices.astype(np.int64) * action_count + world.action_indices
    order = np.argsort(keys)
    queries = states.astype(np.int64) * action_count + previous_actions
    state_actions = order[keys[order].searchsorted(queries).clip(max=len(keys) - 1)]
    is_available = (keys[state_actions] == queries) & (previous_actions != NO_ACTION)
    return np.where(is_available, len(world.states) + state_actions, states)


def expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each element of the concatenated ranges, its range's index and its value."""
    lengths = stops - starts
    owners = np.repeat(np.arange(len(starts)), lengths)
    return owners, np.arange(len(owners)) + (stops - lengths.cumsum())[owners]
