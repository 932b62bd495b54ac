"""The states and actions that a log hardly covers, and the start states that would cover them."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.inference.rewards.constants import EPISODES_PER_START, MIN_VISITS
from traitmap.inference.rewards.features import REWARD_FORMS, Features
from traitmap.inference.rewards.inverse.joint_likelihood import JointLikelihood
from traitmap.inference.rewards.inverse.reward_data import RewardData
from traitmap.solvers.differentiable.policies import Policy
from traitmap.worlds.world import Floats, World

_MAX_STARTS_PER_WORLD = 5
_MAX_TARGETS = 200
_MAX_STEPS = 30


class StartState(NamedTuple):
    """A recommended start, and the rare states that it is expected to reach often enough."""

    world: str
    state: str
    reaches: list[str]


class Visitation(NamedTuple):
    """How well a log covers its worlds.

    Attributes:
        visits: By state name, the fitted decisions in it, or the expected arrivals if terminal.
        rare_states: Those with under `MIN_VISITS` and a reward to estimate, terminal ones first.
        start_states: The starts that would reveal `rare_states`, the most useful first.
        rare_rewards: The labels of the rarely observed unknowns that are in none of `rare_states`.
    """

    visits: pd.Series
    rare_states: list[str]
    start_states: list[StartState]
    rare_rewards: pd.Index


def analyze_visitation(data: RewardData, likelihood: JointLikelihood) -> Visitation:
    """Count the visits in `data`, and select start states under the last policy solved."""
    is_rare_reward, worlds = data.observations < MIN_VISITS, data.worlds.values()
    tables = [
        _tabulate_states(world, features, counts, is_rare_reward)
        for world, features, counts in zip(worlds, data.features, data.action_counts, strict=True)
    ]
    states = pd.concat(tables).groupby(level=0, sort=False).sum() if tables[1:] else tables[0]
    visits, is_terminal, is_relevant = states.to_numpy(float).T
    order = np.lexsort((visits, -is_terminal))
    rare_states = states.index[order[((visits < MIN_VISITS) & (is_relevant > 0))[order]]]
    start_states, remaining = [], rare_states
    for (name, world), part in zip(data.worlds.items(), likelihood.parts, strict=True):
        targets = pd.Index(world.states).get_indexer(remaining)
        for start, reached in _select_starts(part.policy, targets[targets >= 0][:_MAX_TARGETS]):
            reaches = [world.states[state] for state in reached]
            start_states.append(StartState(name, world.states[start], reaches))
            remaining = remaining.drop(reaches)
    labels = data.features[0].labels[is_rare_reward]
    if "state" in labels.names:
        labels = labels[~labels.get_level_values("state").isin(rare_states)]
    return Visitation(states["visits"], list(rare_states), start_states, labels)


def _tabulate_states(
    world: World, features: Features, action_counts: Floats, is_rare_reward: NDArray[np.bool_]
) -> pd.DataFrame:
    transitions, state_count = world.build_transition_matrix(), len(world.states)
    decisions = np.bincount(world.state_indices, action_counts, state_count)
    is_relevant = ~world.terminal | (transitions.sum(axis=0) > 0)
    if features.kind not in REWARD_FORMS:
        # A feature's weight can be measured in any state that has the feature.
        magnitudes = abs(features.state_action_features) @ is_rare_reward
        totals = np.bincount(world.state_indices, magnitudes, state_count)
        is_relevant &= totals + abs(features.arrival_features) @ is_rare_reward > 0
    columns = {
        "visits": np.where(world.terminal, action_counts @ transitions, decisions),
        "is_terminal": world.terminal,
        "is_relevant": is_relevant,
    }
    return pd.DataFrame(columns, pd.Index(world.states, name="state"))


def _select_starts(policy: Policy, targets: NDArray[np.intp]) -> list[tuple[int, NDArray[np.intp]]]:
    """Return start states by greedy set cover, each with the `targets` that it newly reaches."""
    if not targets.size:
        return []
    mdp, columns = policy.mdp, np.arange(len(targets))
    transitions = mdp.build_policy_matrix(policy.probabilities[0]) @ mdp.transitions
    hitting_probabilities = np.zeros((mdp.state_count, len(targets)))
    for _ in range(np.clip(mdp.world.horizon or _MAX_STEPS, 2, _MAX_STEPS)):
        hitting_probabilities = transitions @ hitting_probabilities
        hitting_probabilities[targets, columns] = 1
    hitting_probabilities[mdp.world.terminal] = 0
    reaches = EPISODES_PER_START * hitting_probabilities >= MIN_VISITS
    # Terminal states hold a task's large rewards, so each outweighs all other targets.
    priorities = np.where(mdp.world.terminal[targets], len(targets), 1)
    starts: list[tuple[int, NDArray[np.intp]]] = []
    while len(starts) < _MAX_STARTS_PER_WORLD and reaches.any():
        # The hitting probability breaks ties.
        gains = reaches @ priorities + (reaches * hitting_probabilities).mean(axis=1) / 2
        start = int(gains.argmax())
        starts.append((start, targets[reaches[start]]))
        reaches = reaches & ~reaches[start]
    return starts
