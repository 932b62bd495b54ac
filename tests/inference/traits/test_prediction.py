import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

import traitmap as tm
from traitmap.inference.traits.prediction.backtest import observe_endings
from traitmap.logs import read_behavior_log

SAVED = Path(__file__).parents[2] / "saved"
POPULATION = {"discount": (0.5, 0.95), "confidence": 0.8}
SETTINGS = {"rationality": 2, "perseveration": 0.7, "lapse": 0.02}


@pytest.fixture(scope="module")
def program():
    return tm.load_world("exercise", weeks=8)


@pytest.fixture(scope="module")
def saved_fit(program, tmp_path_factory):
    study = tm.simulate(program, POPULATION, people=600, episodes=1, **SETTINGS)
    path = tmp_path_factory.mktemp("fit") / "fit.nc"
    tm.fit(program, study, traits="discount", rationality=2, lapse=0.02).save(path)
    return tm.Fit.load(path)


@pytest.fixture(scope="module")
def new_study(program):
    return tm.simulate(program, POPULATION, people=3000, episodes=1, seed=1, **SETTINGS)


def find_quit_steps(log):
    return log["step"].where(log["action"] == "quit").groupby(log["person"], observed=True).min()


def test_a_shared_perseveration_is_recovered(saved_fit):
    row = saved_fit.parameters.set_index("trait").loc["perseveration"]
    assert row["estimate"] == pytest.approx(0.7, abs=0.2) and row["informed"]
    assert saved_fit.models["log_loss"][0] < min(saved_fit.baselines.values())


@pytest.mark.parametrize("hidden", [[], ["habit"]])
def test_new_peoples_predictions_match_what_they_do(program, saved_fit, new_study, hidden):
    log = new_study.log
    early = log.loc[log["step"] < 3, ["person", "episode", "step", "state", "action"]]
    if hidden:
        variables = early["state"].str.extract(r"week=(?P<week>\d+).*pain=(?P<pain>\d)")
        early = early.drop(columns="state").join(variables)
    prediction = saved_fit.predict_outcomes(early, steps=2)
    quit_step, risk = find_quit_steps(log), prediction.endings["dropped_out"]
    assert (risk[quit_step < 3] == 1).all() and (prediction.is_active == ~(quit_step < 3)).all()
    for rows in (prediction.is_active & (risk > x) for x in (0, risk[risk < 1].median())):
        assert risk[rows].mean() == pytest.approx((quit_step[rows] < 5).mean(), abs=0.03)
    actions = log.loc[log["step"] == 3, "action"].value_counts(normalize=True).to_dict()
    expected = prediction.next_action[prediction.is_active].mean().to_dict()
    assert expected == pytest.approx(actions, abs=0.03)
    truth, rows = new_study.people["discount"], prediction.traits
    assert 0.86 < truth.between(rows["low"].values, rows["high"].values).mean() < 0.94


def test_predictions_of_fitted_people_match_their_estimates(
    study, fitted, cohort, users, regressed
):
    for fit, log, table in [(fitted, study, None), (regressed, cohort, users)]:
        traits = fit.predict_outcomes(log, people_table=table).traits
        assert (traits["mean"] - fit.people["mean"]).abs().mean() < 0.008
        assert traits["sd"].mean() == pytest.approx(fit.people["sd"].mean(), rel=0.08)
    assert regressed.predict_outcomes(cohort).warnings[-1].code == "covariates_absent"
    in_months = regressed.predict_outcomes(cohort, people_table=users.assign(age=12 * users["age"]))
    assert "covariate_out_of_range" in [warning.code for warning in in_months.warnings]


def test_a_person_without_a_decision_starts_the_episode(program, saved_fit, new_study):
    log = new_study.log[["person", "episode", "step", "state", "action"]].astype({"action": object})
    log = log[log["step"] == 0][:2].assign(action=[None, "skip"])
    person = next(iter(saved_fit.predict_outcomes(log).to_dict()["people"].values()))
    assert person["next_action"]["quit"] == 0 and sum(person["endings"].values()) == pytest.approx(
        1, abs=1e-4
    )
    observed = find_quit_steps(new_study.log).notna().mean()
    assert person["endings"]["dropped_out"] == pytest.approx(observed, abs=0.05)


def test_the_backtest_matches_a_direct_calculation(saved_fit, new_study):
    prediction = saved_fit.predict_outcomes(new_study, steps=3, backtest=3)
    quit_step, scores = (
        find_quit_steps(new_study.log),
        prediction.backtest.scores.loc["dropped_out"],
    )
    risk = prediction.endings["dropped_out"][~(quit_step < 3)]
    has_quit = quit_step[risk.index] < 6
    assert prediction.backtest.person_count == len(risk) and not prediction.backtest.censored_count
    assert scores["observed"] == pytest.approx(has_quit.mean())
    statistic = mannwhitneyu(risk[has_quit], risk[~has_quit]).statistic
    assert scores["auc"] == pytest.approx(statistic / has_quit.sum() / (~has_quit).sum(), abs=1e-3)
    assert scores["auc"] > 0.6 and scores["calibration_error"] < 0.04


def test_censoring_does_not_bias_the_observed_rate(program, new_study):
    log = new_study.log
    limits = np.random.default_rng(0).integers(2, 11, 3000)[pd.factorize(log["person"])[0]]
    rates = []
    for rows in (log, log[log["step"] < limits]):
        observations = observe_endings(read_behavior_log(program, rows), 2, None)
        rates.append(np.average(observations.ending == 1, weights=observations.weight))
    assert rates[1] == pytest.approx(rates[0], abs=0.025)
    assert (observations.ending[observations.weight > 0] == 1).mean() > rates[0] + 0.06


def test_fits_that_cannot_predict_say_why(saved_fit, new_study):
    with pytest.raises(tm.InputError, match="version 1"):
        tm.Fit.load(SAVED / "fit-v1.nc").predict_outcomes(new_study)
    with pytest.raises(tm.InputError, match="nobody"):
        saved_fit.predict_outcomes(new_study, backtest=8)
    with pytest.raises(tm.InputError, match="world was saved"):
        model = replace(saved_fit.model, options={"length": 3})
        replace(saved_fit, model=model).predict_outcomes(new_study.log.assign(length=4))


def test_a_saved_model_of_version_2_predicts(new_study):
    loaded = tm.Fit.load(SAVED / "fit-v2-model.nc")
    log = new_study.log[new_study.log["step"] < 2][:20].assign(age=40, plan="premium")
    people = json.loads(tm.storage.to_json(loaded.predict_outcomes(log).to_dict()))["people"]
    assert list(loaded.coefficients["covariate"]) == ["age", "plan=premium"]
    assert all(sum(x["endings"].values()) == pytest.approx(1, abs=1e-4) for x in people.values())


def test_the_command_writes_a_row_for_each_person(cli, saved_fit, new_study, tmp_path):
    paths = tmp_path / "fit.nc", tmp_path / "log.csv"
    saved_fit.save(paths[0])
    log = new_study.log[:400].rename(columns={"person": "user"})
    log.to_csv(paths[1], index=False)
    options = "--column", "person=user", "--backtest", 2, "--steps", 3, "--out", tmp_path / "out"
    result = cli("predict", *paths, *options, "--json")
    table = pd.read_csv(tmp_path / "out" / "predictions.csv", index_col="person")
    assert list(table.index) == list(result["people"]) == list(log["user"].unique())
    risks = [person["endings"]["dropped_out"] for person in result["people"].values()]
    assert table["ending_dropped_out"].to_numpy() == pytest.approx(risks)
    assert 0.5 < result["backtest"]["endings"]["dropped_out"]["auc"] <= 1
