"""Any world, and the problem of coaching a user in it, as Gymnasium environments."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from traitmap.coaching.coach import MAX_EPISODES
from traitmap.coaching.menu import MenuSource, load_menu
from traitmap.coaching.simulation.behaviors import validate_behavior
from traitmap.coaching.simulation.cohort import Cohort, load_population
from traitmap.errors import InputError, import_optional
from traitmap.parameters import validate_count
from traitmap.storage import FilePath
from traitmap.worlds import World, load_world
from traitmap.worlds.world import Floats

if TYPE_CHECKING:
    import gymnasium as gym
else:
    gym = import_optional("gymnasium", "gym")

Info = dict[str, Any]

_DEFAULT_USER_COUNT = 4096


class WorldEnv(gym.Env):
    """A world with its true probabilities. Observations and actions are indices into its lists.

    `info["action_mask"]` marks the available actions. Any other action is replaced by the first
    available one, so it permits nothing that the world does not. The horizon truncates an episode.

    Args:
        world: A world, its name or its file.
        **settings: Traits, parameters and options.

    Raises:
        InputError: If the world or a setting is invalid.
    """

    def __init__(self, world: World | FilePath, **settings: Any) -> None:
        self.world = world = load_world(world, **settings)
        self.spec = _create_spec("World", partial(type(self), world))
        self.observation_space = gym.spaces.Discrete(len(world.states))
        self.action_space = gym.spaces.Discrete(len(world.actions))
        self._probabilities = world.compute_true_probabilities()
        self._rewards = world.compute_rewards()
        self._state_actions = np.full((len(world.states), len(world.actions)), -1, np.int32)
        indices = np.arange(len(world.state_indices))
        self._state_actions[world.state_indices, world.action_indices] = indices
        self._is_running, self._state, self._step_count = False, 0, 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[int, Info]:
        """Start an episode.

        Args:
            seed: A new seed for the environment's generator.
            options: Ignored.

        Returns:
            The start state's index, and the info with `state` and `action_mask`.
        """
        super().reset(seed=seed)
        self._state = _sample_index(self.world.start, self.np_random)
        self._is_running, self._step_count = True, 0
        return self._state, self._build_info()

    def step(self, action: Any) -> tuple[int, float, bool, bool, Info]:
        """Take an action.

        Args:
            action: An index into `world.actions`.

        Returns:
            The next state's index, the reward, `terminated`, `truncated` and the info.

        Raises:
            InputError: If `action` is outside the action space.
            gymnasium.error.ResetNeeded: If no episode is running.
        """
        _validate_step(self, action, self._is_running)
        world, state_action = self.world, self._state_actions[self._state, action]
        if state_action < 0:
            state_action = world.state_action_offsets[self._state]
        start, stop = world.outcome_offsets[state_action : state_action + 2]
        outcome = start + _sample_index(self._probabilities[start:stop], self.np_random)
        self._state = int(world.next_state[outcome])
        self._step_count += 1
        terminated = bool(world.terminal[self._state])
        truncated = not terminated and self._step_count == world.horizon
        self._is_running = not (terminated or truncated)
        return self._state, float(self._rewards[outcome]), terminated, truncated, self._build_info()

    def _build_info(self) -> Info:
        mask = (self._state_actions[self._state] >= 0).astype(np.int8)
        return {"state": self.world.states[self._state], "action_mask": mask}


class CoachingEnv(gym.Env):
    """Coach one user, whose traits are hidden. Each step is one of that user's episodes.

    Args:
        world: A world, its name or its file.
        to: The target behavior.
        population: The population from which each user is drawn, as for `Coach`.
        menu: The interventions, as for `Coach`.
        episodes: The number of episodes for which a user is coached.
        **settings: Traits, parameters and options that hold for everyone.

    Raises:
        InputError: If an argument is invalid.
    """

    def __init__(
        self,
        world: World | FilePath,
        to: str,
        *,
        population: Any = None,
        menu: MenuSource = None,
        episodes: int = 5,
        **settings: Any,
    ) -> None:
        self.world = world = load_world(world, **settings)
        self.to, self.menu = validate_behavior(world, to), load_menu(menu, world)
        self.episodes = validate_count("episodes", episodes, 1, MAX_EPISODES)
        self.population = load_population(population, world, settings, _DEFAULT_USER_COUNT, seed=0)
        options: Info = {"population": self.population, "menu": self.menu, "episodes": episodes}
        self.spec = _create_spec("Coaching", partial(type(self), world, to, **options))
        self.observation_space = gym.spaces.Box(0, self.episodes, (len(self.menu), 2), np.float32)
        self.action_space = gym.spaces.Discrete(len(self.menu))
        self._cohort = Cohort(world, self.menu, self.population)
        self._counts = np.zeros((len(self.menu), 2), np.float32)
        self._user_index, self._remaining_episodes = 0, 0

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[np.ndarray, Info]:
        """Draw a new user.

        Args:
            seed: A new seed for the environment's generator.
            options: Ignored.

        Returns:
            Each intervention's failure and success counts, which are 0, and an empty info.
        """
        super().reset(seed=seed)
        self._user_index = _sample_index(self.population.weights, self.np_random)
        self._remaining_episodes = self.episodes
        self._counts[:] = 0
        return self._counts.copy(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, Info]:
        """Offer an intervention, and simulate one episode.

        Args:
            action: An index into `menu`.

        Returns:
            Each intervention's failure and success counts; the score, which is 1 for the target
            behavior less the cost; `terminated`; `truncated`; and the info with `behavior`.

        Raises:
            InputError: If `action` is outside the action space.
            gymnasium.error.ResetNeeded: If the user has no episode left.
        """
        _validate_step(self, action, self._remaining_episodes > 0)
        cohort, rng = self._cohort, self.np_random
        values = cohort.apply_interventions(action, rng.normal(size=1), [self._user_index])
        (code,) = cohort.sample_behaviors(values, rng)
        success = int(cohort.behaviors[code] == self.to)
        self._counts[action, success] += 1
        self._remaining_episodes -= 1
        reward, info = float(success - self.menu[action].cost), {"behavior": cohort.behaviors[code]}
        return self._counts.copy(), reward, not self._remaining_episodes, False, info


def _create_spec(name: str, factory: Any) -> Any:
    """Return the specification from which Gymnasium makes copies, as for vector environments."""
    return gym.envs.registration.EnvSpec(f"traitmap/{name}-v0", entry_point=factory)


def _sample_index(probabilities: Floats, rng: np.random.Generator) -> int:
    cumulative = probabilities.cumsum()
    return int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))


def _validate_step(env: gym.Env, action: Any, is_running: bool) -> None:
    if not is_running:
        raise gym.error.ResetNeeded("No episode is running. Call reset.")
    if not env.action_space.contains(action):
        raise InputError(f"`action` must be in {env.action_space}, not {action!r}.")
