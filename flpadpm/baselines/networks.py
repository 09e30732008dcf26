"""Reconstructions of the baseline networks, and MFCN-VIB's two ablations."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from flpadpm.baselines.blocks import (
    WIDTH,
    Attention,
    Convolution,
    Gate,
    LastDay,
    Picture,
    Recurrence,
    Residual,
    SqueezeAndExcitation,
    dense,
)
from models.bottleneck import ScaledDays
from models.catalogue import ACTIONS, WINDOW_DAYS
from models.dropout_model import DropoutModel, Inputs
from models.mfcn_vib import Multiscale

_ACTIONS = len(ACTIONS)


class Baseline(DropoutModel):
    """Blocks and then a linear classifier. FedAvg averages it whole, so no node may train it."""

    decision: nn.Sequential

    def __init__(self, *blocks: nn.Module, balanced: bool = False, hinge: bool = False) -> None:
        super().__init__()
        body = nn.Sequential(*blocks)
        width = body(torch.zeros(1, WINDOW_DAYS, _ACTIONS)).shape[1]
        self.decision = nn.Sequential(body, nn.Linear(width, 1))
        self._balanced, self._hinge = balanced, hinge

    def representation(self, inputs: Inputs) -> Tensor:
        vectors: Tensor = self.decision[0](inputs.windows)
        return vectors

    def forward(self, inputs: Inputs) -> Tensor:
        logits: Tensor = self.decision(inputs.windows).squeeze(1)
        return logits

    def losses(self, inputs: Inputs, labels: Tensor) -> Tensor:
        losses: Tensor
        if self._hinge:
            losses = (1 - (2 * labels - 1) * self(inputs)).relu().square()
        else:
            losses = super().losses(inputs, labels)
        if self._balanced:  # Each class then weighs half of the batch.
            losses = losses / (2 * torch.where(labels > 0, labels.mean(), 1 - labels.mean()))
        return losses


def _convolved(kind: type[nn.RNN | nn.LSTM | nn.GRU], *, both: bool = False) -> Sequence[nn.Module]:
    return _local_features(), Recurrence(kind, WIDTH, both=both)


def _local_features() -> nn.Module:
    return Convolution(_ACTIONS, kernel=4, stride=2)


NETWORKS: dict[str, Callable[[], Baseline]] = {
    "CAL": lambda: Baseline(
        *_convolved(nn.LSTM, both=True), Attention(2 * WIDTH, by_channel=False)
    ),
    "CLSA": lambda: Baseline(*_convolved(nn.LSTM), Attention(WIDTH, by_channel=True)),
    "LSTM": lambda: Baseline(Recurrence(nn.LSTM, _ACTIONS), LastDay()),
    "CLMS": lambda: Baseline(*_convolved(nn.LSTM), LastDay(), balanced=True, hinge=True),
    "1D-CNN": lambda: Baseline(_local_features(), Convolution(WIDTH), nn.Flatten()),
    "CNN": lambda: Baseline(Picture(), dense(WIDTH * WINDOW_DAYS * _ACTIONS // 4, 2 * WIDTH)),
    "DNN": lambda: Baseline(
        nn.Flatten(), dense(WINDOW_DAYS * _ACTIONS, 4 * WIDTH), dense(4 * WIDTH, 2 * WIDTH)
    ),
    "CRM": lambda: Baseline(*_convolved(nn.RNN), LastDay()),
    "CNNLS": lambda: Baseline(*_convolved(nn.LSTM), LastDay()),
    "CSEG": lambda: Baseline(
        _local_features(), SqueezeAndExcitation(), Recurrence(nn.GRU, WIDTH), LastDay()
    ),
    "EDLN": lambda: Baseline(
        _local_features(), Residual(), Residual(), nn.Flatten(), Gate(WIDTH * WINDOW_DAYS // 2)
    ),
    "CONV-LSTM": lambda: Baseline(*_convolved(nn.LSTM), LastDay(), balanced=True),
    "FCN": lambda: Baseline(ScaledDays(), Multiscale(kernels=[5])),
    "MFCN": lambda: Baseline(ScaledDays(), Multiscale()),
}
