"""The summary path: a linear term on fixed summaries that mean the same at every institution.

Most summaries are written as contrasts with the level of activity, and scaled by constants. That
leaves them nearly uncorrelated and of like size with no statistic from anyone's data, so a few
hundred noisy steps can learn their weights.
"""

import torch
from torch import Tensor, nn

from models.catalogue import ACTIONS, WINDOW_DAYS
from models.dropout_model import Inputs

SUMMARIES = 19 + 2 * len(ACTIONS) + WINDOW_DAYS // 3

_HALF_LIVES = (2, 5, 12)
_RULE_WEIGHT = -0.7


def recency_rule(windows: Tensor) -> Tensor:
    """The baseline that needs no training, as a logit: the more recent active days, the lower."""
    return _RULE_WEIGHT * _recency(windows.sum(2).sign()).sum(1)


def summarise(inputs: Inputs) -> Tensor:
    """(B, SUMMARIES), each bounded because the counts in a window are."""
    counts = inputs.windows.expm1()
    daily = counts.sum(2)
    active = daily.sign()
    recency = _recency(active)
    short, medium, long = recency.split(1, 1)
    level = long - 0.9
    active_days = active.sum(1, keepdim=True).log1p()
    seen = active_days.sign()
    position = torch.arange(1, WINDOW_DAYS + 1, device=daily.device) / WINDOW_DAYS

    day, days_left = inputs.timing.split(1, 1)
    phase = torch.cat([(-day / 10).exp(), (-days_left / 7).exp(), day.clamp(max=240) / 240], 1)

    month, week = counts.sum(1), counts[:, -7:].sum(1)
    month_total, week_total = month.sum(1, keepdim=True).log1p(), week.sum(1, keepdim=True).log1p()
    three_day_totals = daily.unflatten(1, (-1, 3)).sum(2).log1p()
    summaries = [
        # A constant, and three of which the recency rule is a weighted sum.
        torch.full_like(level, 0.7),
        level,
        2 * (medium - 0.75 * long),
        2 * (short - 0.65 * medium),
        # Which days were active: how many, any at all, the last and the first.
        2 * (active_days - 1.3 * long),
        seen - 1,
        (active * position).amax(1, keepdim=True) - 0.6,
        (active * position.flip(0)).amax(1, keepdim=True) - 0.6,
        # Near the course's start, near its end, or far into it: silence means something else.
        phase,
        phase * level * level.new_tensor([1, 3.5, 1]),
        # How much was done on the active days.
        0.4 * (month_total - active_days - 2.5 * seen),
        0.3 * (week_total - 3 * medium),
        2 * (_recency(daily.log1p() / 3) - recency),
        # What was done, and when.
        0.25 * (month.log1p() - 0.45 * month_total),
        0.25 * (week.log1p() - 0.45 * week_total),
        0.15 * (three_day_totals - three_day_totals.mean(1, keepdim=True)),
    ]
    return torch.cat(summaries, 1)


def _recency(days: Tensor) -> Tensor:
    """log(1 + the days' values, weighted by recency), for each half-life. (B, days) -> (B, 3)"""
    age = torch.arange(WINDOW_DAYS - 1, -1, -1, device=days.device)[:, None]
    return (days @ 0.5 ** (age / days.new_tensor(_HALF_LIVES))).log1p()


class SummaryPath(nn.Module):
    """It starts as the recency rule, plus a constant."""

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(SUMMARIES, 1, bias=False)
        with torch.no_grad():
            self.linear.weight.zero_()
            self.linear.weight[0, 1:4] = _RULE_WEIGHT * torch.tensor(
                [1 + 1.65 * 0.75, 1.65 / 2, 0.5]
            )

    def forward(self, inputs: Inputs) -> Tensor:
        logits: Tensor = self.linear(summarise(inputs)).squeeze(1)
        return logits
