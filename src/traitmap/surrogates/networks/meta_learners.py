"""MAML and Reptile: the paper's transformer, fine-tuned on each user's earlier steps.

Predictions use the paper's fine-tuning. Its training settings gave a higher log loss than these.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.func import functional_call

from traitmap.surrogates.encoding.batches import Batch
from traitmap.surrogates.networks.baselines import StateTransformer
from traitmap.surrogates.networks.layers import compute_masked_mean, gather_log_likelihood

# The fine-tuning before a prediction. Stored models depend on both values.
ADAPTATION_STEP_COUNT, ADAPTATION_LEARNING_RATE = 32, 0.01
TRAINING_STEP_COUNT = 4  # The fine-tuning within an update.
QUERY_STEP_COUNT = 3  # MAML's targets follow its context closely, as a prediction does.
# Users adapted together, each with a copy of the weights. The CPU's cache and the GPU's memory
# limit their number.
_CPU_CHUNK_SIZE, _GPU_CHUNK_SIZE = 8, 128

Weights = dict[str, Tensor]


class MetaLearner(StateTransformer):
    """Fine-tunes on a user's earlier steps before each prediction."""

    def predict(self, batch: Batch, requested: Tensor) -> Tensor:
        predictions = batch.states.new_zeros(*requested.shape, self.action_count)
        for time in requested.any(dim=0).nonzero()[:, 0].tolist():
            for users in requested[:, time].nonzero()[:, 0].split(_get_chunk_size(batch)):
                recent = batch.select_steps(users, slice(max(0, time + 1 - self.window), time + 1))
                context = recent.mask.clone()
                context[:, -1] = False
                predictions[users, time] = self._predict_adapted(recent, context)[:, -1]
        return predictions

    def compute_validation_losses(self, batch: Batch) -> Tensor:
        """Adapt one chunk of users to half of their steps, and score the other half."""
        batch = batch.select_steps(slice(_get_chunk_size(batch)), slice(self.window))
        positions = batch.mask.cumsum(dim=1)
        context = batch.mask & (2 * positions <= positions[:, -1:])
        log_probabilities = self._predict_adapted(batch, context)
        return -gather_log_likelihood(log_probabilities, batch.actions)[batch.mask & ~context]

    def _predict_adapted(self, batch: Batch, context: Tensor) -> Tensor:
        weights = self._adapt_weights(batch, context, ADAPTATION_STEP_COUNT)
        return functional_call(self, weights, (batch,))

    def _compute_log_likelihood(self, weights: Weights, batch: Batch) -> Tensor:
        return gather_log_likelihood(functional_call(self, weights, (batch,)), batch.actions)

    @torch.enable_grad()
    def _adapt_weights(self, batch: Batch, context: Tensor, step_count: int) -> Weights:
        """Return per-user weights after `step_count` gradient steps on the mask `context`."""
        weights = {
            name: initial.detach().expand(len(context), *initial.shape).clone().requires_grad_()
            for name, initial in self.named_parameters()
        }
        step_weights = context / context.sum(dim=1, keepdim=True).clamp(min=1)
        for _ in range(step_count):
            loss = -(self._compute_log_likelihood(weights, batch) * step_weights).sum()
            gradients = torch.autograd.grad(loss, list(weights.values()))
            for weight, gradient in zip(weights.values(), gradients, strict=True):
                weight.detach().sub_(gradient, alpha=ADAPTATION_LEARNING_RATE)
        return {name: weight.detach() for name, weight in weights.items()}


class Maml(MetaLearner):
    """First-order MAML: descend the loss on later steps, at weights adapted to earlier ones."""

    learning_rate = 3e-4

    def compute_loss(self, batch: Batch) -> Tensor:
        positions = batch.mask.cumsum(dim=1)
        split = torch.rand_like(batch.states[:, :1, 0]) * positions[:, -1:]
        context = batch.mask & (positions <= split)
        query = batch.mask & ~context & (positions <= split + QUERY_STEP_COUNT)
        adapted = self._adapt_weights(batch, context, TRAINING_STEP_COUNT)
        weights = {name: adapted[name] + (w - w.detach()) for name, w in self.named_parameters()}
        return compute_masked_mean(query, -self._compute_log_likelihood(weights, batch))


class Reptile(MetaLearner):
    """Reptile: move the shared weights toward each user's adapted ones."""

    learning_rate = 1.0  # A full step reaches the mean of the adapted weights.

    def compute_loss(self, batch: Batch) -> Tensor:
        adapted = self._adapt_weights(batch, batch.mask, TRAINING_STEP_COUNT)
        squared_distances = [
            (w - adapted[name].mean(dim=0)).square().sum() for name, w in self.named_parameters()
        ]
        return torch.stack(squared_distances).sum() / 2

    def create_optimizers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.SGD(self.parameters(), self.learning_rate)]


def _get_chunk_size(batch: Batch) -> int:
    return _CPU_CHUNK_SIZE if batch.mask.is_cpu else _GPU_CHUNK_SIZE
