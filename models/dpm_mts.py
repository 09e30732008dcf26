"""DPM-MTS: the dropout prediction model of multi temporal sequences."""

from torch import Tensor, nn

from models.bottleneck import BETA, BottleneckModel, FullyConvolutional

GROUPS, FILTERS, KERNEL, UNITS = 3, 9, 7, 28


class PairedNetworks(nn.Module):
    """θ_S. The six networks have one input and one kernel size, so they run as one."""

    def __init__(self) -> None:
        super().__init__()
        self.networks = FullyConvolutional(GROUPS * 2 * FILTERS, KERNEL)

    def forward(self, days: Tensor) -> Tensor:
        """(T, actions, B) -> (B, groups × filters)"""
        pairs: Tensor = self.networks(days).reshape(-1, GROUPS, 2, FILTERS)  # formulas 1 to 3
        return pairs.amax(2).flatten(1)  # the selection within each pair (4), side by side (5)


def dpm_mts() -> BottleneckModel:
    return BottleneckModel(PairedNetworks(), GROUPS * FILTERS, UNITS, BETA)
