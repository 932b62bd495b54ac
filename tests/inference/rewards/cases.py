"""Known answers, and the worlds and logs that the tests of rewards share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import traitmap as tm
from traitmap.planning import log_policy

REFERENCE = json.loads((Path(__file__).parents[2] / "reference" / "inference.json").read_text())


def from_arrays(transitions, rewards=None, starts=None, **details):
    """A world that starts in each of `starts` alike, by default in every state."""
    transitions = np.array(transitions)
    start = np.zeros(len(transitions))
    start[slice(None) if starts is None else starts] = 1
    rewards = np.zeros(transitions.shape[:2]) if rewards is None else np.array(rewards)
    return tm.world_from_arrays(transitions, rewards, start=start / start.sum(), **details)


def random_world(seed, *, states=5, terminals=1, outcomes=2, **settings):
    """Up to three actions per state, with probabilities in quarters."""
    rng = np.random.default_rng(seed)
    transitions = np.zeros((states, 3, states))
    for state, action in np.ndindex(states, 3):
        if action == 0 or rng.random() < 0.8:
            next_states = rng.choice(states, outcomes)
            np.add.at(transitions[state, action], next_states[rng.integers(outcomes, size=4)], 0.25)
    rewards = rng.normal(size=(states, 3))
    world = from_arrays(
        transitions,
        rewards,
        starts=[0],
        terminal=range(states - terminals, states),
        intended=transitions.argmax(axis=2),
    )
    return world.set(**settings)


def build_expected_log(world, episodes=1e8):
    """Each decision as an episode of its own, with its expected count in the column `count`."""
    policy, transitions = np.exp(log_policy(world)), world.build_transition_matrix()
    occupancy, rows = world.start, []
    for step in range(world.horizon or 10):
        observed = occupancy[world.state_indices] * policy[min(step, len(policy) - 1)]
        rows += [
            (step, world.states[state], world.actions[action], episodes * probability)
            for state, action, probability in zip(
                world.state_indices, world.action_indices, observed, strict=True
            )
            if probability
        ]
        occupancy = observed @ transitions
    log = pd.DataFrame(rows, columns=["step", "state", "action", "count"])
    return log.assign(person="all", episode=range(len(log)))


def simulate_log(world, episodes=100, **options):
    return tm.simulate(world, people=1, episodes=episodes, **options).log
