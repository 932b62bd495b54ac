"""One variant of a task: simulate its episodes, and compute their likelihood under every draw."""

import numpy as np
import pandas as pd
from scipy import sparse

from traitmap.agents.agent import Rollouts
from traitmap.agents.choice_rule import get_lapse
from traitmap.agents.conditions import Condition
from traitmap.agents.likelihood import Points, count_cells, expand_ranges
from traitmap.agents.planner import build_policy_simulator
from traitmap.agents.planner_likelihood import ChoiceSets, PlannerTable
from traitmap.agents.rollouts import validate_row_count
from traitmap.inference.traits.constants import MIN_DESIGN_LAPSE
from traitmap.worlds import World

_POLICY_ENTRIES_PER_BATCH = 4_000_000


def count_stages(world: World, step_limit: int) -> int:
    """Return the number of steps at which a planner's policy may differ."""
    return world.horizon or (step_limit if world.agent == "committed" else 1)


def add_minimum_lapse(world: World, draws: Points) -> dict[str, np.ndarray]:
    """Return `draws` with a lapse rate of at least `MIN_DESIGN_LAPSE`, for a likelihood."""
    if "lapse" not in world.trait_specs:  # The name is that of a parameter of the world.
        return dict(draws)
    lapse = np.maximum(get_lapse({**world.traits, **draws}), MIN_DESIGN_LAPSE)
    return {**draws, "lapse": np.broadcast_to(lapse, len(next(iter(draws.values()))))}


def count_task_cells(world: World, draws: Points, step_limit: int) -> int:
    """Return the number of cells in the table of a `Task`."""
    sizes = np.diff(world.state_action_offsets)
    return count_stages(world, step_limit) * int(sizes @ _count_choice_sets(world, draws))


def _count_choice_sets(world: World, draws: Points) -> np.ndarray:
    """Return, by state, one choice set plus, with perseveration, one for each action to repeat."""
    sizes = np.diff(world.state_action_offsets)
    perseverates = np.any(world.select_traits({**world.traits, **draws}).get("perseveration", 0))
    return (sizes > 0) + sizes * perseverates


class Task:
    """A world, with the probability of every action at every stage for each of `draws`.

    Attributes:
        log_table: The log probabilities, of shape (cells, draws).
    """

    def __init__(self, world: World, draws: Points, step_limit: int) -> None:
        self._world, self._step_limit = world, step_limit
        self._stage_count, pair_count = count_stages(world, step_limit), len(world.state_indices)
        offsets, self._set_counts = world.state_action_offsets, _count_choice_sets(world, draws)
        self._sizes = sizes = np.diff(offsets)
        self._cell_offsets = np.append(0, np.cumsum(sizes * self._set_counts))
        set_counts = np.tile(self._set_counts, self._stage_count)
        stage, state = np.divmod(np.arange(len(set_counts)).repeat(set_counts), len(sizes))
        repeated = expand_ranges(np.full(len(set_counts), -1), set_counts)
        odds = np.full(len(state), np.nan)
        sets = ChoiceSets(stage * pair_count + offsets[state], sizes[state], repeated, odds)
        condition = Condition(0, {}, *np.indices((self._stage_count, pair_count)).reshape(2, -1))
        table = PlannerTable([world], [condition], sets, add_minimum_lapse(world, draws))
        self.log_table, self._log_policy = table.get_log_table({}), table.get_log_policy({})
        self._draws = draws

    def simulate_counts(
        self, people: np.ndarray, rng: np.random.Generator, episode_count: int = 1
    ) -> sparse.csr_array:
        """Simulate the draws `people`. Return cell counts, with a row per episode and person."""
        world, cells_per_stage = self._world, self._cell_offsets[-1]
        rollouts = self._roll_out(people, rng, episode_count)
        state, first_pair = rollouts.state, world.state_action_offsets[rollouts.state]
        cell = self._cell_offsets[state] + rollouts.state_action - first_pair
        cell += np.minimum(rollouts.step, self._stage_count - 1) * cells_per_stage
        if self._set_counts.max() > 1:
            stride = np.int64(len(world.actions))
            keys = state * stride + np.roll(world.action_indices[rollouts.state_action], 1)
            pair = pd.Index(world.state_indices * stride + world.action_indices).get_indexer(keys)
            can_repeat = (rollouts.step > 0) & (pair >= 0)
            cell += can_repeat * (pair - first_pair + 1) * self._sizes[state]
        shape = episode_count * len(people), self._stage_count * cells_per_stage
        return count_cells(rollouts.episode * len(people) + rollouts.person, cell, shape)

    def _roll_out(
        self, people: np.ndarray, rng: np.random.Generator, episode_count: int
    ) -> Rollouts:
        """Follow the policies of the table, which need not be solved again."""
        world = self._world
        users = world.resolve_parameters(**{name: x[people] for name, x in self._draws.items()})
        users = {name: np.broadcast_to(x, len(people)) for name, x in users.items()}
        _, steps = validate_row_count(world, users, len(people), episode_count, self._step_limit)
        lapses = np.full(len(people), get_lapse(world.select_traits(users)), float)
        chunks: list[np.ndarray] = []
        stride = 1 + _POLICY_ENTRIES_PER_BATCH // len(self._log_policy)
        for start in range(0, len(people), stride):
            rows = slice(start, start + stride)
            log_policy = self._log_policy.take(people[rows], axis=1).T
            policies = np.exp(log_policy).astype(float, "C")
            policies = policies.reshape(len(policies), self._stage_count, -1)
            batch = {name: x[rows] for name, x in users.items()}
            simulate = build_policy_simulator(world, batch, policies, steps)
            chunks += simulate(start, lapses[rows], episode_count, rng)
        return Rollouts(*np.hstack(chunks))
