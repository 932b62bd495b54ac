"""A planner whose confidence rises and falls with its own successes.

It starts at `confidence`. After an action whose intended outcome has a probability that depends on
confidence, the prediction error is δ = 1 - confidence if that outcome occurred, and -confidence if
not. Confidence gains `learning_rate` · δ, or `loss_learning_rate` · δ after a failure.

Before each decision it replans with its current confidence, as a naive planner who expects to make
no errors. The action values are solved beforehand on a grid, and interpolated.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import float32

from traitmap.agents.learning.learner import Learner
from traitmap.agents.learning.q_learning import DISCOUNT, select_rate
from traitmap.agents.learning.rule import Memory, Task, helper_kernel, rule_kernel
from traitmap.errors import InputError
from traitmap.parameters import TRAITS
from traitmap.solvers.solver import Solver
from traitmap.worlds.world import ParameterValues, World

TABLE_COUNT = 2  # Their first rows hold the current confidence, and the position of the discount.
_INITIAL_CONFIDENCE = DISCOUNT + 1
_CONFIDENCES = np.linspace(0, 1, 65)
# Values change fastest near a discount of 1, so the nodes are even in the cube root of the rest.
_DISCOUNTS = np.minimum(1 - np.linspace(1, 0, 41) ** 3, 0.9999)
_MAX_TABLE_ENTRIES = 250_000_000


class ConfidenceLearner(Learner):
    """The learner whose task holds a planner's action values, and the intended next states.

    The axes of `planned_values` are user, step, state-action, discount and confidence.
    """

    learns_from_rewards = False

    def build_task(self, worlds: Sequence[World], users: ParameterValues | None = None) -> Task:
        task = super().build_task(worlds)
        is_informative = np.concatenate([_find_uncertain_actions(world) for world in worlds])
        intended_state = np.where(is_informative, task.next_state[task.outcome_offsets[:-1]], -1)
        stage_count = max(world.horizon or 1 for world in worlds)
        entry_count = stage_count * len(intended_state) * len(_CONFIDENCES) * len(_DISCOUNTS)
        if users is None and entry_count > _MAX_TABLE_ENTRIES:
            raise InputError(
                f"Fitting {self.name} in {worlds[0].name} needs {entry_count:,} action values, and "
                f"the limit is {_MAX_TABLE_ENTRIES:,}. Use a smaller world or a shorter horizon."
            )
        tables = [
            _solve_confidences(world, users, stage_count)[:, :, :, None]
            if users is not None
            else np.stack(
                [_solve_confidences(world, {"discount": x}, stage_count) for x in _DISCOUNTS], 3
            )
            for world in worlds
        ]
        planned_values = np.ascontiguousarray(np.concatenate(tables, axis=2))
        return task._replace(indices=intended_state.astype(np.int32), planned_values=planned_values)

    def find_unknown_outcomes(self, task: Task, decisions: np.ndarray) -> dict[str, np.ndarray]:
        is_unknown = (decisions["next_state"] < 0) & (task.indices[decisions["state_action"]] >= 0)
        return {"next_state": is_unknown, "reward": np.zeros(len(decisions), bool)}

    def count_state_values(
        self, world: World, parameter_values: ParameterValues, step_limit: int
    ) -> int:
        return (world.horizon or 1) * len(world.action_indices) * len(_CONFIDENCES)


def _find_uncertain_actions(world: World) -> np.ndarray:
    """Return, for each state-action, whether confidence changes its intended outcome's odds."""
    values = {name: 0.5 for name, value in world.parameters.items() if np.isnan(value)}
    low, high = world.compute_probabilities(confidence=[0.25, 0.75], **values)
    is_uncertain = (low != high)[world.outcome_offsets[:-1]]
    if not is_uncertain.any():
        raise InputError(
            f"No probability in {world.name} depends on confidence, so it has nothing to learn "
            "from. Choose another agent."
        )
    return is_uncertain


def _solve_confidences(world: World, users: Any, stage_count: int) -> np.ndarray:
    """Return the action values, as (users, stages, state-actions, confidences)."""
    planner = world.set(agent="naive")
    names = users.keys() & {*TRAITS, *world.parameters}
    settings = {name: np.reshape(users[name], (-1, 1)) for name in names}
    settings |= {"confidence": _CONFIDENCES[None], "rationality": np.array(np.inf)}
    solution = Solver(planner, steps=None).solve(
        planner.resolve_parameters(**settings), "action_values"
    )
    stages = np.minimum(np.arange(stage_count), solution.action_values.shape[1] - 1)
    values = solution.action_values.astype(float32)[:, stages]
    return np.moveaxis(values.reshape(-1, len(_CONFIDENCES), *values.shape[1:]), 1, -1)


@helper_kernel
def _locate_node(position: float, node_count: int) -> tuple[int, int, float32]:
    """Return the nodes around `position`, from 0 to 1, and the weight of the upper one."""
    lower = int(position * (node_count - 1))
    return lower, min(lower + 1, node_count - 1), float32(position * (node_count - 1) - lower)


@rule_kernel
def prepare(memory: Memory, decision: Any, parameters: np.ndarray, task: Task) -> None:
    """See `traitmap.agents.learning.rule`."""
    tables, planned = memory.tables, task.planned_values
    values = planned[decision.user, min(decision.step, planned.shape[1] - 1)]
    for lane in range(len(memory.error)):
        if decision.starts_block:
            tables[0, 0, lane] = parameters[_INITIAL_CONFIDENCE, lane]
            tables[1, 0, lane] = 1 - np.cbrt(1 - parameters[DISCOUNT, lane])
        left, right, across = _locate_node(tables[0, 0, lane], values.shape[2])
        low, high, up = _locate_node(tables[1, 0, lane], values.shape[1])
        for pair in range(decision.start, decision.stop):
            below = values[pair, low, left] * (1 - across) + values[pair, low, right] * across
            above = values[pair, high, left] * (1 - across) + values[pair, high, right] * across
            memory.values[pair, lane] = below + up * (above - below)


@rule_kernel
def update(memory: Memory, decision: Any, parameters: np.ndarray, task: Task) -> None:
    """See `traitmap.agents.learning.rule`."""
    intended_state, tables = task.indices[decision.state_action], memory.tables
    is_informative = float32(intended_state >= 0 and decision.next_state >= 0)
    success = float32(decision.next_state == intended_state)
    for lane in range(len(memory.error)):
        memory.error[lane] = error = is_informative * (success - tables[0, 0, lane])
        tables[0, 0, lane] += select_rate(error, parameters, lane) * error
