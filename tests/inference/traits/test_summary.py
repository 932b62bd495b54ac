from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import traitmap as tm
from traitmap.inference.traits.diagnostics.predictive_check import evaluate_predictive_check

SAVED = Path(__file__).parents[2] / "saved"


def create_check(observed_counts, decision_count, probability):
    """Return the check of a model that predicts `probability` for one of two options."""
    low, high = binom.ppf([0.05, 0.95], decision_count, probability) / decision_count
    proportions = {"predicted": probability, "low": low, "high": high}
    first = pd.DataFrame({"observed": np.divide(observed_counts, decision_count), **proportions})
    second = (1 - first).rename(columns={"low": "high", "high": "low"})
    rows = pd.concat([first.assign(option="a"), second.assign(option="b")])
    return rows.rename_axis("context").reset_index().assign(decisions=decision_count)


@pytest.mark.parametrize("design", [(2, 500, 0.5), (30, 20, 0.3), (500, 10, 0.02)])
def test_a_true_model_rarely_fails_the_check(design):
    context_count, *distribution = design
    counts = np.random.default_rng(0).binomial(*distribution, (60, context_count))
    checks = [evaluate_predictive_check(create_check(row, *distribution)) for row in counts]
    assert np.mean([check.passed for check in checks]) > 0.95


@pytest.mark.parametrize("counts", [[61, 50, 50] * 12, [80, 50, 50]])
def test_many_small_errors_or_one_large_error_fail_the_check(counts):
    assert not evaluate_predictive_check(create_check(counts, 100, 0.5)).passed


def test_a_failed_check_leads_the_summary_and_travels_with_the_population(ankle, study, fitted):
    assert fitted.predictive_check.passed and "POOR FIT" not in fitted.summary()
    fit = tm.fit(ankle, study, traits="curvature", rationality=1, lapse=0, recovery=200)
    assert fit.summary().startswith("Warning: POOR FIT. The predictive check failed")
    assert fit.to_dict()["predictive_check"]["passed"] is False
    assert "predictive check failed" in fit.population.warnings[0].message


def test_a_poor_model_of_money_fails_the_check(answers):
    fit = tm.fit_money(answers.assign(choice=1 - answers["choice"]), models="hyperbolic", lapse=0)
    assert fit.summary().startswith("Warning: POOR FIT")


@pytest.mark.parametrize("columns", [{}, {"burden": 2}, {"ability": 0.3}])
def test_intended_behaviors_come_with_real_rates_that_match_the_log(ankle, columns):
    population = {"discount": (0.9, 0.99)}
    study = tm.simulate(ankle, population, people=150, episodes=6, rationality=0.3, **columns)
    fit = tm.fit(ankle, study.log.assign(**columns), traits="discount")
    gave_up = (study.log["action"] == "give_up").groupby(
        [study.log.person, study.log.episode], observed=True
    )
    pushed = (study.log["action"] == "push_hard").groupby(
        [study.log.person, study.log.episode], observed=True
    )
    observed = (gave_up.any() & ~pushed.any()).mean()
    rate = fit.predicted_behavior_rates["quits"]
    assert rate == pytest.approx(observed, abs=0.04)
    assert fit.to_dict()["intended_behavior_shares"].get("quits", 0) < observed - 0.08
    assert "Intended behaviors" in fit.summary() and f"(real {rate:.0%})" in fit.summary()


def test_the_second_saved_format_opens():
    fit = tm.Fit.load(SAVED / "fit-v2.nc")
    assert fit.excluded_rows == {"without an action": 1} and 0 < fit.noise_free_probability < 1
    assert sum(fit.predicted_behavior_rates.values()) == pytest.approx(1)


def test_the_first_saved_format_labels_its_behaviors_as_intended():
    summary = tm.Fit.load(SAVED / "fit-v1.nc").summary()
    assert "Intended behaviors" in summary and "(real" not in summary


@pytest.mark.parametrize("load", [tm.Fit.load, tm.planning.as_population])
def test_a_later_version_is_rejected(load, tmp_path):
    tree = tm.storage.read_tree(SAVED / "fit-v2.nc", "fit")
    tm.storage.save_tree(tree, tmp_path / "fit.nc", kind="fit", version=3)
    with pytest.raises(tm.InputError, match="Upgrade traitmap"):
        load(tmp_path / "fit.nc")
