"""A world's true dynamics as arrays, and the compiled steps that every simulator shares."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from traitmap.compiling import compile_kernel
from traitmap.worlds.world import Floats, Indices, ParameterValues, World

_COLUMN_COUNT = 7  # Of `Rollouts`.
_ROWS_PER_CHUNK = 2**18


class Dynamics(NamedTuple):
    """How a world responds to a batch of users. The arrays are laid out as in `World`.

    Probabilities and rewards are sums, whose scales and formulas have shape (outcomes, terms).
    """

    cumulative_start: Floats
    state_action_offsets: Indices
    outcome_offsets: Indices
    next_state: Indices
    probability_scale: Floats
    probability_formula: Indices
    reward_scale: Floats
    reward_formula: Indices
    formula_values: Floats
    """Shape (formulas, users), with one column if all users are identical."""


def build_dynamics(world: World, parameter_values: ParameterValues) -> Dynamics:
    """Return what really happens to these users, whatever they believe."""
    probabilities, formula_values = world.evaluate_true_dynamics(parameter_values)
    return Dynamics(
        world.start.cumsum(),
        world.state_action_offsets,
        world.outcome_offsets,
        world.next_state,
        *probabilities.stack_terms(),
        *world.reward.stack_terms(),
        formula_values,
    )


@compile_kernel(nogil=True, inline="always")
def sample_start(cumulative_start: Floats, rng: np.random.Generator) -> int:
    """Return a start state."""
    return int(np.searchsorted(cumulative_start, rng.random() * cumulative_start[-1], side="right"))


@compile_kernel(nogil=True, inline="always")
def sample_outcome(
    dynamics: Dynamics, state_action: int, user: int, rng: np.random.Generator
) -> int:
    """Return an outcome of `state_action`. `user` is a column of `dynamics.formula_values`."""
    remainder, selected, offsets = rng.random(), 0, dynamics.outcome_offsets
    for outcome in range(offsets[state_action], offsets[state_action + 1]):
        probability = 0.0
        for term in range(dynamics.probability_scale.shape[1]):
            formula_value = dynamics.formula_values[
                dynamics.probability_formula[outcome, term], user
            ]
            probability += dynamics.probability_scale[outcome, term] * formula_value
        if remainder >= 0 and probability > 0:
            remainder, selected = remainder - probability, outcome
    return selected


@compile_kernel(nogil=True, inline="always")
def compute_reward(dynamics: Dynamics, outcome: int, user: int) -> float:
    """Return the reward of `outcome`. `user` is a column of `dynamics.formula_values`."""
    reward = 0.0
    for term in range(dynamics.reward_scale.shape[1]):
        formula_value = dynamics.formula_values[dynamics.reward_formula[outcome, term], user]
        reward += dynamics.reward_scale[outcome, term] * formula_value
    return reward


def iterate_row_chunks(
    fill_rows: Callable[[Indices, int], tuple[int, int]], episode_count: int, step_limit: int
) -> Iterator[Indices]:
    """Yield the columns of `Rollouts` in chunks, so that no kernel has to allocate.

    `fill_rows(rows, first_episode)` simulates episodes while a whole one is sure to fit in `rows`.
    It returns the index of the next episode and the row count.
    """
    episode = 0
    while episode < episode_count:
        capacity = min((episode_count - episode) * step_limit, _ROWS_PER_CHUNK + step_limit)
        rows = np.empty((_COLUMN_COUNT, capacity), np.int32)
        episode, row_count = fill_rows(rows, episode)
        yield rows[:, :row_count]


@compile_kernel(nogil=True, inline="always")
def write_row(rows: Indices, index: int, values: tuple[int, ...]) -> None:
    """Store one decision, whose `values` follow the fields of `Rollouts`."""
    for column in range(_COLUMN_COUNT):
        rows[column, index] = values[column]
