"""The interface of a model of how a person chooses."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from traitmap.parameters import ParameterSpec
from traitmap.worlds.world import Floats, Indices, ParameterValues, World

if TYPE_CHECKING:  # Simulating must not import pandas or SciPy.
    from traitmap.logs import BehaviorLog


class Rollouts(NamedTuple):
    """Simulated decisions, in order of person, episode and step."""

    person: Indices
    episode: Indices
    step: Indices
    state: Indices
    state_action: Indices
    next_state: Indices
    outcome: Indices


# (first person, each person's lapse rate, episode count, rng) -> chunks of `Rollouts` columns
BatchSimulator = Callable[[int, Floats, int, np.random.Generator], Iterator[Indices]]


class Agent(ABC):
    """A model of choice: its parameters, a batched likelihood of logs, and a simulator of logs.

    No method is called once per step, so an implementation is as fast as its array code.

    Attributes:
        name: The value of the setting `agent` that selects it.
        parameter_specs: The parameters that its choices depend on, by name.
        default_traits: The parameters that `fit` estimates for each person by default.
        is_planner: Whether it plans on the world's model. Only then do its choices depend on the
            world's parameters, and only then does it have an intended behavior.
    """

    name: str
    parameter_specs: Mapping[str, ParameterSpec]
    default_traits: tuple[str, ...]
    is_planner: bool

    def select_default_traits(self, world: World) -> tuple[str, ...]:
        """Select the parameters that `fit` estimates for each person by default.

        Args:
            world: The task, with its settings.

        Returns:
            `default_traits`. A learner omits those that `world` sets or gives no effect.
        """
        return self.default_traits

    @abstractmethod
    def compute_log_likelihood(self, log: BehaviorLog, points: Mapping[str, Floats]) -> np.ndarray:
        """Compute every person's log likelihood at many parameter values.

        Args:
            log: The decisions. Its worlds and condition columns give the other parameters.
            points: Equally long arrays of parameter values, by name.

        Returns:
            An array of shape (people, points).

        Raises:
            InputError: If the log lacks something that this agent's choices depend on.
        """

    @abstractmethod
    def build_simulator(
        self, world: World, parameter_values: ParameterValues, step_limit: int
    ) -> BatchSimulator:
        """Prepare to simulate one batch of people.

        Args:
            world: The world to act in.
            parameter_values: Every parameter, with one value per person. If there is only one
                value, the simulator serves any number of batches of identical people.
            step_limit: The maximum decision count per episode.

        Returns:
            The simulator of the batch.

        Raises:
            InputError: If `parameter_values` make the world's probabilities invalid.
        """

    @abstractmethod
    def count_state_values(
        self, world: World, parameter_values: ParameterValues, step_limit: int
    ) -> int:
        """Count the floats that `build_simulator` stores per person, which bounds the batch size.

        Args:
            world: The world to act in.
            parameter_values: Every parameter, for all people.
            step_limit: The maximum decision count per episode.

        Returns:
            The count.
        """
