import pytest
import torch

from traitmap.simulators import sample
from traitmap.surrogates import Surrogate, evaluate, predict, train
from traitmap.surrogates.networks.registry import ARCHITECTURES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA GPU.")
POLICY_MODELS = sorted(ARCHITECTURES.keys() - {"assistant"})


@pytest.fixture
def options(tiny_options):
    return tiny_options | {"width": 64, "device": "cuda"}


def test_a_model_from_the_gpu_predicts_the_same_on_the_cpu(coins, options, tmp_path):
    models = {name: train(coins, model=name, **options) for name in POLICY_MODELS}
    for name, model in models.items():
        model.save(tmp_path / name)
    files = {name: tmp_path / name for name in models}
    on_gpu = evaluate(coins, models, users=5, earlier=[0], device="cuda").steps
    on_cpu = evaluate(coins, files, users=5, earlier=[0], device="cpu").steps
    differences = (on_gpu["log_loss"] - on_cpu["log_loss"]).abs().groupby(on_gpu["model"]).max()
    assert differences.max() < 1e-3
    assert {Surrogate.load(file).metadata.device for file in files.values()} == {"cuda"}


@pytest.mark.parametrize("resuming_device", ["cuda", "cpu"])
@pytest.mark.parametrize("model", ARCHITECTURES)
def test_a_run_on_the_gpu_resumes(model, resuming_device, coins, options, train_with_interruption):
    simulator = "two-level-menu" if model == "assistant" else coins
    options |= {"model": model}
    expected = train(simulator, **options).metadata.validations
    resumed = train_with_interruption(simulator, options, resuming_device).metadata.validations
    # The devices have different random generators.
    tolerance = 1e-3 if resuming_device == "cuda" else 0.1
    assert resumed[-1].log_loss == pytest.approx(expected[-1].log_loss, abs=tolerance)


def test_held_out_scores_from_the_gpu_equal_predictions_on_the_cpu(coins):
    log = sample(coins, 40).log
    model = train(log=log, hold_out="last:0.25", updates=20, device="cuda")
    probabilities = predict(model, log).chances.stack()
    likelihoods = probabilities[list(zip(log.index, log["action"], strict=True))].to_numpy()
    expected = -torch.tensor(likelihoods[log.index % 12 >= 9]).log().mean().item()
    assert model.metadata.held_out.log_loss == pytest.approx(expected, abs=1e-4)


def test_training_preserves_the_random_state_of_the_gpu(coins, options):
    before = torch.cuda.get_rng_state()
    train(coins, model="anp", **options)
    assert torch.equal(before, torch.cuda.get_rng_state())
