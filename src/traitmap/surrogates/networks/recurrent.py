"""The default model for a log alone: a gated recurrent unit (GRU) with one state for each action.

All actions use the same weights, so what a log shows about one action, such as the effect of its
reward, transfers to the others. An embedding lets actions differ where the data require it.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from traitmap.surrogates.encoding.batches import Batch
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.networks.base import Network
from traitmap.surrogates.networks.layers import FeatureBasis, build_mlp, shift_by_one_step


class RecurrentPolicy(Network):
    """Scores each action from its own recurrent state and the mean of all actions' states."""

    learning_rate = 1e-2
    weight_decay = 0.1

    def __init__(
        self, vocabulary: Vocabulary, window: int, *, width: int = 32, layers: int = 1
    ) -> None:
        super().__init__(vocabulary, window)
        self.step_basis = FeatureBasis([vocabulary.step])
        input_size = 2 * self.basis.size + self.step_basis.size + 1
        # One embedding for the action that was taken last, and one for the others.
        self.embedding = nn.Linear(input_size, 2 * width)
        self.action_embeddings = nn.Parameter(torch.zeros(self.action_count, width))
        self.recurrence = nn.GRU(width, width, layers, batch_first=True)
        self.policy_head = build_mlp(2 * width, width, 1, 2)
        self.readout = nn.Linear(input_size, self.action_count)  # The effects of the state alone.
        nn.init.zeros_(self.readout.weight)

    def forward(self, batch: Batch) -> Tensor:
        states = self.basis(batch.states)
        was_taken = shift_by_one_step(self.encode_actions(batch.actions))
        has_history = was_taken.sum(dim=-1, keepdim=True)
        step_codes = self.step_basis(batch.steps[..., None])
        inputs = torch.cat([states, shift_by_one_step(states), step_codes, has_history], dim=-1)
        taken, other = self.embedding(inputs)[:, None].chunk(2, dim=-1)
        tokens = torch.where(was_taken.mT[..., None] > 0, taken, other)
        tokens = tokens + self.action_embeddings[:, None]
        self.recurrence.flatten_parameters()  # A copy on a GPU needs contiguous weights again.
        hidden = self.recurrence(tokens.flatten(0, 1))[0].view_as(tokens)
        pooled = hidden.mean(dim=1, keepdim=True).expand_as(hidden)
        scores = self.policy_head(torch.cat([hidden, pooled], dim=-1))[..., 0].mT
        return (scores + self.readout(inputs)).log_softmax(-1)

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        options = {"lr": self.learning_rate, "weight_decay": self.weight_decay}
        return [torch.optim.AdamW(self.parameters(), fused=True, **options)]  # type: ignore[arg-type]
