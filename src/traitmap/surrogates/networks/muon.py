"""Muon (Jordan et al., 2024): momentum whose update to each matrix is made orthogonal.

PyTorch's own Muon works in bfloat16, one matrix at a time, and both are slow on most CPUs.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
WEIGHT_DECAY = 0.02


class Muon(torch.optim.Optimizer):
    """An optimizer for the hidden matrices of a network."""

    def __init__(self, matrices: Iterable[Tensor], learning_rate: float) -> None:
        by_shape: dict[torch.Size, list[Tensor]] = {}
        for matrix in matrices:
            by_shape.setdefault(matrix.shape, []).append(matrix)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices, learning_rate = group["params"], group["lr"]
            gradients = torch.stack([matrix.grad for matrix in matrices])
            momentum = self.state[matrices[0]].setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 1 - MOMENTUM)
            updates = orthogonalize_matrices(gradients.lerp(momentum, MOMENTUM))
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - learning_rate * WEIGHT_DECAY).sub_(update, alpha=learning_rate)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Push all singular values toward a common size, by five Newton-Schulz iterations."""
    _, row_count, column_count = matrices.shape
    if row_count > column_count:
        return orthogonalize_matrices(matrices.mT).mT * (row_count / column_count) ** 0.5
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x
