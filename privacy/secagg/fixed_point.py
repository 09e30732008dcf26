"""Updates as integers modulo 2^32, in which masks cancel exactly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

STEP = 2.0**-20
WORD = np.dtype("<u4")
_RANGE = 2047  # the largest whole number that a signed word holds


def encode(update: NDArray[np.floating[Any]]) -> NDArray[np.uint32]:
    """Round to the step. NaN counts as zero and infinity as large: data never stops a node."""
    values = np.clip(update.ravel(), np.float32(-_RANGE), np.float32(_RANGE))
    values[np.isnan(values)] = 0
    values *= 1 / STEP
    words: NDArray[np.uint32] = np.rint(values, out=values).astype("<i4").view(WORD)
    return words


def clamp(words: NDArray[np.uint32], members: int) -> None:
    """Keep to a magnitude with which a sum over `members` cannot wrap."""
    signed = words.view("<i4")
    limit = np.int32(_RANGE // members / STEP)
    np.clip(signed, -limit, limit, out=signed)


def mean(total: NDArray[np.uint32], count: int) -> NDArray[np.float32]:
    return np.asarray(total.view("<i4") * (STEP / count), np.float32)
