import json

import pandas as pd
import pytest

import traitmap as tm
from traitmap.storage import to_json


@pytest.fixture(scope="module")
def log(ankle_file, tmp_path_factory):
    people = {"discount": (0.4, 0.99), "confidence": (0.4, 0.99)}
    rows = tm.simulate(ankle_file, people, people=12, episodes=6, rationality=1).log
    rows["person"] = rows["person"].cat.rename_categories(
        {"p01": "007", "p02": "<b>x</b>", "p03": "=1+1"}
    )
    rows["arm"] = (rows["person"].cat.codes % 2).map({0: "$5 or $10", 1: "_a/b"})
    rows.to_csv(path := tmp_path_factory.mktemp("fit") / "log.csv", index=False)
    return path


def test_fit_goes_from_file_to_report_and_feeds_other_commands(cli, ankle_file, log, tmp_path):
    traits = "discount=0.3:0.99,confidence"
    result = cli(
        "fit", ankle_file, log, "--traits", traits, "--group", "arm", "--json", "--out", tmp_path
    )
    estimate = result["people"]["007"]["discount"]
    assert 0.3 < estimate["low"] < estimate["mean"] < estimate["high"] < 0.99
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;x&lt;/b&gt;" in page and "<b>x</b>" not in page
    assert "overtrains" in (tmp_path / "people.svg").read_text()
    assert "'=1+1" in (tmp_path / "estimates.csv").read_text()

    saved = "--population", tmp_path / "fit.nc"
    design = cli(
        "design",
        ankle_file,
        "--vary",
        "burden=1,3",
        *saved,
        "--person",
        "007",
        "--episodes",
        2,
        "--json",
    )
    posterior = tm.Fit.load(tmp_path / "fit.nc").posterior("007")
    expected = tm.design(ankle_file, vary={"burden": [1, 3]}, population=posterior, episodes=2)
    assert design == json.loads(to_json(expected.to_dict()))
    assert "Unknown person" in cli("design", ankle_file, *saved, "--person", "7", status=2)


def test_fit_draws_traits_that_are_identified_only_jointly(cli, tmp_path):
    people = {"discount": (0.4, 0.99), "confidence": (0.4, 0.99)}
    tm.simulate("wall", people, people=20, episodes=2).log.to_csv(tmp_path / "log.csv")
    result = tm.fit("wall", tmp_path / "log.csv")
    assert (
        "What the choices do not reveal: joint 1"
        in tm.report(result, tmp_path / "a.html").read_text()
    )


def test_money_reads_named_columns(cli, tmp_path):
    rows = [
        (person, now, 100, 30, now > limit)
        for person, limit in enumerate([25, 75])
        for now in range(10, 100, 10)
    ]
    pd.DataFrame(rows, columns=["id", "now", "then", "days", "took"]).to_csv(tmp_path / "a.csv")
    assert "say which column holds amount_sooner" in cli("money", tmp_path / "a.csv", status=2)
    names = "person=id amount_sooner=now amount_later=then delay_later=days chose_sooner=took"
    options = [f"--column={name}" for name in names.split()]
    result = cli(
        "money",
        tmp_path / "a.csv",
        *options,
        "--models",
        "hyperbolic",
        "--set",
        "lapse=0",
        "--json",
    )
    assert result["people"]["0"]["impatience"]["low"] > result["people"]["1"]["impatience"]["high"]


def test_design_ranks_variants_and_writes_a_report(cli, ankle_file, tmp_path):
    options = (
        "--vary",
        "recovery=1,20",
        "--precision",
        "discount=0.16,confidence=0.3",
        "--episodes",
        3,
    )
    design = cli("design", ankle_file, *options, "--json", "--out", tmp_path)
    assert [variant["settings"]["recovery"] for variant in design["variants"]] == [20, 1]
    assert design["episodes_needed"]["adaptive"] <= 3 and (tmp_path / "errors.png").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--traits", "discount=0.4"], "write a range"),
        (["--set", "lapse=often"], "lapse must be a number"),
        (["--set", "seed=1"], "an argument of this command"),
    ],
)
def test_invalid_options_exit_with_status_2(cli, ankle_file, log, options, message):
    assert message in cli("fit", ankle_file, log, *options, status=2)
