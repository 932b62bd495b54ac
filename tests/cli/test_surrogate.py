import subprocess
import sys

import pytest

import traitmap as tm
from traitmap.simulators import BUILT_IN, Gridworld, sample
from traitmap.surrogates.surrogate import list_shipped_models

TINY = ["--users", 40, "--updates", 5, "--width", 16, "--layers", 1]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_built_in_simulator_has_a_small_shipped_model():
    assert set(list_shipped_models()) == set(BUILT_IN)
    assert sum(file.stat().st_size for file in list_shipped_models().values()) < 5_000_000


@pytest.mark.parametrize("name", BUILT_IN)
def test_shipped_models_beat_both_baselines(cli, name):
    result = cli("surrogate", "evaluate", name, "--users", 60, "--episodes", 3, "--json")
    assert {"true_action_probability", "top1", "log_loss"} <= set(result["scores"]["default"]["0"])
    overall = result["overall"]
    assert overall["default"]["log_loss"] < 0.75 * overall["lookup"]["log_loss"]
    assert overall["default"]["log_loss"] < overall["population"]["log_loss"] < 2


def test_predict_finds_a_gridworld_users_reward(cli):
    histories = sample(Gridworld(), 20, seed=3)
    histories.log.loc[99, "action"] = None
    histories.log.to_csv("log.csv", index=False)
    result = cli("surrogate", "predict", "gridworld", "log.csv", "--json")
    assert list(result["next"]) == ["0"]
    assert sum(result["next"]["0"].values()) == pytest.approx(1)
    errors = [
        abs(result["people"][str(person)]["reward_x"]["mean"] - truth)
        for person, truth in histories.parameters["reward_x"].items()
    ]
    assert sum(error < 0.5 for error in errors) >= 16


def test_a_world_goes_from_training_to_a_population(cli, ankle_file, tmp_path):
    users = [ankle_file, "--population", "discount=0.5:0.9", "--set", "rationality=2"]
    trained = cli("surrogate", "train", *users, *TINY, "--out", "run", "--json")
    assert trained["parameters"] == ["discount"]
    assert not list(tmp_path.glob("run/*.unfinished"))
    same = cli("surrogate", "evaluate", *users, "--model", "run", "--users", 10, "--oracle")
    other = cli("surrogate", "evaluate", ankle_file, "--model", "run", "--users", 10)
    assert "learned from other users" in other
    assert "learned from other users" not in same
    log = tm.simulate(ankle_file, people=1).log
    (posterior,) = tm.surrogates.predict("run", log).posteriors.values()
    discounts = tm.planning.as_population(posterior).draws["discount"]
    assert 0.5 <= discounts.min() < discounts.max() <= 0.9


def test_training_does_not_replace_an_unnamed_model(cli, ankle_file):
    cli("surrogate", "train", ankle_file, *TINY)
    assert "exists" in cli("surrogate", "train", ankle_file, *TINY, status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train"], "nothing to train on"),
        (["train", "--log", "none.csv"], "none.csv"),
        (["train", "menu", "--log", "none.csv"], "none.csv"),
        (["evaluate", "wall"], "No model is shipped"),
        (["evaluate", "menu", "--model", "gridworld", "--users", 2], "needs x, y"),
        (["evaluate", "gridworld", "--users", 0], "at least one"),
        (["evaluate", "gridworld", "--seed", -1], "seed"),
        (["predict", "gridwrld", "log.csv"], "no model"),
    ],
)
def test_invalid_options_exit_with_a_remedy(cli, arguments, message):
    assert message in cli("surrogate", *arguments, status=2)


def test_without_torch_simulators_work_and_commands_say_what_to_install():
    code = (
        "import sys; sys.modules['torch'] = None\n"
        "import traitmap as tm; from traitmap.cli.app import main\n"
        "print(len(tm.simulators.sample(tm.simulators.Gridworld(), 1).log))\n"
        "sys.exit(main(['surrogate', 'evaluate', 'gridworld']))"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (2, "100\n")
    assert ".[neural]" in process.stderr
