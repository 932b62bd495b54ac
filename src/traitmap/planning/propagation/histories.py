"""A chain whose nodes remember as much of a path as the world's behavior rules can distinguish."""

import numpy as np

from traitmap.planning.propagation.chain import NO_ACTION, Chain, create_chain, expand_ranges
from traitmap.worlds import Path, World

# The first columns of a node's key. The rules' counters follow.
_STATE, _PREVIOUS_ACTION, _FIRST_ACTION, _LAST_STATE_ACTION, _COUNTERS = range(5)
_UNLIMITED = np.iinfo(np.int32).max


class HistoryChain:
    """A chain, with one representative path to each node. All of its paths have one behavior."""

    def __init__(self, world: World, chain: Chain, parents: list[tuple[int, int]]) -> None:
        self.chain, self._world, self._parents = chain, world, parents

    def classify_node(self, node: int) -> str:
        """Return the behavior of the paths that end at `node`."""
        world, nodes, actions = self._world, [node], []
        while (link := self._parents[nodes[-1]])[0] >= 0:
            nodes.append(link[0])
            actions.append(world.actions[link[1]])
        states = tuple(world.states[state] for state in self.chain.state[nodes[::-1]].tolist())
        return world.classify_path(Path(states, tuple(actions[::-1])))


def build_history_chain(
    world: World, has_perseveration: bool, step_limit: int, max_edge_count: int
) -> HistoryChain | None:
    """Search breadth first, up to `step_limit` steps.

    Returns:
        None if a function names the behaviors, or if there are over `max_edge_count` edges.
    """
    if callable(world.behaviors) or len(world.next_state) > max_edge_count:
        return None
    rules = world.behaviors.values()
    state_increments, action_increments, limits = _build_counters(world)
    reads_first_action = any(rule.first_action for rule in rules)
    variable_names = () if world.variables is None else world.variables.names
    reads_variables = any(not rule.when_names.isdisjoint(variable_names) for rule in rules)
    outcome_bounds = world.outcome_offsets[world.state_action_offsets]

    starts = np.flatnonzero(world.start)
    frontier = np.full((len(starts), _COUNTERS + len(limits)), NO_ACTION, np.int32)
    frontier[:, _STATE], frontier[:, _COUNTERS:] = starts, state_increments[starts]
    node_by_key = {key: node for node, key in enumerate(_encode_rows(frontier))}
    levels, parents = [frontier], [(-1, NO_ACTION)] * len(starts)
    next_node: list[int] = []
    for step in range(step_limit):
        first_node, states = len(parents) - len(frontier), frontier[:, _STATE]
        first, stop = outcome_bounds[states], outcome_bounds[states + 1]
        if len(next_node) + (stop - first).sum() > max_edge_count:
            return None
        sources, outcomes = expand_ranges(first, stop)
        if not len(outcomes):
            break
        state_actions, targets = world.outcome_state_actions[outcomes], world.next_state[outcomes]
        keys, actions = frontier[sources], world.action_indices[state_actions]
        keys[:, _STATE] = targets
        if has_perseveration:
            keys[:, _PREVIOUS_ACTION] = actions
        if reads_first_action and step == 0:
            keys[:, _FIRST_ACTION] = actions
        if reads_variables:  # A terminal state does not hold the variables' last values.
            keys[:, _LAST_STATE_ACTION] = np.where(world.terminal[targets], state_actions, -1)
        counts = keys[:, _COUNTERS:] + state_increments[targets] + action_increments[actions]
        keys[:, _COUNTERS:] = np.minimum(counts, limits)
        level_nodes = [node_by_key.setdefault(key, len(node_by_key)) for key in _encode_rows(keys)]
        nodes, edges = np.unique(level_nodes, return_index=True)
        edges = edges[nodes >= len(parents)]
        parents += zip((first_node + sources[edges]).tolist(), actions[edges].tolist(), strict=True)
        next_node += level_nodes
        levels.append(frontier := keys[edges])
    states, previous_actions = np.vstack(levels)[:, [_STATE, _PREVIOUS_ACTION]].T
    edge_offsets = np.diff(outcome_bounds)[states].cumsum() - outcome_bounds[states + 1]
    arrays = states, previous_actions, edge_offsets, np.array(next_node), np.arange(len(starts))
    return HistoryChain(world, create_chain(world, *arrays), parents)


def _build_counters(world: World) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the counters' increments by state and by action, and the values at which they stop."""
    assert not callable(world.behaviors)
    empty: frozenset[str] = frozenset()
    counters = []
    for rule in world.behaviors.values():
        counters += [(frozenset(names), empty, 1) for names in (rule.visits, rule.avoids) if names]
        counters += [(empty, frozenset(rule.takes), 1)] * bool(rule.takes)
        counters += [(empty, frozenset(world.actions), _UNLIMITED)] * ("steps" in rule.when_names)
        counted = [action for action in world.actions if f"count({action})" in rule.when_names]
        counters += [(empty, frozenset([action]), _UNLIMITED) for action in counted]
    counters = list(dict.fromkeys(counters))
    by_state = [[name in states for states, _, _ in counters] for name in world.states]
    by_action = [[name in actions for _, actions, _ in counters] for name in world.actions]
    limits = [limit for *_, limit in counters]
    return np.array(by_state, np.int32), np.array(by_action, np.int32), np.array(limits, np.int32)


def _encode_rows(rows: np.ndarray) -> list[bytes]:
    return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist()
