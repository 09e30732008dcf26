"""Cutting events into paths. A path runs from an access to the next close or long pause."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from institution_node.arrays import Ints
from models.catalogue import ACTIONS

# The first steps of P2 to P6. DPM-MTS calls them AW, WV, VC, QA and FD.
STEPS = ("wiki", "video", "navigate", "problem", "discussion")
NO_STEP = len(STEPS)
DEPTH = 3
GAP_SECONDS = 1800


@dataclass(frozen=True)
class Paths:
    """Arrays with an entry for each path.

    Attributes:
        steps: The first kinds of activity on the path, in order of their first use, as positions
            in `STEPS` and then `NO_STEP`. (paths, DEPTH)
        seconds: From the access to the last event.
        closed: Whether that event is a close.
        moved_on: Whether the learner did something other than close, after it and before a pause.
    """

    enrolment: Ints
    steps: Ints
    seconds: NDArray[np.float64]
    closed: NDArray[np.bool_]
    moved_on: NDArray[np.bool_]


def trace(events: pl.DataFrame) -> Paths:
    """`events` is as `timed_events` gives it."""
    enrolment, time, action = (events[name].to_numpy() for name in ("enrolment", "time", "action"))
    action = _videos_before_closes(enrolment, time, action)
    is_close = action == ACTIONS.index("page_close")
    ends_visit = np.ones(len(events), bool)
    ends_visit[:-1] = (enrolment[1:] != enrolment[:-1]) | (np.diff(time) >= GAP_SECONDS * 1000)

    accesses = np.flatnonzero(action == ACTIONS.index("access"))
    # Accesses that share an end are on one path, which the first of them opens.
    end, opening = np.unique(_next(ends_visit | is_close, accesses), return_index=True)
    start = accesses[opening]

    first_use = np.stack([_next(action == ACTIONS.index(step), start) for step in STEPS], 1)
    steps = first_use.argsort(1)[:, :DEPTH]
    steps[np.take_along_axis(first_use, steps, 1) > end[:, None]] = NO_STEP
    return Paths(
        enrolment=enrolment[start].astype(np.int64),
        steps=steps,
        seconds=(time[end] - time[start]) / 1000,
        closed=is_close[end],
        moved_on=_next(~is_close, end + 1) <= _next(ends_visit, end),
    )


def _videos_before_closes(enrolment: Ints, time: Ints, action: Ints) -> Ints:
    """Closing a page stops its video, which may be logged a second later. It is not a next page."""
    ordered = action.copy()
    swap = (action[:-1] == ACTIONS.index("page_close")) & (action[1:] == ACTIONS.index("video"))
    rows = np.flatnonzero(swap & (np.diff(enrolment) == 0) & (np.diff(time) <= 1000))
    ordered[rows], ordered[rows + 1] = action[rows + 1], action[rows]
    return ordered


def _next(marked: NDArray[np.bool_], rows: Ints) -> Ints:
    """The first marked position at or after each row, or else the one past the last."""
    positions = np.append(np.flatnonzero(marked), len(marked))
    return positions[positions.searchsorted(rows)]
