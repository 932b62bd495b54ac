import math
from collections import defaultdict

import numpy as np
import pytest

from traitmap import InputError
from traitmap.simulators import Gridworld, sample
from traitmap.surrogates.reference_models import predict_by_lookup, predict_by_oracle

MOVES = [(0, 1), (0, -1), (-1, 0), (1, 0)]


def run_reference_episode(user, long, rng):
    """The planner, written recursively and without any cached choice."""
    rewards = {(user["reward_x"], user["reward_y"]): 1, (user["penalty_x"], user["penalty_y"]): -1}

    def apply_move(cell, action):
        return tuple(
            min(max(coordinate + offset, 1), 10)
            for coordinate, offset in zip(cell, MOVES[action], strict=True)
        )

    def evaluate_leaf(cell, depth):
        for step in range(0 if user["short_sighted"] else 50 if long else int(depth)):
            if cell in rewards:
                return 0.9**step * rewards[cell]
            cell = apply_move(cell, int(4 * rng.random()))
        return 0

    def run_simulation(cell, depth):
        if depth == 0:
            return evaluate_leaf(cell, 0)
        counts, bounds = action_counts[cell], values[cell]
        if (total := sum(counts)) >= 2 or long:
            # Exact ties are common, so the bonus is rounded as in the kernel.
            bounds = [
                value + 5 * math.sqrt(math.log(total)) * (1 / math.sqrt(count))
                if count
                else math.inf
                for value, count in zip(bounds, counts, strict=True)
            ]
        action = bounds.index(max(bounds))
        if cell in rewards:
            discounted_return = rewards[cell]
        elif (next_cell := apply_move(cell, action)) in expanded:
            discounted_return = 0.9 * run_simulation(next_cell, depth - 1)
        else:
            expanded.add(next_cell)
            discounted_return = 0.9 * evaluate_leaf(next_cell, depth - 1)
        counts[action] += 1
        values[cell][action] += (discounted_return - values[cell][action]) / counts[action]
        return discounted_return

    cell, actions = tuple(1 + coordinate for coordinate in divmod(rng.integers(100), 10)), []
    for step in range(10):
        if step == 0 or not user["memory"]:
            expanded, action_counts, values = (
                set(),
                *(defaultdict(lambda: [0] * 4) for _ in range(2)),
            )
        if cell in rewards:
            actions.append("stay")
            continue
        expanded.add(cell)
        for _ in range(1000):
            run_simulation(cell, user["depth"])
        action = values[cell].index(max(values[cell]))
        actions.append(Gridworld.actions[action])
        cell = apply_move(cell, action)
    return actions


@pytest.mark.parametrize("variant", ["bounded", "long"])
@pytest.mark.parametrize("seed", range(8))
def test_users_match_a_reference_tree_search_move_for_move(variant, seed):
    grid, overrides = (
        Gridworld(variant=variant),
        {"memory": seed % 2, "short_sighted": seed // 2 % 2},
    )
    user = {**grid.draw_user(np.random.default_rng(seed)), **overrides}
    _, actions = zip(*grid.run_episode(user, np.random.default_rng(seed + 8)), strict=True)
    assert list(actions) == run_reference_episode(
        user, variant == "long", np.random.default_rng(seed + 8)
    )


@pytest.mark.parametrize(
    ("variant", "action_frequencies", "repeats", "by_lookup", "by_oracle"),
    [
        ("bounded", [0.365, 0.134, 0.073, 0.073, 0.355], 0.741, [0.795, 0.848], 0.982),
        ("long", [0.258, 0.144, 0.114, 0.113, 0.371], 0.699, [0.736, 0.801], 0.927),
    ],
)
def test_population_matches_another_implementation(
    variant, action_frequencies, repeats, by_lookup, by_oracle
):
    def add_likelihoods(histories, probabilities):
        log = histories.log.assign(
            likelihood=probabilities[histories.log.index, histories.log.action.cat.codes]
        )
        return log.assign(repeats=log.action == log.action.shift()).query("step > 0")

    grid = Gridworld(variant=variant)
    large_sample, small_sample = sample(grid, 700, episodes=2), sample(grid, 60, episodes=1)
    steps = add_likelihoods(large_sample, predict_by_lookup(large_sample))
    assert list(steps.action.value_counts(normalize=True, sort=False)) == pytest.approx(
        action_frequencies, abs=0.035
    )
    assert steps.repeats.mean() == pytest.approx(repeats, abs=0.015)
    assert list(steps.groupby("episode").likelihood.mean()) == pytest.approx(by_lookup, abs=0.03)
    assert add_likelihoods(
        small_sample, predict_by_oracle(grid, small_sample, 0)
    ).likelihood.mean() == pytest.approx(by_oracle, abs=0.04)


@pytest.mark.parametrize("change", [{"depth": 11}, {"reward_x": 0}, {"penalty_y": 11}])
def test_impossible_users_are_rejected(change):
    rng, grid = np.random.default_rng(0), Gridworld()
    with pytest.raises(InputError, match="1 to 10"):
        grid.run_episode({**grid.draw_user(rng), **change}, rng)
