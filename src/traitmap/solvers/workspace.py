"""Allocate the kernels' scratch and output arrays, within memory limits."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from traitmap.errors import InputError
from traitmap.solvers.kernels import arrays
from traitmap.solvers.kernels.acceleration import HISTORY_BLOCK_COUNT
from traitmap.solvers.kernels.arrays import Equations, Outputs, Schedule, Terms, Workspace
from traitmap.solvers.kernels.lanes import LANE_COUNT
from traitmap.solvers.layout import Layout, cache_by_identity
from traitmap.worlds.world import World

MAX_WORKSPACE_BYTES = 4_000_000_000
MAX_OUTPUT_ELEMENTS = 1_000_000_000

# With fewer edges per state-action, testing a bound costs as much as computing the action's value.
_MIN_BOUNDED_EDGES = 16
# Up to this product of states, stages and layers, all solvers of a world share one user's memory.
_MAX_POOLED_CELLS = 50_000


@dataclass
class Lease:
    """The workspaces of one schedule, and whether each holds a solution, by thread."""

    key: tuple[Any, ...]
    pool: list["Lease"] | None  # Where it is kept between calls, if all solvers share it.
    workspaces: list[Workspace] = field(default_factory=list)
    is_warm: list[bool] = field(default_factory=list)

    def cancel(self) -> None:
        """Make the kernels that run on these workspaces return."""
        for workspace in self.workspaces:
            workspace.cancelled[0] = True


class WorkspaceCache:
    """Keeps one solver's workspaces, so that each call warm-starts the next."""

    def __init__(self, layout: Layout, formula_count: int) -> None:
        self._layout, self._formula_count = layout, formula_count
        self._leases: dict[tuple[Any, ...], Lease] = {}

    def acquire(
        self,
        terms: Terms,
        equations: Equations | None,
        schedule: Schedule,
        user_count: int,
        thread_count: int,
    ) -> Lease:
        """Return a workspace for each thread. Unless they are released, they are not used again.

        Raises:
            InputError: If one exceeds `MAX_WORKSPACE_BYTES`.
        """
        layout = self._layout
        is_small = (
            layout.state_count * schedule.stage_count * schedule.layer_count <= _MAX_POOLED_CELLS
        )
        # After a batch, one user of a small world is not worth compiling the scalar kernel.
        lane_count = 1 if user_count == 1 and not (is_small and self._leases) else LANE_COUNT
        key = (
            lane_count,
            self._formula_count,
            id(terms),
            equations and id(equations.upper_offsets),
            schedule.infinite_horizon,
            min(schedule.step_count, 2),
            schedule.stage_count,
            schedule.layer_count,
            schedule.sophisticated,
            schedule.by_height,
            schedule.score,
        )
        if lane_count == 1 and is_small:
            pool: list[Lease] = cache_by_identity((terms.term_offsets,), list)
            try:
                lease = pool.pop()
            except IndexError:
                lease = Lease(key, pool)
            if lease.key != key:
                lease = Lease(key, pool)
            lease.is_warm = [False] * len(lease.workspaces)
        else:
            lease = self._leases.pop(key, Lease(key, None))
        trait_count = arrays.FIRST_RATIO + schedule.max_delay + 1
        for thread, workspace in enumerate(lease.workspaces):
            if len(workspace.traits) < trait_count:
                traits = np.zeros((trait_count, *workspace.traits.shape[1:]))
                lease.workspaces[thread] = workspace._replace(traits=traits)
        while len(lease.workspaces) < thread_count:
            row_counts = _count_rows(layout, terms, equations, schedule, self._formula_count)
            lease.workspaces.append(
                _allocate_workspace(row_counts, layout, terms, schedule, lane_count)
            )
            lease.is_warm.append(False)
        return lease

    def release(self, lease: Lease) -> None:
        """Keep the workspaces of `lease` for a later call."""
        if lease.pool is None:
            self._leases[lease.key] = lease
        else:
            lease.pool.append(lease)


def _count_rows(
    layout: Layout,
    terms: Terms,
    equations: Equations | None,
    schedule: Schedule,
    formula_count: int,
) -> dict[str, int]:
    """Return the number of rows of each array of floats in a `Workspace`."""
    state_count, state_action_count = layout.state_count, len(layout.graph.world_state_actions)
    is_iterative = equations is not None
    is_swept = equations is not None and not equations.is_direct
    entry_count = int(equations.upper_offsets[-1]) * (1 + equations.is_packed) if equations else 0
    is_in_place = schedule.step_count == 0 or (schedule.by_height and schedule.sophisticated)
    reuses_rewards = (schedule.step_count > 1 and not is_in_place) or schedule.layer_count > 1
    stores_rewards = (reuses_rewards or is_iterative) and 4 * len(
        terms.term_scale
    ) > state_action_count
    is_bounded = (
        len(terms.probability_scale) >= _MIN_BOUNDED_EDGES * state_action_count
        and (is_iterative or schedule.step_count > 1)
        and schedule.layer_count == 1
        and not schedule.by_height
    )
    row_counts = {
        "formulas": formula_count,
        "traits": arrays.FIRST_RATIO + schedule.max_delay + 1,
        "scalars": arrays.SCALAR_COUNT,
        "reward reward_magnitude": stores_rewards * state_action_count,
        "value magnitude": (1 if is_in_place else 2) * schedule.layer_count * (state_count + 1),
        "greedy_action": schedule.stage_count * state_count,
        "score": (schedule.score != arrays.NO_SCORE) * schedule.stage_count * state_action_count,
        "action_value action_magnitude action_probability": layout.max_action_count,
        "action_pivot next_value next_magnitude": layout.max_action_count,
        "bound": is_bounded * state_action_count,
        "reference": is_bounded * state_count,
        "policy": is_iterative * state_action_count,
        "action entropy_cost row response relaxation": is_iterative * state_count,
        "constant constant_magnitude exit_probability factor": is_iterative * state_count,
        "history": is_swept * HISTORY_BLOCK_COUNT * state_count,
        "weight": entry_count,
    }
    return {name: count for names, count in row_counts.items() for name in names.split()}


def _allocate_workspace(
    row_counts: dict[str, int], layout: Layout, terms: Terms, schedule: Schedule, lane_count: int
) -> Workspace:
    """Return one thread's scratch arrays, with one lane if `lane_count` lanes need too much memory.

    Raises:
        InputError: If even one lane exceeds `MAX_WORKSPACE_BYTES`.
    """
    row_count = sum(row_counts.values())
    if 8 * row_count > MAX_WORKSPACE_BYTES:
        raise InputError(
            f"Planning {schedule.step_count:,} steps in {layout.state_count:,} states needs "
            f"{8 * row_count / 1e9:.0f} GB, over the limit of "
            f"{MAX_WORKSPACE_BYTES / 1e9:.0f} GB. Shorten the horizon."
        )
    if 8 * row_count * lane_count > MAX_WORKSPACE_BYTES:
        lane_count = 1
    buffer = np.zeros(row_count * lane_count + LANE_COUNT)
    start = -buffer.ctypes.data // 8 % LANE_COUNT  # Aligns rows to cache lines.
    memory = buffer[start : start + row_count * lane_count]
    if lane_count > 1:
        memory = memory.reshape(-1, lane_count)
    floats = {}
    for name, count in row_counts.items():
        floats[name], memory = memory[:count], memory[count:]
    return Workspace(
        **floats,
        shared_scale=np.empty(row_counts["weight"]),
        shared_formula=np.empty(
            row_counts["weight"] * bool(len(terms.probability_formula)), np.uint32
        ),
        column=np.empty(row_counts["weight"], np.uint32),
        row_start=np.empty(row_counts["row"], np.uint32),
        row_stop=np.empty(row_counts["row"], np.uint32),
        is_shared=np.zeros(row_counts["row"], np.uint8),
        best_action=np.zeros(row_counts["reference"], np.uint32),
        stale=np.zeros(row_counts["row"], np.uint8),
        marked=np.zeros(layout.state_count, np.uint8),
        cancelled=np.zeros(1, np.uint8),
    )


def allocate_outputs(
    world: World,
    schedule: Schedule,
    user_count: int,
    requested: Collection[str],
    gap_slot_count: int,
) -> Outputs:
    """Return the output arrays. Those that are not `requested` have no rows.

    Raises:
        InputError: If one exceeds `MAX_OUTPUT_ELEMENTS`.
    """
    state_count, stage_count = len(world.states), schedule.stage_count
    has_scores = schedule.score in (arrays.LOG_PROBABILITY, arrays.ACTION_VALUE)
    value_rows = user_count * ("values" in requested)
    policy_rows, score_rows = user_count * ("greedy_policy" in requested), user_count * has_scores
    score_count = len(world.action_indices)
    element_count = max(
        value_rows * state_count,
        policy_rows * stage_count * state_count,
        score_rows * stage_count * score_count,
    )
    if element_count > MAX_OUTPUT_ELEMENTS:
        raise InputError(
            f"The result for {user_count:,} users would hold {element_count:,} values, over "
            f"the limit of {MAX_OUTPUT_ELEMENTS:,}. Solve fewer users at a time."
        )
    return Outputs(
        np.empty(user_count),
        np.empty(user_count, np.uint64),
        np.empty(user_count, np.int32),
        np.empty((value_rows, state_count)),
        np.empty((policy_rows, stage_count, state_count), np.int32),
        np.empty((score_rows, stage_count, score_count)),
        np.empty((user_count * ("action_gaps" in requested), gap_slot_count)),
    )
