"""The worlds of `solver.py`, as arrays that every solver can read. All are simulated but Taxi."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, stats


class Problem(NamedTuple):
    transitions: sparse.csr_array  # With the row `state * actions + action`.
    rewards: np.ndarray  # As (states, actions).
    terminal: list[int]  # These states loop to themselves, with no reward.
    is_dense: bool = False


def assemble_problem(successors, probabilities, rewards, terminal=()):
    """Build a problem from `successors` and `probabilities` of (states, actions, outcomes)."""
    successors, terminal = np.array(successors), list(terminal)
    state_count, action_count, outcome_count = successors.shape
    successors[terminal] = np.array(terminal, int)[:, None, None]
    rewards = np.array(rewards, float)
    rewards[terminal] = 0
    rows = np.repeat(np.arange(state_count * action_count), outcome_count)
    entries = np.broadcast_to(probabilities, successors.shape).ravel(), (rows, successors.ravel())
    matrix = sparse.csr_array(entries, shape=(state_count * action_count, state_count))
    matrix.eliminate_zeros()
    return Problem(matrix, rewards, terminal)


def build_garnet(state_count, rng):
    """Four actions, each with six random successors."""
    successors = rng.integers(state_count, size=(state_count, 4, 6))
    probabilities = rng.dirichlet(np.ones(6), (state_count, 4))
    return assemble_problem(successors, probabilities, rng.random((state_count, 4)))


def build_dense(state_count, rng):
    """Fifteen actions, each of which can lead to every state."""
    transitions = rng.dirichlet(np.ones(state_count), state_count * 15)
    return Problem(sparse.csr_array(transitions), rng.random((state_count, 15)), [], True)


def build_acyclic(day_count, rng, level_count=16):
    """A day and two levels. Each of three actions pushes the levels, with four outcomes."""
    day, first, second = np.indices((day_count, level_count, level_count)).reshape(3, -1, 1, 1)
    moves = rng.integers(-1, 3, (2, 3, 4))
    first_after = (first + moves[0]).clip(0, level_count - 1)
    second_after = (second + moves[1] - 1).clip(0, level_count - 1)
    end = day.size
    successors = np.minimum(
        ((day + 1) * level_count + first_after) * level_count + second_after, end
    )
    rewards = (first - second)[:, 0] / level_count - rng.random((end, 3))
    return assemble_problem(
        np.concatenate([successors, successors[:1]]),
        rng.dirichlet(np.full(4, 2.0), (end + 1, 3)),
        np.concatenate([rewards, rewards[:1]]),
        [end],
    )


def build_inventory(capacity, rng):
    """Order one of twelve quantities, then sell up to a binomial demand."""
    demand = np.arange(21)
    probabilities = stats.binom.pmf(demand, 20, rng.uniform(0.3, 0.6))
    stock, order = np.arange(capacity + 1)[:, None], 3 * np.arange(12)
    level = np.minimum(stock + order, capacity)[..., None]
    revenue = 3 * np.minimum(level, demand) @ probabilities
    rewards = revenue - order - rng.uniform(5, 15) * (order > 0) - 0.05 * stock
    return assemble_problem(np.maximum(level - demand, 0), probabilities, rewards)


def build_taxi(_size, _rng):
    """Gymnasium's Taxi, in which a delivery ends the episode."""
    from gymnasium.envs.toy_text.taxi import TaxiEnv

    table = TaxiEnv().P
    outcomes = np.array([[table[s % 500][a][0][1:] for a in range(6)] for s in range(501)])
    successors = np.where(outcomes[..., 2], 500, outcomes[..., 0])
    return assemble_problem(successors[..., None], 1.0, outcomes[..., 1], [500])


def build_maze(side, rng):
    """A slippery grid with walls, tolls, and a goal in one corner."""
    is_open = rng.random((side + 2, side + 2)) > 0.15
    is_open[[0, -1]] = is_open[:, [0, -1]] = False
    is_open[1, 1:-1] = is_open[1:-1, -2] = True
    cells = np.argwhere(is_open)
    index = np.full(is_open.shape, -1)
    index[is_open] = np.arange(len(cells))
    neighbors = index[
        tuple((cells[:, None] + [(0, 1), (1, 0), (0, -1), (-1, 0)]).transpose(2, 0, 1))
    ]
    neighbors = np.where(neighbors < 0, np.arange(len(cells))[:, None], neighbors)
    successors = neighbors[:, (np.arange(4)[:, None] + [0, 1, -1]) % 4]
    probabilities = np.array([0.8, 0.1, 0.1])
    entry_rewards = -0.1 - 5 * rng.random(len(cells)) * (rng.random(len(cells)) < 0.2)
    entry_rewards[-1] = 100
    rewards = entry_rewards[successors] @ probabilities
    return assemble_problem(successors, probabilities, rewards, [len(cells) - 1])


def build_queues(capacity, rng):
    """Two queues in tandem: admit arrivals or not, and serve slowly or quickly."""
    first, second = np.indices((capacity, capacity)).reshape(2, -1, 1)
    admits, is_fast = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
    arrival = admits * (first < capacity - 1)
    transfer, departure = (first > 0) & (second < capacity - 1), second > 0
    state = first * capacity + second + 0 * admits
    successors = (
        state + arrival * capacity,
        state + transfer * (1 - capacity),
        state - departure,
        state,
    )
    rates = np.broadcast_arrays(rng.uniform(0.2, 0.3), 0.15 + 0.2 * is_fast, rng.uniform(0.2, 0.3))
    probabilities = np.column_stack([*rates, 1 - sum(rates)])
    rewards = 10 * arrival * rates[0] - 0.3 * is_fast - 0.02 * first - 0.03 * second
    return assemble_problem(np.stack(successors, axis=2), probabilities, rewards)


def build_weekly(level_count, rng):
    """A weekday and two levels, so that the chain has a period of seven steps."""
    day, first, second = np.indices((7, level_count, level_count)).reshape(3, -1, 1, 1)
    moves = rng.integers(-1, 2, (2, 3, 3))
    first_after, second_after = (np.stack([first, second]) + moves[:, None]).clip(
        0, level_count - 1
    )
    successors = ((day + 1) % 7 * level_count + first_after) * level_count + second_after
    rewards = (first - second)[:, 0] / level_count - rng.random((day.size, 3))
    return assemble_problem(successors, rng.dirichlet(np.full(3, 3.0), (day.size, 3)), rewards)


def build_machines(level_count, rng):
    """Three machines, one of which may wear in each step. Repair one of them, or none.

    This shape was added after the solver was finished, which must not be tuned to it.
    """
    shape = (level_count,) * 3
    wear = np.indices(shape).reshape(3, -1, 1, 1)
    selected = np.eye(3, 4, dtype=int)
    repaired = wear * (1 - selected[:, None, :, None])
    after = np.minimum(repaired + selected[:, None, None, :], level_count - 1)
    output = rng.uniform(1, 2, 3) @ (1 - (wear[..., 0, 0] / level_count) ** 2)
    rewards = output[:, None] - np.append(rng.uniform(2, 6, 3), 0)
    return assemble_problem(np.ravel_multi_index(after, shape), rng.dirichlet([9] * 4), rewards)


# By name: the builder, and its sizes. `--quick` runs the first.
SHAPES = {
    "garnet": (build_garnet, [3000, 300]),
    "dense": (build_dense, [240, 80]),
    "acyclic": (build_acyclic, [75, 8]),
    "inventory": (build_inventory, [300, 1000]),
    "taxi": (build_taxi, [500]),
    "maze": (build_maze, [108, 22, 7]),
    "queues": (build_queues, [50, 15]),
    "weekly": (build_weekly, [20, 6]),
    "machines": (build_machines, [15, 6]),
}
