"""Windows as rows of days, in which an example's empty days share one row. Most days are empty.

The number of rows depends on the data. DP-SGD needs each example's rounding to be its own, so rows
are multiplied in tiles of one shape, and are added up only within an example.

Shapes: B examples, T days, R rows.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

_TILE = 256


class DayRows(NamedTuple):
    values: Tensor  # (R, actions): example by example, the empty day first; then padding
    bounds: Tensor  # (B + 1,): where each example's rows start, and where the last one's end
    row_of: Tensor  # (B, T)

    @classmethod
    def of(cls, windows: Tensor) -> Self:
        (batch, length, actions), active = (
            windows.shape,
            windows.sum(2) != 0,
        )  # No count is negative.
        kept = nn.functional.pad(active, (1, 0), value=True)
        before = nn.functional.pad(kept.flatten().cumsum(0), (1, 0))
        rows = before[:-1].view(batch, length + 1)
        row_of = torch.where(active, rows[:, 1:], rows[:, :1])
        values = windows.new_zeros(-(-int(before[-1]) // _TILE) * _TILE, actions)
        values[row_of[active]] = windows[active]
        return cls(values, before[:: length + 1].contiguous(), row_of)


class RowLinear(nn.Module):
    """A linear layer on each row. Its matrix's last row is the bias."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)

    def matrix(self) -> Tensor:
        """(inputs + 1, outputs)"""
        return self.weight

    def forward(self, rows: Tensor, bounds: Tensor) -> Tensor:
        """(R, inputs) -> (R, outputs). DP-SGD reads the bounds from the call."""
        matrix = self.matrix()
        return torch.cat([tile @ matrix for tile in _with_ones(rows).split(_TILE)])


class ActionConv(RowLinear):
    """A one-dimensional convolution along each day's actions, with a kernel of 3 and zero padding.

    It runs as one matrix product, many times faster than `nn.Conv1d` on rows this short.
    """

    taps: Tensor

    def __init__(self, actions: int, channels: int) -> None:
        # A channel's row is its kernel and then its bias.
        super().__init__(torch.empty(channels, 4).uniform_(-(3**-0.5), 3**-0.5))
        taps = torch.zeros(4, actions, actions + 1)
        for tap in range(3):
            taps[tap, :, :actions].diagonal(tap - 1).fill_(1)
        taps[3, :, actions] = 1
        self.register_buffer("taps", taps, persistent=False)

    def matrix(self) -> Tensor:
        """(actions + 1, channels × actions)"""
        return (self.weight @ self.taps.flatten(1)).view(-1, self.taps.shape[2]).T


def matrix_gradients(rows: Tensor, bounds: Tensor, at_output: Tensor) -> Tensor:
    """The gradient of a `RowLinear`'s matrix for each example between some bounds.

    (R, inputs), (b + 1,), (R, outputs) -> (inputs + 1, b, outputs)
    """
    first, end = int(bounds[0]), int(bounds[-1])
    columns = _with_ones(rows[first:end]).T
    parts = torch.arange(len(columns), device=rows.device)[:, None]
    sums = nn.functional.embedding_bag(
        torch.arange(first, end, device=rows.device).repeat(len(columns)),
        at_output,
        (parts * (end - first) + (bounds[:-1] - first)).flatten(),
        mode="sum",
        per_sample_weights=columns.flatten(),
    )
    return sums.view(len(columns), len(bounds) - 1, -1)


def _with_ones(rows: Tensor) -> Tensor:
    return nn.functional.pad(rows, (0, 1), value=1.0)
