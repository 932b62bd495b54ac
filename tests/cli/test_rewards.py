import pandas as pd
import pytest

NOISY = ("--set", "rationality=0.1")


def test_simulate_identify_irl_and_map_run_one_after_the_other(cli, tmp_path):
    log = tmp_path / "log.csv"
    cli("simulate", "wall", *NOISY, "--log", log)
    identifiability = cli("identify", "wall", "--json", "--out", tmp_path / "identify")
    fit = cli("irl", "wall", log, *NOISY, "--json", "--out", tmp_path / "irl")
    user_types = cli("map", tmp_path / "irl" / "world.nc", "--json")
    assert identifiability["nullity"] == fit["nullity"] == 9
    assert fit["fitted_at"]["discount"] == 0.9
    assert fit["starc"] < 0.1
    assert 0 < user_types["undecided"] < 1
    for command in ("identify", "irl"):
        assert "<img" in (tmp_path / command / "report.html").read_text(encoding="utf-8")


def test_irl_takes_several_worlds_and_a_hold_out(cli, tmp_path):
    logs = []
    for name in ("wall", "cliff"):
        cli("simulate", name, *NOISY, "--log", tmp_path / "log.csv")
        log = pd.read_csv(tmp_path / "log.csv")
        logs.append(log.assign(world=name, person=name + log["person"].astype(str)))
    pd.concat(logs).to_csv(tmp_path / "log.csv", index=False)
    options = "--rewards", "arrival", "--hold-out", "people:0.2", "--out", tmp_path / "irl"
    fit = cli("irl", "wall=wall,cliff=cliff", tmp_path / "log.csv", *NOISY, *options, "--json")
    assert fit["worlds"] == ["wall", "cliff"]
    assert fit["held_out_log_loss"] < fit["baselines"]["uniform"]
    assert (tmp_path / "irl" / "world_2.nc").exists()


@pytest.mark.parametrize(
    "options", [("--horizon", 11), ("--expert", "discount=0.5,confidence=0.7")]
)
def test_a_deadline_or_a_second_user_identifies_the_wall(cli, options):
    identifiability = cli("identify", "wall", *options, "--json")
    assert [identifiability[key] for key in ("weak", "strong", "nullity", "period")] == [
        True,
        True,
        0,
        None,
    ]


def test_a_bias_aware_fit_of_features_keeps_their_names_as_text(cli, tmp_path):
    log, features = tmp_path / "log.csv", tmp_path / "features.csv"
    features.write_text("state,action,<b>$5 or $10</b>\nweek2,write,1\nweek3,write,2\n")
    cli("simulate", "cinema", "--set", "rationality=1", "--log", log)
    options = "--method", "bias-aware", "--traits", "present_bias", "--rewards", features
    fit = cli("irl", "cinema", log, *options, "--json", "--out", tmp_path)
    assert [model["agent"] for model in fit["models"][1:]] == [
        "naive",
        "sophisticated",
        "committed",
    ]
    assert fit["rewards"][0]["feature"] == "<b>$5 or $10</b>"
    assert "<b>$5" not in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("r0c0,,1\nr0c0,,2", "row 3, column 'state': 'r0c0' repeats"),
        ("r9c9,,1", "Unknown state"),
        ("goal,up,1", "terminal state"),
        ("r0c0,up,1\nr0c1,up,2\nr0c2,up,much", "is not a number"),
        ("r0c0,up,a remark", "no features"),
    ],
)
def test_invalid_feature_tables_are_reported(cli, tmp_path, rows, message):
    (tmp_path / "features.csv").write_text(f"state,action,effort\n{rows}\n")
    assert message in cli("identify", "wall", "--rewards", tmp_path / "features.csv", status=2)
