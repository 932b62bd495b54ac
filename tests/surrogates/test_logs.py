import numpy as np
import pandas as pd
import pytest
import torch

import traitmap as tm
from traitmap.logs import read_feature_log
from traitmap.surrogates import Surrogate, predict, train

TINY = {"updates": 3, "width": 16, "batch_size": 4}


def simulate_trials(person_count=40, trial_count=10):
    """People who repeat a rewarded choice, and otherwise switch. Rewards are coin flips."""
    rng = np.random.default_rng(0)
    reward = rng.integers(2, size=(person_count, trial_count))
    switches = np.c_[rng.integers(2, size=person_count), 1 - reward[:, :-1]]
    person, trial = np.indices(reward.shape)
    columns = {"person": person, "trial": trial, "choice": switches.cumsum(axis=1) % 2 + 1}
    return pd.DataFrame({name: v.ravel() for name, v in (columns | {"reward": reward}).items()})


@pytest.fixture(scope="module")
def trial_model():
    return train(log=simulate_trials(), hold_out="last:0.2", updates=80, width=16)


def test_a_lagged_reward_predicts_the_next_choice(trial_model, tmp_path):
    trial_model.save(tmp_path / "model.safetensors")
    loaded = Surrogate.load(tmp_path)
    assert loaded.to_dict() == trial_model.to_dict()
    assert loaded.to_dict()["features"] == ["previous_reward"]
    assert loaded.to_dict()["held_out_log_loss"] < 0.1
    user = loaded.new_user()
    user.observe({}, "1", {"reward": 0})
    assert user.predict({})["2"] > 0.9
    with pytest.raises(tm.InputError, match="Did you mean 'reward'"):
        user.observe({}, "1", {"rewards": 0})


def test_predictions_equal_the_held_out_score_and_a_live_user(trial_model):
    log = simulate_trials()
    chances = predict(trial_model, log.sample(frac=1, random_state=0)).chances.to_numpy()
    losses = -np.log(chances[log.index, log["choice"] - 1])[log["trial"] >= 8]
    assert trial_model.to_dict()["held_out_log_loss"] == pytest.approx(losses.mean(), abs=1e-5)
    user = trial_model.new_user()
    for row in log[:10].itertuples():
        assert list(user.predict({}).values()) == pytest.approx(chances[row.Index], abs=1e-5)
        user.observe({}, row.choice, {"reward": row.reward})
        user.new_episode()


def test_a_log_without_a_lagged_column_gives_a_warning(trial_model):
    (warning,) = predict(trial_model, simulate_trials().drop(columns="reward")).warnings
    assert warning.values == {"columns": ["reward"]}


@pytest.mark.parametrize("column", ["reward", "Points Won", "responseTime", "next_state"])
def test_outcome_columns_are_lagged_within_a_person(column):
    rows = [("a", 0, 0, 5), ("a", 0, 1, 6), ("a", 1, 0, 7), ("b", 0, 0, 8)]
    log = pd.DataFrame(rows, columns=["person", "episode", "step", column])
    features = read_feature_log(log.assign(action="go", last_reward=1)[::-1]).features
    assert list(features) == ["last_reward", f"previous_{column}"]
    assert list(features.iloc[:, 1]) == [0, 5, 6, 0]


def test_a_column_that_reveals_the_choice_does_not_leak():
    log = simulate_trials(100).assign(choice=np.random.default_rng(1).integers(2, size=1000))
    model = train(log=log.assign(key=log["choice"]), hold_out="last:0.5", updates=40, width=16)
    assert model.to_dict()["held_out_log_loss"] > 0.68


@pytest.mark.parametrize(("hold_out", "trials"), [("last:0.2", [8, 9]), (10, [9])])
def test_held_out_choices_do_not_change_the_weights(hold_out, trials):
    log = simulate_trials(10)
    changed = log.assign(choice=log["choice"].mask(log["trial"].isin(trials), 3 - log["choice"]))
    first, second = (train(log=rows, hold_out=hold_out, **TINY).network for rows in (log, changed))
    assert all(map(torch.equal, first.parameters(), second.parameters()))


def test_the_baselines_are_those_of_fit():
    log = simulate_trials(12)
    result = train(log=log, hold_out="people:0.25", **TINY).to_dict()
    expected = tm.fit("bandit", log, models=["q_learning"], hold_out="people:0.25").to_dict()
    assert result["baselines"] == pytest.approx(expected["baselines"])


def test_a_model_that_loses_to_a_baseline_says_so_first():
    model = train(log=simulate_trials().assign(choice=[1] * 399 + [2]), **TINY | {"updates": 1})
    assert model.warnings[0].code == "worse_than_baseline"


def test_an_action_that_nobody_takes_in_a_common_state_is_closed():
    log = simulate_trials(50).assign(state="home", choice="rest")
    log.loc[:9, ["state", "choice"]] = "park", "walk"
    model = train(log=log, **TINY)
    assert model.new_user().predict("home")["walk"] == 0
    assert model.new_user().predict("park")["rest"] > 0
    (warning,) = predict(model, log[:3].assign(state="home")).warnings
    assert (warning.code, warning.values) == ("closed_action_taken", {"row_count": 3})


def test_a_column_closes_an_action_row_by_row():
    log = simulate_trials(10)
    log["available_2"] = np.where((log["choice"] == 2) | (log["trial"] < 5), "yes", "no")
    chances = predict(train(log=log, **TINY), log).chances
    assert ((chances["2"] == 0) == (log["available_2"] == "no")).all()
    with pytest.raises(tm.InputError, match="closes the action"):
        train(log=log.assign(available_2="no"), **TINY)
