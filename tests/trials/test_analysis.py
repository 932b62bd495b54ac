"""The default analysis, on trials whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import t

import traitmap as tm
from traitmap.solvers.solver import Solver
from traitmap.trials import fit_model, read_log, simulate_trial
from traitmap.trials.analysis import evaluate_model
from traitmap.trials.regression import fit_clustered_least_squares

STUDY = {
    "time": "visit",
    "features": ["x", "z"],
    "outcomes": {"y": {"range": (-10, 10), "reported": "same"}},
    "reward": "linear",
}


def simulate_binary_trial(people=300, visits=6, seed=0):
    """Two ±1 features, a fair coin for the action, and noise for the outcome."""
    rng, size = np.random.default_rng(seed), people * visits
    person, visit = np.divmod(np.arange(size), visits)
    columns = {name: rng.choice([-1, 1], size) for name in "xz"}
    columns |= {"action": rng.integers(2, size=size), "y": rng.normal(0, 0.5, size)}
    return pd.DataFrame({"person": person, "visit": visit, **columns}), rng


def contains_value(interval, truth):
    return interval.low < truth < interval.high


def test_a_feature_that_changes_the_best_action_beats_one_that_shifts_all():
    log, _ = simulate_binary_trial()
    log["y"] += 2 * log.z + log.action * (0.2 + 0.6 * log.x)
    result = tm.trial(STUDY, log, moderators=["x"])
    assert (result.features, result.tailoring_helps) == (["x"], True)
    assert result.to_dict()["policy"] == {"0": "0", "1": "1"}
    assert contains_value(result.gain.vs_random, 0.03) and contains_value(
        result.gain.vs_best_action, 0.02
    )
    assert_allclose(result.effects.estimate, [0.2, 0.2, 0.6], atol=0.06)
    assert result.stability.selected["x"] == 1


def test_features_that_matter_only_together():
    log, _ = simulate_binary_trial()
    log["y"] += log.action * log.x * log.z
    assert list(tm.trial(STUDY, log).policy.to_frame().action) == [*"1001"]


def test_main_effects_are_not_taken_for_tailoring():
    trials = [simulate_trial(200, actions=4, main_effect=0.1, seed=seed) for seed in range(6)]
    results = [evaluate_model(read_log(trial.study, trial.log)) for trial in trials]
    assert all(gain.vs_best_action.low <= 0 for _, gain in results)
    assert sum(not fitted.features for fitted, _ in results) >= 5


def test_regret_is_far_below_that_of_the_published_method():
    regrets = np.zeros(2)
    for seed in range(20):
        simulated = simulate_trial(main_effect=0.05, interaction=0.05, seed=seed)
        log = read_log(simulated.study, simulated.log)
        rows = log.decisions
        expected = simulated.expected_outcomes(rows.feature_values[:, rows.visit].T)
        for index, as_published in enumerate((False, True)):
            fitted = fit_model(log, as_published=as_published)
            chosen = fitted.choose_actions(rows, fitted.encode_states(rows))
            regrets[index] += (expected.max(axis=1) - expected[np.arange(len(rows)), chosen]).mean()
    assert regrets[0] < 0.5 * regrets[1]


@pytest.mark.parametrize(
    ("propensity", "source"),
    [("p", "given"), (None, "estimated"), ({"0": 0.5, "1": 0.5}, "corrected")],
)
def test_assignment_that_follows_a_feature_does_not_bias_the_estimates(propensity, source):
    log, rng = simulate_binary_trial(600)
    probability = expit(1.5 * log.x)
    log["action"] = 1 * (rng.random(len(log)) < probability)
    log["p"] = np.where(log.action, probability, 1 - probability)
    log["y"] += 2 * log.x + log.action * (0.5 + 0.4 * log.x)
    result = tm.trial(STUDY, log, propensity=propensity)
    assert result.log.assignment.source == source
    assert result.effects.estimate[0] == pytest.approx(0.5, abs=0.07)
    assert result.gain.vs_random.estimate == pytest.approx(0.025, abs=0.004)


def test_selectively_missing_outcomes_are_weighted_for():
    log, rng = simulate_binary_trial(1000)
    log["y"] += log.action * (1 + log.x)
    log.loc[rng.random(len(log)) < expit(1.5 * log.x - 1), "y"] = np.nan
    result = tm.trial(STUDY, log)
    assert result.effects.estimate[0] == pytest.approx(1, abs=0.08)
    assert result.gain.bounds[0] < 0.05 < result.gain.bounds[1]


def test_a_delayed_benefit_is_chosen_until_the_horizon_nears():
    log, _ = simulate_binary_trial(600, 3)
    log["x"] = 2 * log.action.shift(fill_value=0) - 1
    log["y"] += log.x - 0.5 * log.action
    result = tm.trial(STUDY, log, horizon=3)
    assert [result.policy.recommend({"x": 1}, step=step).action for step in range(3)] == [*"110"]
    assert_allclose(list(result.values.values()), tm.solve(result.world).values)
    assert result.gain.vs_random.high < 0


def test_an_action_that_causes_dropout_is_avoided_once_dropout_has_a_reward():
    log, rng = simulate_binary_trial(800)
    log["y"] += log.action
    drops_out = pd.Series(rng.random(len(log)) < 0.02 + 0.2 * log.action)
    log = log[drops_out.groupby(log.person).cumsum() - drops_out == 0]
    assert tm.trial(STUDY, log).policy.recommend({}).action == "1"
    result = tm.trial(STUDY, log, visits=6, dropout_reward=-0.2)
    assert result.policy.recommend({}).action == "0"
    assert tm.solve(result.world).values.sel(state="dropped out") == pytest.approx(-0.2 / 0.15)
    assert result.course.occupancy["dropped out"].is_monotonic_increasing


def test_an_action_is_judged_only_where_it_was_allowed():
    log, rng = simulate_binary_trial()
    log["safe"] = log.z > 0
    log["action"] = rng.integers(2 + log.safe)
    log["y"] += 0.5 * log.action - 2 * log.safe
    result = tm.trial(STUDY, log, features=["x"], allowed={"2": "safe"})
    assert_allclose(result.effects.estimate, [0.5, 1], atol=0.2)
    assert [result.policy.recommend({"safe": item}).action for item in ("yes", False)] == ["2", "1"]
    assert contains_value(result.gain.vs_random, 0.0375)


def test_an_outlier_action_with_too_few_decisions_is_withheld():
    log, _ = simulate_binary_trial()
    log.loc[[0, 100], ["action", "y"]] = 2, 9
    assert tm.trial(STUDY, log, features=[]).policy.recommend({}).action != "2"


def test_errors_match_the_textbook_small_sample_sandwich():
    rng = np.random.default_rng(0)
    design, target, weights = rng.normal(size=(60, 3)), rng.normal(size=60), rng.random(60)
    person = np.arange(60) // 5
    bread = np.linalg.inv(design.T * weights @ design)
    slopes, meat = bread @ (design.T * weights @ target), np.zeros((3, 3))
    for rows in np.split(np.arange(60), 12):
        x, w = design[rows], np.diag(weights[rows])
        score = (
            x.T @ w @ np.linalg.solve(np.eye(5) - x @ bread @ x.T @ w, target[rows] - x @ slopes)
        )
        meat += np.outer(score, score)
    high = slopes + t.ppf(0.975, 9) * np.sqrt(np.diag(bread @ meat @ bread))
    assert_allclose(fit_clustered_least_squares(design, target, weights, person).high, high)


@pytest.mark.parametrize("seed", range(7))
def test_small_incomplete_trials_give_every_analysis(seed):
    rng = np.random.default_rng(seed)
    simulated = simulate_trial(
        int(rng.integers(8, 20)), features=3, actions=5, dropout=0.2, seed=seed
    )
    log = simulated.log.assign(x2=7).mask(rng.random(simulated.log.shape) < 0.03)
    settings = {"moderators": ["x2"], "horizon": [None, 2][seed % 2], "propensity": None}
    settings |= {"dropout_reward": -1} if seed % 4 == 0 else {}
    result = tm.trial(simulated.study, log, as_published=seed % 3 == 0, **settings)
    assert sum(result.log.account.values()) == len(log)
    assert_allclose(result.course.occupancy.sum(axis=1), 1)
    assert np.isfinite(result.sensitivity.policies["value"]).all()
    assert np.isfinite(result.leave_one_out["mean"]).all()
    assert result.memory.p_value.between(0, 1).all()
    assert not result.tailoring_helps


def test_a_simulated_behavior_log_is_a_trial():
    log = tm.simulate("wall", people=40, episodes=3, steps=15, rationality=0.05).log
    study = {"episode": "episode", "time": "step", "features": ["state"]}
    result = tm.trial(
        study, log, outcomes={"next_state=r0c1": {"range": (0, 1), "reported": "same"}}
    )
    assert result.transitions == len(log) - 120
    assert result.policy.recommend({"state": "r0c0"}).action == "right"


def test_a_policy_that_loses_at_the_next_step_warns(tmp_path):
    rng, energy, visits = np.random.default_rng(0), np.arange(200) % 2, []
    for visit in range(6):
        push = rng.random(200) < 0.2 + 0.6 * energy
        outcome = 3 + 4 * energy + 0.8 * push + rng.uniform(-1, 1, 200)
        columns = {"action": np.where(push, "push", "rest"), "energy": energy, "outcome": outcome}
        visits.append(pd.DataFrame({"person": range(200), "visit": visit, **columns}))
        energy = 1 * (rng.random(200) < 0.9 - 0.8 * push)
    study = {
        "time": "visit",
        "features": ["energy"],
        "propensity": {"push": 0.5, "rest": 0.5},
        "outcomes": {"outcome": {"range": [0, 10], "reported": "same"}},
    }
    actual = tm.trial(study, pd.concat(visits))
    assert actual.policy.recommend({"energy": 1}).action == "rest"
    assert "does worse than the best single action" in actual.summary()
    assert "depends on what was known" in actual.log.assignment.note
    codes = [warning["code"] for warning in actual.to_dict()["warnings"]]
    assert codes == ["propensities_contradicted", "worse_than_single_action"]
    actual.policy.save(tmp_path / "policy.json")
    recommendation = tm.trials.load_policy(tmp_path / "policy.json").recommend({"energy": 1})
    assert recommendation.warnings[:2] == actual.warnings
    assert recommendation.warnings[2].code == "tailoring_not_shown"


@pytest.mark.parametrize("as_published", [False, True])
def test_printing_and_saving_neither_solve_nor_resample(as_published, monkeypatch, tmp_path):
    log, _ = simulate_binary_trial(30)
    result = tm.trial(STUDY, log, as_published=as_published)
    results = [result, result.policy, result.policy.recommend({"x": 1, "z": 1})]
    results.append(tm.trials.power(effect=0.3))

    def raise_error(*arguments, **keywords):
        raise AssertionError("Formatting a result ran a computation.")

    monkeypatch.setattr(Solver, "solve", raise_error)
    monkeypatch.setattr(tm.parallel, "run", raise_error)
    monkeypatch.setattr(np.random, "default_rng", raise_error)
    for output in results:
        assert repr(output) == output.summary()
        assert "warnings" in output.to_dict()
    result.policy.save(tmp_path / "policy.json")
