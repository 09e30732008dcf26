"""FLPADPM's equations in stock layers: the peers' model, and the one that tests hold ours to."""

import torch
from torch import Tensor, nn

from models.catalogue import ACTIONS, WINDOW_DAYS
from models.dropout_model import Inputs
from models.flpadpm import Sizes
from models.summaries import SUMMARIES, SummaryPath, summarise


class StockModel(nn.Module):
    def __init__(self, slots: int, sizes: Sizes, lstm: type[nn.Module]) -> None:
        super().__init__()
        width, activity, self._patterns = sizes.pattern_width, sizes.activity_width, sizes.patterns
        self.cnn = nn.Conv1d(1, sizes.channels, 3, padding=1)
        features = sizes.channels * len(ACTIONS)
        self.lstm = lstm(features, sizes.hidden, bidirectional=True, batch_first=True)
        self.keys = nn.Embedding(slots, sizes.patterns * activity)
        self.values = nn.Embedding(slots, width * sizes.patterns)
        self.embeddings = nn.Embedding(slots, width)
        self.mlp = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, width))
        self.hidden = nn.Linear(width + activity, 2 * sizes.hidden)
        self.output = nn.Linear(2 * sizes.hidden, 1)
        self.summary = nn.Linear(SUMMARIES, 1, bias=False)
        for table, spread in (
            (self.keys, activity**-0.5),
            (self.values, 0.5),
            (self.embeddings, 0.1),
        ):
            nn.init.normal_(table.weight, std=spread)
        # It starts as the recency rule, as ours does.
        self.summary.weight.data.copy_(*SummaryPath().parameters())
        for name, parameter in self.named_parameters():
            if name.startswith(("output.", "lstm.bias_hh")):
                nn.init.zeros_(parameter)
            parameter.requires_grad = "bias_hh" not in name  # One bias is enough for a gate.

    def forward(self, inputs: Inputs) -> Tensor:
        size, slots = len(inputs.slots), inputs.slots[:, None]
        # Days side by side with a zero between them, so that the batch stays the first axis.
        row = nn.functional.pad(inputs.windows, (0, 1)).view(size, 1, -1)
        s = self.cnn(row).relu().view(size, -1, WINDOW_DAYS, len(ACTIONS) + 1)[..., :-1]
        o = self.lstm(s.transpose(1, 2).flatten(2))[0].flatten(1)
        w = (self.keys(slots).view(size, self._patterns, -1) @ o[..., None]).softmax(1)
        v = (self.values(slots).view(size, -1, self._patterns) @ w)[..., 0]
        p = self.mlp(torch.cat([v, self.embeddings(slots)[:, 0]], 1))
        e = self.hidden(torch.cat([p, o], 1)).relu()
        return (self.output(e) + self.summary(summarise(inputs)))[:, 0]

    def shared(self) -> list[nn.Parameter]:
        """θ_D"""
        return [*self.hidden.parameters(), *self.output.parameters(), self.summary.weight]
