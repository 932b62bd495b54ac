"""Infer the behaviors that are consistent with the steps of a possibly truncated episode."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from traitmap.coaching.records import Step
from traitmap.coaching.simulation.behaviors import (
    classify_state_actions,
    get_step_limit,
    has_simple_rules,
    index_state_actions,
)
from traitmap.planning import solve
from traitmap.worlds import World
from traitmap.worlds.behaviors import OTHER, Path
from traitmap.worlds.world import Indices, ParameterValues

_EPISODE_CACHE_SIZE = 4096
_REACHABILITY_CACHE_SIZE = 256


class StepEvidence(NamedTuple):
    """What an episode's steps imply.

    Attributes:
        planned: The behaviors of the noise-free plans that are consistent with the steps.
        possible: The behavior by the world's rules or, if truncated, those of its continuations.
        is_feasible: Whether the world allows the steps.
        may_have_ended: Whether some outcome of the last step ends the episode.
    """

    planned: tuple[str, ...]
    possible: tuple[str, ...]
    is_feasible: bool
    may_have_ended: bool


class StepClassifier:
    """Classifies steps. An unintended outcome can hide an intention, so plans are matched too.

    Args:
        world: The world in which the steps are taken.
        planners: The noise-free users whose plans are matched; None if users are noisy.
        known_behaviors: The behaviors that occur in the population.
    """

    def __init__(
        self, world: World, planners: ParameterValues | None, known_behaviors: Sequence[str]
    ) -> None:
        self._world, self._known_behaviors = world, known_behaviors
        self.classify_steps = lru_cache(_EPISODE_CACHE_SIZE)(self._classify_steps)
        self._get_reachable = lru_cache(_REACHABILITY_CACHE_SIZE)(self._search_reachable)
        self._state_action_indices = index_state_actions(world)
        self._transitions = set(
            zip(world.outcome_state_actions.tolist(), world.next_state.tolist(), strict=True)
        )
        # The distinct greedy policies as (stages, states, policies), and the behavior of each.
        self._policies = np.empty((1, len(world.states), 0), np.int32)
        self._policy_behaviors = np.empty(0, object)
        if planners is not None:
            plan = solve(world, **planners)
            policies = plan.choices
            distinct = list({row.tobytes(): index for index, row in enumerate(policies)}.values())
            self._policies = np.ascontiguousarray(np.moveaxis(policies[distinct], 0, -1))
            self._policy_behaviors = plan.behavior[distinct]

    def _classify_steps(self, steps: Sequence[Step]) -> StepEvidence:
        world, indices = self._world, self._state_action_indices
        state_actions = [indices[step] for step in steps if step in indices]
        if not state_actions:
            return StepEvidence((), (OTHER,), is_feasible=False, may_have_ended=True)
        states = world.state_indices[state_actions]
        transitions = zip(state_actions, states[1:].tolist(), strict=False)
        is_feasible = len(state_actions) == len(steps) <= (world.horizon or len(steps))
        is_feasible = is_feasible and self._transitions.issuperset(transitions)
        stages = np.minimum(np.arange(len(states)), len(self._policies) - 1)
        matches = (self._policies[stages, states] == np.array(state_actions)[:, None]).all(axis=0)
        planned = tuple(sorted(set(self._policy_behaviors[matches])))
        is_terminal = world.terminal[self._get_next_states(state_actions[-1])]
        # Without terminal states or a horizon, an intended path has at most one step per state.
        is_episodic = world.horizon or world.terminal.any()
        step_limit = get_step_limit(world) if is_episodic else len(world.states)
        if is_terminal[0] or len(steps) >= step_limit:
            behavior = classify_state_actions(world, state_actions)
            return StepEvidence(planned, (behavior,), is_feasible, may_have_ended=True)
        possible = self._list_continuations(world.build_path(state_actions), state_actions[-1])
        if is_terminal.any():
            possible.add(classify_state_actions(world, state_actions))
        possible = possible.intersection(self._known_behaviors) or possible
        return StepEvidence(planned, tuple(sorted(possible)), is_feasible, bool(is_terminal.any()))

    def _list_continuations(self, path: Path, last_state_action: int) -> set[str]:
        """Return a superset of the behaviors that a truncated `path` can still become."""
        rules = self._world.behaviors
        if callable(rules) or not has_simple_rules(self._world):
            return set(self._known_behaviors)
        states, actions = self._get_reachable(last_state_action)
        if not rules:
            return set(states)
        possible = set()
        for name, rule in rules.items():
            conditions = [
                (rule.ends_in, states),
                (rule.visits, states.union(path.states)),
                (rule.takes, actions.union(path.actions)),
                (rule.first_action, set(path.actions[:1])),
            ]
            is_satisfiable = all(
                attainable.intersection(required) for required, attainable in conditions if required
            )
            if is_satisfiable and set(path.states).isdisjoint(rule.avoids):
                possible.add(name)
            if rule.matches_path(path) and not rule.ends_in and states.isdisjoint(rule.avoids):
                return possible  # No continuation can violate this rule, so later ones never apply.
        return possible | {OTHER}

    def _search_reachable(self, state_action: int) -> tuple[set[str], set[str]]:
        """Return the names of the states and actions that can follow `state_action`."""
        world = self._world
        reached = np.zeros(len(world.states), bool)
        frontier = self._get_next_states(state_action)
        while len(frontier):
            reached[frontier] = True
            successors = world.next_state[reached[world.state_indices][world.outcome_state_actions]]
            frontier = successors[~reached[successors]]
        actions = np.unique(world.action_indices[reached[world.state_indices]])
        return (
            {world.states[state] for state in np.flatnonzero(reached)},
            {world.actions[action] for action in actions},
        )

    def _get_next_states(self, state_action: int) -> Indices:
        start, stop = self._world.outcome_offsets[state_action : state_action + 2]
        return self._world.next_state[start:stop]
