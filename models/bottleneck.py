"""What MFCN-VIB and DPM-MTS share: pooled convolutions, then a variational information bottleneck.

B is the batch and T the days. Nothing here depends on T.
"""

import torch
from torch import Tensor, nn

from models.catalogue import ACTIONS
from models.dropout_model import DropoutModel, Inputs
from models.layers import DayConv

BETA = 0.001
_HALF_LIFE = 6
# Most days are empty. A filter starts nearly silent on those, and its average is scaled up, so that
# a few active days stand out. Neither changes what the model can express.
_FIRST_BIAS, _GAIN = -3.0, 10.0


class ScaledDays(nn.Module):
    """What stands in for the papers' z-scores, which would need statistics of private data.

    Each day is scaled by a constant that halves every few days into the past. An average over days
    could not otherwise tell recent activity from old. (B, T, actions) -> (T, actions, B)
    """

    def forward(self, windows: Tensor) -> Tensor:
        age = torch.arange(windows.shape[1] - 1, -1, -1, device=windows.device)
        return (windows.permute(1, 2, 0) * 0.5 ** (age[:, None, None] / _HALF_LIFE)).contiguous()


class FullyConvolutional(nn.Module):
    """One convolution along the days, a sigmoid and global average pooling."""

    def __init__(self, filters: int, kernel: int) -> None:
        super().__init__()
        self.convolution = DayConv(len(ACTIONS), filters, kernel)
        self.convolution.bias.data += _FIRST_BIAS

    def forward(self, days: Tensor) -> Tensor:
        """(T, actions, B) -> (B, filters)"""
        pooled: Tensor = _GAIN * self.convolution(days).sigmoid().mean(0).T
        return pooled


class Bottleneck(nn.Module):
    """θ_D: the two layers that give a code's mean and log variance, and the classifier."""

    def __init__(self, features: int, units: int) -> None:
        super().__init__()
        self.mean = nn.Linear(features, units)
        self.log_variance = nn.Linear(features, units)
        self.output = nn.Linear(units, 1)

    def forward(self, features: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        """The logits, and each code's KL divergence from the standard normal. (B,), (B,)"""
        mean, log_variance = self.mean(features), self.log_variance(features)
        code = mean if noise is None else mean + (log_variance / 2).exp() * noise
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
        return self.output(code).squeeze(1), divergence


class BottleneckModel(DropoutModel):
    """It trains on a sampled code, and scores with the code's mean."""

    decision: Bottleneck
    trains_with_adam = True

    def __init__(self, encoder: nn.Module, features: int, units: int, beta: float) -> None:
        super().__init__()
        self.decision = Bottleneck(features, units)
        self.encoder = nn.Sequential(ScaledDays(), encoder)
        self.noise_width, self.beta = units, beta

    def forward(self, inputs: Inputs) -> Tensor:
        logits: Tensor = self.decision(self.encoder(inputs.windows), None)[0]
        return logits

    def losses(self, inputs: Inputs, labels: Tensor) -> Tensor:
        """MFCN-VIB's equation 16, and DPM-MTS's formula 8."""
        logits, divergence = self.decision(self.encoder(inputs.windows), inputs.noise)
        fit = nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
        losses: Tensor = fit + self.beta * divergence
        return losses
