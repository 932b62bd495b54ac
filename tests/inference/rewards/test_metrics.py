import itertools

import numpy as np
import pytest

import traitmap as tm
from tests.inference.rewards.cases import REFERENCE, from_arrays, random_world
from traitmap.inference.rewards import regret, starc, trajectory_similarity
from traitmap.worlds import world_from_grid

METRICS = REFERENCE["metrics"]


@pytest.mark.parametrize("case", METRICS["cases"], ids=lambda case: case["name"])
def test_reference_cases(case):
    truth = from_arrays(METRICS["P"], METRICS["r"]).set(discount=METRICS["gamma"])
    other = truth.with_rewards(np.ravel(case["other"]))
    assert starc(truth, other) == pytest.approx(case["starc"], abs=1e-9)
    assert regret(truth, other) == pytest.approx(case["normalised_regret"], abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_regret_matches_a_search_of_all_plans(seed):
    truth = random_world(seed, terminals=0, outcomes=1, horizon=4)
    other = truth.with_rewards(
        np.random.default_rng(seed).integers(2, size=len(truth.state_indices))
    )
    rewards, returns = (
        np.array([other.compute_expected_rewards(), truth.compute_expected_rewards()]),
        [],
    )
    for actions in itertools.product(range(3), repeat=4):
        state, total = 0, 0
        for action in actions:
            state_action = min(
                truth.state_action_offsets[state] + action,
                truth.state_action_offsets[state + 1] - 1,
            )
            state, total = truth.intended_state[state_action], total + rewards[:, state_action]
        returns.append(total)
    believed, true = np.transpose(returns)
    expected = (true.max() - true[believed == believed.max()].min()) / np.ptp(true)
    assert regret(truth, other) == pytest.approx(expected)


def test_starc_ignores_scale_and_invisible_changes_over_a_horizon():
    truth = random_world(1, horizon=3)
    change = tm.identify(truth).invisible.sum(axis=1).to_numpy()
    assert change.any()
    assert starc(truth, truth.with_rewards(3 * truth.compute_expected_rewards() + change)) < 1e-8
    assert starc(truth, truth.with_rewards(change)) == pytest.approx(0.5)


def test_similarity_of_two_paths():
    case = REFERENCE["trajectory_similarity"]
    assert trajectory_similarity(case["x"], case["y"]) == pytest.approx(case["similarity"])


def test_similarity_of_two_users():
    legend = {"G": tm.worlds.Cell(reward=1, terminal=True)}
    moving_user = world_from_grid(["S.G"], legend, horizon=3, traits={"confidence": 1})
    stationary_user = moving_user.with_rewards(-moving_user.compute_expected_rewards())
    assert trajectory_similarity(moving_user, moving_user) == 1
    assert trajectory_similarity(moving_user, stationary_user) == pytest.approx(
        1 / (1 + (0 + 1 + 2 + 2) / 4)
    )
    with pytest.raises(tm.InputError, match="no position"):
        trajectory_similarity(*[tm.load_world("wall", horizon=5, rationality=0.01)] * 2)
