"""The published method, against hand calculations and an independent run on HeartSteps."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import traitmap as tm
from traitmap.trials.learning.published import compute_t_tests
from traitmap.trials.reward import center_scores

EXPECTED = json.loads(Path(__file__).with_name("heartsteps.json").read_text())
SCORES = {
    "l1_action": ("absolute error", "action"),
    "l1_state_action": ("absolute error", "state and action"),
    "likelihood_model": ("probability", "model"),
    "likelihood_stay": ("probability", "stay"),
}


@pytest.fixture(scope="module")
def heartsteps(shared_data):
    return tm.trial(shared_data / "heartsteps" / "study.toml", as_published=True)


@pytest.fixture(scope="module")
def smoking():
    return tm.trial(as_published=True)


def test_hand_calculations():
    assert_allclose(center_scores(np.array([0, 2, 4, 7, 10]) / 10, 0.4), [-1, -0.5, 0, 0.5, 1])
    t, p = compute_t_tests(np.array([[1, 2, 3], [0.001, 0.002, 0.003], [0, 0, 0]]))
    assert_allclose([t, p], [[3.464, 3.464, 0], [0.0742, 0.0742, 1]], atol=2e-4)


def test_heartsteps_model(heartsteps):
    fitted, names = heartsteps.fitted, heartsteps.log.features
    assert heartsteps.transitions == EXPECTED["transitions"]
    assert heartsteps.features == EXPECTED["selected"]
    assert list(heartsteps.policy.to_frame().action) == EXPECTED["policy"]
    assert fitted.model.counts.tolist() == EXPECTED["counts"]
    assert dict(zip(names, fitted.thresholds, strict=True)) == pytest.approx(EXPECTED["cuts"])
    assert_allclose(fitted.action_values[0], EXPECTED["Q"], atol=1e-7)
    assert_allclose(list(heartsteps.values.values()), EXPECTED["V"], atol=1e-7)
    assert_allclose(tm.solve(heartsteps.world).values, EXPECTED["V"], atol=1e-7)
    for scores, expected in zip(
        fitted.selection_scores, EXPECTED["selection_p_values"], strict=True
    ):
        assert {names[index]: p for index, p in scores.items()} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", SCORES)
def test_heartsteps_leave_one_out(heartsteps, name):
    expected, actual = EXPECTED["leave_one_person_out"], heartsteps.leave_one_out.loc[SCORES[name]]
    for state, scores in (expected["per_state"] | {"all": expected["overall"]}).items():
        assert_allclose(actual.loc[state, ["mean", "low", "high"]], scores[name], atol=1e-7)
    by_person = actual.loc["all", ["mean", "low_by_person", "high_by_person"]]
    assert_allclose(by_person, expected["overall_clustered"][name], atol=1e-3)


def test_heartsteps_population(heartsteps):
    expected, course = EXPECTED["simulation_from_even_start"], heartsteps.course
    for actual, reference in {"optimal": "optimal", "average": "uniform", "worst": "worst"}.items():
        ends = [expected[reference][f"reward_step_{step}"] for step in (1, 20)]
        assert_allclose(course.rewards[actual, "even"][[1, 20]], ends, atol=1e-7)
    assert_allclose(course.occupancy.loc[20], expected["optimal"]["occupancy_after_20"], atol=1e-7)


def test_heartsteps_gains(heartsteps):
    expected, gain = EXPECTED["one_step_gain"], heartsteps.gain
    assert heartsteps.claimed_gain == pytest.approx(expected["claimed_in_sample"])
    for actual, reference in zip(
        (gain.vs_random, gain.vs_best_action), expected["held_out"].values(), strict=True
    ):
        assert_allclose([actual.estimate, actual.low, actual.high], reference, atol=0.01)


def test_the_default_says_what_heartsteps_does_not_show(shared_data):
    result = tm.trial(shared_data / "heartsteps" / "study.toml")
    assert (result.features, result.tailoring_helps) == ([], False)
    assert result.log.assignment.source == "corrected"
    assert sum(result.log.account.values()) == 7886
    assert "does not show that tailoring helps" in result.summary()


def test_a_useless_trial_is_overrated_but_its_held_out_gain_is_not():
    simulated = tm.trials.simulate_trial(seed=3)
    result = tm.trial(simulated.study, simulated.log, as_published=True)
    assert 4 * result.claimed_gain == pytest.approx(0.18, abs=0.04)
    assert result.claimed_after_shuffling == pytest.approx(result.claimed_gain, rel=0.25)
    assert result.gain.vs_random.low < 0 < result.gain.vs_random.high


def test_brier_scores_match_refitting_without_each_person(smoking):
    rows = smoking.log.decisions.select_rows(smoking.log.decisions.is_transition)
    state, after = (
        smoking.fitted.encode_states(rows),
        smoking.fitted.encode_states(rows, rows.next_visit),
    )
    scores = []
    for index in range(len(rows)):
        is_same_cell = (
            (rows.person != rows.person[index])
            & (state == state[index])
            & (rows.action == rows.action[index])
        )
        probabilities = (
            np.bincount(after[is_same_cell], minlength=8) / is_same_cell.sum()
            if is_same_cell.any()
            else 1 / 8
        )
        scores.append(((probabilities - np.eye(8)[after[index]]) ** 2).sum())
    actual = smoking.leave_one_out["mean"]["Brier score", "model", "all"]
    assert actual == pytest.approx(np.mean(scores))


def test_the_table_of_weights_matches_a_study_with_those_weights(smoking):
    outcomes = {
        "effort": {"range": (0, 10), "reported": "next", "weight": 1},
        "would_return": {"range": (-5, 5), "reported": "next", "weight": 3},
    }
    other = tm.trial(as_published=True, features=smoking.features, outcomes=outcomes)
    order = [other.features.index(name) for name in smoking.features]
    table = smoking.sensitivity.policies
    for state, action in other.policy.to_frame().action.items():
        assert (
            table.loc["weight 0.25 on effort", "".join(state[index] for index in order)] == action
        )
    assert table["value lost"]["weight 0.5 on effort"] == 0
    assert (table["value lost"] >= 0).all()


def test_agreement_between_outcomes():
    log = pd.DataFrame({"person": range(50), "action": ["a", "b"] * 25})
    log["x"], log["y"] = np.repeat([[1, 1, 0, 0], [5, -5, 5, -5]], [20, 5, 10, 15], axis=1)
    outcomes = {
        "x": {"range": (0, 1), "reported": "same"},
        "y": {"range": (-5, 5), "reported": "same"},
    }
    actual = tm.trial({"outcomes": outcomes}, log).agreement.iloc[0]
    assert (actual.kappa, actual.rank_correlation) == pytest.approx((0.4, 1 / 6**0.5))
