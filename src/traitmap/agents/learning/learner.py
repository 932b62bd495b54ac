"""`Learner`: an agent that is defined by a learning rule (see `rule`).

Its simulator and its likelihood both scan that rule over a person's decisions. Its memory carries
over between episodes, and restarts with each block.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import njit
from numba.extending import is_jitted

from traitmap.agents.agent import Agent, BatchSimulator
from traitmap.agents.dynamics import build_dynamics, iterate_row_chunks
from traitmap.agents.learning.rule import (
    RuleFunction,
    Task,
    allocate_memory,
    run_kernel,
    skip_preparation,
)
from traitmap.agents.learning.simulator import create_actor, run_episodes
from traitmap.parameters import LEARNER_CHOICE_TRAITS, ParameterSpec
from traitmap.worlds.world import Floats, Indices, ParameterValues, World

if TYPE_CHECKING:
    from traitmap.agents.learning.likelihood import LearnerLog
    from traitmap.logs import BehaviorLog

_MAX_RATIONALITY = 1e20  # It stands for infinity, which would make a tie undefined.
_MULTI_STEP_TRAITS = ("discount", "trace", "kernel_offset", "model_weight")
# With several steps these are left out by default, which keeps a fit to twelve traits.
_ONE_STEP_TRAITS = ("counterfactual_weight", "surprise_weight")


class Learner(Agent):
    """An agent that learns by a rule, and chooses by the rule that all agents share.

    Args:
        name: The agent's name in summaries.
        update: A function that Numba can compile, called after each outcome as
            `update(memory, decision, parameters, task)`. It changes `memory` in place.
        parameters: The specifications of the rows of the rule's `parameters`, in order.
            Rationality, lapse and perseveration are added after them.
        default_traits: The parameters that `fit` estimates for each person. By default, those of
            the rule and rationality.
        prepare: A function like `update` that is called before each choice.
        table_count: The number of `memory.tables` that the rule needs.

    Attributes:
        learns_from_rewards: Whether the rule reads the rewards.
    """

    is_planner = False
    learns_from_rewards = True

    def __init__(
        self,
        name: str,
        update: RuleFunction,
        parameters: Sequence[ParameterSpec],
        default_traits: Sequence[str] | None = None,
        *,
        prepare: RuleFunction = skip_preparation,
        table_count: int = 0,
    ) -> None:
        self.name, self.table_count = name, table_count
        self.rule = tuple(
            function if is_jitted(function) else njit(boundscheck=True)(function)
            for function in (prepare, update)
        )
        self.parameter_specs = {spec.name: spec for spec in parameters} | LEARNER_CHOICE_TRAITS
        rule_traits = [*(spec.name for spec in parameters), "rationality"]
        self.default_traits = tuple(default_traits or rule_traits)

    def select_default_traits(self, world: World) -> tuple[str, ...]:
        has_one_step = world.terminal[world.next_state].all()
        # As for planners, a world's own discount and confidence are only an example of a user.
        known = world.traits.keys() - {"discount", "confidence"}
        inapplicable = _MULTI_STEP_TRAITS if has_one_step else _ONE_STEP_TRAITS
        unused = {*known, *inapplicable, *world.shadowed_traits}
        return tuple(name for name in self.default_traits if name not in unused)

    def stack_parameters(self, parameter_values: Mapping[str, Any]) -> np.ndarray:
        """Arrange parameter values for the compiled scans.

        Args:
            parameter_values: Values that broadcast to (people, draws), by name. A missing
                parameter has its default, which for `loss_learning_rate` is `learning_rate`.

        Returns:
            Shape (people, rows, draws), in the order of `parameter_specs`.
        """
        values: dict[str, Any] = {name: x.default for name, x in self.parameter_specs.items()}
        values |= parameter_values
        if values.get("loss_learning_rate") is None:
            values["loss_learning_rate"] = values.get("learning_rate")
        values["rationality"] = np.minimum(values["rationality"], _MAX_RATIONALITY)
        rows = np.broadcast_arrays(*(np.atleast_2d(values[name]) for name in self.parameter_specs))
        return np.ascontiguousarray(np.stack(rows, axis=1, dtype=np.float32))

    def build_task(self, worlds: Sequence[World], users: ParameterValues | None = None) -> Task:
        """Build what the rule knows of some worlds.

        Args:
            worlds: The worlds, with their settings.
            users: In a simulation, every parameter, with one value per user.

        Returns:
            The task, which numbers the states of all `worlds` consecutively.
        """
        state_offsets = np.cumsum([0, *(len(world.states) for world in worlds[:-1])])
        arrays = (
            np.cumsum(np.hstack([0, *(np.diff(world.state_action_offsets) for world in worlds)])),
            np.cumsum(np.hstack([0, *(np.diff(world.outcome_offsets) for world in worlds)])),
            np.hstack([w.next_state + n for w, n in zip(worlds, state_offsets, strict=True)]),
        )
        return Task(*(array.astype(np.int32) for array in arrays))

    def find_unknown_outcomes(self, task: Task, decisions: np.ndarray) -> dict[str, np.ndarray]:
        """Find what the rule would read, but a log does not determine.

        Args:
            task: The result of `build_task`.
            decisions: Records of the type `DECISION`.

        Returns:
            For the columns next_state and reward, one flag per decision.
        """
        # All terminal states have the value 0, so the rule need not tell them apart.
        is_terminal = (np.diff(task.state_action_offsets) == 0)[task.next_state]
        must_end = np.logical_and.reduceat(is_terminal, task.outcome_offsets[:-1])
        is_unknown = (decisions["next_state"] < 0) & ~must_end[decisions["state_action"]]
        return {"next_state": is_unknown, "reward": np.isnan(decisions["reward"])}

    def compute_log_likelihood(self, log: BehaviorLog, points: Mapping[str, Floats]) -> np.ndarray:
        worlds = [world.set(agent=self) for world in log.worlds]
        encoded = self.encode_log(log, log.list_condition_columns(points), worlds)
        return encoded.compute_log_likelihood(np.arange(len(log.people)), points)

    def encode_log(
        self, log: BehaviorLog, condition_columns: Sequence[str], worlds: Sequence[World]
    ) -> LearnerLog:
        """Reduce a log to what each decision taught.

        Args:
            log: The decisions.
            condition_columns: The log's columns that set or shift a parameter.
            worlds: The log's `worlds`, on which the known parameters are set.

        Returns:
            The encoded log.

        Raises:
            InputError: If the log does not determine a state or reward that the rule needs.
        """
        from traitmap.agents.learning.history import encode_history
        from traitmap.agents.learning.likelihood import LearnerLog

        task = self.build_task(worlds)
        decisions = encode_history(self, log, condition_columns, worlds, task)
        return LearnerLog(self, task, decisions, log.person_offsets, worlds[0].traits)

    def build_simulator(
        self, world: World, parameter_values: ParameterValues, step_limit: int
    ) -> BatchSimulator:
        # Lapse has its own length, and reaches the simulator with each batch.
        users = {**parameter_values}
        if "lapse" in world.trait_specs:
            del users["lapse"]
        dynamics, task = build_dynamics(world, users), self.build_task([world], users)
        traits = {name: np.reshape(x, (-1, 1)) for name, x in world.select_traits(users).items()}
        parameters = self.stack_parameters(traits)
        actor = create_actor(allocate_memory(self.table_count, task, 1), parameters.shape[1], task)

        def simulate(
            first_person: int, lapses: Floats, episode_count: int, rng: np.random.Generator
        ) -> Iterator[Indices]:
            batch = parameters, first_person, lapses, episode_count, step_limit, rng
            fill_rows = partial(run_kernel, run_episodes, self.rule, task, actor, dynamics, *batch)
            return iterate_row_chunks(fill_rows, len(lapses) * episode_count, step_limit)

        return simulate

    def count_state_values(
        self, world: World, parameter_values: ParameterValues, step_limit: int
    ) -> int:
        return len(world.formulas) + len(self.parameter_specs)
