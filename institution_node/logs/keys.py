"""A learner, a course, a day and an action packed into one number, which is quick to group by."""

from collections.abc import Callable, Iterator, Sequence
from threading import Lock

import polars as pl

from institution_node.logs.cells import EachDistinct
from presentation.failure import BadInput

MAX_LEARNERS, MAX_COURSES, DAYS, ACTION_SLOTS = 1 << 26, 1 << 19, 1 << 16, 1 << 3
PAIR_SLOTS = DAYS * ACTION_SLOTS
SLICE_ROWS = 1_000_000

KEY = pl.col("key")
PAIR = KEY // PAIR_SLOTS  # the learner and the course
COURSE = (PAIR % MAX_COURSES).cast(pl.UInt32)
PAIR_DAY = KEY // ACTION_SLOTS
DAY = (PAIR_DAY % DAYS).cast(pl.Int32).cast(pl.Date)
ACTION_CODE = KEY % ACTION_SLOTS


def packed(learner: pl.Expr, course: pl.Expr, day: pl.Expr, action: pl.Expr) -> pl.Expr:
    pair = learner.cast(pl.UInt64) * MAX_COURSES + course
    return (pair * DAYS + day.cast(pl.Int32).cast(pl.UInt64)) * ACTION_SLOTS + action


def translated(old: pl.Series, new: pl.Series) -> pl.Expr:
    """Give each key's new pair. Polars's `replace` would build its table anew for every slice."""
    order = old.arg_sort()
    return pl.lit(new[order].cast(pl.UInt64)).gather(pl.lit(old[order]).search_sorted(PAIR))


def moved(frame: pl.DataFrame, pair: pl.Expr) -> pl.DataFrame:
    """Put another pair into each key, a slice at a time to spare memory."""
    key = pair * PAIR_SLOTS + KEY % PAIR_SLOTS
    parts = (part.with_columns(key=key) for part in frame.iter_slices(SLICE_ROWS))
    return pl.concat(parts) if frame.height else frame


def slices(frames: Sequence[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Give the frames' rows a few enrolments at a time: grouping takes many times their memory."""
    count = sum(map(len, frames)) // SLICE_ROWS + 1
    if count == 1:
        yield pl.concat(frames)
        return
    shares = [f.select((PAIR.hash() % count).cast(pl.UInt16)).to_series() for f in frames]
    for share in range(count):
        yield pl.concat(f.filter(of == share) for f, of in zip(frames, shares, strict=True))


class Numbering:
    """Gives each distinct id a number. Several threads may use it at once."""

    def __init__(self, things: str, limit: int) -> None:
        self._things, self._limit = things, limit
        # Polars forgets the categories when no series uses them.
        self._anchor = pl.Series([], dtype=pl.Categorical(pl.Categories.random()))

    def numbers(self, ids: pl.Series, place: str) -> pl.Series:
        numbers = ids.cast(self._anchor.dtype).to_physical()
        if (numbers >= self._limit).any():
            raise BadInput(
                f"{place} brings the number of {self._things} above {self._limit:,}. "
                "Check that the column holds their ids."
            )
        return numbers

    def ids(self, numbers: pl.Series) -> pl.Series:
        return numbers.cast(pl.UInt32).cat.to(self._anchor.dtype).cast(pl.String)


class Spellings:
    """Converts each spelling of an id once, in time that does not grow with those already met."""

    def __init__(self, convert: Callable[[pl.Series], pl.Series], place: str) -> None:
        self._convert, self._place = convert, place
        self._spellings = Numbering("learners", MAX_LEARNERS)
        self._results, self._lock = pl.Series([], dtype=pl.UInt32), Lock()

    def __call__(self, cells: pl.Series) -> pl.Series:
        if cells.dtype.is_numeric():
            return EachDistinct(self._convert)(cells)
        numbers = self._spellings.numbers(cells.cast(pl.String), self._place)
        stop = (numbers + 1).to_frame().max().item() or 0
        with self._lock:
            if stop > len(self._results):
                new = self._spellings.ids(pl.int_range(len(self._results), stop, eager=True))
                self._results = pl.concat([self._results, self._convert(new)], rechunk=True)
            return self._results.gather(numbers)


class Directory:
    """The numbers of a folder's learners and courses."""

    def __init__(self) -> None:
        self.learners = Numbering("learners", MAX_LEARNERS)
        self.courses = Numbering("courses", MAX_COURSES)

    def pairs(self, named: pl.DataFrame, place: str) -> pl.Series:
        """Give the pair of each `learner` and `course`."""
        learners = self.learners.numbers(named["learner"], place).cast(pl.UInt64)
        return (learners * MAX_COURSES + self.courses.numbers(named["course"], place)).alias("pair")

    def named(self, pairs: pl.Series) -> pl.DataFrame:
        """Give each `pair` with its `learner` and `course`."""
        learner = self.learners.ids(pairs // MAX_COURSES)
        course = self.courses.ids(pairs % MAX_COURSES)
        return pl.DataFrame({"pair": pairs, "learner": learner, "course": course})
