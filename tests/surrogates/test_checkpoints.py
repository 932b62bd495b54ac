from pathlib import Path

import pytest
import torch

from traitmap.checkpoints import remove_checkpoints
from traitmap.surrogates import train
from traitmap.surrogates.training.trainer import Trainer

SAVED = Path(__file__).parents[1] / "saved"
# The edit affects one user in a hundred, and none of the 20 that training probes.
SCRIPT = """
actions, episodes, RARE = ["walk", "rest"], 1, {{"action": "{action}"}}
def draw_user(rng): return {{"rank": rng.random()}}
def run_episode(user, rng): yield "home", RARE["action"] if 0.4 < user["rank"] < 0.41 else "walk"
"""


def assert_same_weights(model, expected):
    weights = model.network.state_dict(), expected.network.state_dict()
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("model", ["default", "anp"])
def test_a_resumed_run_ends_with_the_same_weights(
    coins, model, tiny_options, train_with_interruption
):
    options = tiny_options | {"model": model}
    uninterrupted = train(coins, **options)
    assert_same_weights(train_with_interruption(coins, options), uninterrupted)


def test_an_edited_simulator_is_simulated_again(tmp_path, tiny_options):
    script, options = (
        tmp_path / "users.py",
        tiny_options | {"users": 600, "updates": 2, "batch_size": 600},
    )
    models = []
    for action in ("walk", "rest"):
        script.write_text(SCRIPT.format(action=action))
        models.append(train(script, checkpoint=tmp_path / "work", **options))
    assert models[0].best_validation.log_loss != models[1].best_validation.log_loss
    assert_same_weights(models[1], train(script, **options))
    remove_checkpoints(tmp_path / "work")
    assert not (tmp_path / "work").exists()


@pytest.mark.parametrize("name", ["wall", "menu", "users.py"])
def test_an_unchanged_simulator_is_not_simulated_again(name, tmp_path, monkeypatch, tiny_options):
    monkeypatch.chdir(tmp_path)
    Path("users.py").write_text(SCRIPT.format(action="rest"))
    snapshots = []
    for _ in range(2):
        train(name, checkpoint="work", **tiny_options)
        snapshots.append({path: path.stat().st_mtime_ns for path in Path("work").glob("*/*")})
    assert {"0.json", "training.json"} <= {path.name for path in snapshots[0]}
    assert snapshots[0] == snapshots[1]


def test_a_training_checkpoint_of_version_1_resumes(coins, tmp_path, monkeypatch, tiny_options):
    (sample,) = (SAVED / "training-checkpoint-v1").iterdir()
    (tmp_path / sample.name).write_bytes(sample.read_bytes())
    updates, update = [], Trainer._run_update
    monkeypatch.setattr(Trainer, "_run_update", lambda *args: updates.append(update(*args)))
    train(coins, checkpoint=tmp_path, **tiny_options)
    assert len(updates) == 12 - 5
