"""Logs as data-capture systems export them, and the files that a trial writes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import traitmap as tm
from traitmap.trials import load_study, read_log, write_example

SIMULATED = tm.trials.simulate_trial(30, features=2, actions=2, dropout=0.1)
CLEAN = SIMULATED.log.round(3).assign(age=lambda item: 20 + item.person)
VISITS = CLEAN.drop(columns="age")
BASELINE = CLEAN[["person", "age"]].drop_duplicates()
EVENTS = VISITS.assign(visit=VISITS.visit.map("week_{}_arm_1".format))


def read_source(source=CLEAN, **settings):
    return read_log(load_study(SIMULATED.study, **{"features": "x1,age"} | settings), source)


def stack_decisions(log):
    rows = log.decisions
    columns = [rows.step, rows.action, rows.score, rows.dropped_out, rows.history]
    return np.vstack([*columns, rows.feature_values[:, rows.visit]])


EXPORTS = {
    "baseline without a time": (pd.concat([BASELINE, VISITS]), {}),
    "baseline at time 0": (pd.concat([BASELINE.assign(visit=0), VISITS]), {}),
    "baseline among numbers": (pd.concat([BASELINE.assign(visit="Baseline"), VISITS]), {}),
    "baseline at the first visit": (CLEAN.assign(age=CLEAN.age.where(CLEAN.visit == 1)), {}),
    "REDCap events": (pd.concat([EVENTS, BASELINE.assign(visit="baseline_arm_1")]), {}),
    "baseline question": (
        pd.concat([VISITS.melt(["person", "visit"]), BASELINE.melt("person")]),
        {"question": "variable", "answer": "value"},
    ),
    "durations": (CLEAN.assign(visit=CLEAN.visit.map(lambda item: f"{8 * item}:00:00")), {}),
    "timedeltas": (CLEAN.assign(visit=pd.to_timedelta(CLEAN.visit, "D")), {}),
    "large IDs": (CLEAN.assign(person=CLEAN.person + 2**53), {}),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_decisions_of_the_clean_log(name, tmp_path):
    frame, settings = EXPORTS[name]
    frame.to_csv(tmp_path / "log.csv", index=False)
    for source in (frame, tmp_path / "log.csv"):
        log = read_source(source, **settings)
        assert_allclose(stack_decisions(log), stack_decisions(read_source()))
        assert settings or sum(log.account.values()) == len(frame)


def test_a_repeated_measurement_is_not_filled_from_baseline():
    frame = pd.concat([BASELINE.assign(x1=9), VISITS.assign(x1=VISITS.x1.where(VISITS.visit != 2))])
    decisions = read_source(frame).decisions
    assert (np.isnan(decisions.feature_values[0, decisions.visit]) == (decisions.step == 1)).all()


@pytest.mark.parametrize("pattern", ["", "*.csv"])
def test_one_file_per_person(pattern, tmp_path):
    for person, rows in CLEAN.groupby("person"):
        rows.drop(columns="person").to_csv(tmp_path / f"p{person}.csv", index=False)
    assert_allclose(
        stack_decisions(read_source(tmp_path / pattern)), stack_decisions(read_source())
    )


def test_the_table_of_people_is_joined_on_exact_ids(tmp_path):
    ids, path = {1: "aB3x", 2: "Ab3X"}, tmp_path / "people.csv"
    people, visits = (item.assign(person=item.person.replace(ids)) for item in (BASELINE, VISITS))
    people[:-1].to_csv(path, index=False)
    log = read_source(visits, people=path)
    assert {21, 22} <= set(log.decisions.feature_values[1])
    assert "lacks 1 of the log's people" in " ".join(log.notes)
    people.replace({"person": {3: "003"}}).to_csv(path, index=False)
    with pytest.raises(tm.InputError, match="has the ID '003', and the log has '3'"):
        read_source(visits, people=path)


@pytest.mark.parametrize("names", [("pre", "post"), ("winter", "spring")])
def test_named_episodes_are_in_chronological_order(names):
    numbered = CLEAN.assign(episode=(CLEAN.person - 1) % 2, person=(CLEAN.person - 1) // 2)
    named = numbered.assign(episode=np.array(names)[numbered.episode])
    actual, expected = (read_source(item, episode="episode") for item in (named, numbered))
    assert_allclose(stack_decisions(actual), stack_decisions(expected))


def test_named_visits_need_their_order():
    names = np.array(["", "intake", "early", "middle", "late", "exit"])
    with pytest.raises(tm.InputError, match="list them in order under `times`"):
        read_source(CLEAN.assign(visit=names[CLEAN.visit]))


@pytest.mark.parametrize(
    "text", ["x1,age", "x1, age", '["x1", "age"]', "['x1', 'age']", "[x1,age]"]
)
def test_a_list_may_be_given_as_text(text):
    assert load_study(SIMULATED.study, features=text).features == ["x1", "age"]


def test_the_summary_and_the_json_count_excluded_rows():
    result = tm.trial(SIMULATED.study, pd.concat([BASELINE, VISITS]), features="age")
    excluded = result.to_dict()["excluded_rows"]
    assert (excluded["baseline"], sum(excluded.values())) == (30, 60)
    assert "Excluded 60 rows: 30 baseline" in result.summary()


def test_the_example_replaces_only_its_own_files(tmp_path):
    study = write_example(tmp_path)
    assert write_example(tmp_path) == study
    study.write_text("name = 'Mine'")
    with pytest.raises(tm.InputError, match=r"study\.toml"):
        write_example(tmp_path)
    assert study.read_text() == "name = 'Mine'"
    assert "Smoking" in write_example(tmp_path, force=True).read_text()


def test_a_policy_does_not_replace_its_log(tmp_path):
    CLEAN.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(tm.InputError, match="is an input"):
        tm.trial(SIMULATED.study, tmp_path / "log.csv").policy.save(tmp_path / "log.csv")
