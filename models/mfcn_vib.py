"""MFCN-VIB: a multiscale fully convolutional network with a variational information bottleneck."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.bottleneck import BETA, BottleneckModel, FullyConvolutional

FILTERS, KERNELS, UNITS = 7, (8, 5, 3), 21


class Multiscale(nn.Module):
    """θ_S: a branch for each kernel (equations 2 to 4), side by side (5)."""

    def __init__(self, kernels: Sequence[int] = KERNELS) -> None:
        super().__init__()
        self.branches = nn.ModuleList(FullyConvolutional(FILTERS, kernel) for kernel in kernels)

    def forward(self, days: Tensor) -> Tensor:
        """(T, actions, B) -> (B, branches × filters)"""
        return torch.cat([branch(days) for branch in self.branches], 1)


def mfcn_vib(beta: float = BETA) -> BottleneckModel:
    return BottleneckModel(Multiscale(), len(KERNELS) * FILTERS, UNITS, beta)
