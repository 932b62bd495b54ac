"""The reference models: the population average, a lookup table, and the simulator itself."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch

from traitmap import parallel
from traitmap.simulators import Histories, Simulator
from traitmap.simulators.histories import concatenate_histories
from traitmap.surrogates.encoding.batches import EncodedHistories
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.metadata import TrainingConfig
from traitmap.surrogates.networks.inference import predict_rows
from traitmap.surrogates.training.dataset import Dataset
from traitmap.surrogates.training.trainer import Trainer

_EPISODES_PER_TASK = 250
# A shallow network at a high learning rate converges in seconds, unlike the paper's deep one.
_POPULATION_OPTIONS = {"width": 64, "layers": 2, "updates": 400, "batch_size": 16}
_POPULATION_LEARNING_RATE = 0.01


def predict_by_population(
    training: Histories,
    histories: Histories,
    requested: np.ndarray,
    available_actions: Mapping[str, Sequence[str]],
    seed: int,
) -> np.ndarray:
    """Return the `requested` rows' probabilities under one policy, fitted to all of `training`."""
    # The vocabulary also needs the labels that occur only in `histories`.
    vocabulary = Vocabulary.from_histories(
        concatenate_histories([training, histories]), available_actions
    )
    encoded, cpu = EncodedHistories(training, vocabulary), torch.device("cpu")
    dataset = Dataset(encoded, simulated_count=len(encoded), shuffle_episodes=False, seed=seed)
    config = TrainingConfig(model="population", seed=seed, **_POPULATION_OPTIONS)
    trainer = Trainer(config, vocabulary, dataset, cpu)
    trainer.state.optimizers[0].param_groups[0]["lr"] = _POPULATION_LEARNING_RATE
    network, _ = trainer.run(None)
    return predict_rows(
        network, vocabulary, EncodedHistories(histories, vocabulary), requested, cpu
    )


def predict_by_lookup(histories: Histories) -> np.ndarray:
    """Return per-row probabilities: 1 for the user's most frequent earlier action in that state.

    In a new state it is the episode's previous action, and a tie goes to the action listed first.
    At the start of an episode in a new state, all actions are equally likely.
    """
    log = histories.log
    one_hot_actions = pd.get_dummies(log["action"], dtype=np.int32)
    group_keys = [log["person"], *(column for _, column in histories.states.items())]
    counts = (
        one_hot_actions.groupby(group_keys, observed=True).cumsum() - one_hot_actions
    ).to_numpy()
    previous = np.roll(one_hot_actions.to_numpy(float), 1, axis=0)
    previous[histories.find_group_offsets("person", "episode")[:-1]] = 1 / one_hot_actions.shape[1]
    return np.where(
        counts.any(axis=1, keepdims=True),
        np.eye(one_hot_actions.shape[1])[counts.argmax(axis=1)],
        previous,
    )


def predict_by_oracle(simulator: Simulator, histories: Histories, seed: int) -> np.ndarray:
    """Return the simulator's action probabilities per row, given each user's true parameters."""
    users = histories.parameters.to_dict("records")
    episodes = [
        (users[person], rows) for (person, _), rows in histories.log.groupby(["person", "episode"])
    ]
    tasks = [
        episodes[start : start + _EPISODES_PER_TASK]
        for start in range(0, len(episodes), _EPISODES_PER_TASK)
    ]
    return np.concatenate(
        parallel.run(partial(_run_oracle, simulator), tasks, label="Running the oracle", seed=seed)
    )


def _run_oracle(
    simulator: Simulator, episodes: list[tuple[dict, pd.DataFrame]], rng: np.random.Generator
) -> np.ndarray:
    return np.concatenate([simulator.oracle(user, rows, rng) for user, rows in episodes])
