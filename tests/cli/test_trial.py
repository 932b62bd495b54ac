import numpy as np
import pandas as pd
import pytest

import traitmap as tm
from traitmap.trials.evaluation import stability


def test_from_a_study_file_to_a_report_and_a_recommendation(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(stability, "MAX_BOOTSTRAP_COUNT", 5)
    cli("trial", "example", tmp_path)
    (tmp_path / "study.toml").write_text("name = 'Edited'")
    assert "modified" in cli("trial", "example", tmp_path, status=2)
    cli("trial", "example", tmp_path, "--force")
    output_directory = tmp_path / "out"
    result = cli(
        "trial",
        tmp_path / "study.toml",
        "--json",
        "--out",
        output_directory,
        "--set",
        "name=<b>x</b>",
    )
    assert (result["people"], result["features"]) == (542, ["self_efficacy", "energy"])
    assert result["tailoring_helps"] and result["gain"]["vs_best_action"]["low"] > 0
    assert result["values"] == pytest.approx(tm.trial().values)
    for figure in ("model", "reward_errors", "next_states", "transitions", "occupancy", "rewards"):
        assert (output_directory / f"{figure}.png").exists()
    assert "<b>x" not in (output_directory / "report.html").read_text(encoding="utf-8")
    answers = ["self_efficacy=-3", "energy=8"]
    recommendation = cli("trial", "recommend", output_directory / "policy.json", *answers, "--json")
    assert (recommendation["state"], recommendation["action"]) == ("01", result["policy"]["01"])
    assert (
        recommendation["description"] == result["states"]["01"] == "low self_efficacy, high energy"
    )
    assert set(result["effects_differ_by_feature"]["features"]) == set(result["features"])


def test_as_published_leads_with_the_held_out_gain(cli, monkeypatch):
    monkeypatch.setattr(stability, "MAX_BOOTSTRAP_COUNT", 5)
    text = cli("trial", "--as-published", "--set", "max_features=1", "--horizon", 4)
    assert text.index("held-out") < text.index("model itself claims")
    assert "a horizon of 4" in text


def test_power(cli, tmp_path):
    result = cli(
        "trial",
        "power",
        "--effect",
        0.2,
        "--actions",
        2,
        "--visits",
        2,
        "--json",
        "--out",
        tmp_path,
    )
    assert result["people"] == pytest.approx(2 * 394, abs=2)  # Cohen's table for d = 0.2.
    assert (tmp_path / "power.png").exists()


def test_power_with_a_changing_relative_risk(cli):
    options = "--relative-risk 1.8:1.2 --base-rate 0.2 --probabilities 0.4,0.3,0.3 --visits 10"
    result = cli("trial", "power", *options.split(), "--availability", 0.8, "--json")
    expected = tm.trials.power(
        relative_risk=[1.8, 1.2],
        base_rate=0.2,
        probabilities=[0.4, 0.3, 0.3],
        visits=10,
        availability=0.8,
    )
    assert result["people"] == expected.people
    assert "1.8 to 1.2" in result["question"] and "1.5 overall" in result["question"]


def test_an_r_file_gives_the_relative_risks_of_its_csv(cli, tmp_path):
    rdata, rng = pytest.importorskip("rdata"), np.random.default_rng(0)
    person, day = np.divmod(np.arange(600), 10)
    arm = rng.choice(["none", "new", "général"], 600, p=[0.4, 0.3, 0.3])
    log = pd.DataFrame({"person": 1.0 + person, "day": 1.0 + day, "action": pd.Categorical(arm)})
    log["employment"] = pd.Categorical(np.array(["manual", "other", "office"])[person % 3])
    log["opened"] = rng.random(600) < np.where(arm == "none", 0.15, 0.45)
    rdata.write_rds(tmp_path / "log.rds", log)
    log.to_csv(tmp_path / "log.csv", index=False)
    study = tmp_path / "study.toml"
    study.write_text(
        'log = "log.rds"\ntime = "day"\ntreatment_probability = 0.6\nmoderators = ["day"]\n'
        'covariates = ["employment"]\ncontrasts = { any = ["new", "général"] }\n'
        'outcomes.opened = { reported = "same" }\n',
        encoding="utf-8",
    )
    text = cli("trial", study, "--out", tmp_path / "out")
    assert text.index("any on opened") < text.index("per unit of day") < text.index("Policy")
    assert (tmp_path / "out" / "relative_risks.png").exists()
    actual = pd.read_csv(tmp_path / "out" / "relative_risks.csv")
    expected = cli("trial", study, "--set", f"log={tmp_path / 'log.csv'}", "--json")[
        "relative_risks"
    ]
    assert list(actual.estimate) == pytest.approx([row["estimate"] for row in expected])
    assert "is a table" in cli("trial", tmp_path / "log.rds", status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.toml"], "Cannot read missing.toml"),
        (["--set", "discont=0.5"], "Did you mean 'discount'"),
        (["--seed", "-1"], "seed"),
        (["power"], "Give either"),
        (["power", "--effect", "0,2"], "--effect"),
        (["power", "--effect", "0.2:-0.2"], "averages to nothing"),
        (["power", "--relative-risk", "2"], "--base-rate"),
        (["power", "--relative-risk", "2", "--base-rate", "0.6"], "reaches 1.2"),
        (["power", "--effect", "0.2", "--probabilities", "0.4,0.3"], "add up to 0.7"),
        (["power", "--interaction", "0.001"], "more than can be simulated"),
    ],
)
def test_invalid_options_exit_with_status_2(cli, arguments, message):
    assert message in cli("trial", *arguments, status=2)
