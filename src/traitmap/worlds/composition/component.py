"""A world inside a composite, and the composite's indices of its states."""

from __future__ import annotations

import re

import numpy as np

from traitmap.worlds.behaviors import Path
from traitmap.worlds.data import Floats, Indices
from traitmap.worlds.offsets import compute_offsets, concatenate_ranges
from traitmap.worlds.world import World


class Component:
    """One of the composed worlds.

    Attributes:
        label: Its unique name in the composite.
        state_names: The composite's name for each of its states.
        successors: The component that each linked terminal state is replaced by, by state index.
    """

    def __init__(self, world: World, label: str, *, qualify_states: bool = True) -> None:
        self.world, self.label = world, label
        prefix = f"{label}: " if qualify_states else ""
        self.state_names = [prefix + name for name in world.states]
        self.successors: dict[int, Component] = {}
        self._states_by_name = {name: index for index, name in enumerate(self.state_names)}

    def qualify_name(self, name: str) -> str:
        """Return the name of a parameter or variable, prefixed with the label as an identifier."""
        prefix = re.sub(r"\W+|^(?=\d)", "_", self.label.lower())
        return f"{prefix}_{name}"

    def list_unlinked_terminals(self) -> list[int]:
        """Return the terminal states that also end the composite."""
        states = np.flatnonzero(self.world.terminal).tolist()
        return [state for state in states if state not in self.successors]

    def set_state_indices(self, indices: Indices) -> None:
        """Set the composite's index of each unlinked state. The successors' must already be set."""
        entries = {state: other.compute_entries() for state, other in self.successors.items()}
        counts = np.ones(len(indices), np.int32)
        counts[list(entries)] = [len(states) for states, _ in entries.values()]
        self._offsets, self._targets = compute_offsets(counts), indices.repeat(counts)
        self._weights = np.ones(len(self._targets))
        for state, (targets, weights) in entries.items():
            span = slice(*self._offsets[state : state + 2])
            self._targets[span], self._weights[span] = targets, weights

    def redirect_states(self, states: np.ndarray) -> tuple[Indices, Indices, Floats]:
        """Replace each of `states` by the composite's states that it stands for.

        Returns:
            The number of replacements of each state, and each replacement's index and probability.
        """
        slots = concatenate_ranges(self._offsets, states)
        return np.diff(self._offsets)[states], self._targets[slots], self._weights[slots]

    def compute_entries(self) -> tuple[Indices, Floats]:
        """Return the composite's states at which this world starts, the most probable first."""
        start = self.world.start
        states = np.argsort(-start, kind="stable")[: np.count_nonzero(start)]
        counts, targets, weights = self.redirect_states(states)
        return targets, weights * start[states].repeat(counts)

    def is_entered(self, path: Path) -> bool:
        """Return whether the composite's `path` has a state of this world."""
        return not self._states_by_name.keys().isdisjoint(path.states)

    def classify_path(self, path: Path) -> str:
        """Return the behavior of the segment of `path` that lies in this world."""
        world, state_actions = self.world, []
        for name, action in zip(path.states, path.actions, strict=False):
            if (state := self._states_by_name.get(name)) is not None:
                first, stop = world.state_action_offsets[state : state + 2]
                available = world.action_indices[first:stop].tolist()
                state_actions.append(first + available.index(world.actions.index(action)))
        return world.classify_path(world.build_path(state_actions))
