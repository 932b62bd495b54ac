"""The agents of any world, who differ in their traits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from traitmap.agents import get_agent, roll_out
from traitmap.errors import InputError
from traitmap.parameters import get_default_ranges, validate_count
from traitmap.planning import as_population, log_policy
from traitmap.simulators.histories import Histories
from traitmap.simulators.simulator import MAX_STEP_COUNT, Simulator, Step, User
from traitmap.storage import FilePath
from traitmap.worlds import World, load_world


class WorldUsers(Simulator):
    """A population in a world. The state is the name of the world's state.

    Args:
        world: Anything that `load_world` takes.
        population: Anything that `as_population` takes. By default discount and confidence run
            from 0.4 to 0.99, unless they are set here.
        steps: The maximum number of steps in an episode.
        settings: Those of `World.set`, which apply to all users.

    Raises:
        InputError: The world, the population or a setting is invalid.
    """

    episodes = 5

    def __init__(
        self, world: World | FilePath, population: Any = None, *, steps: int = 25, **settings: Any
    ) -> None:
        self.world = load_world(world, **settings)
        if population is None:
            population = get_default_ranges(excluded=settings)
            if not population:
                raise InputError("No trait varies between these users. Give a `population`.")
        self.population = as_population(population, self.world).drop_parameters(settings)
        self.population_report = self.population.table_report
        self.warnings = tuple(self.population.warnings)
        self.has_exchangeable_episodes = get_agent(self.world.agent).is_planner
        draws = self.population.draws
        self.world.resolve_parameters(**draws)
        self.steps = validate_count("steps", steps, 1, MAX_STEP_COUNT)
        self.name, self.actions = self.world.name, self.world.actions
        self.assumptions = self.world.format_assumptions(**draws)
        if self.world.horizon is None:
            self.assumptions += f" An episode is cut after {self.steps:,} steps."

    @property
    def action_sets_by_state(self) -> Mapping[str, Sequence[str]]:  # type: ignore[override]
        world = self.world
        action_indices = np.split(world.action_indices, world.state_action_offsets[1:-1])
        return {
            state: [world.actions[index] for index in indices]
            for state, indices in zip(world.states, action_indices, strict=True)
        }

    def draw_user(self, rng: np.random.Generator) -> User:
        return self._draw_users(1, rng).iloc[0].to_dict()

    def run_episode(self, user: User, rng: np.random.Generator) -> Iterable[Step]:
        log = self._simulate_log(pd.DataFrame([dict(user)]), 1, rng)
        return zip(log["state"], log["action"], strict=True)

    def draw_histories(
        self, user_count: int, episode_count: int, rng: np.random.Generator
    ) -> Histories:
        users = self._draw_users(user_count, rng)
        return Histories(self._simulate_log(users, episode_count, rng), users)

    def oracle(self, user: User, episode: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        world, policy = self.world, np.exp(log_policy(self.world, **user))
        probabilities = np.zeros((len(policy), len(world.states), len(world.actions)))
        probabilities[:, world.state_indices, world.action_indices] = policy
        stages = episode["step"].clip(upper=len(policy) - 1)
        return probabilities[stages, episode["state"].cat.codes]

    def _draw_users(self, count: int, rng: np.random.Generator) -> pd.DataFrame:
        return pd.DataFrame(self.population.sample(count, seed=rng).draws)

    def _simulate_log(
        self, users: pd.DataFrame, episodes: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        world, traits = self.world, {name: users[name].to_numpy() for name in users}
        rollouts = roll_out(world, rng, episodes=episodes, steps=self.steps, **traits)
        if len(np.unique(rollouts.person)) < len(users):
            raise InputError(f"Episodes of {world.name} can end before any step. Set its start.")
        indices = {"person": rollouts.person, "episode": rollouts.episode, "step": rollouts.step}
        return pd.DataFrame(indices).assign(
            state=pd.Categorical.from_codes(rollouts.state, list(world.states)),
            action=pd.Categorical.from_codes(
                world.action_indices[rollouts.state_action], list(world.actions)
            ),
        )
