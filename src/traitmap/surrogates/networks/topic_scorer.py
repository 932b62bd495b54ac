"""The assistant's network: the posterior over the topic sought in the two-level menu.

One causal transformer scores each candidate topic, on inputs in which every topic is replaced by
its offset from the candidate. It knows that topics lie on a ring. It learns from examples what an
offset means, and how users act. Scores add up over steps, as log likelihoods do.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from traitmap.simulators.menus.foraging import ITEM_COUNT
from traitmap.simulators.menus.step_table import StepTable
from traitmap.surrogates.encoding.batches import Batch
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.networks.base import Network
from traitmap.surrogates.networks.layers import apply_layer_norm
from traitmap.surrogates.networks.transformer import (
    TransformerBlock,
    build_slopes,
    create_transformer_optimizers,
)

_POSITION_COUNT = 3  # The gaze, the move and the highlight.
_ENTRY_INPUT_SIZE = ITEM_COUNT + _POSITION_COUNT + 7
_STEP_INPUT_SIZE = (_POSITION_COUNT + 1) * (ITEM_COUNT + 1) + ITEM_COUNT


class TopicScorer(Network):
    """Reads the states of `TopicLabeledMenu`, and never its actions, which are the answer."""

    learning_rate = 3e-3
    slopes: Tensor

    def __init__(
        self, vocabulary: Vocabulary, window: int, *, width: int = 64, layers: int = 3
    ) -> None:
        super().__init__(vocabulary, window)
        self.entry_encoder = nn.Linear(_ENTRY_INPUT_SIZE, width)
        self.readout = nn.Linear(width, width)
        self.embedding = nn.Linear(_STEP_INPUT_SIZE, width)
        self.blocks = nn.ModuleList(TransformerBlock(width) for _ in range(layers))
        self.policy_head = nn.Linear(width, 1, bias=False)
        nn.init.zeros_(self.policy_head.weight)
        self.register_buffer("slopes", build_slopes(width), persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        return self.score_topics(batch.states)

    def score_topics(self, states: Tensor) -> Tensor:
        """Return each topic's log probability after each step: (users, time, topics)."""
        steps = StepTable.from_array(states.long())
        indices = torch.arange(ITEM_COUNT, device=states.device)
        positions = functional.one_hot(torch.stack(steps[:_POSITION_COUNT], -1), ITEM_COUNT + 1)
        submenu_step_count = steps.submenu_step_count.clamp(max=ITEM_COUNT)
        entry_inputs = torch.stack(
            [
                *positions[..., :ITEM_COUNT].unbind(-2),
                steps.observed,
                steps.opened,
                steps.promotions > 0,
                steps.promotions > 1,
                (indices - steps.gaze[..., None]).abs() / 4,
                (submenu_step_count > 0)[..., None].expand_as(steps.opened),
                positions[..., 1, :ITEM_COUNT] * submenu_step_count[..., None] / 4,
            ],
            dim=-1,
        )
        # (users, candidates, 1, entries, offsets). Topics are constant within a search.
        topics = steps.topics[:, None, :1].unflatten(-1, (ITEM_COUNT, 2)) - 1
        offsets = (topics - indices[:, None, None, None]) % ITEM_COUNT
        offset_counts = functional.one_hot(offsets, ITEM_COUNT).sum(dim=-2).float()
        weight, bias = self.entry_encoder.weight, self.entry_encoder.bias
        entries = functional.linear(offset_counts, weight[:, :ITEM_COUNT], bias)
        entries = entries + functional.linear(entry_inputs, weight[:, ITEM_COUNT:])[:, None]
        count_codes = functional.one_hot(submenu_step_count, ITEM_COUNT + 1)
        step_inputs = torch.cat([positions.flatten(-2), count_codes, steps.observed], dim=-1)
        hidden = self.readout(entries.relu().sum(dim=-2))
        hidden = (hidden + self.embedding(step_inputs.float())[:, None]).flatten(0, 1)
        for block in self.blocks:
            hidden = block(hidden, self.slopes, self.window)
        scores = self.policy_head(apply_layer_norm(hidden)).view(len(states), ITEM_COUNT, -1)
        return scores.cumsum(dim=-1).mT.log_softmax(-1)

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        return create_transformer_optimizers(self, self.blocks)
