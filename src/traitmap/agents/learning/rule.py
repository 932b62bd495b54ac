"""The interface of a learning rule.

A rule is two compiled functions `(memory, decision, parameters, task)`: `prepare` runs before each
choice, and `update` after its outcome. The last axis of `parameters` and of every array in `memory`
holds *lanes*: parameter values that are evaluated together on one history, so that loops over them
vectorize. The kernels take a rule as function pointers, so they are compiled and cached only once.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from traitmap.compiling import compile_kernel

# No kernel allocates, so none counts references. Each wrapper that is omitted shortens compilation.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy", "_nrt": False}
rule_kernel = compile_kernel(**_OPTIONS, no_cpython_wrapper=True)
driver_kernel = compile_kernel(**_OPTIONS, no_cfunc_wrapper=True)
helper_kernel = numba.njit(**_OPTIONS, no_cpython_wrapper=True, no_cfunc_wrapper=True)

# The states and state-actions of all worlds in a log share one numbering.
DECISION = np.dtype(
    [
        ("state", np.int32),
        ("start", np.int32),  # The available state-actions are `start` to `stop` - 1.
        ("stop", np.int32),
        ("state_action", np.int32),  # The chosen one. In `prepare`, it must not be read.
        ("reward", np.float32),
        ("next_state", np.int32),  # Negative if the log does not determine it.
        ("next_start", np.int32),  # The next state's actions. A terminal state has none.
        ("next_stop", np.int32),
        ("step", np.int32),
        ("user", np.int32),  # The index on the first axis of the task's beliefs.
        ("repeated", np.int32),  # The state-action last chosen in this state, or -1.
        ("scored", np.int32),  # The state-action that enters the likelihood, or -1.
        ("starts_episode", np.bool_),
        ("starts_block", np.bool_),  # The memory has just been set to 0.
    ],
    align=True,
)


class Memory(NamedTuple):
    """What a learner knows, in single precision.

    Attributes:
        values: The action values, as (state-actions, lanes), which rationality multiplies.
        bonuses: Log odds that are added after that, in the same shape.
        error: The prediction error of the last update, as (lanes,).
        tables: Whatever else the rule stores, as (tables, state-actions, lanes).
    """

    values: np.ndarray
    bonuses: np.ndarray
    error: np.ndarray
    tables: np.ndarray


class Task(NamedTuple):
    """What a learner is told about the world. The first three arrays are laid out as in `World`.

    Attributes:
        state_action_offsets: The index of each state's first state-action, then their count.
        outcome_offsets: The index of each state-action's first outcome, then their count.
        next_state: The state of each outcome.
        probability: The believed probabilities, as (users, outcomes), if the rule needs them.
        indices: Integers that the learner's `build_task` computed for its rule.
        planned_values: Likewise, a table of floats with five axes, the first for users.
    """

    state_action_offsets: np.ndarray
    outcome_offsets: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray = np.empty((0, 0), np.float32)
    indices: np.ndarray = np.empty(0, np.int32)
    planned_values: np.ndarray = np.empty((0,) * 5, np.float32)


RuleFunction = Callable[[Memory, Any, np.ndarray, Task], None]


def allocate_memory(table_count: int, task: Task, lane_count: int) -> Memory:
    """Return a memory of zeros for `task`."""
    arrays = np.zeros((2 + table_count, len(task.outcome_offsets) - 1, lane_count), np.float32)
    return Memory(arrays[0], arrays[1], np.zeros(lane_count, np.float32), arrays[2:])


_INTEGERS, _MATRIX = types.int32[::1], types.float32[:, ::1]
RULE_SIGNATURE = types.void(
    types.NamedTuple((_MATRIX, _MATRIX, types.float32[::1], types.float32[:, :, ::1]), Memory),
    numba.from_dtype(DECISION),
    _MATRIX,
    types.NamedTuple(
        (_INTEGERS, _INTEGERS, _INTEGERS, _MATRIX, _INTEGERS, types.Array(types.float32, 5, "C")),
        Task,
    ),
)


def run_kernel(kernel: Any, rule: Sequence[Any], *arguments: Any) -> Any:
    """Return `kernel(prepare, update, *arguments)`, with the functions of `rule` as pointers."""
    for function in rule:
        function.compile(RULE_SIGNATURE)
    pointer = types.FunctionType(RULE_SIGNATURE)
    return kernel.compile((pointer, pointer, *map(numba.typeof, arguments)))(*rule, *arguments)


@rule_kernel
def skip_preparation(memory: Memory, decision: Any, parameters: np.ndarray, task: Task) -> None:
    """Leave the memory as the last update left it."""


@helper_kernel
def clear_memory(memory: Memory) -> None:
    """Set all of `memory` to 0."""
    for pair in range(len(memory.values)):
        for lane in range(len(memory.error)):
            memory.values[pair, lane] = memory.bonuses[pair, lane] = 0
        for table in range(len(memory.tables)):
            for lane in range(len(memory.error)):
                memory.tables[table, pair, lane] = 0
