"""Sort users, collect their inputs, and distribute batches over threads."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

from traitmap.parallel import get_thread_count
from traitmap.progress import track_progress
from traitmap.solvers.discounting import compute_step_ratios
from traitmap.solvers.kernels import arrays
from traitmap.solvers.kernels.arrays import Equations, Floats, Graph, Schedule, Terms, Workspace
from traitmap.solvers.kernels.blocks import solve_blocks
from traitmap.solvers.kernels.lanes import LANE_COUNT
from traitmap.worlds.world import ParameterValues, World

Users = NDArray[np.intp]
BatchResult = TypeVar("BatchResult")

# A thread's batch of users holds about this many outcomes, over all steps: some 10 ms of work.
_BATCH_OUTCOMES = 4_000_000
_BATCH_ELEMENTS = 2_000_000
_MIN_THREADED_OUTCOMES = 400_000

_compiled_kernels: dict[tuple[int, bool], Callable[..., tuple[int, int]]] = {}


def split_into_batches(
    users: Users, user_outcomes: int, user_elements: int
) -> tuple[list[Users], int]:
    """Return batches of whole blocks, and the number of threads to solve them on.

    Args:
        users: The user indices, in solving order.
        user_outcomes: The number of outcomes that solving one user visits.
        user_elements: The number of array elements that one user adds to a batch.
    """
    if len(users) <= LANE_COUNT:
        return [users], 1
    threaded = len(users) * user_outcomes > _MIN_THREADED_OUTCOMES
    thread_count = get_thread_count() if threaded else 1
    max_size = max(min(_BATCH_OUTCOMES // user_outcomes, _BATCH_ELEMENTS // user_elements), 1)
    size = LANE_COUNT * math.ceil(min(max_size, max(len(users), 1) / thread_count) / LANE_COUNT)
    batches = [users[start : start + size] for start in range(0, len(users), size)]
    return batches, min(thread_count, len(batches))


def build_inputs(
    world: World, schedule: Schedule, parameter_values: ParameterValues, users: Users
) -> tuple[Floats, Floats]:
    """Return the `formulas` and `traits` of `users`, as `solve_blocks` takes them."""
    user_values = {name: x[users] if x.ndim else x for name, x in parameter_values.items()}
    traits = np.empty((arrays.FIRST_RATIO + schedule.max_delay + 1, len(users)))
    traits[arrays.RATIONALITY] = user_values["rationality"]
    if schedule.max_delay:
        traits[arrays.DISCOUNT] = user_values["discount"]
        traits[arrays.FIRST_RATIO :] = compute_step_ratios(user_values, schedule.max_delay)
    else:
        traits[arrays.DISCOUNT :] = user_values["discount"]
    # Without names in the formulas, one column serves all users.
    formulas = world.evaluate_formulas(user_values if world.used_names else {})
    return np.ascontiguousarray(formulas), traits


def call_solve_blocks(
    graph: Graph,
    terms: Terms,
    equations: Equations | None,
    schedule: Schedule,
    workspace: Workspace,
    *others: Any,
) -> tuple[int, int]:
    """Call `solve_blocks` without Numba's dispatch, which inspects each of some 70 arrays.

    Only the lane count and the presence of `equations` change the types of the arguments.
    """
    key = workspace.value.ndim, equations is None
    arguments = graph, terms, equations, schedule, workspace, *others
    if key not in _compiled_kernels:
        _compiled_kernels[key] = solve_blocks.compile(tuple(map(numba.typeof, arguments)))
    return _compiled_kernels[key](*arguments)


def run_batches(
    function: Callable[[int, Users], BatchResult],
    batches: list[Users],
    thread_count: int,
    cancel: Callable[[], None],
    *,
    is_long: bool,
) -> list[BatchResult]:
    """Return `function(thread, batch)` for each of `batches`.

    Batches are assigned to threads in rotation, so that warm starts are reproducible. If `is_long`,
    even one batch runs in a thread, which leaves this one free to call `cancel` on an interrupt.
    """
    if len(batches) == 1 and not is_long:
        return [function(0, batches[0])]
    results = []
    pools = [ThreadPoolExecutor(1) for _ in range(thread_count) if thread_count > 1 or is_long]
    try:
        calls: list[Callable[[], BatchResult]] = [
            pools[thread].submit(function, thread, batch).result
            if pools
            else partial(function, 0, batch)
            for thread, batch in zip(cycle(range(thread_count)), batches)
        ]
        with track_progress("Solving", len(batches)) as advance:
            for call in calls:
                results.append(call())
                advance()
    except BaseException:
        cancel()
        raise
    finally:
        for pool in pools:
            pool.shutdown(wait=False, cancel_futures=True)
    return results


def flatten_parameter(value: Floats, shape: tuple[int, ...]) -> Floats:
    """Return `value` as a scalar if it has one element, and otherwise as one element per user."""
    return value.reshape(()) if value.size == 1 else np.broadcast_to(value, shape).ravel()


def sort_users_by_locality(parameter_values: ParameterValues, user_count: int) -> Users:
    """Return user indices in space-filling-curve order, so that each block warm-starts the next."""
    if user_count <= 4 * LANE_COUNT:
        return np.arange(user_count)
    columns = [np.minimum(value, 1e100) for value in parameter_values.values() if value.ndim]
    columns = [column - column.min() for column in columns][:8]
    columns = [column / column_range for column in columns if (column_range := column.max()) > 0]
    key = np.zeros(user_count, np.uint16)
    cell_count = max(int(min(user_count / LANE_COUNT, 8192) ** (1 / max(len(columns), 1))), 1)
    for position, column in enumerate(columns, 1):
        count = cell_count * LANE_COUNT - 1 if position == len(columns) else cell_count
        cell = (column * (count - 1e-9)).astype(np.uint16)
        key = key * count + np.where(key & 1, count - 1 - cell, cell)
    return np.argsort(key, kind="stable")
