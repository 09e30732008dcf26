"""Updates as integers modulo 2^32, in which masks cancel exactly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

STEP = 2.0**-20
WORD = np.dtype("<u4")


def limit(members: int) -> int:
    """The magnitude that a sum over `members` cannot wrap with. Whole, so exact in any float."""
    return (int(2**31 * STEP) - 1) // members


def encode(update: NDArray[np.floating[Any]], members: int) -> NDArray[np.uint32]:
    """Clamp to the limit and round to the step. NaN counts as zero: data never stops a node."""
    values = np.where(np.isnan(update), np.float32(0), update)
    np.clip(values, -limit(members), limit(members), out=values)
    values *= 1 / STEP
    words: NDArray[np.uint32] = np.rint(values, out=values).astype("<i4").view(WORD)
    return words


def mean(total: NDArray[np.uint32], count: int) -> NDArray[np.float32]:
    return np.asarray(total.view("<i4") * (STEP / count), np.float32)
