import numpy as np
import pytest
import torch

import traitmap as tm
from traitmap.simulators import sample
from traitmap.surrogates import train

STATE = {"sky": "dry", "noise": 0.3}


def test_training_preserves_the_global_random_state(coins, tiny_options):
    before = torch.get_rng_state()
    train(coins, **tiny_options)
    assert torch.equal(before, torch.get_rng_state())


def test_a_log_alone_teaches_what_its_people_do(coins):
    log = sample(coins, 100).log
    log["action"] = np.where(log["sky"] == "wet", "umbrella", "hat")
    model = train(log=log, width=16, layers=1)
    assert model.new_user().predict(STATE)["hat"] > 0.95
    with pytest.raises(tm.InputError, match="infers no parameters"):
        model.new_user().posterior()


def test_a_log_corrects_its_simulator(coins, tiny_options):
    log = sample(coins, 200).log.assign(action="tails")
    model = train(coins, log=log, **tiny_options | {"users": 400, "updates": 100, "batch_size": 32})
    assert model.new_user().predict(STATE)["tails"] > 0.65
    assert "400 simulated users of coins and 200 logged people" in model.summary()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "defualt"}, "Did you mean 'default'"),
        ({"width": 20}, "multiple of 16"),
        ({"updates": 0}, "updates: .* 1"),
        ({"users": 1}, "at least two users"),
        ({"users": 10**9}, "at most"),
        ({"device": "abacus"}, "Try cpu"),
        ({"device": "meta"}, "Try cpu"),
    ],
)
def test_invalid_options_are_rejected(coins, options, message, tiny_options):
    with pytest.raises(tm.InputError, match=message):
        train(coins, **tiny_options | options)


def test_outcome_columns_are_lagged_by_default(coins, tiny_options):
    log = tm.simulators.sample(coins, 4).log.assign(reward=1.0, next_sky="dry")
    model = train(log=log, **tiny_options)
    assert model.to_dict()["features"] == ["sky", "noise", "previous_reward", "previous_next_sky"]
    assert "Lagged columns: reward, next_sky" in model.summary()
