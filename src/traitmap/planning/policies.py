"""Behaviors and policies of many users as plain arrays, without building a `Plan`."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from traitmap.agents import apply_lapse, get_agent
from traitmap.errors import InputError
from traitmap.solvers.solver import Solver
from traitmap.storage import FilePath
from traitmap.worlds import World, load_world
from traitmap.worlds.world import Floats, ParameterValues, ScaledFormulas, get_population_shape

# A behavior is decided if it holds with a posterior probability of 90%.
_MAX_DISAGREEMENT = 0.1


def create_solver(world: World, *, steps: int | None = 0) -> Solver:
    """Return `Solver(world, steps=steps)`, or raise InputError if the agent does not plan."""
    if not get_agent(world.agent).is_planner:
        raise InputError(
            f"The agent {world.agent_name!r} learns from experience, so it has no plan or intended "
            'behavior. Simulate it, or choose a planner, as in `agent="naive"`.'
        )
    return Solver(world, steps=steps)


def classify(world: World | FilePath, /, **settings: Any) -> tuple[NDArray[np.int32], list[str]]:
    """Compute only the intended behavior of each user.

    Args:
        world: A world, its name or its file.
        settings: As for `solve`.

    Returns:
        An index for each user, and the behavior names that it indexes.

    Raises:
        InputError: If a setting is invalid, or the agent does not plan.
        ConvergenceError: If the values do not converge.
    """
    world, parameter_values = load_world(world).apply_settings(**settings)
    solver = create_solver(world)
    behavior_ids = solver.classify_paths(solver.solve(parameter_values).path_ids)
    return behavior_ids.reshape(get_population_shape(parameter_values)), solver.behaviors


def undecided(world: World | FilePath, /, **settings: Any) -> NDArray[np.bool_]:
    """Find the users whose behavior a world's fitted rewards do not determine.

    Args:
        world: A world, its name or its file.
        settings: As for `solve`.

    Returns:
        For each user, whether over a tenth of the world's `reward_draws` change the behavior.
        False for all users if the rewards were not fitted.

    Raises:
        InputError: If a setting is invalid, or the agent does not plan.
    """

    def compute_labels(variant: World) -> np.ndarray:
        behavior_ids, names = classify(variant, **settings)
        return np.array(names)[behavior_ids]

    world = load_world(world)
    labels = compute_labels(world)
    reward_draws: Any = [] if world.reward_draws is None else world.reward_draws
    disagreements = np.zeros(labels.shape)
    for rewards in reward_draws:
        variant = replace(world, reward=ScaledFormulas.from_constants(rewards))
        disagreements += compute_labels(variant) != labels
    return disagreements > len(reward_draws) * _MAX_DISAGREEMENT


def log_policy(world: World | FilePath, /, **settings: Any) -> Floats:
    """Compute the log probability of every action in every state, lapses included.

    `perseveration` has no effect here, since it depends on the previous action.

    Args:
        world: A world, its name or its file.
        settings: As for `solve`.

    Returns:
        An array of (*users, stages, state-actions). The last stage applies to all later steps.

    Raises:
        InputError: If a setting is invalid, or the policy never becomes stationary.
        ConvergenceError: If the values do not converge.
    """
    world, parameter_values = load_world(world).apply_settings(**settings)
    table = create_solver(world, steps=None).solve(parameter_values, "log_policy").log_policy
    if (lapses := _flatten_lapses(world, parameter_values)).any():
        action_counts = np.diff(world.state_action_offsets)[world.state_indices]
        with np.errstate(divide="ignore"):
            mixed = np.log(apply_lapse(np.exp(table), lapses, 1 / action_counts))
        # Users without lapses keep log probabilities whose exponential underflows.
        table = np.where(lapses > 0, mixed, table)
    return table.reshape(*get_population_shape(parameter_values), *table.shape[1:])


def _flatten_lapses(world: World, parameter_values: ParameterValues) -> Floats:
    shape = get_population_shape(parameter_values)
    return np.broadcast_to(world.select_traits(parameter_values)["lapse"], shape).reshape(-1, 1, 1)
