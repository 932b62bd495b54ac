"""The neural processes of Hämäläinen et al. (2023): NP, CNP, ACNP and ANP.

A user's earlier (state, action) pairs are an unordered context C. A deterministic path, by
attention from the query state or by pooling, and an optional latent path q(z | C) feed one decoder.
Every step of a history is a target, with the steps before it as its context. With a latent path the
loss at a target (s, a) is the negative evidence lower bound

    KL(q(z | C, s, a) || q(z | C)) - E log p(a | s, C, z),   z ~ q(z | C, s, a).
"""

from __future__ import annotations

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence
from torch.nn import functional

from traitmap.surrogates.encoding.batches import Batch
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.networks.base import InferenceCache, Network
from traitmap.surrogates.networks.layers import (
    apply_causal_attention,
    build_mlp,
    compute_masked_mean,
    gather_log_likelihood,
    join_heads,
    shift_by_one_step,
    split_heads,
)

HEAD_COUNT = 8
LATENT_DRAW_COUNT = 5


class Pooling(nn.Module):
    """The mean of the pairs' encodings, passed through a second network."""

    def __init__(self, pair_size: int, width: int, output_size: int, layers: int) -> None:
        super().__init__()
        self.pair_encoder = build_mlp(pair_size, width, width, layers, negative_slope=0.1)
        self.readout = build_mlp(width, width, output_size, layers, negative_slope=0.1)

    def forward(self, pairs: Tensor) -> Tensor:
        """Return the summaries of the first 0, 1, ..., all pairs."""
        counts = torch.arange(1, pairs.shape[1] + 1, device=pairs.device)
        means = self.pair_encoder(pairs).cumsum(dim=1) / counts[:, None]
        return self.readout(functional.pad(means, (0, 0, 1, 0)))


class Attention(nn.Module):
    """Attention from a query state to the states of the context."""

    def __init__(self, state_size: int, pair_size: int, width: int, layers: int) -> None:
        super().__init__()
        self.key_encoder = build_mlp(state_size, width, width, layers, negative_slope=0.1)
        # Larger keys make initial attention favor similar states, saving thousands of updates.
        self.key_encoder[-1].get_parameter("weight").data *= 3
        self.value_encoder = build_mlp(pair_size, width, width, layers, negative_slope=0.1)
        self.output_projection, self.query_projection = (
            nn.Linear(width, width),
            nn.Linear(width, width),
        )
        self.feed_forward = build_mlp(width, width, width, 2, negative_slope=0.1)
        self.layer_norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])

    def forward(self, states: Tensor, pairs: Tensor) -> Tensor:
        keys, values = self.key_encoder(states), self.value_encoder(pairs)
        # Step t + 1 is the query for the keys up to t. The first step has an empty context.
        attended = apply_causal_attention(
            keys.roll(-1, 1), keys, values, keys.new_zeros(HEAD_COUNT), keys.shape[1]
        )
        return self.combine_with_query(keys, shift_by_one_step(attended))

    def combine_with_query(self, query: Tensor, attended: Tensor) -> Tensor:
        hidden = self.layer_norms[0](
            self.output_projection(attended) + self.query_projection(query)
        )
        return self.layer_norms[1](hidden + self.feed_forward(hidden))


class NeuralProcess(Network):
    """One member of the family: `summary` selects the deterministic path; `latent` adds one."""

    latent_noise: Tensor

    def __init__(
        self,
        vocabulary: Vocabulary,
        window: int,
        *,
        summary: Literal["attention", "pooling"],
        latent: bool,
        width: int = 128,
        layers: int = 6,
    ) -> None:
        super().__init__(vocabulary, window)
        state_size, pair_size = self.basis.size, self.basis.size + self.action_count
        self.deterministic_path: Attention | Pooling = (
            Attention(state_size, pair_size, width, layers)
            if summary == "attention"
            else Pooling(pair_size, width, width, layers)
        )
        self.latent_path = Pooling(pair_size, width, 2 * width, layers) if latent else None
        self.decoder = build_mlp(
            state_size + width * (1 + latent), width, self.action_count, layers, negative_slope=0.1
        )
        # Predictions average over fixed draws of the latent, so they repeat exactly.
        self.register_buffer("latent_noise", torch.randn(LATENT_DRAW_COUNT, 1, 1, width))

    def forward(self, batch: Batch) -> Tensor:
        inputs, pairs = self._encode_context(batch)
        return self.decode_actions(
            inputs, self.latent_path(pairs)[:, :-1] if self.latent_path else None
        )

    def compute_loss(self, batch: Batch) -> Tensor:
        if self.latent_path is None:
            return super().compute_loss(batch)
        inputs, pairs = self._encode_context(batch)
        latents = self.latent_path(pairs)
        prior, posterior = _build_gaussian(latents[:, :-1]), _build_gaussian(latents[:, 1:])
        logits = self.decoder(torch.cat([inputs, posterior.rsample()], dim=-1))
        log_likelihood = gather_log_likelihood(logits.log_softmax(-1), batch.actions)
        return compute_masked_mean(
            batch.mask, kl_divergence(posterior, prior).sum(-1) - log_likelihood
        )

    def decode_actions(self, inputs: Tensor, latent: Tensor | None) -> Tensor:
        if latent is None:
            return self.decoder(inputs).log_softmax(-1)
        prior = _build_gaussian(latent)
        draws = prior.loc + prior.scale * self.latent_noise
        logits = self.decoder(
            torch.cat([inputs.expand(LATENT_DRAW_COUNT, -1, -1, -1), draws], dim=-1)
        )
        return logits.log_softmax(-1).logsumexp(0) - math.log(LATENT_DRAW_COUNT)

    def create_cache(self) -> InferenceCache:
        return _ContextCache(self)

    def _encode_context(self, batch: Batch) -> tuple[Tensor, Tensor]:
        states = self.basis(batch.states)
        pairs = torch.cat([states, self.encode_actions(batch.actions)], dim=-1)
        path = self.deterministic_path
        summary = path(pairs)[:, :-1] if isinstance(path, Pooling) else path(states, pairs)
        return torch.cat([states, summary], dim=-1), pairs


def _build_gaussian(latent: Tensor) -> Normal:
    mean, raw_scale = latent.chunk(2, dim=-1)
    return Normal(mean, functional.softplus(raw_scale - 2) + 1e-4, validate_args=False)


class _ContextCache(InferenceCache):
    """The context's encodings, so that each pair is encoded only once."""

    def __init__(self, network: NeuralProcess) -> None:
        self._network, self._step_count = network, 0
        width = network.latent_noise.shape[-1]
        paths = network.deterministic_path, network.latent_path
        self._keys = self._values = split_heads(torch.zeros(1, 0, width), HEAD_COUNT)
        self._means = {
            path: torch.zeros(1, 1, width) for path in paths if isinstance(path, Pooling)
        }

    @torch.inference_mode()
    def predict(self, state: np.ndarray, step: int) -> np.ndarray:
        network, path = self._network, self._network.deterministic_path
        self._state = network.basis(torch.from_numpy(state)[None, None])
        if isinstance(path, Attention):
            query = path.key_encoder(self._state)
            self._key = split_heads(query, HEAD_COUNT)
            attended = functional.scaled_dot_product_attention(self._key, self._keys, self._values)
            summary = path.combine_with_query(query, join_heads(attended))
        else:
            summary = path.readout(self._means[path])
        latent_path = network.latent_path
        latent = latent_path.readout(self._means[latent_path]) if latent_path else None
        inputs = torch.cat([self._state, summary], dim=-1)
        return network.decode_actions(inputs, latent)[0, 0].exp().numpy()

    @torch.inference_mode()
    def record_action(self, action: int) -> None:
        network = self._network
        pair = torch.cat([self._state, network.encode_actions(torch.tensor([[action]]))], dim=-1)
        self._step_count += 1
        for path, mean in self._means.items():
            self._means[path] = mean.lerp(path.pair_encoder(pair), 1 / self._step_count)
        if isinstance(network.deterministic_path, Attention):
            value = split_heads(network.deterministic_path.value_encoder(pair), HEAD_COUNT)
            self._keys = torch.cat([self._keys, self._key], dim=2)
            self._values = torch.cat([self._values, value], dim=2)
