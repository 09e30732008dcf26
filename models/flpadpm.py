"""FLPADPM, the federated learning-pattern-aware dropout prediction model.

The comments give the paper's equation numbers. B is the batch, m the days and n the actions.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from models.bilstm import BiLstm
from models.catalogue import ACTIONS, WINDOW_DAYS
from models.day_rows import ActionConv, DayRows
from models.dropout_model import DropoutModel, Inputs
from models.layers import CourseLinear
from models.summaries import SummaryPath

_SUMMARY_RATE = 30.0


@dataclass(frozen=True)
class Sizes:
    channels: int = 4  # N_c
    hidden: int = 16  # N_h
    patterns: int = 4  # N_l
    pattern_width: int = 8  # of a value, of a course embedding and of P

    @property
    def activity_width(self) -> int:
        return WINDOW_DAYS * 2 * self.hidden


class ActivityEncoder(nn.Module):
    """θ_S"""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.cnn = ActionConv(len(ACTIONS), sizes.channels)
        self.lstm = BiLstm(sizes.channels * len(ACTIONS), sizes.hidden)

    def forward(self, windows: Tensor) -> Tensor:
        days = DayRows.of(windows)
        features = self.cnn(days.values, days.bounds).relu()  # (1) S: (rows of days, N_c n)
        states: Tensor = self.lstm(days._replace(values=features))
        return states.flatten(1)  # (2) O: (B, m × 2 N_h)


class LearningPatterns(nn.Module):
    """θ_M"""

    def __init__(self, sizes: Sizes, slots: int) -> None:
        super().__init__()
        activity, width = sizes.activity_width, sizes.pattern_width
        self.keys = CourseLinear(slots, activity, sizes.patterns, spread=activity**-0.5)
        self.values = CourseLinear(slots, sizes.patterns, width, spread=0.5)
        self.embeddings = CourseLinear(slots, 1, width, spread=0.1)
        self.mlp = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, width))

    def attention(self, activity: Tensor, slots: Tensor) -> Tensor:
        scores: Tensor = self.keys(activity, slots)
        return scores.softmax(1)  # (3) W: (B, N_l)

    def forward(self, activity: Tensor, slots: Tensor) -> Tensor:
        value = self.values(self.attention(activity, slots), slots)  # (4) V_sum: (B, width)
        embedding = self.embeddings(activity.new_ones(len(slots), 1), slots)
        pattern: Tensor = self.mlp(torch.cat([value, embedding], 1))  # (4) P: (B, width)
        return pattern


class Decision(nn.Module):
    """θ_D. The two input layers are the blocks of the paper's W_e, which spares a copy of O."""

    def __init__(self, sizes: Sizes, *, summary_path: bool) -> None:
        super().__init__()
        width = 2 * sizes.hidden
        self.from_activity = nn.Linear(sizes.activity_width, width)
        self.from_pattern = nn.Linear(sizes.pattern_width, width, bias=False)
        self.output = nn.Linear(width, 1)
        self.summary = SummaryPath() if summary_path else None
        if summary_path:  # The model then starts as the recency rule.
            nn.init.zeros_(self.output.weight)
            nn.init.zeros_(self.output.bias)

    def forward(self, pattern: Tensor, activity: Tensor, inputs: Inputs) -> Tensor:
        hidden = (self.from_pattern(pattern) + self.from_activity(activity)).relu()  # (5) e
        logits: Tensor = self.output(hidden).squeeze(1)  # (5) ŷ before the sigmoid: (B,)
        return logits if self.summary is None else logits + self.summary(inputs)


class Flpadpm(DropoutModel):
    decision: Decision

    def __init__(self, slots: int, *, summary_path: bool, sizes: Sizes | None = None) -> None:
        super().__init__()
        sizes = sizes or Sizes()
        self.has_summary_path = summary_path
        self.decision = Decision(sizes, summary_path=summary_path)
        self.encoder = ActivityEncoder(sizes)
        self.patterns = LearningPatterns(sizes, slots)

    def forward(self, inputs: Inputs) -> Tensor:
        summary, output = self.decision.summary, self.decision.output
        if summary is not None and not torch.is_grad_enabled() and not output.weight.any():
            shortcut: Tensor = output.bias + summary(inputs)  # The deep path would add nothing.
            return shortcut
        activity = self.encoder(inputs.windows)
        logits: Tensor = self.decision(self.patterns(activity, inputs.slots), activity, inputs)
        return logits

    def rate_groups(self) -> list[tuple[float, list[nn.Parameter]]]:
        if self.decision.summary is None:
            return super().rate_groups()
        fast = set(self.decision.summary.parameters())
        return [(_SUMMARY_RATE, [*fast]), (1.0, [p for p in self.parameters() if p not in fast])]

    def forget_local(self) -> None:
        if self.has_summary_path:
            nn.init.zeros_(self.decision.output.weight)
