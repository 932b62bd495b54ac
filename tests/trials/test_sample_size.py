"""Sample sizes, against fresh simulated trials and known power curves."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import traitmap as tm
from traitmap.trials import constants, read_log, simulate_trial
from traitmap.trials.analysis import evaluate_model
from traitmap.trials.evaluation.effects import estimate_proximal_effects, estimate_relative_risks
from traitmap.trials.sizing import sample_size


def test_the_formula_for_power_matches_simulation():
    needed = tm.trials.power(effect=0.3, actions=2, visits=3).people
    rejections = []
    for seed in range(100):
        simulated = simulate_trial(needed, visits=3, actions=2, features=2, seed=seed)
        log = simulated.log
        log["outcome"] += 0.3 * 0.45 * (log.action.shift() == 2)
        rejections.append(
            estimate_proximal_effects(read_log(simulated.study, log)).p_value[0] < 0.05
        )
    assert np.mean(rejections) == pytest.approx(0.8, abs=0.1)


def test_fresh_trials_of_the_recommended_size_show_tailoring_at_the_target_rate(monkeypatch):
    monkeypatch.setattr(constants, "SPLIT_REPEAT_COUNT", 2)  # For speed, on both sides.
    monkeypatch.setattr(sample_size, "_BOOTSTRAP_COUNT", 1)  # The interval is not tested here.
    design = {"actions": 6, "features": 2}
    people = tm.trials.power(interaction=1, target=0.6, runs=20, **design).people
    rejections = []
    for seed in range(1000, 1030):
        simulated = simulate_trial(people, interaction=0.45, seed=seed, **design)
        fitted, gain = evaluate_model(read_log(simulated.study, simulated.log))
        rejections.append(bool(fitted.features) and gain.vs_best_action.low > 0)
    # The standard errors are about 0.11 for the 20 runs, and 0.09 for these 30.
    assert np.mean(rejections) == pytest.approx(0.6, abs=0.25)


def test_the_size_is_recovered_from_a_known_power_curve():
    sizes = np.geomspace(50, 400, 2000).round()
    true_power = expit(logit(0.8) + 3 * np.log(sizes / 200))
    is_significant = np.random.default_rng(0).random(len(sizes)) < true_power
    _, people, low, high = sample_size.estimate_size(sizes, is_significant, 0.8, seed=0)
    assert people == pytest.approx(200, rel=0.07)
    assert low < people < high < 1.2 * low


@pytest.mark.parametrize("seed", range(4))
def test_the_estimate_is_never_replaced_by_a_bootstrap_quantile(seed, monkeypatch):
    # With one resample, both quantiles lie on the same side of the estimate.
    monkeypatch.setattr(sample_size, "_BOOTSTRAP_COUNT", 1)
    # Power is 20% at 100 people and 80% at 400, so by symmetry it is 50% at 200.
    sizes = np.repeat([100.0, 400.0], 20)
    is_significant = np.repeat([True, False, True, False], [4, 16, 16, 4])
    _, people, low, high = sample_size.estimate_size(sizes, is_significant, 0.5, seed)
    assert people in (200, 201)
    assert low <= people <= high


def test_one_binary_decision_needs_the_textbook_sample_size():
    # 2 x (1.96 + 0.8416)² (0.8 / 0.2 + 0.7 / 0.3) / log(1.5)², by Katz's variance of a log ratio.
    result = tm.trials.power(relative_risk=1.5, base_rate=0.2, visits=1, reported="same")
    assert result.people == pytest.approx(605, abs=3)


def test_logs_of_the_recommended_size_show_a_fading_relative_risk_at_the_target_rate():
    probabilities, rng = [0.5, 0.2, 0.3], np.random.default_rng(0)
    design = {"visits": 8, "reported": "same", "probabilities": probabilities, "availability": 0.7}
    people = tm.trials.power(relative_risk=[2, 1.1], base_rate=[0.3, 0.1], **design).people
    study = {"time": "day", "available": "available", "outcomes": {"y": {"reported": "same"}}}
    study = tm.trials.load_study(study, propensity=dict(zip("012", probabilities, strict=True)))
    person, day = np.divmod(np.arange(8 * people), 8)
    rejections = []
    for _ in range(150):
        action = rng.choice(3, len(day), p=probabilities)
        rate = (0.3 - 0.2 * day / 7) * np.where(action == 1, 2 - 0.9 * day / 7, 1)
        log = pd.DataFrame({"person": person, "day": day, "action": action})
        log["available"] = rng.random(len(day)) < 0.7
        log["y"] = rng.random(len(day)) < rate * rng.uniform(0.5, 1.5, people)[person]
        rejections.append(estimate_relative_risks(read_log(study, log)).p_value[0] < 0.05)
    assert np.mean(rejections) == pytest.approx(0.8, abs=0.08)


def test_the_check_confirms_the_formula_for_a_changing_effect():
    design = {"probabilities": [0.7, 0.3], "availability": [0.9, 0.5], "dropout": 0.05}
    result = tm.trials.power(effect=[0, 0.5, 0.1], visits=12, check_runs=300, **design)
    assert result.simulated_power.estimate == pytest.approx(0.8, abs=0.06)
    assert not result.warnings and "Simulated trials" in result.summary()


def test_a_simulated_trial_has_the_given_probabilities_and_availability():
    simulated = simulate_trial(400, actions=2, probabilities=[0.8, 0.2], availability=0.5)
    log = read_log(simulated.study, simulated.log)
    assert log.assignment.source == "given"
    assert (len(log.decisions) / 1600, log.decisions.action.mean()) == pytest.approx(
        (0.5, 0.2), abs=0.04
    )
