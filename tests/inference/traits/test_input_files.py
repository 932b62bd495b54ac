import pandas as pd
import pytest

import traitmap as tm


def fit_money(source, **options):
    return tm.fit_money(source, models="hyperbolic", lapse=0, rationality=2, **options)


def fit_log(world, source):
    return tm.fit(world, source, traits="discount", rationality=1, lapse=0)


@pytest.fixture(scope="module")
def rows(answers):
    return answers[answers["subjID"] <= 2].drop(columns="truth")


@pytest.fixture(scope="module")
def expected(rows):
    return fit_money(rows).people["mean"].to_numpy()


@pytest.fixture(scope="module")
def log(ankle, trait_ranges):
    return tm.simulate(ankle, trait_ranges, people=2, episodes=8, rationality=1).log


@pytest.mark.parametrize("ids", [("Ab3X", "aB3x"), (str(2**53), str(2**53 + 1)), ("007", "7")])
def test_ids_are_kept_as_written(ankle, rows, log, ids, tmp_path):
    rows = rows.assign(subjID=rows["subjID"].map({1: ids[0], 2: ids[1]}), arm=rows["subjID"])
    rows.to_csv(tmp_path / "answers.csv", index=False)
    groups = fit_money(tmp_path / "answers.csv", group="arm").people["group"].droplevel("trait")
    assert groups.to_dict() == {ids[0]: "1", ids[1]: "2"}
    log = log.assign(person=log["person"].astype(str).map({"p1": ids[0], "p2": ids[1]}))
    assert set(fit_log(ankle, log).behaviors.index) == set(ids)


def test_the_id_na_is_explained(rows):
    with pytest.raises(tm.InputError, match=r"'NA'.*missing"):
        fit_money(rows.assign(subjID=rows["subjID"].map({1: "NA", 2: "NB"})))


@pytest.mark.parametrize("labels", [{0: "0", 1: "1"}, {0: "now", 1: "later"}])
@pytest.mark.parametrize("timeout", ["None", "TIMEOUT", ""])
def test_a_timeout_and_a_trailer_are_counted(rows, expected, labels, timeout, tmp_path):
    path = tmp_path / "answers.csv"
    text = rows.assign(choice=rows["choice"].map(labels)).to_csv(index=False)
    path.write_text(f"{text}2,14,100,0,50,{timeout}\n2,,100,0,50,{labels[1]}\nEND OF FILE\n")
    fit = fit_money(path)
    assert fit.people["mean"].to_numpy() == pytest.approx(expected)
    excluded = fit.to_dict()["excluded_rows"]
    assert excluded["without an answer"] == excluded["with an incomplete offer"] == 1
    assert sum(excluded.values()) == 3 and "Excluded 3 rows" in fit.summary()


def test_a_row_without_a_person_is_excluded_only_if_it_has_no_answer(rows):
    fit = fit_money(pd.concat([rows, pd.DataFrame({"screen": ["instructions"]})]))
    assert fit.excluded_rows == {"without a person or an answer": 1}
    with pytest.raises(tm.InputError, match="row 121"):
        fit_money(pd.concat([rows, rows.drop(columns="subjID")[:1]]))


def test_unused_list_columns_are_ignored(ankle, rows, log, expected):
    fit = fit_money(rows.assign(mouse_x=[[1, 2]] * len(rows)))
    assert fit.people["mean"].to_numpy() == pytest.approx(expected)
    assert fit_log(ankle, log.assign(mouse_x=[[1, 2]] * len(log))).decisions == len(log)


@pytest.mark.parametrize("pattern", ["", "*.csv"])
@pytest.mark.parametrize("dropped", [[], ["subjID"]])
def test_money_reads_one_file_per_person(rows, expected, pattern, dropped, tmp_path):
    for person, part in rows.groupby("subjID"):
        part.drop(columns=dropped).to_csv(tmp_path / f"s{person}.csv", index=False)
    fit = fit_money(tmp_path / pattern)
    assert list(fit.behaviors.index) == (["s1", "s2"] if dropped else ["1", "2"])
    assert fit.people["mean"].to_numpy() == pytest.approx(expected)


def test_fit_reads_one_file_per_person_and_counts_timeouts(ankle, log, tmp_path):
    for person, part in log.groupby("person", observed=True):
        part = part[["episode", "step", "state", "action"]]
        (tmp_path / f"{person}.csv").write_text(part.to_csv(index=False) + "99,0,injured,None\n")
    fit = fit_log(ankle, tmp_path)
    pd.testing.assert_frame_equal(fit.people, fit_log(ankle, log).people)
    assert fit.to_dict()["excluded_rows"] == {"without an action": 2}
    assert fit.summary().count("2 without an action") == 1
