"""A planner's likelihood: choice counts times a table of log probabilities.

One solve for each point and condition serves all people, whatever the length of the log.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from traitmap.agents.choice_rule import compute_repeat_odds, get_lapse
from traitmap.agents.conditions import Condition, Values, read_condition_column
from traitmap.agents.likelihood import (
    MIN_LOG_PROBABILITY,
    CellLayout,
    ChoiceTable,
    EncodedLog,
    Points,
    SharedValues,
    categorize_cells,
    expand_ranges,
)
from traitmap.compiling import compile_kernel
from traitmap.errors import InputError
from traitmap.logs import BehaviorLog
from traitmap.solvers.solver import Solver
from traitmap.worlds import World

MAX_CONDITIONS = 1000
_MAX_ENTRIES_PER_SOLVE = 4_000_000
_MAX_CACHED_ENTRIES = 50_000_000
_MIN_LOG_POLICY = -1e4  # Finite, so that it can be interpolated.
_MIN_PROBABILITY = math.exp(MIN_LOG_PROBABILITY)
_UNPLANNED_TRAITS = ("lapse", "perseveration", "ability")
_RATIONALITY_LATTICE_RATIO = 1.2
_MIN_DENSE_FRACTION = 0.05  # Above this density of counts, a dense matrix product is faster.


class ChoiceSets(NamedTuple):
    """Choice sets that differ only in the previous action, and so share one solution.

    Attributes:
        first_row: The index of each set's first state-action among those of all conditions.
        size: Its action count.
        repeated: The index within the set of the previous action, or -1.
        odds: The factor of that action's odds that a column `perseveration` sets, or NaN.
    """

    first_row: np.ndarray
    size: np.ndarray
    repeated: np.ndarray
    odds: np.ndarray


@dataclass(frozen=True, eq=False)
class PlannerLog(EncodedLog):
    """A log whose choice sets are states under conditions, after a previous action."""

    layout: CellLayout
    conditions: list[Condition]
    choice_sets: ChoiceSets

    def build_table(self, worlds: Sequence[World], points: Points) -> "PlannerTable":
        return PlannerTable(worlds, self.conditions, self.choice_sets, points)

    def count_operations(self, worlds: Sequence[World], default_depth: int) -> int:
        solved = [worlds[condition.world_index] for condition in self.conditions]
        return sum(len(world.next_state) * (world.horizon or default_depth) for world in solved)


def encode_planner_log(
    log: BehaviorLog, columns: Sequence[str], is_timed: bool, previous_action: np.ndarray | None
) -> PlannerLog:
    """Group the decisions by world, `columns`, state, previous action and, if `is_timed`, step."""
    trait_columns = columns if "perseveration" in log.worlds[0].trait_specs else ()
    for column in (name for name in trait_columns if name.startswith("perseveration_shift")):
        raise InputError(
            f"{log.table.name}: perseveration cannot be shifted by the column {column!r}. Give "
            "its values in a column 'perseveration'."
        )
    keys = {"world": log.world_index} | {name: read_condition_column(log, name) for name in columns}
    decisions = pd.DataFrame(keys | {"step": log.step * is_timed, "state": log.state})
    by_solved_state = decisions.groupby(list(decisions), dropna=False)
    solved_states = by_solved_state.size().index.to_frame(index=False)
    by_condition = solved_states.groupby(list(keys), dropna=False)
    if by_condition.ngroups > MAX_CONDITIONS:
        raise InputError(
            f"{log.table.name} has {by_condition.ngroups:,} conditions in its columns "
            f"{', '.join(columns)}, and the limit is {MAX_CONDITIONS:,}. Round their values."
        )
    starts, sizes = np.empty((2, len(solved_states)), int)
    conditions = []
    for (world_index, *values), rows in by_condition:
        offsets, index = log.worlds[world_index].state_action_offsets, rows.index
        starts[index], sizes[index] = offsets[rows["state"]], np.diff(offsets)[rows["state"]]
        column_values = {n: x for n, x in zip(columns, values, strict=True) if not math.isnan(x)}
        step = np.repeat(rows["step"].to_numpy(), sizes[index])
        state_action = expand_ranges(starts[index], sizes[index])
        conditions.append(Condition(world_index, column_values, step, state_action))

    stride = sizes.max() + 1
    repeated = -1 if previous_action is None else _find_repeated_actions(log, previous_action)
    set_keys = by_solved_state.ngroup().to_numpy() * stride + repeated + 1
    choice_set, distinct = pd.factorize(set_keys, sort=True)
    solved, repeated = distinct // stride, distinct % stride - 1
    bonus = np.full(len(solved_states), np.nan)
    if "perseveration" in trait_columns:
        bonus = solved_states["perseveration"].to_numpy()
    odds = compute_repeat_odds({"perseveration": bonus[solved]})
    choice_sets = ChoiceSets((sizes.cumsum() - sizes)[solved], sizes[solved], repeated, odds)
    starts, sizes = starts[solved], sizes[solved]
    cell_worlds = np.repeat(solved_states["world"].to_numpy()[solved], sizes)
    layout = CellLayout(
        (sizes.cumsum() - sizes - starts)[choice_set] + log.state_action,
        np.repeat(np.arange(len(sizes)), sizes),
        *categorize_cells(log.worlds, cell_worlds, expand_ranges(starts, sizes)),
    )
    return PlannerLog(layout, conditions, choice_sets)


def _find_repeated_actions(log: BehaviorLog, previous_action: np.ndarray) -> np.ndarray:
    """Return the index of the last step's action among each decision's actions, or -1."""
    follows, repeated = previous_action >= 0, np.full(len(log), -1)
    for index, world in enumerate(log.worlds):
        rows, stride = follows & (log.world_index == index), np.int64(len(log.actions))
        actions = pd.Index(log.actions).get_indexer(world.actions)[world.action_indices]
        keys = log.state[rows] * stride + previous_action[rows]
        found = pd.Index(world.state_indices * stride + actions).get_indexer(keys)
        offsets = world.state_action_offsets
        start, stop = offsets[log.state[rows]], offsets[log.state[rows] + 1]
        repeated[rows] = np.where((found >= 0) & (stop - start > 1), found - start, -1)
    return repeated


class PlannerTable(ChoiceTable):
    """A planner's log probability of each cell at each point.

    A shared rationality takes hundreds of values in a fit. The log odds of actions are nearly
    linear in it, so they are solved on a geometric lattice and interpolated.
    """

    def __init__(
        self,
        worlds: Sequence[World],
        conditions: Sequence[Condition],
        choice_sets: ChoiceSets,
        points: Points,
    ) -> None:
        self._conditions = [(worlds[condition.world_index], condition) for condition in conditions]
        indices = (values.astype(np.intp) for values in choice_sets[:3])  # One compiled signature.
        self._choice_sets = ChoiceSets._make([*indices, choice_sets.odds.astype(float)])
        self._values = {**worlds[0].traits, **points}
        unplanned = worlds[0].trait_specs.keys() & _UNPLANNED_TRAITS
        self._unplanned = unplanned.difference(*(world.used_names for world in worlds))
        self._points = {name: x for name, x in points.items() if name not in self._unplanned}
        self._point_count = len(next(iter(points.values())))
        self._row_count = sum(len(condition.state_action) for condition in conditions)
        entry_count = self._point_count * self._row_count
        cache_size = int(np.clip(_MAX_CACHED_ENTRIES / entry_count, 6, 64))
        self._get_log_policy = lru_cache(cache_size)(self._solve_conditions)
        self._get_log_table = lru_cache(4)(partial(self._compute_log_table, np.float32))
        self._get_ratio_table = lru_cache(8)(self._compute_ratio_table)

    def get_log_table(self, shared: SharedValues) -> np.ndarray:
        """Return the log probabilities, of shape (cells, points)."""
        return self._get_log_table(**shared)

    def get_log_policy(self, shared: SharedValues) -> np.ndarray:
        """Return the conditions' state-actions by points, before lapse and perseveration."""
        return self._get_log_policy(**shared)

    def compute_probabilities(
        self, shared: SharedValues, cells: np.ndarray, points: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        return np.exp(self._get_log_table(**shared)[cells[:, None], points[rows]])

    def compute_log_likelihood(self, shared: SharedValues, counts: sparse.csr_array) -> np.ndarray:
        return _multiply_counts(counts, self._get_log_table(**shared))

    def compute_log_ratio(
        self, numerator: SharedValues, denominator: SharedValues, counts: sparse.csr_array
    ) -> np.ndarray:
        table = self._get_ratio_table(tuple(numerator.items()), tuple(denominator.items()))
        return _multiply_counts(counts, table)

    def _compute_ratio_table(self, *sides: tuple[tuple[str, float], ...]) -> np.ndarray:
        # In single precision, rounding would hide a small lapse rate over millions of choices.
        upper, lower = (self._compute_log_table(np.float64, **dict(side)) for side in sides)
        return (upper - lower).astype(np.float32)

    def _compute_log_table(self, dtype: type, /, **shared: float) -> np.ndarray:
        table = self.compute_table(shared, dtype)
        return np.log(table, out=table)

    def compute_table(self, shared: SharedValues, dtype: type = np.float32) -> np.ndarray:
        """Return the probabilities, of shape (cells, points)."""
        values = {n: x for n, x in {**self._values, **shared}.items() if n in self._unplanned}
        lapse: np.ndarray = np.full(self._point_count, get_lapse(values), dtype)
        repeat_odds: np.ndarray = np.full(self._point_count, compute_repeat_odds(values), dtype)
        shared = {name: x for name, x in shared.items() if name not in self._unplanned}
        if list(shared) == ["rationality"] and math.isfinite(shared["rationality"]):
            ratio = _RATIONALITY_LATTICE_RATIO
            node, fraction = divmod(math.log(shared["rationality"], ratio), 1)
            lower, upper = (self._get_log_policy(rationality=ratio**n) for n in (node, node + 1))
            log_policy = lower + (upper - lower) * dtype((ratio**fraction - 1) / (ratio - 1))
        else:
            log_policy = self._get_log_policy(**shared)
        policy = np.exp(log_policy.clip(MIN_LOG_PROBABILITY), dtype=dtype)
        table = np.empty((self._choice_sets.size.sum(), self._point_count), dtype)
        _apply_choice_rule(policy, self._choice_sets, repeat_odds, lapse, table)
        return table

    def _solve_conditions(self, /, **shared: float) -> np.ndarray:
        table, row = np.empty((self._row_count, self._point_count), np.float32), 0
        for world, condition in self._conditions:
            rows = slice(row, row := row + len(condition.state_action))
            stride = 1 + _MAX_ENTRIES_PER_SOLVE // (len(world.state_indices) * (world.horizon or 1))
            for start in range(0, self._point_count, stride):
                columns = slice(start, start + stride)
                points = {name: values[columns] for name, values in self._points.items()}
                table[rows, columns] = _compute_log_policy(world, condition, {**shared, **points})
        return table


@compile_kernel(nogil=True, error_model="numpy")
def _apply_choice_rule(
    policy: np.ndarray,
    choice_sets: ChoiceSets,
    repeat_odds: np.ndarray,
    lapse: np.ndarray,
    table: np.ndarray,
) -> None:
    """Fill `table` (cells, points) from the unnormalized `policy` (state-actions, points)."""
    first_cell, point_count, number = 0, len(lapse), table.dtype.type
    totals, ones, column_odds = np.empty_like(lapse), np.ones_like(lapse), np.empty_like(lapse)
    for index, size in enumerate(choice_sets.size):
        set_odds = repeat_odds
        if not np.isnan(choice_sets.odds[index]):
            column_odds[:] = choice_sets.odds[index]
            set_odds = column_odds
        totals[:] = 0
        for action in range(size):
            cell, row = table[first_cell + action], policy[choice_sets.first_row[index] + action]
            odds = set_odds if action == choice_sets.repeated[index] else ones
            for point in range(point_count):
                cell[point] = row[point] * odds[point]
                totals[point] += cell[point]
        uniform = number(1 / size)
        for action in range(size):
            cell = table[first_cell + action]
            for point in range(point_count):
                probability = max(cell[point] / totals[point], number(_MIN_PROBABILITY))
                cell[point] = probability + lapse[point] * (uniform - probability)
        first_cell += size


def _multiply_counts(counts: sparse.csr_array, table: np.ndarray) -> np.ndarray:
    is_dense = counts.nnz > _MIN_DENSE_FRACTION * math.prod(counts.shape)
    return (counts.toarray() if is_dense else counts) @ table


def _compute_log_policy(world: World, condition: Condition, person_values: Values) -> np.ndarray:
    """Return shape (cells, points), with the condition's unobserved shifts summed out."""
    terms = []
    for weight, parameter_values in condition.iterate_parameter_values(world, person_values):
        try:
            resolved = world.resolve_parameters(**parameter_values)
            log_policy = Solver(world, steps=None).solve(resolved, "log_policy").log_policy
        except InputError as error:
            raise InputError(
                f"{error}\nIf a fitted parameter is the cause, give it a range, as in "
                '`traits={"confidence": (0.4, 0.8)}`.'
            ) from error
        stage = np.minimum(condition.step, log_policy.shape[1] - 1)
        terms.append(math.log(weight) + log_policy[:, stage, condition.state_action])
    return reduce(np.logaddexp, terms).T.clip(_MIN_LOG_POLICY)
