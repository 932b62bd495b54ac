"""The interface that every architecture implements."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from traitmap.surrogates.encoding.batches import Batch
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.networks.layers import (
    FeatureBasis,
    compute_masked_mean,
    gather_log_likelihood,
)


class InferenceCache(ABC):
    """One user's encoded history, from which the next step is predicted incrementally."""

    @abstractmethod
    def predict(self, state: np.ndarray, step: int) -> np.ndarray:
        """Return each action's probability if the next step has this `state` and index `step`."""

    @abstractmethod
    def record_action(self, action: int) -> None:
        """Append the step with `action` and the state last given to `predict`."""


class Network(nn.Module):
    """Predicts each action from its state and the same user's earlier steps, never later ones."""

    learning_rate = 5e-4

    def __init__(self, vocabulary: Vocabulary, window: int) -> None:
        super().__init__()
        self.basis = FeatureBasis(vocabulary.features)
        self.action_count = len(vocabulary.actions)
        self.window = window

    def forward(self, batch: Batch) -> Tensor:
        """Return the log probability of every action at every step: (users, time, actions)."""
        raise NotImplementedError

    def predict(self, batch: Batch, requested: Tensor) -> Tensor:
        """As `forward`, but a slow network may skip the steps outside the mask `requested`."""
        return self(batch)

    def compute_validation_losses(self, batch: Batch) -> Tensor:
        """Return the log loss of each step that counts toward the validation loss."""
        return -gather_log_likelihood(self(batch), batch.actions)[batch.mask]

    def compute_loss(self, batch: Batch) -> Tensor:
        """Return the scalar training loss."""
        return compute_masked_mean(batch.mask, -gather_log_likelihood(self(batch), batch.actions))

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        """Return optimizers that together cover each trained parameter once."""
        return [torch.optim.Adam(self.parameters(), self.learning_rate, fused=True)]

    def create_cache(self) -> InferenceCache | None:
        """Return an empty cache, or None if each prediction needs a pass over the history."""
        return None

    def encode_actions(self, actions: Tensor) -> Tensor:
        """Return the one-hot encoding of the indices `actions`."""
        return functional.one_hot(actions, self.action_count)
