"""The blocks of the baseline networks. B is the batch, T the days and C the channels."""

from torch import Tensor, nn

WIDTH = 16


class Convolution(nn.Conv1d):
    """Along the days, with a ReLU. (B, T, C) -> (B, T / stride, WIDTH)"""

    def __init__(self, channels: int, *, kernel: int = 3, stride: int = 1) -> None:
        super().__init__(channels, WIDTH, kernel, stride, padding=(kernel - stride + 1) // 2)

    def forward(self, days: Tensor) -> Tensor:
        return super().forward(days.mT).relu().mT


class Picture(nn.Conv2d):
    """Across days and actions at once, with a ReLU. (B, T, C) -> (B, features)"""

    def __init__(self) -> None:
        super().__init__(1, WIDTH, kernel_size=4, stride=2, padding=1)

    def forward(self, days: Tensor) -> Tensor:
        return super().forward(days[:, None]).relu().flatten(1)


class Recurrence(nn.Module):
    """(B, T, C) -> (B, T, WIDTH), or twice as wide in `both` directions"""

    def __init__(self, kind: type[nn.RNN | nn.LSTM | nn.GRU], channels: int, *, both: bool = False):
        super().__init__()
        self.layer = kind(channels, WIDTH, batch_first=True, bidirectional=both)

    def forward(self, days: Tensor) -> Tensor:
        states: Tensor = self.layer(days)[0]
        return states


class LastDay(nn.Module):
    """(B, T, C) -> (B, C)"""

    def forward(self, days: Tensor) -> Tensor:
        return days[:, -1]


class Attention(nn.Linear):
    """A mean over the days, weighted in one way or for each channel. (B, T, C) -> (B, C)"""

    def __init__(self, channels: int, *, by_channel: bool) -> None:
        super().__init__(channels, channels if by_channel else 1)

    def forward(self, days: Tensor) -> Tensor:
        return (super().forward(days.tanh()).softmax(1) * days).sum(1)


class Gate(nn.Linear):
    """Static attention on a vector: a weight for each dimension, 1 on average. (B, C) -> (B, C)"""

    def __init__(self, width: int) -> None:
        super().__init__(width, width)

    def forward(self, vectors: Tensor) -> Tensor:
        return super().forward(vectors).tanh().softmax(1) * self.in_features * vectors


class SqueezeAndExcitation(nn.Module):
    """Weighs the channels by their means over the days. It keeps the shape."""

    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Sequential(dense(WIDTH, WIDTH // 4), nn.Linear(WIDTH // 4, WIDTH))

    def forward(self, days: Tensor) -> Tensor:
        weights: Tensor = self.gate(days.mean(1, keepdim=True)).sigmoid()
        return days * weights


class Residual(nn.Module):
    """Two convolutions with a shortcut round them. It keeps the shape."""

    def __init__(self) -> None:
        super().__init__()
        self.branch = nn.Sequential(Convolution(WIDTH), nn.Linear(WIDTH, WIDTH))

    def forward(self, days: Tensor) -> Tensor:
        return nn.functional.relu(days + self.branch(days))


def dense(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())
