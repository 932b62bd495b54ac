"""The default model: a causal transformer over a user's steps, with a posterior over parameters.

A step's token holds its state, its index, and the previous state and action, so one pass both
consumes the last action and predicts the next. The same hidden state, with the action then taken,
gives p(θ | history) = Π p(θ_i | θ_1 .. θ_i-1, history) over bins of each parameter's prior. Both
are trained by log loss, whose minimum over simulated users is the exact Bayesian answer.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from traitmap.surrogates.encoding.batches import Batch
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.networks.base import InferenceCache, Network
from traitmap.surrogates.networks.layers import (
    FeatureBasis,
    apply_causal_attention,
    apply_layer_norm,
    compute_masked_mean,
    gather_log_likelihood,
    shift_by_one_step,
)
from traitmap.surrogates.networks.muon import Muon
from traitmap.surrogates.networks.parameter_head import ParameterHead

HEAD_WIDTH = 16
POSTERIOR_STRIDE = 6  # The posterior loss is taken on every sixth step, to save time.
MUON_LEARNING_RATE = 0.02


class TransformerBlock(nn.Module):
    """Attention and a gated feed-forward layer, each with a residual connection."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv_projection = nn.Linear(width, 3 * width)
        self.output_projection = nn.Linear(width, width, bias=False)
        self.up_projection = nn.Linear(width, 4 * width)
        self.down_projection = nn.Linear(2 * width, width, bias=False)
        nn.init.zeros_(self.output_projection.weight)
        nn.init.zeros_(self.down_projection.weight)

    def forward(self, hidden: Tensor, slopes: Tensor, window: int) -> Tensor:
        queries, keys, values = self.qkv_projection(apply_layer_norm(hidden)).chunk(3, dim=-1)
        hidden = hidden + self.output_projection(
            apply_causal_attention(queries, keys, values, slopes, window)
        )
        gate, linear = self.up_projection(apply_layer_norm(hidden)).chunk(2, dim=-1)
        return hidden + self.down_projection(gate.relu() * linear)


def build_slopes(width: int) -> Tensor:
    """Return each head's slope. One favors the latest steps, and the others are uniform."""
    return functional.pad(torch.tensor([0.25]), (0, width // HEAD_WIDTH - 1))


def create_transformer_optimizers(
    network: Network, blocks: nn.Module, unused: Iterable[Tensor] = ()
) -> list[torch.optim.Optimizer]:
    """Return Muon for the matrices of `blocks`, and Adam for the other weights but `unused`."""
    matrices = [weight for weight in blocks.parameters() if weight.dim() == 2]
    excluded = {*matrices, *unused}
    others = [weight for weight in network.parameters() if weight not in excluded]
    adam = torch.optim.Adam(others, network.learning_rate, betas=(0.9, 0.98), fused=True)
    return [Muon(matrices, MUON_LEARNING_RATE), adam]


class CausalTransformer(Network):
    """Attends to the last `window` steps in each layer, so a history may have any length."""

    learning_rate = 3e-3
    slopes: Tensor

    def __init__(
        self, vocabulary: Vocabulary, window: int, *, width: int = 64, layers: int = 3
    ) -> None:
        super().__init__(vocabulary, window)
        self.step_basis = FeatureBasis([vocabulary.step])
        self.embedding = nn.Linear(
            2 * self.basis.size + self.action_count + self.step_basis.size, width
        )
        squared_norm = 2 * self.basis.squared_norm + 1 + self.step_basis.squared_norm
        nn.init.normal_(self.embedding.weight, std=(2 / squared_norm) ** 0.5)
        self.blocks = nn.ModuleList(TransformerBlock(width) for _ in range(layers))
        self.policy_head = nn.Linear(width, self.action_count)
        self.history_projection = nn.Linear(width + self.action_count, width)
        self.parameter_head = (
            ParameterHead(vocabulary.parameters, width) if vocabulary.parameters else None
        )
        self.register_buffer("slopes", build_slopes(width), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        return self.policy_head(self._compute_hidden_states(batch)).log_softmax(-1)

    def embed_histories(self, batch: Batch) -> Tensor:
        """Return the embedding of each history up to each step's action: (users, time, width)."""
        return self._project_history(self._compute_hidden_states(batch), batch.actions)

    def compute_loss(self, batch: Batch) -> Tensor:
        hidden = self._compute_hidden_states(batch)
        log_policy = self.policy_head(hidden).log_softmax(-1)
        loss = compute_masked_mean(batch.mask, -gather_log_likelihood(log_policy, batch.actions))
        if self.parameter_head is None:
            return loss
        # The steps chosen must not depend on a history's length, which would bias the posterior.
        first_step = int(torch.randint(min(POSTERIOR_STRIDE, hidden.shape[1]), ()))
        sampled_steps = slice(first_step, None, POSTERIOR_STRIDE)
        bins = batch.parameter_bins.clamp(min=0)
        log_probabilities = self.parameter_head(
            self._project_history(hidden[:, sampled_steps], batch.actions[:, sampled_steps]), bins
        )
        log_likelihood = gather_log_likelihood(
            log_probabilities, bins[:, None].expand(log_probabilities.shape[:-1])
        )
        is_labeled = batch.mask[:, sampled_steps, None] & (batch.parameter_bins[:, None] >= 0)
        return loss + compute_masked_mean(is_labeled, -log_likelihood)

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        unused = () if self.parameter_head else self.history_projection.parameters()
        return create_transformer_optimizers(self, self.blocks, unused)

    def create_cache(self) -> InferenceCache:
        return _KeyValueCache(self)

    def _compute_hidden_states(self, batch: Batch) -> Tensor:
        states = self.basis(batch.states)
        previous = shift_by_one_step(
            torch.cat([states, self.encode_actions(batch.actions)], dim=-1)
        )
        hidden = self.embedding(
            torch.cat([states, previous, self.step_basis(batch.steps[..., None])], dim=-1)
        )
        for block in self.blocks:
            hidden = block(hidden, self.slopes, self.window)
        return apply_layer_norm(hidden)

    def _project_history(self, hidden: Tensor, actions: Tensor) -> Tensor:
        return self.history_projection(torch.cat([hidden, self.encode_actions(actions)], dim=-1))


class _KeyValueCache(InferenceCache):
    """The transformer one step at a time, with keys and values in ring buffers.

    It uses NumPy, whose calls on vectors this small cost a fraction of PyTorch's.
    """

    def __init__(self, network: CausalTransformer) -> None:
        def export_arrays(*modules: nn.Module) -> list[np.ndarray]:
            return [w.detach().numpy() for m in modules for w in (*m.parameters(), *m.buffers())]

        self._bases = export_arrays(network.basis), export_arrays(network.step_basis)
        self._outer_layers = export_arrays(network.embedding, network.policy_head)
        self._blocks = [export_arrays(block) for block in network.blocks]
        self._slopes = network.slopes.numpy()[:, None]
        self._one_hot = np.eye(network.action_count, dtype=np.float32)
        shape = (len(self._blocks), 2, len(self._slopes), network.window, HEAD_WIDTH)
        self._ring_buffers = np.zeros(shape, np.float32)
        self._slots = np.arange(network.window, dtype=np.float32)
        self._previous = np.zeros(network.basis.size + network.action_count, np.float32)
        self._step_count = 0

    def predict(self, state: np.ndarray, step: int) -> np.ndarray:
        embedding, embedding_bias, policy_head, policy_bias = self._outer_layers
        self._state = _expand_features(state, *self._bases[0])
        step_code = _expand_features(np.array([step], np.float32), *self._bases[1])
        hidden = (
            embedding @ np.concatenate([self._state, self._previous, step_code]) + embedding_bias
        )
        slot, filled_count = self._step_count % len(self._slots), self._step_count + 1
        bias = -self._slopes * ((slot - self._slots[:filled_count]) % len(self._slots))
        for ring_buffer, block in zip(self._ring_buffers, self._blocks, strict=True):
            qkv_weight, qkv_bias, output_weight, up_weight, up_bias, down_weight = block
            qkv = (qkv_weight @ _apply_layer_norm(hidden) + qkv_bias).reshape(3, -1, HEAD_WIDTH)
            ring_buffer[:, :, slot] = qkv[1:]
            keys, values = ring_buffer[:, :, :filled_count]
            scores = (keys @ qkv[0, :, :, None])[..., 0] / HEAD_WIDTH**0.5 + bias
            hidden += output_weight @ (_apply_softmax(scores)[:, None] @ values).ravel()
            gate, linear = (up_weight @ _apply_layer_norm(hidden) + up_bias).reshape(2, -1)
            hidden += down_weight @ (np.maximum(gate, 0) * linear)
        return _apply_softmax(policy_head @ _apply_layer_norm(hidden) + policy_bias)

    def record_action(self, action: int) -> None:
        self._previous = np.concatenate([self._state, self._one_hot[action]])
        self._step_count += 1


def _expand_features(
    state: np.ndarray,
    feature: np.ndarray,
    edge: np.ndarray,
    width: np.ndarray,
    is_label: np.ndarray,
) -> np.ndarray:
    offset = (state[feature] - edge) / width
    return np.where(is_label, offset == 0, np.tanh(offset) / 2)


def _apply_layer_norm(x: np.ndarray) -> np.ndarray:
    x = x - x.sum() / len(x)
    return x / (float(x @ x) / len(x) + 1e-5) ** 0.5


def _apply_softmax(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
