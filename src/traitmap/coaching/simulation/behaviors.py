"""Classify sequences of state-actions by the world's behavior rules."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from traitmap.agents import Rollouts
from traitmap.coaching.records import Step
from traitmap.errors import InputError, format_unknown_name
from traitmap.worlds import World
from traitmap.worlds.behaviors import OTHER, Rule
from traitmap.worlds.world import Indices

_HASH_RANGE = 2**62


def validate_behavior(world: World, name: object) -> str:
    """Return `name` as text, or raise InputError if `world` can give it to no path."""
    if not callable(world.behaviors):
        valid_names = [*(world.behaviors or world.states), OTHER]
        if str(name) not in valid_names:
            raise InputError(format_unknown_name("behavior", name, valid_names))
    return str(name)


def has_simple_rules(world: World) -> bool:
    """Return whether behaviors depend only on a path's ends, and its sets of states and actions."""
    rules = world.behaviors
    return not callable(rules) and not any(rule.when for rule in rules.values())


def get_step_limit(world: World) -> int:
    """Return the number of steps after which an episode counts as complete in any state."""
    return world.horizon or max(100, 4 * len(world.states))


def index_state_actions(world: World) -> dict[Step, int]:
    """Return the index of each state-action by its names, in order of index."""
    pairs = zip(world.state_indices.tolist(), world.action_indices.tolist(), strict=True)
    return {
        (world.states[state], world.actions[action]): index
        for index, (state, action) in enumerate(pairs)
    }


def classify_state_actions(world: World, state_actions: Sequence[int] | Indices) -> str:
    """Return the behavior of one episode, by the intended outcomes of its state-actions."""
    try:
        return world.classify_path(world.build_path(state_actions))
    except LookupError:  # A behavior function may cover only the paths of noise-free users.
        return OTHER


def classify_rollouts(world: World, rollouts: Rollouts) -> tuple[Indices, list[str]]:
    """Return each episode's behavior as an index, and the names that the indices refer to."""
    starts = np.flatnonzero(rollouts.step == 0)
    stops = np.append(starts[1:], len(rollouts.step))
    # Classification runs in Python, so it is done once per distinct hash.
    hashes = _hash_episodes(world, rollouts, starts, stops)
    distinct_hashes = np.unique(hashes)
    hash_indices = distinct_hashes.searchsorted(hashes)
    examples = np.empty(len(distinct_hashes), np.intp)
    examples[hash_indices] = np.arange(len(hashes))
    behaviors = [
        classify_state_actions(world, rollouts.state_action[starts[index] : stops[index]])
        for index in examples
    ]
    names, codes = np.unique(behaviors, return_inverse=True)
    return codes.astype(np.int32)[hash_indices], names.tolist()


def _hash_episodes(
    world: World, rollouts: Rollouts, starts: NDArray[np.intp], stops: NDArray[np.intp]
) -> NDArray[np.int64]:
    """Hash each episode by everything that its behavior can depend on."""
    rng, state_actions = np.random.default_rng(0), rollouts.state_action
    if callable(world.behaviors) or not has_simple_rules(world):
        keys = rng.integers(_HASH_RANGE, size=(rollouts.step.max() + 1, len(world.action_indices)))
        return np.add.reduceat(keys[rollouts.step, state_actions], starts)
    first_keys = rng.integers(_HASH_RANGE, size=len(world.actions))[world.action_indices]
    last_keys = rng.integers(_HASH_RANGE, size=len(world.states))[world.intended_state]
    hashes = first_keys.take(state_actions[starts]) + last_keys.take(state_actions[stops - 1])
    for rule in world.behaviors.values():
        for mask in _build_rule_masks(world, rule):
            if mask.any():
                occurs = np.logical_or.reduceat(mask.take(state_actions), starts)
                hashes += rng.integers(_HASH_RANGE) * occurs
    return hashes


def _build_rule_masks(world: World, rule: Rule) -> list[NDArray[np.bool_]]:
    """Return a mask over the state-actions for each of `visits`, `avoids` and `takes`."""
    return [
        np.array([name in selected for name in names])[indices]
        for selected, names, indices in [
            (rule.visits, world.states, world.intended_state),
            (rule.avoids, world.states, world.intended_state),
            (rule.takes, world.actions, world.action_indices),
        ]
    ]
