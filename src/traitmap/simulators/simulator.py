"""The base class of simulators, and parallel sampling from one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from functools import partial
from numbers import Real
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from traitmap import parallel
from traitmap.checkpoints import Checkpoint
from traitmap.errors import InputError, format_unknown_name
from traitmap.planning.populations.table import TableReport
from traitmap.results import ResultWarning
from traitmap.simulators.histories import (
    FIXED_COLUMNS,
    INDEX_COLUMNS,
    Histories,
    concatenate_histories,
)

User = Mapping[str, Any]
State = Any  # A name, a number, a sequence of them, or a mapping from features to them.
Step = tuple[State, str]

MAX_STEP_COUNT = 100_000
MAX_EPISODE_COUNT = 20_000_000
_EPISODES_PER_TASK = 1000


class Simulator(ABC):
    """A population of users: how to draw one, and what one does in an episode.

    Attributes:
        name: The simulator's name in summaries.
        actions: The names of all actions.
        features: Names for the entries of a state that is a sequence.
        assumptions: A sentence on the settings that `name` does not imply.
        episodes: The default number of episodes per user.
        has_exchangeable_episodes: Whether training may reorder a user's episodes.
        first_scored_step: Evaluations score each episode from this step on.
        idle_action: A trivially predictable action. Evaluations also score without it.
        action_sets_by_state: The actions of each named state, if known; none if it is terminal.
        population_report: The unused rows and columns, if users are drawn from a table.
        warnings: Those of the population, which results repeat.
    """

    name: str = "custom"
    actions: Sequence[str]
    features: Sequence[str] = ()
    assumptions: str = ""
    episodes: int = 10
    has_exchangeable_episodes: bool = True
    first_scored_step: int = 0
    idle_action: str | None = None
    action_sets_by_state: Mapping[str, Sequence[str]] = MappingProxyType({})
    population_report: TableReport = TableReport()
    warnings: tuple[ResultWarning, ...] = ()

    @abstractmethod
    def draw_user(self, rng: np.random.Generator) -> User:
        """Draw a user from the population.

        Args:
            rng: The only source of randomness.

        Returns:
            The user's parameters by name. Models infer the numeric ones.
        """

    @abstractmethod
    def run_episode(self, user: User, rng: np.random.Generator) -> Iterable[Step]:
        """Simulate one episode, independently of earlier ones.

        Args:
            user: What `draw_user` returned.
            rng: The only source of randomness.

        Returns:
            The (state, action) pairs in time order.
        """

    def oracle(self, user: User, episode: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        """Predict an episode from the user's true parameters.

        Args:
            user: What `draw_user` returned.
            episode: The log rows of one episode.
            rng: The only source of randomness.

        Returns:
            Probabilities of shape (rows, actions).

        Raises:
            InputError: The simulator does not implement an oracle.
        """
        raise InputError(f"The simulator {self.name!r} has no oracle. Evaluate without one.")

    def draw_histories(
        self, user_count: int, episode_count: int, rng: np.random.Generator
    ) -> Histories:
        """Draw users and run their episodes. Override this to vectorize over users.

        Args:
            user_count: The number of users.
            episode_count: The number of episodes per user.
            rng: The only source of randomness.

        Returns:
            The users' steps and numeric parameters.

        Raises:
            InputError: A user, state or action is invalid, or an episode does not end.
        """
        population = [self.draw_user(rng) for _ in range(user_count)]
        if not all(isinstance(user, Mapping) for user in population):
            raise InputError("draw_user must return a dictionary, such as {'motivation': 0.7}.")
        indices: list[tuple[int, int, int]] = []
        states, actions = [], []
        for person, user in enumerate(map(MappingProxyType, population)):
            first_row = len(indices)
            for episode in range(episode_count):
                for step, pair in enumerate(self.run_episode(user, rng)):
                    if step == MAX_STEP_COUNT:
                        raise InputError(
                            f"An episode exceeded {MAX_STEP_COUNT:,} steps. Make it end."
                        )
                    if not isinstance(pair, tuple | list) or len(pair) != 2:
                        raise InputError(f"run_episode gave {pair!r}. Yield (state, action) pairs.")
                    indices.append((person, episode, step))
                    states.append(copy(pair[0]))  # The simulator may mutate it later.
                    actions.append(pair[1])
            if len(indices) == first_row:
                raise InputError(f"The user {dict(user)} took no step. Yield at least one.")
        log = pd.DataFrame(np.array(indices, np.int32), columns=list(INDEX_COLUMNS))
        log = log.join(self._tabulate_states(states)).assign(action=self._encode_actions(actions))
        return Histories(
            log, pd.DataFrame(map(dict, population)).select_dtypes(["number", "bool"]).astype(float)
        )

    def format_population_report(self) -> list[str]:
        """Describe the unused rows and columns of a table of users.

        Returns:
            The lines for a summary.
        """
        return [f"Population: {line}" for line in self.population_report.format_lines()]

    def _encode_actions(self, actions: list[Any]) -> pd.Categorical:
        names = pd.Index([str(action) for action in self.actions])
        if len(names) < 2 or not names.is_unique:
            raise InputError(f"actions is {self.actions!r}. List two or more, each once.")
        codes = names.get_indexer([str(action) for action in actions])
        if (codes < 0).any():
            raise InputError(
                f"run_episode: {format_unknown_name('action', actions[codes.argmin()], names)}"
            )
        return pd.Categorical.from_codes(codes, names)

    def _tabulate_states(self, states: list[State]) -> pd.DataFrame:
        types = {type(state) for state in states}
        forms = {(issubclass(t, Mapping), issubclass(t, list | tuple | np.ndarray)) for t in types}
        are_arrays = types == {np.ndarray}
        if len(forms) > 1 or (are_arrays and len({state.shape for state in states}) > 1):
            raise InputError("The states differ in their entries. Give them all the same form.")
        table = pd.DataFrame(np.reshape(states, (len(states), -1)) if are_arrays else states)
        if not isinstance(states[0], Mapping):
            default_names = (
                ["state"] if table.shape[1] == 1 else [f"state_{i}" for i in table.columns]
            )
            if len(names := self.features or default_names) != table.shape[1]:
                raise InputError(f"features has {len(names)} names for {table.shape[1]} entries.")
            table.columns = pd.Index(names)
        if not table.shape[1]:
            raise InputError("The states are empty. If there is only one, give it any name.")
        return pd.DataFrame({str(name): _convert_feature(column) for name, column in table.items()})


def _convert_feature(column: pd.Series) -> pd.Series:
    if column.name in FIXED_COLUMNS:
        raise InputError(f"Rename the feature {column.name!r}: logs have a column of that name.")
    types = set(map(type, column)) if column.dtype == object else set()
    if any(
        issubclass(value_type, Collection) and not issubclass(value_type, str)
        for value_type in types
    ):
        raise InputError(f"{column.name} holds several values. Make each a number or a name.")
    if column.isin([np.inf, -np.inf]).any() or column.isna().any():
        raise InputError(f"Some states lack a finite value for {column.name!r}. Give each one.")
    numeric = {issubclass(value_type, Real | np.bool_) for value_type in types}
    if len(numeric) > 1:
        raise InputError(f"{column.name} holds both text and numbers. Use one type.")
    if pd.api.types.is_numeric_dtype(column) or numeric == {True}:
        return column.astype(np.float32)
    return column.astype(str).astype("category")


def sample(
    simulator: Simulator,
    users: int,
    *,
    episodes: int | None = None,
    seed: int | Sequence[int] = 0,
    store: Checkpoint | None = None,
) -> Histories:
    """Simulate new users on all cores. The result depends on the seed, and not on the cores.

    Args:
        simulator: The population to draw from.
        users: The number of users.
        episodes: The episodes of each user, by default `simulator.episodes`.
        seed: One or more non-negative integers.
        store: A checkpoint keyed on the other arguments, from which the same call resumes.

    Returns:
        The users' steps and true parameters.

    Raises:
        InputError: A count or `seed` is out of range, or the simulator yields invalid steps.
    """
    episodes, seeds = simulator.episodes if episodes is None else episodes, np.ravel(seed).tolist()
    if min(users, episodes) < 1 or users * episodes > MAX_EPISODE_COUNT:
        raise InputError(
            f"Cannot simulate {users:,} users of {episodes:,} episodes each. Ask for at least one "
            f"of both, and at most {MAX_EPISODE_COUNT:,} episodes in all."
        )
    if min(seeds) < 0:
        raise InputError(f"`seed` is {min(seeds)}. Give an integer of 0 or more.")
    group_size = max(1, _EPISODES_PER_TASK // episodes)
    groups = [range(users)[start : start + group_size] for start in range(0, users, group_size)]
    draw = partial(_draw_group, simulator, episodes, seeds, store is not None)
    parts = parallel.run_tasks(draw, groups, label="Simulating users", store=store)
    return concatenate_histories(
        parts if store is None else [Histories.from_columns(part) for part in parts]
    )


def _draw_group(
    simulator: Simulator, episodes: int, seeds: list[int], as_columns: bool, group: range
) -> Any:
    rng = np.random.default_rng([group.start, *seeds])
    histories = simulator.draw_histories(len(group), episodes, rng)
    return histories.to_columns() if as_columns else histories
