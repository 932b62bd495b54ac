"""Distances between an estimated and a true reward, and between two users' trajectories."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from traitmap.errors import InputError
from traitmap.inference.rewards.constants import METRIC_TIE_TOLERANCE
from traitmap.inference.rewards.domain import Domain, validate_same_state_actions
from traitmap.planning import log_policy
from traitmap.solvers.differentiable.policies import create_policy
from traitmap.solvers.policy_evaluation import iterate_policy_values
from traitmap.solvers.sparse_mdp import SparseMDP
from traitmap.solvers.value_iteration import run_value_iteration
from traitmap.worlds import World, load_world
from traitmap.worlds.formulas import ScaledFormulas
from traitmap.worlds.world import Floats

# The largest reward, in units of noise, at which a softmax policy stands in for the optimal one.
_GREEDY_REWARD_SCALE = 1e4
# Without a horizon, that policy is followed for this many steps.
_GREEDY_STEP_COUNT = 1_000


class Returns(NamedTuple):
    """The true expected returns of the estimate's optimal policy, and of the best and worst one."""

    achieved: float
    best: float
    worst: float

    @property
    def regret(self) -> float:
        """The loss to `best`, as a proportion of the range of returns."""
        return_range = self.best - self.worst
        if return_range <= METRIC_TIE_TOLERANCE * abs(self.best):
            return 0.0
        return float(np.clip((self.best - self.achieved) / return_range, 0, 1))


def starc(truth: World | str, estimate: World | str) -> float:
    """Compute the STARC distance (Skalse et al., 2024), halved to lie from 0 to 1.

    Args:
        truth: The world with the true rewards, which also gives the discount and horizon.
        estimate: A world with the same states and actions, and the estimated rewards.

    Returns:
        0 if both rewards order all policies alike, and 1 if one is the other's negation.

    Raises:
        InputError: If the states or actions differ, or a discount of 1 has no horizon.
    """
    domain, *rewards = _load_reward_pair(truth, estimate)

    def canonicalize_reward(reward: Floats) -> Floats:
        advantages = _compute_uniform_advantages(domain, reward)
        norm = np.linalg.norm(advantages)
        return (
            advantages / norm
            if norm > METRIC_TIE_TOLERANCE * np.linalg.norm(reward)
            else 0 * advantages
        )

    return float(
        np.linalg.norm(canonicalize_reward(rewards[0]) - canonicalize_reward(rewards[1])) / 2
    )


def regret(truth: World | str, estimate: World | str) -> float:
    """Compute the true return that is lost by acting on the estimate.

    Returns are undiscounted over a horizon, and otherwise discounted as in `truth`. Among actions
    that tie under `estimate`, the worst under `truth` is taken.

    Args:
        truth: The world with the true rewards, which also gives the discount and horizon.
        estimate: A world with the same states and actions, and the estimated rewards.

    Returns:
        The loss, from 0 (none) to 1 (that of the worst policy).

    Raises:
        InputError: If the states or actions differ, or a discount of 1 has no horizon.
    """
    return compute_returns(truth, estimate).regret


def compute_returns(truth: World | str, estimate: World | str) -> Returns:
    """Return the terms of `regret`, which describes the arguments."""
    domain, true, estimated = _load_reward_pair(truth, estimate)
    discount = 1 if domain.world.horizon else domain.discount
    # The objectives: the estimate, the truth, the loss, and the loss among the estimate's optima.
    rewards = np.column_stack([estimated, true, -true, -true])
    values = run_value_iteration(
        domain, rewards, discount=discount, tie_tolerance=METRIC_TIE_TOLERANCE
    )
    _, best, worst_loss, loss = domain.world.start @ values
    return Returns(0.0 - float(loss), float(best), 0.0 - float(worst_loss))


def compute_greedy_occupancy(truth: World, estimate: World) -> tuple[Floats, float]:
    """Return each state's undiscounted visits, and the probability of a terminal state.

    A nearly noise-free softmax approximates the policy that `regret` evaluates, with even ties.
    """
    domain, _, rewards = _load_reward_pair(
        truth.set(discount=1) if truth.horizon else truth, estimate
    )
    policy = create_policy(domain)
    policy.solve(rewards * _GREEDY_REWARD_SCALE / (abs(rewards).max() or 1))
    transposed, distribution = domain.transitions.T, truth.start
    visits, probabilities = distribution.copy(), policy.probabilities
    for step in range(truth.horizon or _GREEDY_STEP_COUNT):
        actions = probabilities[min(step, len(probabilities) - 1)]
        distribution = transposed @ (distribution[domain.state_indices] * actions)
        visits += distribution
    return visits, float(visits[truth.terminal].sum())


def trajectory_similarity(first: World | ArrayLike, second: World | ArrayLike) -> float:
    """Compute 1 / (1 + the mean Euclidean distance between two users at equal times).

    For worlds, the distance is expected over independent episodes, so a noisy user's similarity to
    themselves is below 1. The trajectory that ends first stays at its last position.

    Args:
        first: A path as rows of coordinates, or a world with positions and a horizon.
        second: Another of the same kind.

    Returns:
        The similarity, from 0 to 1.

    Raises:
        InputError: If the worlds differ in states, actions or horizon, or lack positions.
    """
    if isinstance(first, World) and isinstance(second, World):
        validate_same_state_actions(first, second)
        if first.positions is None or first.horizon is None or first.horizon != second.horizon:
            raise InputError("To compare trajectories, give both worlds positions and one horizon.")
        first_visits, second_visits = (
            _compute_state_distributions(first),
            _compute_state_distributions(second),
        )
        rows, columns = first_visits.any(axis=0), second_visits.any(axis=0)
        pairwise_distances = cdist(first.positions[rows], first.positions[columns])
        distances = (first_visits[:, rows] @ pairwise_distances * second_visits[:, columns]).sum(
            axis=1
        )
    else:
        paths = [np.asarray(path, float) for path in (first, second)]
        times = np.arange(max(map(len, paths)))
        first_path, second_path = (path.take(times, axis=0, mode="clip") for path in paths)
        distances = np.linalg.norm((first_path - second_path).reshape(len(times), -1), axis=1)
    if np.isnan(distances).any():
        raise InputError("A trajectory passes a state that has no position. Give it one.")
    return float(1 / (1 + distances.mean()))


def _load_reward_pair(truth: World | str, estimate: World | str) -> tuple[Domain, Floats, Floats]:
    truth = load_world(truth, agent="naive", present_bias=1, impatience=0, rationality=1, lapse=0)
    estimate = load_world(estimate)
    validate_same_state_actions(truth, estimate)
    return Domain(truth), truth.compute_expected_rewards(), estimate.compute_expected_rewards()


def _compute_uniform_advantages(domain: Domain, rewards: Floats) -> Floats:
    """Return the uniform policy's advantages at the reachable state-actions of all stages."""
    states = domain.state_indices
    stages = iterate_policy_values(
        domain.transitions,
        rewards,
        domain.uniform_policy[None],
        states,
        discount=domain.discount,
        horizon=domain.world.horizon,
        exact=False,
    )
    return np.concatenate(
        [
            (action_values - values[states])[reachable[states]]
            for (action_values, values), reachable in zip(
                stages, domain.reachable[::-1], strict=True
            )
        ]
    )


def _compute_state_distributions(world: World) -> Floats:
    """Return the true probability of each state at each step from 0 to the horizon."""
    policy = np.exp(log_policy(world))
    probabilities = ScaledFormulas.from_constants(world.compute_true_probabilities())
    true_world = replace(world, probability=probabilities, default_probability=None)
    visits = SparseMDP(true_world).compute_occupancy(np.vstack([policy, policy[-1:]]))
    return np.where(world.terminal, visits.cumsum(axis=0), visits)
