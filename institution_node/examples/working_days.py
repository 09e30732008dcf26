"""The days that count in each course: those outside its breaks and the export's gaps."""

from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from institution_node.arrays import Ints, running_total
from institution_node.logs.tables import Logs

_EPOCH = date(1970, 1, 1)
# Day numbers that stand for a missing date.
LONG_AGO, NEVER = -(10**7), 10**7


def day_number(day: date) -> int:
    return (day - _EPOCH).days


def day_numbers(dates: pl.Series, missing: int) -> Ints:
    return dates.cast(pl.Int64).fill_null(missing).to_numpy()


class WorkingDays:
    """The export's days, a row for each calendar. Courses with no own break or gap share row 0."""

    def __init__(self, logs: Logs) -> None:
        self.first, self.last = day_number(logs.first_day), day_number(logs.last_day)
        self.days = np.arange(self.first, self.last + 1)
        own = pl.concat([logs.breaks["course"], logs.gaps["course"]]).drop_nulls().unique().sort()
        rows = {course: row for row, course in enumerate(own, 1)}
        self.calendar_of_course = np.array(
            [rows.get(course, 0) for course in logs.courses["course"]], np.int64
        )
        self._missing, on_break = (self._marked(spans, rows) for spans in (logs.gaps, logs.breaks))
        self._in_term = ~on_break
        self.working = self._in_term & ~self._missing
        self._positions = running_total(self.working)

    def position(self, calendars: Ints, days: Ints) -> Ints:
        """How many of the export's working days lie on or before each day."""
        return self._positions[calendars, self.elapsed(days)]

    def elapsed(self, days: Ints) -> Ints:
        """How many of the export's days lie on or before each day."""
        return np.clip(days - self.first + 1, 0, len(self.days))

    def covered_until(self, calendars: Ints, days: Ints) -> Ints:
        """Each day itself or, if it is in a gap or a break after one, the last working day."""
        working, missing = (
            np.maximum.accumulate(np.where(marked, self.days, LONG_AGO), axis=1)
            for marked in (self.working, self._missing & self._in_term)
        )
        at = calendars, (self.elapsed(days) - 1).clip(0)
        return np.where(missing[at] > working[at], working[at], days)

    def covered_from(self, calendars: Ints, days: Ints) -> Ints:
        """Each day itself or, if the export lacks it, the next that it has."""
        present = np.where(self._missing, NEVER, self.days)
        following = np.minimum.accumulate(present[:, ::-1], axis=1)[:, ::-1]
        covered: Ints = np.maximum(days, following[calendars, (self.elapsed(days) - 1).clip(0)])
        return covered

    def horizon_ends(self, calendar: int, horizon: int) -> Ints:
        """For each day, the last of the `horizon` working days after it.

        It is `NEVER` where the export ends first, or lacks a day on the way.
        """
        term_days = np.append(self.days[self._in_term[calendar]], [NEVER] * horizon)
        after = np.cumsum(self._in_term[calendar])
        missed = np.append(0, np.cumsum(self._missing[calendar, self._in_term[calendar]]))
        whole = missed[np.minimum(after + horizon, len(missed) - 1)] == missed[after]
        return np.where(whole, term_days[after + horizon - 1], NEVER)

    def _marked(self, spans: pl.DataFrame, rows: dict[str, int]) -> NDArray[np.bool_]:
        marked = np.zeros((len(rows) + 1, len(self.days)), bool)
        for start, end, course in spans.select("start", "end", "course").iter_rows():
            span = slice(*self.elapsed(np.array([day_number(start) - 1, day_number(end)])))
            marked[rows.get(course, slice(None)), span] = True
        return marked
