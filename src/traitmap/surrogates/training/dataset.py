"""Split users into training and validation sets, and draw training batches."""

from __future__ import annotations

import math

import numpy as np

from traitmap.errors import InputError
from traitmap.surrogates.constants import (
    MAX_LOG_EPOCHS,
    MAX_LOGGED_FRACTION,
    MAX_RECURRENT_LOG_EPOCHS,
    MAX_VALIDATION_USERS,
    MIN_UPDATE_COUNT,
    VALIDATION_DIVISOR,
)
from traitmap.surrogates.encoding.batches import Batch, EncodedHistories
from traitmap.surrogates.metadata import TrainingConfig


class Dataset:
    """Histories whose first `simulated_count` users are simulated, and whose others are logged.

    Validation users are logged ones if there are any. With `shuffle_episodes`, each batch reorders
    a simulated user's episodes, which makes a new example of the same data.
    """

    def __init__(
        self,
        histories: EncodedHistories,
        *,
        simulated_count: int,
        shuffle_episodes: bool,
        seed: int,
    ) -> None:
        simulated = np.arange(simulated_count)
        logged = np.random.default_rng(seed).permutation(np.arange(simulated_count, len(histories)))
        candidates = logged if len(logged) else simulated
        if len(candidates) < 2:
            raise InputError("Training needs at least two users, so that one can be held out.")
        validation_count = math.ceil(len(candidates) / VALIDATION_DIVISOR)
        self.histories, self.shuffle_episodes = histories, shuffle_episodes
        self.validation_users = candidates[: min(validation_count, MAX_VALIDATION_USERS)]
        self.simulated_users = np.setdiff1d(simulated, self.validation_users)
        self.logged_users = np.setdiff1d(logged, self.validation_users)

    def limit_update_count(self, config: TrainingConfig) -> int:
        """Return `config.updates`, or fewer if they would overfit a log without a simulator."""
        if len(self.simulated_users):
            return config.updates
        epochs = MAX_RECURRENT_LOG_EPOCHS if config.model == "recurrent" else MAX_LOG_EPOCHS
        limit = epochs * len(self.logged_users) // config.batch_size
        return min(config.updates, max(MIN_UPDATE_COUNT, limit))

    def draw_batch(self, config: TrainingConfig, rng: np.random.Generator) -> Batch:
        """Draw a batch. Beside a simulator, a logged user recurs about `MAX_LOG_EPOCHS` times."""
        logged_fraction = 1.0
        if len(self.simulated_users):
            example_count = config.updates * config.batch_size
            logged_fraction = min(
                MAX_LOGGED_FRACTION, MAX_LOG_EPOCHS * len(self.logged_users) / example_count
            )
        logged_count = rng.binomial(config.batch_size, logged_fraction)
        users = np.r_[
            rng.choice(self.logged_users, logged_count),
            rng.choice(self.simulated_users, config.batch_size - logged_count),
        ]
        is_shuffled = (np.arange(len(users)) >= logged_count) & self.shuffle_episodes
        return self.histories.draw_windows(users, is_shuffled, config.window, rng)
