"""Every layout of a log gives the same decisions, and every row is accounted for."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import traitmap as tm
from traitmap.trials import load_study, read_log

SIMULATED = tm.trials.simulate_trial(40, features=2, actions=3, dropout=0.1)
LONG = SIMULATED.log.round(3).drop(index=[7, 21])
FIELDS = ["action", "outcome", "x1", "x2"]
WIDE = LONG.pivot(index="person", columns="visit")


def read_frame(log=LONG, **settings):
    return read_log(load_study(SIMULATED.study, **settings), log)


def stack_decisions(log):
    rows = log.decisions
    after = np.where(rows.next_visit < 0, np.nan, rows.feature_values[:, rows.next_visit])
    return np.vstack(
        [rows.step, rows.action, rows.score, rows.feature_values[:, rows.visit], after]
    )


def join_cells(cells):
    return "|".join("" if np.isnan(cell) else f"{cell:g}" for cell in cells)


LAYOUTS = {
    "shuffled": (LONG.sample(frac=1, random_state=0), {}),
    "dates": (LONG.assign(visit=pd.Timestamp("2024-01-25") + LONG.visit * pd.Timedelta("7D")), {}),
    "every third day": (LONG.assign(visit=3 * LONG.visit), {}),
    "uneven weeks": (LONG.assign(visit=np.array([0, 0, 1, 3, 6, 12])[LONG.visit]), {}),
    "compact dates": (LONG.assign(visit=LONG.visit + 20240128 + 69 * (LONG.visit > 3)), {}),
    "labeled visits": (LONG.assign(visit=[f"Week {item + 7}" for item in LONG.visit]), {}),
    "named times": (
        LONG.assign(visit=[" edcba"[item] for item in LONG.visit]),
        {"times": [*"edcba"]},
    ),
    "wide": (WIDE.set_axis([f"{name}_{index}" for name, index in WIDE], axis=1), {"time": None}),
    "wide, prefixed": (
        WIDE.set_axis([f"T{index}.{name}" for name, index in WIDE], axis=1),
        {"time": None},
    ),
    "joined": (
        pd.DataFrame({item: WIDE[item].apply(join_cells, axis=1) for item in FIELDS}),
        {"time": None},
    ),
    "questions": (LONG.melt(["person", "visit"]), {"question": "variable", "answer": "value"}),
    "lists": (
        LONG.assign(state=[str(item) for item in LONG[["x1", "x2"]].to_numpy().tolist()]),
        {"features": ["state[0]", "state[1]"]},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_agree(layout, tmp_path):
    frame, settings = LAYOUTS[layout]
    tm.tables.write_table(frame, tmp_path / "log.csv")
    assert_allclose(
        stack_decisions(read_frame(tmp_path / "log.csv", **settings)), stack_decisions(read_frame())
    )


@pytest.mark.parametrize("seed", range(5))
def test_pairs_match_a_join_on_person_and_next_visit(seed):
    log = SIMULATED.log.sample(frac=0.8, random_state=seed)
    pairs = log.merge(log.assign(visit=log.visit - 1), on=["person", "visit"])
    actual = read_frame(log)
    assert sum(actual.account.values()) == len(log)
    assert actual.account["transition"] == len(pairs)
    assert_allclose(
        np.sort(actual.outcomes[0, actual.decisions.is_transition]), np.sort(pairs.outcome_y)
    )


def test_each_row_status_is_counted():
    log = tm.trials.simulate_trial(10, features=2, actions=3).log.assign(free=1, attentive=1)
    log.loc[10, "free"], log.loc[15, "action"], log.loc[20, "x1"] = 0, np.nan, np.nan
    log.loc[26, "outcome"], log.loc[30, "attentive"] = np.nan, 0
    assert read_frame(log.drop(index=[3, 4, 7]), available="free", valid="attentive").account == {
        "transition": 32,
        "planned end": 9,
        **dict.fromkeys(["dropout", "next visit skipped", "unavailable", "no action"], 1),
        **dict.fromkeys(["outcome missing", "not valid"], 1),
    }


def test_a_table_of_people_and_a_column_of_names(tmp_path):
    people = pd.DataFrame({"person": range(40, 0, -1), "site": ["north", "south"] * 20})
    people.assign(age=people.person + 20).to_csv(tmp_path / "people.csv", sep=";", index=False)
    log = read_frame(people=tmp_path / "people.csv", features=["age", "site"])
    person = log.decisions.person + 1
    assert log.features == ["age", "site=south"]
    assert_allclose(log.decisions.feature_values[:, log.decisions.visit], [person + 20, person % 2])


def test_rows_are_not_paired_across_episodes():
    log = LONG.assign(episode=LONG.person % 2, person=(LONG.person - 1) // 2)
    actual = read_frame(log, episode="episode")
    assert (actual.people, actual.account["transition"]) == (20, read_frame().account["transition"])


@pytest.mark.parametrize(
    ("log", "settings", "message"),
    [
        (pd.concat([LONG, LONG[2:3]]), {}, "repeats the person and time of row 3"),
        (LONG.assign(outcome=LONG.outcome + 9), {}, "row 2, column 'outcome'.*outside the range"),
        (LONG.assign(outcome=1), {}, "never varies"),
        (LONG[LONG.person < 3], {}, "too few people"),
        (LONG.assign(action=1), {}, "only one action"),
        (LONG.replace({"action": {1: "go", 2: "go."}}), {"propensity": None}, "Spell them alike"),
        (
            LONG.assign(x1=LONG.x1.where(LONG.x1 > 0.2, LONG.x1.map("({})".format))),
            {},
            "not a number",
        ),
        (
            LONG.assign(x1=LONG.x1 > 0, action=LONG.x1 > 0),
            {"propensity": None},
            "all but determine",
        ),
        (LONG.assign(action=7), {}, "row 1: Unknown action '7'"),
        (LONG, {"features": ["x11"]}, "Did you mean 'x1'"),
        (LONG, {"features": ["action"]}, "not known before the action"),
        (LONG, {"time": None}, "name the column that orders them"),
        (LONG, {"once": ["1"]}, "where it was not allowed"),
        (LONG, {"control": "nome"}, "Unknown action 'nome'"),
        (LONG, {"discount": 1}, "needs a `horizon`"),
        (LONG, {"propensity": {"1": 0.5, "2": 0.5, "3": 0.5}}, "add up to 1.5"),
        (LONG.assign(p=1), {"propensity": "p"}, "nothing was randomized"),
        (LONG.assign(p=30), {"propensity": "p"}, "row 1: 'p' must hold the probability"),
        (None, {}, "names no log"),
    ],
)
def test_invalid_input_raises_with_its_cause(log, settings, message):
    with pytest.raises(tm.InputError, match=message):
        read_frame(log, **settings)


def test_a_visit_that_everyone_missed_is_a_gap():
    actual = read_frame(SIMULATED.log.query("visit != 3"))
    assert set(actual.decisions.step[actual.decisions.is_transition]) == {0, 3}
    assert "Nobody was seen" in actual.notes[0]


def test_a_log_given_in_place_of_a_study_is_explained(tmp_path):
    LONG.to_csv(tmp_path / "log.csv")
    with pytest.raises(tm.InputError, match=r"is a table.*trial example"):
        tm.trial(tmp_path / "log.csv")
    with pytest.raises(tm.InputError, match="is a table"):
        tm.trial(LONG)
