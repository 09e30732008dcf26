"""Linear layers laid out for fast training: across actions, along days, and for each course."""

import torch
from torch import Tensor, nn


class ActionConv(nn.Module):
    """A one-dimensional convolution along each day's actions, with a kernel of 3 and zero padding.

    It runs as one matrix product, many times faster than `nn.Conv1d` on rows this short.
    """

    taps: Tensor

    def __init__(self, actions: int, channels: int) -> None:
        super().__init__()
        # A channel's row is its kernel and then its bias.
        self.weight = nn.Parameter(torch.empty(channels, 4).uniform_(-(3**-0.5), 3**-0.5))
        taps = torch.zeros(4, actions, actions + 1)
        for tap in range(3):
            taps[tap, :, :actions].diagonal(tap - 1).fill_(1)
        taps[3, :, actions] = 1
        self.register_buffer("taps", taps, persistent=False)

    def forward(self, days: Tensor) -> Tensor:
        """(T, actions + 1, B), each day ending in a 1 -> (T, channels × actions, B)"""
        matrix = (self.weight @ self.taps.flatten(1)).view(-1, days.shape[1])
        return torch.bmm(matrix.expand(len(days), -1, -1), days)


class DayConv(nn.Module):
    """A one-dimensional convolution along the days, as one product with each day's patch."""

    def __init__(self, inputs: int, filters: int, kernel: int) -> None:
        super().__init__()
        bound = (inputs * kernel) ** -0.5
        self.weight = nn.Parameter(torch.empty(filters, kernel * inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(filters, 1).uniform_(-bound, bound))

    def patches(self, days: Tensor) -> Tensor:
        """(T, inputs, B) -> (T, kernel × inputs, B): each day with those before it, or zeros"""
        inputs, size = days.shape[1], self.weight.shape[1]
        padded = nn.functional.pad(days.flatten(0, 1), (0, 0, size - inputs, 0))
        return padded.unfold(0, size, inputs).mT

    def forward(self, days: Tensor) -> Tensor:
        """(T, inputs, B) -> (T, filters, B)"""
        return torch.baddbmm(self.bias, self.weight.expand(len(days), -1, -1), self.patches(days))


class CourseLinear(nn.Module):
    """A matrix for each course slot. All slots start alike, so that one can stand for another."""

    def __init__(self, slots: int, inputs: int, outputs: int, *, spread: float) -> None:
        super().__init__()
        self.weight = nn.Parameter((spread * torch.randn(outputs, inputs)).repeat(slots, 1, 1))

    def forward(self, vectors: Tensor, slots: Tensor) -> Tensor:
        """(B, inputs), (B,) -> (B, outputs)"""
        # One product for each example, so that its rounding does not depend on the others' courses.
        return (vectors.contiguous()[:, None] @ self.weight.index_select(0, slots).mT)[:, 0]
