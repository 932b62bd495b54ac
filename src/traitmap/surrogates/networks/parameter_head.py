"""An autoregressive posterior over the bins of a simulator's parameters."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from traitmap.surrogates.constants import POSTERIOR_BIN_COUNT
from traitmap.surrogates.encoding.vocabulary import Parameter
from traitmap.surrogates.networks.layers import apply_layer_norm, shift_by_one_step


class ParameterHead(nn.Module):
    """The distribution of each parameter's bin, given a history and earlier parameters' bins."""

    is_unused_bin: Tensor

    def __init__(self, parameters: list[Parameter], width: int) -> None:
        super().__init__()
        count = len(parameters)
        self.bin_embeddings = nn.Parameter(torch.zeros(count, POSTERIOR_BIN_COUNT, width))
        self.query_embeddings = nn.Parameter(torch.randn(count, width) / 2)
        self.hidden_layer = nn.Linear(width, width)
        self.weight = nn.Parameter(torch.zeros(count, width, POSTERIOR_BIN_COUNT))
        self.bias = nn.Parameter(torch.zeros(count, POSTERIOR_BIN_COUNT))
        bin_counts = torch.tensor([len(parameter.bin_edges) for parameter in parameters])
        self.register_buffer(
            "is_unused_bin",
            torch.arange(POSTERIOR_BIN_COUNT) >= bin_counts[:, None],
            persistent=False,
        )

    def forward(
        self, history_embeddings: Tensor, bins: Tensor, parameter_range: slice = slice(None)
    ) -> Tensor:
        """Return log probabilities (users, time, parameters, bins); `bins`: (users, parameters)."""
        # The cumulative sum over bins ties the embeddings of adjacent bins.
        bin_embeddings = self.bin_embeddings.cumsum(dim=1)[
            torch.arange(bins.shape[1], device=bins.device), bins
        ]
        condition = (self.query_embeddings + shift_by_one_step(bin_embeddings.cumsum(dim=1)) / 4)[
            :, None, parameter_range
        ]
        # ReLUs would die while the embeddings are untrained, and fix the output at the prior.
        hidden = apply_layer_norm(history_embeddings[:, :, None] + condition)
        hidden = hidden + functional.silu(self.hidden_layer(hidden))
        logits = (
            torch.einsum("utpw,pwb->utpb", hidden, self.weight[parameter_range])
            + self.bias[parameter_range]
        )
        return logits.masked_fill(self.is_unused_bin[parameter_range], -1e9).log_softmax(-1)

    def draw_bins(
        self, history_embedding: Tensor, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Return joint draws of every parameter's bin, as (count, parameters)."""
        bins, prefix_ids = (
            np.zeros((count, len(self.query_embeddings)), np.int64),
            np.zeros(count, np.int64),
        )
        for index in range(len(self.query_embeddings)):
            # Draws with the same prefix of bins need only one forward pass.
            _, first_indices, groups = np.unique(prefix_ids, return_index=True, return_inverse=True)
            distinct = torch.from_numpy(bins[first_indices])
            probabilities = self(history_embedding[None, None], distinct, slice(index, index + 1))[
                :, 0, 0
            ].exp()
            cumulative = probabilities.double().cumsum(-1).numpy()[groups]
            quantiles = (rng.permutation(count) + 0.5) / count  # Stratified.
            bins[:, index] = (cumulative < quantiles[:, None] * cumulative[:, -1:]).sum(axis=1)
            prefix_ids = groups * POSTERIOR_BIN_COUNT + bins[:, index]
        return bins
