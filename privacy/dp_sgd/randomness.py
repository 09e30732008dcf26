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
_CELLS = math.sqrt(2) / GRID  # of the grid, in a unit of erfinv
_FIRST_BITS = (1 << 23) - 1
_TAILS = math.erf(2.3)  # Beyond it, erfinv's slope is above 175.
_CACHED = 1 << 16  # values that are noised at once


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
        """`values` plus Gaussian noise, rounded to a grid that they do not affect.

        Floating-point attacks read the value from which results a sampler can and cannot reach.
        Here every point of the grid is reachable from every value, with the probability that the
        ideal Gaussian mechanism would give it, to within about 2^-52.

        A draw has 52 bits. Its first 23 nearly always settle the point, and the rest are drawn
        only where they might not.
        """
        step, flat = deviation * GRID, values.cpu().flatten()
        points = torch.empty_like(flat)
        first = self._stream.words(len(flat), np.int32)
        doubtful = np.empty(len(flat), bool)
        for start in range(0, len(flat), _CACHED):
            rows = slice(start, start + _CACHED)
            doubtful[rows] = _rough_points(flat[rows] / step, first[rows], out=points[rows])
        again = np.flatnonzero(doubtful)
        rest = self._stream.words(len(again), np.uint32) >> 3
        bits = (first[again] & _FIRST_BITS).astype(np.int64) << 29 | rest
        draws = torch.from_numpy((bits + 0.5) * 2.0**-51 - 1).erfinv_()
        points[again] = (flat[again].double() / step + _CELLS * draws).round_().to(flat.dtype)
        return points.mul_(step).view_as(values).to(values.device)


def _rough_points(cells: Tensor, first: NDArray[np.int32], *, out: Tensor) -> NDArray[np.bool_]:
    """Round in float32 from the first bits of each draw, and say where that may be wrong.

    Short of the tails, the other bits move a sum by less than 0.0005 cells. Float32 errs by less
    than 0.0001 in the noise, and by three roundings of 2^-24 in the value.
    """
    bits = first & _FIRST_BITS
    bits |= 1 << 30  # now a float from 2 to just below 4
    draws = bits.view(np.float32)
    draws -= 3
    draws += 2.0**-23
    in_tails = np.abs(draws) > _TAILS
    margin = 2.0**-10 + 2.0**-22 * float(cells.abs().max())
    torch.round(cells.add_(torch.from_numpy(draws).erfinv_(), alpha=_CELLS), out=out)
    clear_of_edges: NDArray[np.bool_] = cells.sub_(out).abs_().numpy() <= 0.5 - margin
    return in_tails | ~clear_of_edges
