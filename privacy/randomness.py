"""The randomness behind DP-SGD's samples and noise: AES-CTR, keyed by the operating system."""

import hashlib
import math
import secrets
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from privacy.keystream import KEY_BYTES, Keystream

# A noised value is rounded to this share of the noise's standard deviation.
GRID = 1 / 16
_CACHED = 1 << 15  # values that are noised at once


class Randomness:
    def __init__(self) -> None:
        self._stream = Keystream(secrets.token_bytes(KEY_BYTES))

    @classmethod
    def for_simulation(cls, seed: str) -> Self:
        """A repeatable stream. It protects nobody, and nothing drawn from it may leave a node."""
        randomness = cls()
        randomness._stream = Keystream(hashlib.sha256(seed.encode()).digest())
        return randomness

    def uniform(self, count: int) -> NDArray[np.float64]:
        """Draws from 2^52 evenly spaced points strictly between 0 and 1."""
        bits = self._stream.words(count, np.int64)
        bits &= (1 << 52) - 1
        draws: NDArray[np.float64] = bits + 0.5
        draws *= 2.0**-52
        return draws

    def normal(self, count: int) -> Tensor:
        """Standard normal draws, in float64."""
        return torch.from_numpy(self.uniform(count)).mul_(2).sub_(1).erfinv_().mul_(math.sqrt(2))

    def noised(self, values: Tensor, deviation: float) -> Tensor:
        """`values` plus Gaussian noise, rounded in float64 to a grid that they do not affect.

        Floating-point attacks read the value from which results a sampler can and cannot reach.
        Here every point of the grid is reachable from every value, with the probability that the
        ideal Gaussian mechanism would give it, to within about 2^-52.
        """
        step, noised = deviation * GRID, values.to("cpu", copy=True).contiguous()
        for part in noised.view(-1).split(_CACHED):
            cells = self.normal(len(part)).div_(GRID).add_(part, alpha=1 / step).round_()
            part.copy_(cells.mul_(step))
        return noised.to(values.device)
