"""Check a Gymnasium environment's table `P` against its own `reset` and `step`.

Wrappers and options may change rewards, actions or transitions without changing `P`. The check
samples, with a fixed seed: it runs random episodes, and then tries each state and action if the
environment's state can be set.
"""

import contextlib
import copy
import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import chain, islice
from typing import Any, NoReturn

import numpy as np
from scipy.special import bdtr

from traitmap.errors import InputError

# Gymnasium's table: state -> action -> [(probability, next state, reward, terminated)].
TransitionTable = Mapping[Any, Mapping[Any, list[tuple[float, Any, float, bool]]]]

_ROLLOUT_STEPS = 2_000
_MAX_EPISODE_STEPS = 1_000
_MAX_SWEEP_STEPS = 20_000
_STOCHASTIC_REPEATS = 20
_SWEEP_RESET_INTERVAL = 10  # Some options, such as Taxi's fickle passenger, are drawn at reset.
_SIGNIFICANCE = 1e-9
_STATE_ATTRIBUTES = ("s", "state")


def validate_environment(
    environment: Any, name: str, states: Collection[Any], starts: Collection[Any] | None
) -> int | None:
    """Compare a copy of an environment with its table.

    Args:
        environment: The environment, with its wrappers.
        name: Its name in messages.
        states: Its nonterminal states.
        starts: The states that `reset` may return, or None to accept any.

    Returns:
        The number of steps after which episodes are truncated, or None.

    Raises:
        InputError: If the environment behaves differently from its table.
        NotImplementedError: If it has no `step`, or its state cannot be observed.
    """
    # An environment that holds a window or a lock cannot be copied, so the original is used.
    with contextlib.suppress(TypeError, copy.Error):
        environment = copy.deepcopy(environment)
    core = environment.unwrapped
    render_mode = getattr(core, "render_mode", None)
    core.render_mode = None if render_mode == "human" else render_mode
    try:
        with warnings.catch_warnings(action="ignore"):
            sampler = _Sampler(environment, name, states, starts)
            time_limits = [*sampler.run_episodes(), *_list_time_limits(environment)]
            sampler.sweep_state_actions()
    finally:
        core.render_mode = render_mode
    sampler.validate_frequencies()
    return min(time_limits, default=None)


def _list_time_limits(environment: Any) -> list[int]:
    limits = []
    while environment is not environment.unwrapped:
        limits.append(vars(environment).get("_max_episode_steps"))
        environment = environment.env
    return [limit for limit in limits if limit]


class _Sampler:
    """Steps an environment, and counts which entry of its table each step matches."""

    def __init__(
        self, environment: Any, name: str, states: Collection[Any], starts: Collection[Any] | None
    ) -> None:
        self.environment, self.name, self.states, self.starts = environment, name, states, starts
        self.core = environment.unwrapped
        self.table: TransitionTable = self.core.P
        self.counts: dict[tuple[Any, Any], Counter[int]] = defaultdict(Counter)
        self.observed_states: dict[bytes, Any] = {}
        self.rng = np.random.default_rng(0)
        if getattr(environment, "action_space", None) != getattr(self.core, "action_space", None):
            self._raise_mismatch(f"a wrapper changes its actions to {environment.action_space}")
        if environment.reset(seed=0) is None and environment is self.core:
            raise NotImplementedError
        self.state_attribute = next(
            (name for name in _STATE_ATTRIBUTES if self._is_state(getattr(self.core, name, None))),
            None,
        )

    def run_episodes(self) -> list[int]:
        """Run random episodes, and return the lengths of those that were truncated."""
        truncated_lengths = []
        state, length = self._reset_environment(), 0
        for draw in self.rng.random(_ROLLOUT_STEPS if self.state_attribute else _MAX_SWEEP_STEPS):
            actions = list(self.table.get(state, ()))
            terminated, truncated = True, False
            if actions:
                state, terminated, truncated = self._step_environment(
                    state, actions[int(draw * len(actions))]
                )
            length += 1
            if truncated:
                truncated_lengths.append(length)
            if terminated or truncated or length == _MAX_EPISODE_STEPS:
                state, length = self._reset_environment(), 0
        return truncated_lengths

    def sweep_state_actions(self) -> None:
        """Try every state and action, repeating those with several outcomes."""
        if self.state_attribute is None:
            return
        pairs = [(state, action) for state in self.states for action in self.table[state]]
        pairs = [pairs[index] for index in self.rng.permutation(len(pairs))]
        stochastic = [
            (state, action) for state, action in pairs if len(self.table[state][action]) > 1
        ]
        schedule = islice(chain(pairs, *[stochastic] * _STOCHASTIC_REPEATS), _MAX_SWEEP_STEPS)
        is_terminal = True
        for index, (state, action) in enumerate(schedule):
            if is_terminal or index % _SWEEP_RESET_INTERVAL == 0:
                self._reset_environment()
            setattr(self.core, self.state_attribute, state)
            is_terminal = any(self._step_environment(state, action)[1:])

    def validate_frequencies(self) -> None:
        """Test the outcome counts, pooled over the rows with equal action and probabilities."""
        pooled: dict[tuple[Any, tuple[float, ...]], Counter[int]] = defaultdict(Counter)
        for (state, action), counts in self.counts.items():
            row = self.table[state][action]
            probabilities = [0.0] * len(row)
            for probability, to, reward, is_terminal in row:
                probabilities[_find_entry(row, to, reward, is_terminal) or 0] += probability
            pooled[action, tuple(probabilities)].update(counts)
        for (action, expected), counts in pooled.items():
            total = counts.total()
            for index, probability in enumerate(np.clip(expected, 0, 1)):
                lower_tail = bdtr(counts[index], total, probability)
                upper_tail = bdtr(total - counts[index], total, 1 - probability)
                if min(lower_tail, upper_tail) < _SIGNIFICANCE:
                    self._raise_mismatch(
                        f"an outcome of action {action} with probability {probability:.3g} "
                        f"occurred in {counts[index]} of {total} steps"
                    )

    def _reset_environment(self) -> Any:
        state = self._get_state(self.environment.reset()[0])
        if self.starts is not None and state not in self.starts:
            self._raise_mismatch(f"reset() gave state {state}, outside initial_state_distrib")
        return state

    def _step_environment(self, state: Any, action: Any) -> tuple[Any, bool, bool]:
        observation, reward, terminated, truncated, _ = self.environment.step(action)
        next_state = self._get_state(observation)
        index = _find_entry(self.table[state][action], next_state, reward, terminated)
        if index is None:
            self._raise_mismatch(
                f"in state {state}, action {action}, step() gave next state {next_state}, reward "
                f"{reward:g} and terminated={terminated}, which P does not list"
            )
        self.counts[state, action][index] += 1
        return next_state, terminated, truncated

    def _get_state(self, observation: Any) -> Any:
        if self.state_attribute is None:
            if not np.isscalar(observation) and not self._is_state(observation):
                raise NotImplementedError
            return observation
        state = getattr(self.core, self.state_attribute)
        key = (
            observation.tobytes()
            if isinstance(observation, np.ndarray)
            else repr(observation).encode()
        )
        if (other := self.observed_states.setdefault(key, state)) != state:
            self._raise_mismatch(f"states {other} and {state} give the same observation")
        return state

    def _is_state(self, value: Any) -> bool:
        try:
            return value in self.table
        except TypeError:
            return False

    def _raise_mismatch(self, detail: str) -> NoReturn:
        raise InputError(
            f"{self.name} does not follow its table P: {detail}. A wrapper or an option acts "
            "outside the table. Remove it, or describe the task with world_from_function."
        )


def _find_entry(
    row: list[tuple[float, Any, float, bool]], next_state: Any, reward: float, terminated: bool
) -> int | None:
    """Return the index of the first possible entry of `row` with this outcome, or None."""
    for index, (probability, to, expected_reward, is_terminal) in enumerate(row):
        is_same = probability > 0 and to == next_state and bool(is_terminal) == bool(terminated)
        if is_same and math.isclose(reward, expected_reward, rel_tol=1e-6, abs_tol=1e-12):
            return index
    return None
