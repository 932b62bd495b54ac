"""The signature by which a saved coach recognizes its world. Its keys are part of the format."""

import hashlib
import random
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from pydantic_core import to_json

from traitmap.coaching.simulation.behaviors import classify_state_actions
from traitmap.parameters import TRAITS
from traitmap.planning import Population, classify
from traitmap.worlds import World

# Any other trait is omitted at its default, so that adding a trait changes no signature.
_VERSION_1_TRAITS = (
    "discount",
    "confidence",
    "present_bias",
    "impatience",
    "curvature",
    "rationality",
)
_PROBE_PATH_COUNT = 256
_PROBE_STEP_LIMIT = 100


def compute_world_signature(world: World, prior: Population) -> dict[str, Any]:
    """Return the JSON-compatible signature of `world`, evaluated at the first draw of `prior`."""
    user = {name: values[0] for name, values in prior.draws.items()}
    omitted = {name: spec.default for name, spec in TRAITS.items() if name not in _VERSION_1_TRAITS}
    assumptions = {
        name: f"{value:.9g}"
        for name, value in world.resolve_parameters(**user).items()
        if name in world.parameters or float(value) != omitted.get(name)
    }
    indices = np.arange(len(world.next_state))
    # Version 1's weights are equal for a step forward and a stall, so `dynamics` uses others.
    weights = np.sqrt(2 + indices + world.next_state)
    distinct_weights = 2 + np.sin(indices + np.sqrt(2) * world.next_state)
    probabilities = world.compute_probabilities(**user)
    dynamics = probabilities, world.compute_true_probabilities(**user)
    return {
        "name": world.name,
        "states": len(world.states),
        "state_names": hash_bytes(to_json(world.states)),
        "behavior_rules": _describe_behavior_rules(world, prior),
        "actions": list(world.actions),
        "assumptions": assumptions,
        "horizon": world.horizon,
        "agent": world.agent_name,
        "start": world.states[world.start_state],
        "rewards": f"{world.compute_rewards(**user) @ weights:.9g}",
        "probabilities": f"{probabilities @ weights:.9g}",
        "dynamics": [f"{values @ distinct_weights:.9g}" for values in dynamics],
    }


def compare_signatures(stored: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    """Return the parts in which `current` differs. An earlier version stored fewer parts."""
    return [
        key.replace("_", " ")
        for key, value in stored.items()
        if key != "name" and current.get(key) != value
    ]


def hash_bytes(content: bytes) -> str:
    """Return a 128-bit hash of `content`, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()[:32]


def _describe_behavior_rules(world: World, prior: Population) -> Any:
    """Return the rules in order or, for a function, a hash of its names for a sample of paths."""
    if not callable(world.behaviors):
        return [[name, rule.to_dict()] for name, rule in world.behaviors.items()]
    names = []
    with suppress(LookupError):  # A behavior function may not cover the plans of noisy users.
        codes, behaviors = classify(world, **prior.draws)
        names += [behaviors[code] for code in codes.ravel()]
    rng = random.Random(0)  # Python guarantees this stream across versions; NumPy does not.
    step_limit = world.horizon or _PROBE_STEP_LIMIT
    for _ in range(_PROBE_PATH_COUNT):
        state, state_actions = world.start_state, list[int]()
        while not world.terminal[state] and len(state_actions) < step_limit:
            start, stop = world.state_action_offsets[state : state + 2]
            state_actions.append(start + int(rng.random() * (stop - start)))
            state = world.intended_state[state_actions[-1]]
        names.append(classify_state_actions(world, state_actions))
    return hash_bytes(to_json(names))
