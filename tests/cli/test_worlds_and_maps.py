import pandas as pd
import pytest

import traitmap as tm


def test_map_json(cli):
    result = cli("map", "wall", "--set", "wall_reward=-20.08043", "--json")
    assert result["class"] == [2, 0, 2, 0]
    assert sum(result["behaviors"].values()) == pytest.approx(1)
    band = {"at": pytest.approx(0.8678907, abs=1e-7), "below": "around", "above": "through"}
    assert result["switches"]["bottom"][0] == band


@pytest.mark.parametrize(
    ("options", "axes"),
    [
        (
            ["--x", "present_bias=0.3:1", "--y", "discount=0.8:1", "--horizon", 20],
            "present_bias discount",
        ),
        (["--y", "burden=0:3"], "discount burden"),
        (["--x", "burden=0:3"], "burden discount"),
        (["--x", "burden=0:3", "--set", "discount=0.8"], "burden confidence"),
        (["--x", "confidence=0.1:1"], "confidence discount"),
    ],
)
def test_axes(cli, ankle_file, options, axes):
    result = cli("map", ankle_file, *options, "--json")
    assert [result["x"]["name"], result["y"]["name"]] == axes.split()


def test_out_writes_everything_and_the_saved_map_opens(cli, ankle_file, tmp_path):
    result = cli("map", ankle_file, "--out", tmp_path, "--json")
    written = {path.name for path in tmp_path.iterdir()}
    assert {"report.html", "map.png", "map.svg", "map.pdf", "map.nc", "switches.csv"} <= written
    assert cli("map", tmp_path / "map.nc", "--json") == result
    table = tm.solve(tmp_path / "transitions.csv", burden=1, recovery=20)
    assert table.start_value == tm.solve(ankle_file).start_value


def test_solve(cli, ankle_file, tmp_path):
    result = cli("solve", ankle_file, "--set", "discount=0.5", "--json", "--out", tmp_path)
    plan = tm.solve(ankle_file, discount=0.5)
    assert (result["behavior"], result["path"]) == (plan.behavior, list(plan.path.states))
    assert result["values"]["injured"] == result["start_value"] == plan.start_value
    assert result["policy"]["injured"] == plan.path.actions[0]
    assert sum(result["endings"].values()) == pytest.approx(1)
    assert "Assumed: discount 0.9, confidence 0.8" in cli("solve", ankle_file)


def test_worlds_and_new(cli, tmp_path):
    assert set(cli("worlds", "--json")["worlds"]) == set(tm.worlds.BUILT_IN)
    cli("new", tmp_path / "mine.toml")
    assert "keeps_going" in cli("worlds", tmp_path / "mine.toml", "--out", tmp_path / "drawn")
    assert (tmp_path / "drawn" / "world.png").exists()


def test_simulate(cli, tmp_path):
    population_options = (
        "--population",
        "discount=0.4:0.99",
        "--population",
        "confidence=beta(8, 2)",
    )
    result = cli(
        "simulate", "chain", *population_options, "--people", 30, "--out", tmp_path, "--json"
    )
    assert len(pd.read_csv(tmp_path / "log.csv")) == result["decisions"]
    second_summary = cli(
        "simulate", "chain", "--population", tmp_path / "people.csv", "--log", tmp_path / "l.csv"
    )
    assert "30 people" in second_summary


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["map", "wal"], "Did you mean 'wall'"),
        (["map", "wall", "--x", "discount"], "name and a value"),
        (["map", "wall", "--x", "discount=0.1:0.9", "--set", "discount=0.5"], "twice"),
        (["solve", "wall", "--set", "discount=high"], "must be a number"),
        (["solve", "wall", "--horizon", "soon"], "horizon"),
        (["solv"], "solve"),
    ],
)
def test_invalid_options_exit_with_status_2(cli, arguments, message):
    assert message in cli(*arguments, status=2)


def test_a_setting_replaces_a_populations_draws(cli):
    population_options = "--population", "discount=0.4:0.99", "--set", "discount=0.95", "--json"
    assert cli("simulate", "big_small", *population_options)["endings"]["big"] == 1
    assert cli("nudge", "big_small", "--to", "big", *population_options)["share"] == pytest.approx(
        1
    )
