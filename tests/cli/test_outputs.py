from pathlib import Path

import pytest

import traitmap as tm
from traitmap.cli.commands.describe import simulate
from traitmap.cli.commands.evaluate.trial import parse_study_value
from traitmap.cli.parsing import parse_value

USER_TEXT = "person,discount\nP17,0.6\nP18,0.9\n"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


# The world `missing` would be the error if the command had started its work.
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("worlds missing", "transitions.csv"),
        ("solve missing", "policy.csv"),
        ("simulate missing", "people.csv"),
        ("simulate missing --log real.csv", "real.csv"),
        ("map missing", "map.nc"),
        ("compare missing missing", "maps.png"),
        ("atlas missing", "report.html"),
        ("sweep missing", "maps.csv"),
        ("nudge missing --to goal", "levers.csv"),
        ("identify missing", "result.json"),
        ("design missing", "schedule.csv"),
        ("fit missing missing", "population.csv"),
        ("money missing", "fit.nc"),
        ("irl missing missing", "world.nc"),
        ("surrogate train missing", "model.safetensors"),
        ("surrogate evaluate missing", "scores.csv"),
        ("surrogate predict missing missing", "steps.csv"),
        ("trial missing", "policy.json"),
        ("trial power", "power.csv"),
        ("coach missing --to goal", "study.toml"),
    ],
)
def test_user_file_is_refused_before_the_work(cli, command, name):
    Path(name).write_text(USER_TEXT)
    assert f"would replace {name}" in cli(*command.split(), "--out", ".", status=2)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {name: USER_TEXT}


def test_force_replaces_user_files_but_no_input(cli):
    for name in ("people.csv", "notes.csv"):
        Path(name).write_text(USER_TEXT)
    command = ("simulate", "chain", "--out", ".", "--force", "--population")
    assert "is an input" in cli(*command, "./people.csv", status=2)
    assert Path("people.csv").read_text() == USER_TEXT
    cli(*command, "notes.csv")
    assert {path.name for path in Path().glob("[!.]*")} == {*simulate.OUTPUT_FILES, "notes.csv"}
    assert Path("notes.csv").read_text() == USER_TEXT != Path("people.csv").read_text()


def test_rerun_replaces_its_log_until_it_is_edited(cli):
    for people in (2, 3):
        cli("simulate", "chain", "--people", people, "--log", "log.csv")
    Path("log.csv").write_bytes(expected := Path("log.csv").read_bytes() + b"\n")
    assert "modified" in cli("simulate", "chain", "--log", "log.csv", status=2)
    assert Path("log.csv").read_bytes() == expected


def test_output_directory_that_is_a_file_is_refused_before_the_work(cli):
    Path("out").write_text(USER_TEXT)
    assert "not a writable directory" in cli("solve", "missing", "--out", "out/sub", status=2)


def test_training_does_not_save_over_its_log(cli):
    Path("log.csv").write_text(USER_TEXT)
    command = ("surrogate", "train", "--log", "log.csv", "--save", "log.csv", "--force")
    assert "is an input" in cli(*command, status=2)


def test_single_path_is_replaced_unless_it_is_an_input():
    tm.load_world("chain").save("world.toml")
    tm.load_world("world.toml").save("world.toml")
    expected = Path("world.toml").read_bytes()
    with pytest.raises(tm.InputError, match="is an input"):
        tm.report(tm.solve(tm.load_world("world.toml")), "world.toml")
    assert Path("world.toml").read_bytes() == expected
    Path("report.html").write_text(USER_TEXT)
    assert "<html" in tm.report(tm.load_world("world.toml"), "report.html").read_text()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("features", "mood, sleep", ["mood", "sleep"]),
        ("features", "[mood,sleep]", ["mood", "sleep"]),
        ("features", '["mood, today", "sleep"]', ["mood, today", "sleep"]),
        ("features", "[]", []),
        ("moderators", "mood", ["mood"]),
        ("covariates", "age,site", ["age", "site"]),
        ("actions", "01,02", ["01", "02"]),
        ("propensity", "{a = 0.5, b = 0.5}", {"a": 0.5, "b": 0.5}),
        ("name", "[Pilot, 2024]", "[Pilot, 2024]"),
    ],
)
def test_study_values_are_parsed_by_their_type(name, text, expected):
    assert parse_study_value(name, text) == expected


def test_only_brackets_make_a_setting_a_list(cli):
    assert parse_value("[.5, a, true]") == [0.5, "a", True]
    assert "must be a number" in cli("solve", "chain", "--set", "discount=0,5", status=2)
    expected = tm.solve("chain", discount=[0.4, 0.99]).summary()
    assert cli("solve", "chain", "--set", "discount=[0.4,0.99]").strip() == expected


def test_rerun_of_a_simulation_keeps_other_logs(cli):
    cli("simulate", "chain", "--people", 2, "--log", "first.csv")
    expected = Path("first.csv").read_bytes()
    cli("simulate", "chain", "--people", 3, "--log", "second.csv")
    assert Path("first.csv").read_bytes() == expected
