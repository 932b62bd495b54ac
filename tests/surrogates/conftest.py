import numpy as np
import pytest

from traitmap.simulators import FunctionSimulator
from traitmap.surrogates import Surrogate, train
from traitmap.surrogates.training.trainer import Trainer


def toss_coins(user, rng):
    for _ in range(4):
        state = {"sky": rng.choice(["wet", "dry"]), "noise": rng.normal()}
        yield state, "heads" if rng.random() < user["bias"] else "tails"


@pytest.fixture(scope="session")
def coins():
    """Users whose Bayesian predictions are known: Laplace's rule, and a beta posterior."""
    return FunctionSimulator(
        lambda rng: {"bias": rng.random()},
        toss_coins,
        actions=["heads", "tails"],
        episodes=3,
        name="coins",
    )


@pytest.fixture(scope="session")
def coin_model(coins):
    return train(coins, users=4000, updates=600, batch_size=64, width=32, layers=1, device="cpu")


@pytest.fixture(scope="session")
def tiny_options():
    return {"users": 40, "updates": 12, "batch_size": 4, "width": 16, "layers": 1, "device": "cpu"}


@pytest.fixture(scope="session")
def observe_tosses():
    def create_user(model, heads, tails):
        user, rng = model.new_user(), np.random.default_rng(0)
        for step, action in enumerate(rng.permutation(["heads"] * heads + ["tails"] * tails)):
            user.observe((rng.choice(["wet", "dry"]), rng.normal()), action)
            if step % 4 == 3:
                user.new_episode()
        return user

    return create_user


@pytest.fixture(scope="session")
def clinic_model(tmp_path_factory, tiny_options):
    path = tmp_path_factory.mktemp("clinic") / "world.csv"
    path.write_text(
        "state,action,next_state,probability,reward\n"
        "new,start,active,1,0\nnew,stop,quit,1,1\nactive,finish,done,1,2\nactive,stop,quit,1,1\n"
    )
    train(path, **tiny_options).save(path.with_name("model.safetensors"))
    return Surrogate.load(path.parent)


@pytest.fixture
def train_with_interruption(tmp_path, monkeypatch):
    """Interrupt a run of 12 updates in its eighth, and resume it from the fifth."""

    def train_twice(simulator, options, resuming_device="cpu"):
        updates, run_update = [], Trainer._run_update

        def interrupt_once(trainer, rng):
            updates.append(rng)
            if len(updates) == 8:
                raise KeyboardInterrupt
            run_update(trainer, rng)

        monkeypatch.setattr(Trainer, "_run_update", interrupt_once)
        with pytest.raises(KeyboardInterrupt):
            train(simulator, checkpoint=tmp_path, **options)
        resumed = train(simulator, checkpoint=tmp_path, **options | {"device": resuming_device})
        assert len(updates) == 8 + 12 - 5
        return resumed

    return train_twice
