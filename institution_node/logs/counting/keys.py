"""A learner, a course, a day and an action packed into one number, which is quick to group by."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from institution_node.logs.values.numbering import Numbering
from presentation.failure import BadInput

Numbers = NDArray[np.unsignedinteger]

MAX_LEARNERS, MAX_COURSES, DAYS, ACTION_SLOTS = 1 << 26, 1 << 19, 1 << 16, 1 << 3
PAIR_SLOTS = DAYS * ACTION_SLOTS
SLICE_ROWS = 1_000_000

KEY = pl.col("key")
PAIR = KEY // PAIR_SLOTS  # the learner and the course
COURSE = (PAIR % MAX_COURSES).cast(pl.UInt32)
PAIR_DAY = KEY // ACTION_SLOTS
DAY = (PAIR_DAY % DAYS).cast(pl.Int32).cast(pl.Date)
ACTION_CODE = KEY % ACTION_SLOTS


def pair_of(learner: pl.Expr, course: pl.Expr) -> pl.Expr:
    return learner.cast(pl.UInt64) * MAX_COURSES + course


def packed(learner: Numbers, course: Numbers, day: Numbers, action: Numbers) -> pl.Series:
    key = learner.astype(np.uint64)
    for size, part in (MAX_COURSES, course), (DAYS, day), (ACTION_SLOTS, action):
        key *= size
        key += part
    return pl.Series(key)


def translated(old: pl.Series, new: pl.Series) -> pl.Expr:
    """Give each key's new pair. Polars's `replace` would build its table anew for every slice."""
    order = old.arg_sort()
    return pl.lit(new[order].cast(pl.UInt64)).gather(pl.lit(old[order]).search_sorted(PAIR))


def moved(frame: pl.DataFrame, pair: pl.Expr) -> pl.DataFrame:
    """Put another pair into each key, a slice at a time to spare memory."""
    key = pair * PAIR_SLOTS + KEY % PAIR_SLOTS
    parts = (part.with_columns(key=key) for part in frame.iter_slices(SLICE_ROWS))
    return pl.concat(parts) if frame.height else frame


def summed(cells: pl.DataFrame) -> pl.DataFrame:
    """Add up each key's rows, in order. Sorting bare numbers is quicker than a grouping."""
    key = cells["key"].to_numpy()
    order = key.argsort()
    key = key[order]
    ends = np.flatnonzero(np.append(key[1:] != key[:-1], len(key) > 0))
    sums = {"key": key[ends]}
    for column in cells.drop("key"):
        totals = column.to_numpy().take(order).cumsum(dtype=np.uint32).take(ends)
        sums[column.name] = np.diff(totals, prepend=np.uint32(0))
    # Gathering copies them into Polars's memory, which later steps can reuse, unlike NumPy's.
    return pl.DataFrame(sums)[np.arange(len(ends), dtype=np.uint32)]


def slices(frames: Sequence[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Give the frames' rows a few enrolments at a time: grouping takes many times their memory."""
    count = sum(map(len, frames)) // SLICE_ROWS + 1
    if count == 1:
        yield pl.concat(frames)
        return
    shares = [f.select((PAIR.hash() % count).cast(pl.UInt16)).to_series() for f in frames]
    for share in range(count):
        yield pl.concat(f.filter(of == share) for f, of in zip(frames, shares, strict=True))


class Ids:
    """The numbers of learners or of courses, of which a key has room for only so many."""

    def __init__(self, things: str, limit: int) -> None:
        self._things, self._limit, self._numbering = things, limit, Numbering()

    def numbers(self, ids: pl.Series, place: str) -> pl.Series:
        numbers = self._numbering.numbers(ids)
        if (numbers >= self._limit).any():
            raise BadInput(
                f"{place} brings the number of {self._things} above {self._limit:,}. "
                "Check that the column holds their ids."
            )
        return numbers

    def ids(self, numbers: pl.Series) -> pl.Series:
        return self._numbering.texts(numbers)


class Directory:
    """The numbers of a folder's learners and courses."""

    def __init__(self) -> None:
        self.learners = Ids("learners", MAX_LEARNERS)
        self.courses = Ids("courses", MAX_COURSES)

    def pairs(self, named: pl.DataFrame, place: str) -> pl.Series:
        """Give the pair of each `learner` and `course`."""
        learners = pl.lit(self.learners.numbers(named["learner"], place))
        courses = pl.lit(self.courses.numbers(named["course"], place))
        return pl.select(pair=pair_of(learners, courses)).to_series()

    def named(self, pairs: pl.Series) -> pl.DataFrame:
        """Give each `pair` with its `learner` and `course`."""
        learner = self.learners.ids(pairs // MAX_COURSES)
        course = self.courses.ids(pairs % MAX_COURSES)
        return pl.DataFrame({"pair": pairs, "learner": learner, "course": course})
