"""Histories as arrays, and the padded batches that networks read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from traitmap.simulators import Histories
from traitmap.surrogates.encoding.vocabulary import Vocabulary

_MAX_STEPS_PER_BATCH = 25_000


class Batch(NamedTuple):
    """Each user's steps in time order, with their episodes joined and padding at the end."""

    states: Tensor  # (users, time, features)
    actions: Tensor  # (users, time)
    steps: Tensor  # (users, time): the step's index within its episode.
    mask: Tensor  # (users, time): false on padding, and on held-out steps.
    parameter_bins: Tensor  # (users, parameters): the true parameters, or -1 where unknown.

    def to(self, device: torch.device) -> Batch:
        return Batch(*(tensor.to(device) for tensor in self))

    def select_steps(self, users: Tensor | slice, time: slice) -> Batch:
        states, actions, steps, mask = (tensor[users, time] for tensor in self[:4])
        return Batch(states, actions, steps, mask, self.parameter_bins[users])


class EncodedHistories:
    """Histories as flat arrays in the log's row order. `user_offsets` delimits each user's rows.

    Batches mask the rows outside `is_target`, which are then inputs only.
    """

    def __init__(
        self, histories: Histories, vocabulary: Vocabulary, is_target: np.ndarray | None = None
    ) -> None:
        log, self._is_target = histories.log, is_target
        self.states = vocabulary.encode_states(histories.states)
        self.actions = vocabulary.encode_actions(log["action"])
        self.steps = log["step"].to_numpy(np.int32)
        self.user_offsets = histories.find_group_offsets("person")
        self.lengths = np.diff(self.user_offsets)
        self._episode_offsets = histories.find_group_offsets("person", "episode")
        self._user_episode_offsets = np.searchsorted(self._episode_offsets, self.user_offsets)
        true_values = histories.parameters.reindex(columns=[p.name for p in vocabulary.parameters])
        self.parameter_bins = np.empty(true_values.shape, np.int64)
        for index, parameter in enumerate(vocabulary.parameters):
            self.parameter_bins[:, index] = parameter.find_bins(
                true_values[parameter.name].to_numpy(float)
            )

    def __len__(self) -> int:
        return len(self.lengths)

    def iter_batches(self, users: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, Batch]]:
        """Yield (users, log rows, batch) for whole histories, longest first."""
        users = users[np.argsort(-self.lengths[users], kind="stable")]
        while len(users):
            chunk, users = np.split(users, [max(1, _MAX_STEPS_PER_BATCH // self.lengths[users[0]])])
            rows = _concatenate_ranges(self.user_offsets[chunk], self.lengths[chunk])
            yield chunk, rows, self._build_batch(chunk, rows, self.lengths[chunk])

    def draw_windows(
        self, users: np.ndarray, is_shuffled: np.ndarray, window: int, rng: np.random.Generator
    ) -> Batch:
        """Draw up to `window` consecutive steps per user, reordering episodes if `is_shuffled`."""
        episode_counts = self._user_episode_offsets[users + 1] - self._user_episode_offsets[users]
        episodes = _concatenate_ranges(self._user_episode_offsets[users], episode_counts)
        episode_users = np.repeat(np.arange(len(users)), episode_counts)
        episodes = episodes[
            np.lexsort((rng.random(len(episode_users)) * is_shuffled[episode_users], episode_users))
        ]
        starts = self._episode_offsets[episodes]
        rows = _concatenate_ranges(starts, self._episode_offsets[episodes + 1] - starts)
        lengths = self.lengths[users]
        window_lengths = lengths.clip(max=window)
        # Half of the windows start at step 0, so that a model also learns how a history starts.
        window_starts = rng.integers(lengths - window_lengths + 1) * rng.integers(
            2, size=len(users)
        )
        return self._build_batch(
            users,
            rows[_concatenate_ranges(lengths.cumsum() - lengths + window_starts, window_lengths)],
            window_lengths,
        )

    def _build_batch(self, users: np.ndarray, rows: np.ndarray, lengths: np.ndarray) -> Batch:
        mask = np.arange(lengths.max()) < lengths[:, None]
        padded_rows = np.zeros(mask.shape, np.int64)
        padded_rows[mask] = rows
        if self._is_target is not None:
            mask &= self._is_target[padded_rows]
        # A missing action ends its history, so no prediction reads the placeholder 0.
        actions = self.actions[padded_rows].clip(min=0).astype(np.int64)
        arrays = (
            self.states[padded_rows],
            actions,
            self.steps[padded_rows],
            mask,
            self.parameter_bins[users],
        )
        return Batch(*map(torch.from_numpy, arrays))


def _concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the concatenation of range(start, start + length)."""
    return np.repeat(starts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum())
