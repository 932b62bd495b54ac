"""The paper's trained baselines: a population average and a transformer."""

from __future__ import annotations

from torch import Tensor, nn

from traitmap.surrogates.encoding.batches import Batch
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.networks.base import Network
from traitmap.surrogates.networks.layers import apply_causal_attention, apply_layer_norm, build_mlp

HEAD_COUNT = 8


class PopulationAverage(Network):
    """One policy for all users."""

    def __init__(
        self, vocabulary: Vocabulary, window: int, *, width: int = 128, layers: int = 6
    ) -> None:
        super().__init__(vocabulary, window)
        self.policy_head = build_mlp(self.basis.size, width, self.action_count, layers + 1)

    def forward(self, batch: Batch) -> Tensor:
        return self.policy_head(self.basis(batch.states)).log_softmax(-1)


class _BatchedLinear(nn.Linear):
    """A linear layer whose weights may have a leading axis of users."""

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight.mT + self.bias[..., None, :]


class StateTransformer(Network):
    """One transformer block over the set of states visited so far. Actions are not inputs."""

    def __init__(
        self, vocabulary: Vocabulary, window: int, *, width: int = 128, layers: int = 6
    ) -> None:
        super().__init__(vocabulary, window)
        self.embedding = _BatchedLinear(self.basis.size, width)
        self.qkv_projection = _BatchedLinear(width, 3 * HEAD_COUNT * width)
        self.output_projection = _BatchedLinear(HEAD_COUNT * width, width)
        self.feed_forward = build_mlp(width, 16 * width, width, 2, linear=_BatchedLinear)
        self.policy_head = build_mlp(width, width, self.action_count, layers, linear=_BatchedLinear)

    def forward(self, batch: Batch) -> Tensor:
        hidden = self.embedding(self.basis(batch.states)).relu()
        queries, keys, values = self.qkv_projection(hidden).chunk(3, dim=-1)
        attended = apply_causal_attention(
            queries, keys, values, hidden.new_zeros(HEAD_COUNT), self.window
        )
        hidden = apply_layer_norm(hidden + self.output_projection(attended))
        hidden = apply_layer_norm(hidden + self.feed_forward(hidden))
        return self.policy_head(hidden).log_softmax(-1)
