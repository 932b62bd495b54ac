"""Analyze a world's structure and arrange its arrays for the kernels, once for all users."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from traitmap.solvers.elimination import MIN_RELAXED_DEPTH, EquationSelector
from traitmap.solvers.kernels import graphs
from traitmap.solvers.kernels.arrays import Floats, Graph, Index
from traitmap.worlds.world import World

Cached = TypeVar("Cached")

_MIN_DENSE_STATES = 32
_MIN_DENSITY = 0.4
_MIN_STRUCTURED_DEPTH = 10  # A random graph is shallower, and has no order that helps.

_cache: dict[tuple[int, ...], Any] = {}


class Layout:
    """A world's sparsity pattern, with its strongly connected components in topological order.

    Within a component, states are sorted by their distance to a positive reward, or in a shallow
    world to the largest one.

    Attributes:
        graph: The renumbered pattern.
        state_count: The number of nonterminal states.
        max_action_count: The largest number of actions in a state.
        max_episode_length: The maximum number of decisions, or None if the graph has a cycle.
        cyclic_state_count: The number of states on a cycle that is no self-loop.
        is_dense: Whether the states form one component, in which most transitions are possible.
        depth: `max_episode_length`, or else the largest distance of a state to a positive reward,
            or else to a terminal state.
    """

    def __init__(self, world: World) -> None:
        outcome_offsets = world.outcome_offsets[world.state_action_offsets]
        offsets, successors, exit_states, has_self_loops = graphs.list_successors(
            outcome_offsets, world.next_state
        )
        self._edges = offsets, successors
        component, height = graphs.find_components(*self._edges)
        component[np.bincount(component)[component] == 1] = 0
        states = (outcome_offsets[1:] > outcome_offsets[:-1]).nonzero()[0]
        self.state_count, self.cyclic_state_count = len(states), int(np.count_nonzero(component))
        self.is_dense = bool(
            self.state_count >= _MIN_DENSE_STATES
            and len(world.next_state) >= _MIN_DENSITY * self.state_count * len(world.action_indices)
            and component[states].min() == component.max() > 0
        )
        is_acyclic = not (has_self_loops or self.cyclic_state_count)
        self.max_episode_length = int(height[states].max(initial=1)) if is_acyclic else None
        self.depth = self.max_episode_length or 1  # In a dense world, all distances are about 1.
        if not (is_acyclic or self.is_dense):
            rewards = _evaluate_default_rewards(world)
            seeds = graphs.find_positive_ranges(outcome_offsets, rewards), exit_states, states
            predecessors = graphs.reverse_edges(*self._edges)
            sorted_states, self.depth = graphs.search_breadth_first(*predecessors, *seeds)
            if self.depth < MIN_RELAXED_DEPTH and self.cyclic_state_count:
                # Rewards may be everywhere. From one state, the search follows chains and periods.
                best_state = outcome_offsets.searchsorted([rewards.argmax()], "right") - 1
                chain, depth = graphs.search_breadth_first(*predecessors, best_state, *seeds)
                sorted_states = chain if depth >= _MIN_STRUCTURED_DEPTH else sorted_states
            states = sorted_states.astype(np.intp) if self.cyclic_state_count else states
        key = height[states].astype(np.int64) * (len(component) + 1) + component[states]
        self._order = order = states[key.argsort(kind="stable")]
        component, height = component[order], height[order]

        segment_offsets = _find_runs(component)
        pattern = world.state_action_offsets, world.outcome_offsets, world.next_state
        action_offsets, *renumbered = graphs.renumber_states(order, *pattern)
        intended_state, state_index, world_state_actions = renumbered
        self.graph = Graph(
            state_action_offsets=action_offsets,
            intended_state=intended_state,
            state_index=state_index,
            world_state_actions=world_state_actions,
            segment_offsets=segment_offsets,
            segment_is_cyclic=(component[segment_offsets[:-1]] > 0).astype(np.uint8),
            height_offsets=_find_runs(height),
            has_self_loops=has_self_loops,
            has_exits=len(exit_states) > 0,
        )
        self.max_action_count = int((action_offsets[1:] - action_offsets[:-1]).max(initial=1))
        self._outcome_count = len(world.next_state) / max(len(world.action_indices), 1)
        self._eccentricities: dict[int, int] = {}

    @cached_property
    def equations(self) -> EquationSelector:
        """The solution methods for a policy's linear system."""
        return EquationSelector(
            self.graph,
            self._order,
            *self._edges,
            depth=self.depth,
            outcome_count=self._outcome_count,
            is_dense=self.is_dense,
        )

    def compute_eccentricity(self, start: int) -> int:
        """Return the number of breadth-first levels from the world's state `start`."""
        if start not in self._eccentricities:
            _, levels = graphs.search_breadth_first(*self._edges, np.array([start], np.intp))
            self._eccentricities[start] = levels + self.graph.has_exits
        return self._eccentricities[start]


def get_layout(world: World) -> Layout:
    """Return the layout that is shared by all worlds with the sparsity pattern of `world`."""
    pattern = world.state_action_offsets, world.outcome_offsets, world.next_state
    return cache_by_identity(pattern, lambda: Layout(world))


def cache_by_identity(
    owners: tuple[Any, ...], create: Callable[[], Cached], tag: int = 0
) -> Cached:
    """Return `create()`, cached for `owners` and `tag` until an owner is garbage-collected."""
    key = (tag, *map(id, owners))
    if key not in _cache:
        value = create()
        evict = partial(_cache.pop, key)  # The dead reference becomes the default of `pop`.
        _cache[key] = value, [weakref.ref(owner, evict) for owner in owners]
    return _cache[key][0]


def _evaluate_default_rewards(world: World) -> Floats:
    """Return the reward of each outcome for the default user."""
    if len(world.formulas) == len(world.reward.terms) == 1:
        return world.reward.terms[0].scale
    parameters = {name: np.nan_to_num(value, nan=1) for name, value in world.parameters.items()}
    formulas = world.evaluate_formulas(world.resolve_parameters(**parameters), check=False)[:, 0]
    with np.errstate(all="ignore"):
        return np.ascontiguousarray(world.reward.evaluate_outcomes(formulas))


def _find_runs(labels: graphs.Indices) -> Index:
    """Return the index at which each run of equal `labels` starts, then their count."""
    is_boundary = np.ones(len(labels) + 1, bool)
    is_boundary[1:-1] = labels[1:] != labels[:-1]
    return is_boundary.nonzero()[0].astype(np.uint32)
