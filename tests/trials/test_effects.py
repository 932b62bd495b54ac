"""Relative risks, contrasts and the interaction test, against independent answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import root
from scipy.stats import t

import traitmap as tm
from traitmap.errors import InputError
from traitmap.trials import load_study, read_log, simulate_trial
from traitmap.trials.evaluation.effects import estimate_proximal_effects, estimate_relative_risks
from traitmap.trials.evaluation.interaction_test import (
    compute_sign_flip_p_value,
    run_interaction_test,
)
from traitmap.trials.policies.descriptions import describe_bits

STUDY = {"time": "day", "outcomes": {"y": {"reported": "same"}}}
PROPENSITY = {"none": 0.4, "a": 0.3, "b": 0.3}


def simulate_messages(people=100, days=10, seed=0):
    """Messages a and b multiply a fading rate by 2 and 3. The outcome is left to the test."""
    rng, size = np.random.default_rng(seed), people * days
    person, day = np.divmod(np.arange(size), days)
    log = pd.DataFrame({"person": person, "day": day, "age": rng.uniform(20, 60, people)[person]})
    log["action"] = rng.choice(list(PROPENSITY), size, p=list(PROPENSITY.values()))
    log["base_rate"] = 0.3 * np.exp(-0.15 * day) * log.age / 60
    log["rate"] = log.base_rate * log.action.map({"none": 1, "a": 2, "b": 3})
    log["y"] = 1 * (rng.random(size) < log.rate)
    return log, rng


def estimate_ratios(log, **settings):
    table = estimate_relative_risks(read_log(load_study(STUDY, **settings), log))
    return table.set_index(["action", "term"]).sort_index()


def test_emee_matches_the_r_package(shared_data):
    result = tm.trial(
        {"person": "userid", "time": "time", "action": "A", "available": "avail"},
        shared_data / "mrt-binary" / "log.csv",
        treatment_probability="rand_prob",
        moderators=["time_var1"],
        covariates=["time_var1", "time_var2"],
        outcomes={"Y": {"reported": "same"}},
    )
    terms, errors = result.relative_risks[1:], np.array([0.1316436, 0.1905454])
    assert_allclose(np.log(terms.estimate), [0.08114495, 0.42931332], atol=1e-7)
    assert_allclose(np.log(terms.high / terms.estimate), t.ppf(0.975, 95) * errors, atol=1e-6)


def test_emee_of_a_count_solves_the_papers_equations_with_their_corrected_errors():
    log, rng = simulate_messages(20)
    log["p"] = rng.choice([0.3, 0.6], len(log))
    log["action"] = 1 * (rng.random(len(log)) < log.p)
    log["y"] = rng.poisson(5 * log.base_rate * (1 + log.action))
    action, y = log.action.to_numpy()[:, None], log.y.to_numpy()
    s, z = np.c_[np.ones(200), log.day], np.c_[np.ones(200), log.day, log.age / 60]
    weight = np.where(log.action, 0.4 / log.p, 0.6 / (1 - log.p))

    def compute_terms(theta):
        multiplier = weight * np.exp(-(action * s) @ theta[:2])
        mean = np.exp(np.c_[action * s, z] @ theta)
        return np.c_[(action - 0.4) * s, z] * multiplier[:, None], mean

    def compute_score(theta):
        multipliers, mean = compute_terms(theta)
        return (y - mean) @ multipliers

    theta = root(compute_score, np.zeros(5), tol=1e-12).x
    steps = 1e-6 * np.eye(5)
    bread = np.linalg.inv(
        np.column_stack([compute_score(theta - h) - compute_score(theta + h) for h in steps]) / 2e-6
    )
    (multipliers, mean), influences = compute_terms(theta), []
    for rows in np.split(np.arange(200), 20):
        hat = (np.c_[action * s, z] * mean[:, None])[rows] @ bread @ multipliers[rows].T
        residuals = np.linalg.solve(np.eye(10) - hat, (y - mean)[rows])
        influences.append(bread @ multipliers[rows].T @ residuals)
    actual = (
        estimate_ratios(
            log,
            treatment_probability="p",
            numerator_probability=0.4,
            moderators="day",
            covariates="age",
        )
        .loc["1"]
        .loc[["with moderators at 0", "per unit of day"]]
    )
    assert_allclose(np.log(actual.estimate), theta[:2], atol=1e-7)
    assert_allclose(actual.log_standard_error, np.linalg.norm(influences, axis=0)[:2], rtol=1e-5)


def test_unadjusted_relative_risks_are_ratios_of_means():
    log, _ = simulate_messages()
    contrasts = {"any": ["a", "b"], "b_vs_a": {"actions": "b", "against": "a"}}
    actual = estimate_ratios(log, propensity=PROPENSITY, contrasts=contrasts).estimate
    means = log.groupby("action").y.mean()
    expected = [means.a, log.y[log.action != "none"].mean(), means.b] / means["none"]
    assert_allclose(actual, [*expected, means.b / means.a])


@pytest.mark.parametrize("design", [{"propensity": PROPENSITY}, {"treatment_probability": 0.6}])
def test_a_contrast_equals_the_trial_with_its_actions_merged(design):
    log, _ = simulate_messages()
    settings = {"covariates": ["age", "day"], "moderators": ["day"]}
    pooled = read_log(load_study(STUDY, **design, **settings, contrasts={"any": ["a", "b"]}), log)
    merged_log = log.replace({"action": {"a": "any", "b": "any"}})
    merged = read_log(load_study(STUDY, treatment_probability=0.6, **settings), merged_log)
    for estimate in (estimate_relative_risks, estimate_proximal_effects):
        actual, expected = estimate(pooled).query("action == 'any'"), estimate(merged)
        assert_allclose(actual[["estimate", "low"]], expected[["estimate", "low"]], atol=1e-7)


def test_a_contrast_is_unbiased_when_the_choice_of_message_adapts():
    log, rng = simulate_messages(1500)
    probabilities = np.where((log.day < 5).to_numpy()[:, None], [0.2, 0.7, 0.1], [0.6, 0.1, 0.3])
    index = (rng.random((len(log), 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    log["action"], log["p"] = np.array([*PROPENSITY])[index], probabilities[log.index, index]
    log["y"] = 1 * (rng.random(len(log)) < log.base_rate * (1 + index))
    actual = estimate_ratios(log, propensity="p", contrasts={"any": ["a", "b"]})
    # The trial gave a twice as often as b.
    assert_allclose(actual.estimate, [2, (2 * 2 + 3) / 3, 3], rtol=0.1)


def test_a_constant_ratio_with_a_fading_difference_is_explained():
    result = tm.trial(STUDY, simulate_messages(300)[0], propensity=PROPENSITY, moderators="day")
    slopes = result.relative_risks.query("term == 'per unit of day'")
    assert ((slopes.low < 1) & (slopes.high > 1)).all()
    assert "A difference changes per unit of day, while its ratio" in result.summary()
    assert result.summary().startswith('After "b", y was ')
    assert result.to_dict()["effects_differ_by_feature"]["p_value"] is None


def test_a_moderation_curve_equals_the_intercept_of_a_shifted_moderator():
    log, _ = simulate_messages(40)
    result = tm.trial(STUDY, log, propensity=PROPENSITY, moderators="day")
    actual = result.moderation.query("measure == 'relative risk' and value == 9")
    expected = estimate_ratios(
        log.assign(shifted=log.day - 9), propensity=PROPENSITY, moderators="shifted"
    )
    columns = ["estimate", "low", "high"]
    assert_allclose(
        actual[columns],
        expected.xs("with moderators at 0", level=1)[columns].loc[actual.action],
        rtol=1e-6,
    )
    assert len(actual) == 2


def test_redundant_and_separating_covariates_change_nothing_else():
    log, _ = simulate_messages()
    log = log.assign(months=12 * log.age, constant=7, inactive=1 * (log.person < 10))
    log.loc[log.person < 10, "y"] = 0
    actual = estimate_ratios(log, propensity=PROPENSITY, covariates="age,months,constant,inactive")
    expected = estimate_ratios(log[log.person >= 10], propensity=PROPENSITY, covariates="age")
    assert_allclose(
        actual[["estimate", "log_standard_error"]],
        expected[["estimate", "log_standard_error"]],
        rtol=1e-5,
    )


@pytest.mark.parametrize("action", ["a", "none"])
@pytest.mark.parametrize("first_day", [0, 5])
def test_an_arm_without_events_gives_a_warning_and_no_ratio(action, first_day):
    log, _ = simulate_messages(60)
    log["late"] = log.day >= 5
    log.loc[(log.action == action) & (log.day >= first_day), "y"] = 0
    result = tm.trial(STUDY, log, propensity=PROPENSITY, moderators="late")
    estimates = result.relative_risks.query("action == 'a'").set_index("term").estimate
    assert np.isnan(estimates["per unit of late"])
    assert np.isnan(estimates["overall"]) == (first_day == 0)
    assert [warning.code for warning in result.warnings] == ["relative_risk_not_estimable"]


@pytest.mark.parametrize(
    ("outcome", "offset", "expected"),
    [({}, 0, "count"), ({}, 0.5, "continuous"), ({"range": (0, 50)}, 0, "continuous")],
)
def test_effects_do_not_depend_on_the_range(outcome, offset, expected):
    log, rng = simulate_messages(30)
    log["y"] = rng.poisson(5 * log.rate) + offset
    actual = read_log(load_study(STUDY, outcomes={"y": {"reported": "same", **outcome}}), log)
    wide = read_log(load_study(STUDY, outcomes={"y": {"reported": "same", "range": (-9, 99)}}), log)
    assert actual.study.outcomes["y"].type == expected
    assert estimate_relative_risks(actual).empty == (expected == "continuous")
    assert_allclose(
        estimate_proximal_effects(actual).low, estimate_proximal_effects(wide).low, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"contrasts": {"any": ["a", "c"]}}, "contrasts.any"),
        ({"contrasts": {"any": ["a", "none"]}}, "on both sides"),
        ({"contrasts": {"a": ["a", "b"]}}, "name of an action"),
        ({"covariates": ["y"]}, "not known before the action"),
        ({"covariates": ["agee"]}, "Did you mean 'age'"),
        ({"outcomes": {"day": {"reported": "same", "type": "binary"}}}, "not a flag"),
    ],
)
def test_invalid_study_keys(settings, message):
    with pytest.raises(InputError, match=message):
        estimate_ratios(simulate_messages(10)[0], **settings)


def test_a_trial_with_one_decision_per_person():
    log, _ = simulate_messages(300, 1)
    result = tm.trial(STUDY, log, propensity=PROPENSITY, features="age", covariates="age")
    assert result.relative_risks.estimate.notna().all() and result.leave_one_out.empty


@pytest.mark.parametrize("horizon", [None, 4])
def test_the_values_of_one_state_match_the_solver(horizon):
    result = tm.trial(STUDY, simulate_messages(20)[0], horizon=horizon)
    assert_allclose(result.values[""], tm.solve(result.world).values)


def test_the_interaction_test_names_the_features_that_interact():
    simulated = simulate_trial(main_effect=0.1, interaction=0.1, seed=1)
    result = run_interaction_test(read_log(simulated.study, simulated.log))
    assert result and set(result.features) == {"x10", "x11"}


@pytest.mark.parametrize("column_count", [1, 3, 20])
def test_the_p_value_approximates_that_of_random_sign_flips(column_count):
    rng = np.random.default_rng(column_count)
    scores = rng.standard_t(5, (40, column_count)) * rng.uniform(0.5, 2, column_count)
    signs = rng.choice([-1, 1], (20_000, 40))
    order = np.argsort(-((signs @ scores) ** 2).sum(axis=1))
    for expected in (0.01, 0.05, 0.2):
        total = signs[order[int(expected * len(signs))]] @ scores
        assert compute_sign_flip_p_value(total, scores) == pytest.approx(expected, rel=0.3)


def test_the_interaction_test_keeps_its_level_with_personal_effects_and_adaptive_assignment():
    study, p_values = load_study(STUDY, features="age", treatment_probability="p"), []
    for seed in range(150):
        log, rng = simulate_messages(30, 20, seed)
        log["p"] = np.where(log.age > 40, 0.8, 0.3)
        log["action"] = 1 * (rng.random(len(log)) < log.p)
        log["y"] = rng.normal(log.age / 10 + log.action * rng.normal(1, 1, 30)[log.person])
        p_values.append(run_interaction_test(read_log(study, log)).p_value)
    assert np.mean(np.array(p_values) < 0.05) <= 0.09
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    ("bits", "expected"),
    [
        ({}, "everyone"),
        ({"mood": False, "weekend": True}, "low mood, weekend = 1"),
        ({"sleep": False}, "low or missing sleep"),
        ({"sleep": False, "missing(sleep)": False}, "low sleep"),
        ({"sleep": False, "missing(sleep)": True}, "sleep missing"),
        ({"missing(sleep)": False}, "sleep answered"),
        ({"location=home": False}, "location not home"),
        ({"location=home": False, "location=work": False}, "location = other"),
        ({"location=home": True, "location=work": False}, "location = home"),
    ],
)
def test_states_in_words(bits, expected):
    levels = {"location": ["home", "other", "work"]}
    assert describe_bits(bits, levels, ["sleep"], ["weekend"]) == expected
