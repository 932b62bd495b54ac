"""The real rate of each behavior: the world's rules applied to real paths."""

from collections import Counter
from itertools import pairwise

import numpy as np

from traitmap.agents import Rollouts, get_agent, roll_out
from traitmap.planning.populations.population import Population
from traitmap.planning.propagation.batches import (
    create_queries,
    find_max_episode_length,
    has_perseveration,
    iterate_batches,
)
from traitmap.planning.propagation.histories import build_history_chain
from traitmap.solvers.layout import get_layout
from traitmap.worlds import Path, World

_EPISODE_COUNT = 16_384  # A rate's standard error is then at most 0.004.
_MIN_EPISODE_COUNT = 1024
_MIN_USER_COUNT, _MAX_USER_COUNT = 256, 4096
_MAX_SOLVED_OUTCOMES = 1_000_000
_MAX_ROW_COUNT = 2_000_000
_MIN_STEP_LIMIT = 100  # The default `steps` of `simulate`.
# Beyond these, sampling is faster than propagation.
_MAX_EDGE_COUNT, _MAX_EDGE_VISITS = 50_000, 100_000_000
_NEGLIGIBLE_RATE = 1e-12


def predict_behavior_rates(
    world: World, population: Population | None = None, *, seed: int = 0
) -> dict[str, float]:
    """Predict the proportion of real episodes that the world's rules assign to each behavior.

    A user's behavior names an intended, noise-free path. Here users choose with their
    `rationality` and `lapse`, outcomes follow their `ability`, and the rules name the path that
    results. Without a horizon, an episode is truncated after 100 decisions, or after ten times the
    world's depth if that is more.

    Planners' distributions are propagated exactly, over at most 4,096 draws. Episodes are sampled
    for a learner, for behaviors that a function names, and in large worlds.

    Args:
        world: The world, with the settings that all users share.
        population: Weighted draws, which override the world's settings. By default, one user.
        seed: The seed of any sampling.

    Returns:
        The rates by behavior, largest first. They sum to 1; a behavior that never occurs is absent.

    Raises:
        InputError: If the population names a trait or parameter that the world lacks.
    """
    population = Population({}) if population is None else population
    rng = np.random.default_rng(seed)
    step_limit = world.horizon or max(_MIN_STEP_LIMIT, 10 * get_layout(world).depth)
    user_count = _MAX_SOLVED_OUTCOMES // (len(world.next_state) + 1)
    user_count = min(max(user_count, _MIN_USER_COUNT), _MAX_USER_COUNT)
    rates = None
    if get_agent(world.agent).is_planner:
        users = population
        if len(users) > _MAX_USER_COUNT:
            users = population.sample(_MAX_USER_COUNT, seed=rng)
        rates = _propagate_rates(world, users, step_limit)
    rates = rates or _sample_rates(world, population, user_count, step_limit, rng)
    return {name: rate / rates.total() for name, rate in rates.most_common()}


def _propagate_rates(world: World, users: Population, step_limit: int) -> Counter[str] | None:
    """Return the exact rates, or None if the chain of histories is too large."""
    values = world.resolve_parameters(**users.draws)
    is_acyclic = world.horizon is None and find_max_episode_length(world) is not None
    visits_per_edge = len(users) * (1 if is_acyclic else step_limit)
    max_edge_count = min(_MAX_EDGE_COUNT, _MAX_EDGE_VISITS // visits_per_edge)
    is_perseverative = has_perseveration(world, values)
    histories = build_history_chain(world, is_perseverative, step_limit, max_edge_count)
    if histories is None:
        return None
    queries = create_queries(world, np.arange(len(users)), -1, 0, step_limit)
    mass = np.zeros(len(histories.chain.state))
    for rows, result in iterate_batches(world, values, histories.chain, queries, absorb=False):
        mass += users.weights[rows] @ result.mass
    rates: Counter[str] = Counter()
    for node in np.flatnonzero(mass > _NEGLIGIBLE_RATE).tolist():
        rates[histories.classify_node(node)] += mass[node].item()
    return rates


def _sample_rates(
    world: World, population: Population, user_count: int, step_limit: int, rng: np.random.Generator
) -> Counter[str]:
    episode_count = min(max(_MAX_ROW_COUNT // step_limit, _MIN_EPISODE_COUNT), _EPISODE_COUNT)
    user_count = min(user_count, episode_count)
    users = population.sample(user_count, seed=rng).broadcast_settings(world)
    episodes = episode_count // user_count
    rollouts = roll_out(world, rng, episodes=episodes, steps=step_limit, **users)
    counts = _count_behaviors(world, rollouts)
    if empty_count := user_count * episodes - counts.total():  # Started in a terminal state.
        terminal_start = world.states[int((world.start * world.terminal).argmax())]
        counts[world.classify_path(Path((terminal_start,), ()))] += empty_count
    return counts


def _count_behaviors(world: World, rollouts: Rollouts) -> Counter[str]:
    """Count episodes by behavior. Each distinct sequence of outcomes is named once."""
    offsets = [*np.flatnonzero(rollouts.step == 0).tolist(), len(rollouts.step)]
    sequences = Counter(rollouts.outcome[start:end].tobytes() for start, end in pairwise(offsets))
    states = np.array(world.states, object)
    source = states[world.state_indices[world.outcome_state_actions]]
    target = states[world.next_state]
    action = np.array(world.actions, object)[world.action_indices[world.outcome_state_actions]]
    counts: Counter[str] = Counter()
    for sequence, count in sequences.items():
        outcomes = np.frombuffer(sequence, rollouts.outcome.dtype)
        visited = (source[outcomes[0]], *target[outcomes].tolist())
        counts[world.classify_path(Path(visited, tuple(action[outcomes].tolist())))] += count
    return counts
