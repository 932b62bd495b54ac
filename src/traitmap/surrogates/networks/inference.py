"""Apply a network to the rows of a log."""

from __future__ import annotations

from copy import deepcopy

import numpy as np
import torch

from traitmap.progress import track_progress
from traitmap.surrogates.encoding.batches import EncodedHistories
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.networks.base import Network


def predict_rows(
    network: Network,
    vocabulary: Vocabulary,
    histories: EncodedHistories,
    requested: np.ndarray,
    device: torch.device,
) -> np.ndarray:
    """Predict rows of a log, each from that user's earlier rows.

    Args:
        network: The trained network.
        vocabulary: Its vocabulary.
        histories: The log, encoded with `vocabulary`.
        requested: The mask of the rows to predict.
        device: The device on which a copy of the network runs.

    Returns:
        Probabilities of shape (requested rows, actions).

    Raises:
        InputError: A requested row is in a terminal state.
    """
    network = deepcopy(network).to(device)
    probabilities = np.empty((len(requested), network.action_count), np.float32)
    requested_users = np.flatnonzero(np.add.reduceat(requested, histories.user_offsets[:-1]))
    with torch.no_grad(), track_progress("Predicting", len(requested_users)) as advance:
        for users, rows, batch in histories.iter_batches(requested_users):
            mask = batch.mask.masked_scatter(batch.mask, torch.from_numpy(requested[rows]))
            log_probabilities = network.predict(batch.to(device), mask.to(device)).cpu()
            probabilities[rows] = log_probabilities[batch.mask].exp().numpy()
            advance(len(users))
    return vocabulary.mask_unavailable(probabilities[requested], histories.states[requested])
