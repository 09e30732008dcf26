"""The kinds of array that hold a value for each enrolment or example, and how they are grouped."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]


def running_total(values: Bools | Ints) -> Ints:
    """Cumulative sums along the last axis, after a leading 0."""
    return np.insert(np.cumsum(values, axis=-1), 0, 0, axis=-1)


def rows_by(groups: Ints) -> dict[int, Ints]:
    """The positions that hold each value."""
    order = groups.argsort(kind="stable")
    values, starts = np.unique(groups[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=False))
