"""Layers and tensor functions that the architectures have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from traitmap.surrogates.encoding.vocabulary import Feature

_QUERY_CHUNK_SIZE = 256


class FeatureBasis(nn.Module):
    """Expands each feature of a state into several network inputs.

    A label is one-hot encoded. A number x gets a smooth thermometer code, tanh((x - edge) / width)
    / 2 with an edge between each pair of knots, which is scale-free and differentiable.
    """

    feature: Tensor
    edge: Tensor
    width: Tensor
    is_label: Tensor

    def __init__(self, features: Sequence[Feature]) -> None:
        super().__init__()
        inputs: list[tuple[int, float, float, bool]] = []
        for index, feature in enumerate(features):
            inputs += [(index, float(code), 1.0, True) for code in range(len(feature.labels))]
            knots = (
                feature.knots
                if len(feature.knots) != 1
                else [feature.knots[0], feature.knots[0] + 1]
            )
            inputs += [(index, (a + b) / 2, (b - a) / 2, False) for a, b in pairwise(knots)]
        for name, column in zip(
            ("feature", "edge", "width", "is_label"), zip(*inputs, strict=True), strict=True
        ):
            self.register_buffer(name, torch.tensor(column), persistent=False)
        self.size = len(inputs)
        self.squared_norm = sum(1 if f.labels else len(f.knots) / 4 for f in features)

    def forward(self, states: Tensor) -> Tensor:
        offset = (states[..., self.feature] - self.edge) / self.width
        return torch.where(self.is_label, offset == 0, offset.tanh() / 2)


def build_mlp(
    input_size: int,
    width: int,
    output_size: int,
    layer_count: int,
    *,
    negative_slope: float = 0.0,
    linear: Callable[[int, int], nn.Linear] = nn.Linear,
) -> nn.Sequential:
    """Return linear layers with leaky ReLUs between them."""
    modules: list[nn.Module] = []
    for size, next_size in pairwise([input_size, *[width] * (layer_count - 1), output_size]):
        layer = linear(size, next_size)
        nn.init.kaiming_uniform_(layer.weight, a=negative_slope)
        nn.init.zeros_(layer.bias)
        modules += [layer, nn.LeakyReLU(negative_slope)]
    return nn.Sequential(*modules[:-1])


def apply_causal_attention(
    queries: Tensor, keys: Tensor, values: Tensor, slopes: Tensor, window: int
) -> Tensor:
    """Causal attention over the last `window` steps, in memory that grows linearly with time.

    Inputs are (users, time, width), and there is one head for each slope. A head's score falls by
    its slope per step of distance (Press et al., 2022), which extrapolates to any length.
    """
    queries, keys, values = (split_heads(x, len(slopes)) for x in (queries, keys, values))
    time = torch.arange(queries.shape[2], device=queries.device)
    chunks = []
    for start in range(0, len(time), _QUERY_CHUNK_SIZE):
        query_range = slice(start, start + _QUERY_CHUNK_SIZE)
        key_range = slice(max(0, start - window + 1), query_range.stop)
        age = time[query_range, None] - time[key_range]
        bias = torch.where((age >= 0) & (age < window), -slopes[:, None, None] * age, -torch.inf)
        chunks.append(
            functional.scaled_dot_product_attention(
                queries[:, :, query_range],
                keys[:, :, key_range],
                values[:, :, key_range],
                bias[None],
            )
        )
    return join_heads(torch.cat(chunks, dim=2))


def split_heads(x: Tensor, head_count: int) -> Tensor:
    return x.unflatten(-1, (head_count, -1)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def apply_layer_norm(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:])


def shift_by_one_step(x: Tensor) -> Tensor:
    """Return each step's predecessor, with zeros before the first."""
    return functional.pad(x, (0, 0, 1, -1))


def gather_log_likelihood(log_probabilities: Tensor, actions: Tensor) -> Tensor:
    return log_probabilities.gather(-1, actions[..., None])[..., 0]


def compute_masked_mean(mask: Tensor, values: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
