"""The summary path: a linear term on fixed summaries that mean the same at every institution."""

import torch
from torch import Tensor, nn

from models.catalogue import WINDOW_DAYS
from models.dropout_model import Inputs

_AGE = torch.arange(WINDOW_DAYS - 1, -1, -1, dtype=torch.float32)
_RECENCY = torch.stack([0.5 ** (_AGE / half_life) for half_life in (2, 5, 12)], 1)


def summarise(inputs: Inputs) -> Tensor:
    active = inputs.windows.sum(2).gt(0).float()
    return nn.functional.pad((active @ _RECENCY).log1p(), (0, 1), value=1.0)


class SummaryPath(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(4, 1, bias=False)

    def forward(self, inputs: Inputs) -> Tensor:
        logits: Tensor = self.linear(summarise(inputs)).squeeze(1)
        return logits
