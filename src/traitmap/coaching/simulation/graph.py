"""The graph on which a program is solved. With perseveration, a node includes the previous action.

The first nodes, state-actions and outcomes are the world's own, with the same indices. Each further
node is a copy of a state, entered by an action that is available again there.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from traitmap.agents import apply_lapse
from traitmap.agents.choice_rule import compute_repeat_odds, get_lapse
from traitmap.coaching.menu import list_shifted_parameters
from traitmap.planning import Intervention, log_policy
from traitmap.planning.propagation.batches import has_perseveration
from traitmap.planning.propagation.chain import NO_ACTION, build_state_chain
from traitmap.worlds import World
from traitmap.worlds.data import Floats
from traitmap.worlds.offsets import compute_offsets, concatenate_ranges
from traitmap.worlds.world import ParameterValues


class ProgramGraph:
    """The nodes of a world for the users with `parameter_values`, who may be offered `menu`.

    Attributes:
        pattern: A world whose states are the nodes, each with its state's name. Only its pattern
            and its start apply to the nodes.
        node_states: The state of each node.
        source_outcomes: The world's outcome behind each of `pattern`.
    """

    def __init__(
        self, world: World, menu: Sequence[Intervention], parameter_values: ParameterValues
    ) -> None:
        is_shifted = "perseveration" in world.trait_specs.keys() & list_shifted_parameters(menu)
        chain = build_state_chain(world, is_shifted or has_perseveration(world, parameter_values))
        nodes = np.union1d(np.arange(len(world.states)), chain.next_node)  # The others are unused.
        states, previous_actions = chain.state[nodes], chain.previous_action[nodes]
        state_actions = concatenate_ranges(world.state_action_offsets, states)
        outcomes = concatenate_ranges(world.outcome_offsets, state_actions)
        self._world, self._source_state_actions = world, state_actions
        self.node_states, self.source_outcomes = states, outcomes
        self.pattern = pattern = replace(
            world,
            states=tuple(world.states[state] for state in states.tolist()),
            state_action_offsets=compute_offsets(np.diff(world.state_action_offsets)[states]),
            action_indices=world.action_indices[state_actions],
            outcome_offsets=compute_offsets(np.diff(world.outcome_offsets)[state_actions]),
            next_state=nodes.searchsorted(chain.next_node[outcomes]).astype(np.int32),
            start=np.pad(world.start, (0, len(nodes) - len(world.states))),
        )
        self._is_repeat = pattern.action_indices == previous_actions[pattern.state_indices]
        (copies,) = (previous_actions != NO_ACTION).nonzero()
        keys = zip(states[copies].tolist(), previous_actions[copies].tolist(), strict=True)
        self._nodes = dict(zip(keys, copies.tolist(), strict=True))

    def find_node(self, state: int, previous_action: int) -> int:
        """Return the node of `state` after `previous_action`, an index or `NO_ACTION`."""
        return self._nodes.get((state, previous_action), state)

    def compute_policy(self, parameter_values: ParameterValues) -> Floats:
        """Return the probabilities of the nodes' actions, as (users, stages, state-actions)."""
        world, pattern = self._world, self.pattern
        if not self._nodes:
            return np.exp(log_policy(world, **parameter_values))
        # Lapses apply after perseveration.
        no_lapse = {"lapse": 0.0} if "lapse" in world.trait_specs else {}
        policy = np.exp(log_policy(world, **{**parameter_values, **no_lapse}))
        traits = world.select_traits(parameter_values)
        odds = np.where(self._is_repeat, np.reshape(compute_repeat_odds(traits), (-1, 1, 1)), 1)
        weights = policy[..., self._source_state_actions] * odds
        counts = np.diff(pattern.state_action_offsets)[~pattern.terminal]
        totals = np.add.reduceat(weights, compute_offsets(counts)[:-1], axis=-1)
        lapses = np.reshape(get_lapse(traits), (-1, 1, 1))
        return apply_lapse(weights / totals.repeat(counts, -1), lapses, 1 / counts.repeat(counts))
