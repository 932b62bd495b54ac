"""Users who cross a 10 x 10 grid by Monte Carlo tree search (Hämäläinen et al., 2023).

Each user has one rewarding and one punishing cell. Before every move they run 1,000 simulations
of UCT, with statistics kept per cell: a simulation takes the action with the largest

    Q(s, a) + 5 sqrt(ln N(s) / N(s, a)),

and the move made is the one with the largest Q. Ties go to the action listed first.
"""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from traitmap.compiling import compile_kernel
from traitmap.errors import InputError, format_unknown_name
from traitmap.simulators.simulator import Simulator, Step, User

GRID_SIZE = 10
CELL_COUNT = GRID_SIZE * GRID_SIZE
MOVE_COUNT = 4
STAY = 4
STEP_COUNT = 10
SIMULATION_COUNT = 1000
MAX_DEPTH = 10
DISCOUNT = 0.9
EXPLORATION_CONSTANT = 5.0
LONG_ROLLOUT_LENGTH = 50
ORACLE_RUN_COUNT = 16

_X, _Y = np.divmod(np.arange(CELL_COUNT), GRID_SIZE)
_POSITION = np.column_stack([_X + 1, _Y + 1]).astype(np.float32)
_NEXT_CELL = np.column_stack(
    [
        np.clip(_X + right, 0, GRID_SIZE - 1) * GRID_SIZE + np.clip(_Y + up, 0, GRID_SIZE - 1)
        for right, up in [(0, 1), (0, -1), (-1, 0), (1, 0)]
    ]
).astype(np.uint8)

# Looking up both factors of the exploration bonus keeps logarithms out of the inner loop.
_COUNTS = np.arange(STEP_COUNT * SIMULATION_COUNT * MAX_DEPTH + 1).clip(min=1)
_BONUS_TABLES = EXPLORATION_CONSTANT * np.sqrt(np.log(_COUNTS)), 1 / np.sqrt(_COUNTS)


class _SearchSettings(NamedTuple):
    """One user's parameters in the form that the kernels take."""

    reward: np.ndarray
    depth: int
    memory: bool
    short_sighted: bool
    has_long_rollouts: bool


class Gridworld(Simulator):
    """Tree-search planners who differ in their reward cells, depth, memory and sight.

    An episode has 10 steps from a random cell. On a reward cell the user stays. With the `long`
    variant, rollouts last 50 steps whatever the depth, which makes users harder to predict.

    Args:
        variant: bounded or long.

    Raises:
        InputError: `variant` is unknown.
    """

    actions = ("up", "down", "left", "right", "stay")
    features = ("x", "y")
    first_scored_step = 1
    idle_action = "stay"

    def __init__(self, *, variant: Literal["bounded", "long"] = "bounded") -> None:
        if variant not in ("bounded", "long"):
            raise InputError(format_unknown_name("variant", variant, ["bounded", "long"]))
        self.variant = variant
        self.name = "gridworld" if variant == "bounded" else "gridworld-long"

    def draw_user(self, rng: np.random.Generator) -> User:
        reward, penalty = _POSITION[rng.choice(CELL_COUNT, size=2, replace=False)].tolist()
        return {
            "reward_x": reward[0],
            "reward_y": reward[1],
            "penalty_x": penalty[0],
            "penalty_y": penalty[1],
            "depth": float(rng.integers(5, MAX_DEPTH + 1)),
            "memory": float(rng.integers(2)),
            "short_sighted": float(rng.integers(2)),
        }

    def run_episode(self, user: User, rng: np.random.Generator) -> Iterable[Step]:
        cells = np.full(STEP_COUNT, rng.integers(CELL_COUNT))
        actions = _choose_actions(self._build_settings(user), cells, True, *_BONUS_TABLES, rng)
        return zip(_POSITION[cells].tolist(), [self.actions[a] for a in actions], strict=True)

    def oracle(self, user: User, episode: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        # The action frequencies over repeated tree searches along the observed cells.
        settings = self._build_settings(user)
        cells = _get_cell_index(*episode[["x", "y"]].to_numpy(int).T)
        if len(cells) > STEP_COUNT or not np.isin(cells, range(CELL_COUNT)).all():
            raise InputError(
                f"A gridworld episode has at most {STEP_COUNT} steps, all on the grid."
            )
        run_count = 1 if settings.short_sighted else ORACLE_RUN_COUNT
        action_indices = [
            _choose_actions(settings, cells, False, *_BONUS_TABLES, rng) for _ in range(run_count)
        ]
        return np.eye(len(self.actions))[action_indices].mean(axis=0)

    def _build_settings(self, user: User) -> _SearchSettings:
        coordinates = [user[f"{kind}_{axis}"] for kind in ("reward", "penalty") for axis in "xy"]
        if not (
            1 <= user["depth"] <= MAX_DEPTH
            and 1 <= min(coordinates) <= max(coordinates) <= GRID_SIZE
        ):
            raise InputError("A gridworld user's depth and coordinates run from 1 to 10.")
        reward = np.zeros(CELL_COUNT)
        reward[_get_cell_index(int(user["reward_x"]), int(user["reward_y"]))] = 1
        reward[_get_cell_index(int(user["penalty_x"]), int(user["penalty_y"]))] = -1
        memory, short_sighted = bool(user["memory"]), bool(user["short_sighted"])
        return _SearchSettings(
            reward, int(user["depth"]), memory, short_sighted, self.variant == "long"
        )


def _get_cell_index(x: Any, y: Any) -> Any:
    return (x - 1) * GRID_SIZE + y - 1


class _SearchTree(NamedTuple):
    """Search statistics by cell. `next_action` caches the maximizer of the UCT bound."""

    is_expanded: np.ndarray
    next_action: np.ndarray
    visit_counts: np.ndarray
    action_counts: np.ndarray
    action_values: np.ndarray
    inverse_sqrt_counts: np.ndarray


@compile_kernel(nogil=True)
def _choose_actions(
    user: _SearchSettings,
    cells: np.ndarray,
    is_moving: bool,
    bonus_table: np.ndarray,
    inverse_sqrt_table: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the action at each of `cells`. If `is_moving`, each overwrites the next cell."""
    actions = np.full(len(cells), STAY)
    tree = _create_tree()
    for step in range(len(cells)):
        cell = cells[step]
        if user.reward[cell] == 0:
            _run_tree_search(user, tree, cell, bonus_table, inverse_sqrt_table, rng)
            actions[step] = tree.action_values[cell].argmax()
            cell = _NEXT_CELL[cell, actions[step]]
            if not user.memory:
                tree = _create_tree()
        if is_moving and step + 1 < len(cells):
            cells[step + 1] = cell
    return actions


@compile_kernel(nogil=True)
def _create_tree() -> _SearchTree:
    return _SearchTree(
        np.zeros(CELL_COUNT, np.bool_),
        np.zeros(CELL_COUNT, np.uint8),
        np.zeros(CELL_COUNT, np.uint32),
        np.zeros((CELL_COUNT, MOVE_COUNT), np.uint32),
        np.zeros((CELL_COUNT, MOVE_COUNT)),
        np.full((CELL_COUNT, MOVE_COUNT), 1e9),  # So that an untried action comes first.
    )


@compile_kernel(nogil=True, error_model="numpy")
def _run_tree_search(
    user: _SearchSettings,
    tree: _SearchTree,
    root: int,
    bonus_table: np.ndarray,
    inverse_sqrt_table: np.ndarray,
    rng: np.random.Generator,
) -> None:
    is_expanded, next_action, visit_counts, action_counts, action_values, inverse_sqrt_counts = tree
    reward = user.reward
    path = np.empty(MAX_DEPTH, np.uint8)
    path_actions = np.empty(MAX_DEPTH, np.uint8)
    # The bounded variant is greedy on its second visit to a cell.
    first_visit_bonus = 1.0 if user.has_long_rollouts else 0.0
    is_expanded[root] = True
    for _ in range(SIMULATION_COUNT):
        cell, length = np.uint8(root), 0
        while True:
            path[length], path_actions[length] = cell, next_action[cell]
            length += 1
            if reward[cell] != 0:
                discounted_return = reward[cell]
                break
            cell = _NEXT_CELL[cell, next_action[cell]]
            if length == user.depth or not is_expanded[cell]:
                is_expanded[cell] = True
                step_count = LONG_ROLLOUT_LENGTH if user.has_long_rollouts else user.depth - length
                discounted_return = 0.0
                if step_count > 0 and not user.short_sighted:
                    discounted_return = DISCOUNT * _run_rollout(reward, cell, step_count, rng)
                break
        for level in range(length - 1, -1, -1):
            cell, move = path[level], path_actions[level]
            visit_counts[cell] += 1
            action_counts[cell, move] += 1
            visit_count, action_count = visit_counts[cell], action_counts[cell, move]
            error = discounted_return - action_values[cell, move]
            action_values[cell, move] += error / action_count
            inverse_sqrt_counts[cell, move] = inverse_sqrt_table[action_count]
            weight = bonus_table[visit_count] if visit_count > 1 else first_visit_bonus
            best_action, max_bound = 0, -np.inf
            for action in range(MOVE_COUNT):
                bound = action_values[cell, action] + weight * inverse_sqrt_counts[cell, action]
                if bound > max_bound:
                    best_action, max_bound = action, bound
            next_action[cell] = best_action
            discounted_return *= DISCOUNT


@compile_kernel(nogil=True)
def _run_rollout(reward: np.ndarray, cell: int, step_count: int, rng: np.random.Generator) -> float:
    """Return the discounted return of at most `step_count` random moves."""
    weight = 1.0
    for _ in range(step_count):
        if reward[cell] != 0:
            return weight * reward[cell]
        cell = _NEXT_CELL[cell, int(rng.random() * MOVE_COUNT)]
        weight *= DISCOUNT
    return 0.0
