"""Simulators defined by functions or by a Python file."""

from __future__ import annotations

import runpy
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from traitmap.errors import InputError, TraitmapError
from traitmap.simulators.histories import Histories
from traitmap.simulators.simulator import Simulator, Step, User
from traitmap.storage import read_bytes

_REQUIRED_NAMES = ("actions", "draw_user", "run_episode")


class FunctionSimulator(Simulator):
    """A simulator given by `draw_user(rng)` and `run_episode(user, rng)`.

    Args:
        draw_user: Returns a new user's parameters by name.
        run_episode: Yields the (state, action) pairs of one episode.
        actions: The names of all actions.
        features: Names for the entries of a state that is a sequence.
        episodes: The default number of episodes per user.
        name: The simulator's name in summaries.
    """

    def __init__(
        self,
        draw_user: Callable[[np.random.Generator], User],
        run_episode: Callable[[User, np.random.Generator], Iterable[Step]],
        *,
        actions: Sequence[str],
        features: Sequence[str] = (),
        episodes: int = Simulator.episodes,
        name: str = Simulator.name,
    ) -> None:
        self._draw_user, self._run_episode = draw_user, run_episode
        self.actions, self.features, self.episodes, self.name = actions, features, episodes, name

    def draw_user(self, rng: np.random.Generator) -> User:
        return self._draw_user(rng)

    def run_episode(self, user: User, rng: np.random.Generator) -> Iterable[Step]:
        return self._run_episode(user, rng)


class ScriptSimulator(FunctionSimulator):
    """The simulator that a Python file defines. The file is run, as an import would run it."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"There is no file {path}. Check the path.")
        self._path = path
        self._source = read_bytes(path)  # Part of the key of a checkpoint.
        with self._translate_script_errors():
            namespace = runpy.run_path(str(path))
        if missing := [name for name in _REQUIRED_NAMES if name not in namespace]:
            raise InputError(
                f"{path} lacks {' and '.join(missing)}. A simulator defines the list actions and "
                "the functions draw_user(rng) and run_episode(user, rng)."
            )
        arguments = {
            name: namespace[name]
            for name in (*_REQUIRED_NAMES, "features", "episodes")
            if name in namespace
        }
        super().__init__(**arguments, name=path.stem)

    def draw_histories(
        self, user_count: int, episode_count: int, rng: np.random.Generator
    ) -> Histories:
        with self._translate_script_errors():
            return super().draw_histories(user_count, episode_count, rng)

    @contextmanager
    def _translate_script_errors(self) -> Iterator[None]:
        """Raise the script's exceptions as `InputError`, with its path and line number."""
        try:
            yield
        except TraitmapError as error:
            raise InputError(f"{self._path}: {error}") from error
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [
                f", line {frame.lineno}" for frame in frames if frame.filename == str(self._path)
            ]
            problem = f"{type(error).__name__}: {error}".replace("'mappingproxy' object", "a user")
            raise InputError(f"{self._path}{''.join(lines[-1:])}: {problem}.") from error
