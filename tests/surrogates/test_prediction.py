import pandas as pd
import pytest

import traitmap as tm
from traitmap.simulators import sample
from traitmap.surrogates import predict, train

COLUMNS = ["person", "episode", "step", "state", "action"]


def test_predicting_a_log_equals_following_each_person(coins, coin_model):
    log = sample(coins, 3).log.drop(index=[22, 23])
    log.loc[21, "action"] = None
    prediction = predict(coin_model, log.sample(frac=1, random_state=0))
    user = coin_model.new_user()
    for _, row in log.loc[12:20].iterrows():
        user.observe(row, row["action"])
        if row["step"] == 3:
            user.new_episode()
    assert prediction.next.to_dict("index") == {"1": pytest.approx(user.predict(log.loc[21]))}
    assert prediction.posteriors["1"].to_dict()["bias"] == pytest.approx(
        user.posterior().to_dict()["bias"], abs=1e-3
    )


def test_rows_in_a_terminal_state_are_excluded(clinic_model):
    rows = [("a", 0, 0, "new", "stop"), ("a", 0, 1, "quit", None), ("b", 0, 0, "new", None)]
    prediction = predict(clinic_model, pd.DataFrame(rows, columns=COLUMNS))
    expected = pytest.approx(clinic_model.new_user().predict("new"), abs=1e-5)
    assert prediction.to_dict()["next"] == {"b": expected}
    assert prediction.to_dict()["excluded_rows"] == {"in a terminal state": 1}
    assert "1 in a terminal state" in prediction.summary()


@pytest.mark.parametrize(("state", "message"), [("done", "terminal"), ("new", "not available")])
def test_an_impossible_logged_action_is_rejected(clinic_model, state, message):
    with pytest.raises(tm.InputError, match=f"row 1.*{message}"):
        predict(clinic_model, pd.DataFrame([("a", 0, 0, state, "finish")], columns=COLUMNS))


def test_a_log_alone_predicts_nothing_where_nobody_acted(tiny_options):
    steps = [(0, "home", "walk"), (1, "park", "rest"), (2, "done", None)]
    log = pd.DataFrame([(person, 0, *step) for person in "abc" for step in steps], columns=COLUMNS)
    model = train(log=log, **tiny_options)
    assert model.to_dict()["excluded_rows"] == {"without an action": 3}
    assert predict(model, log).next.empty


def test_one_file_per_person_keeps_ids_and_episode_order(clinic_model, tmp_path):
    people = ["007", "7", "9007199254740993"]
    for person in people:
        text = "episode,step,state,action\npre,0,new,stop\npost,0,new,start\n"
        (tmp_path / f"{person}.csv").write_text(text)
    steps = predict(clinic_model, tmp_path).steps
    assert set(steps["person"]) == set(people)
    assert list(steps["action"]) == ["stop", "start"] * 3


def test_a_history_longer_than_the_window_gives_a_warning(coins, coin_model):
    assert not predict(coin_model, sample(coins, 2).log).warnings
    (warning,) = predict(coin_model, sample(coins, 2, episodes=4).log).warnings
    assert warning.values == {"window": 12, "person_count": 2}
