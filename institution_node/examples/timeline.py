"""Every enrolment's activity by working day, from which any window can be cut."""

import copy
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from institution_node.arrays import Ints
from institution_node.examples.working_days import LONG_AGO, NEVER, WorkingDays, day_numbers
from institution_node.logs.tables import Logs
from models.catalogue import ACTIONS, WINDOW_DAYS

if TYPE_CHECKING:
    from models.dropout_model import Inputs

# More events of one type in a day than this come from a script, and count as this many.
MAX_DAILY_COUNT = 1000
GONE_DAYS = 14  # After so long a silence a learner is hard to reach.


class Timeline:
    """Arrays with an entry for each row of `logs.enrolments`. Days are day numbers.

    Attributes:
        window_days: The length of a window, which an experiment may shorten.
        course: A row number of `logs.courses`.
        learner: A number that one learner's enrolments share.
        dated: Whether the course has a start date.
        start: The course's first day or, where it has none, the learner's own.
        end: The course's last day.
        joined: The day of enrolment or else of the first event; `LONG_AGO` for someone who is
            on the roster with no date, or who has neither.
        withdrawn: The day of withdrawal.
    """

    def __init__(self, logs: Logs) -> None:
        self.logs, self.window_days = logs, WINDOW_DAYS
        self.working_days = WorkingDays(logs)
        enrolments, courses = logs.enrolments, logs.courses
        course = enrolments["course"].cast(pl.Enum(courses["course"])).to_physical()
        self.course: Ints = course.cast(pl.Int64).to_numpy()
        self.learner: Ints = enrolments["learner"].rank("dense").cast(pl.Int64).to_numpy()
        self.calendar = self.working_days.calendar_of_course[self.course]

        first_event = self._index_activity(logs.counts)
        self._enrolled = enrolled = day_numbers(enrolments["enrolled"], NEVER)
        arrived = np.where(enrolled == NEVER, first_event, enrolled)
        always = (arrived == NEVER) | ((enrolled == NEVER) & enrolments["listed"].to_numpy())
        self.joined = np.where(always, LONG_AGO, arrived)
        self.withdrawn = day_numbers(enrolments["withdrawn"], NEVER)
        start = day_numbers(courses["start"], NEVER)[self.course]
        self.dated = start != NEVER
        self.start = np.where(
            self.dated, start, np.where(first_event == NEVER, enrolled, first_event)
        )
        self.end = day_numbers(courses["end"], NEVER)[self.course]
        self._covered_from = self.working_days.covered_from(self.calendar, self.start)

    def known_on(self, day: int) -> Self:
        """Without the starts that only a later first event gives, in courses with no dates."""
        then = copy.copy(self)
        then.start = np.where(self.dated | (self.start <= day), self.start, self._enrolled)
        then._covered_from = self.working_days.covered_from(self.calendar, then.start)
        return then

    def _index_activity(self, counts: pl.DataFrame) -> Ints:
        """Keep a row of log counts for each active working day, and return the first events."""
        enrolment = counts["enrolment"].to_numpy()
        day = counts["date"].to_physical().to_numpy()
        new_day = np.ones(len(day), bool)
        new_day[1:] = (enrolment[1:] != enrolment[:-1]) | (day[1:] != day[:-1])
        rows = np.zeros((np.count_nonzero(new_day), len(ACTIONS)), np.float32)
        events = np.minimum(counts["count"].to_numpy(), MAX_DAILY_COUNT)
        rows[np.cumsum(new_day) - 1, counts["action"].to_physical().to_numpy()] = events

        enrolments, days = enrolment[new_day].astype(np.int64), day[new_day].astype(np.int64)
        keys = self._key(enrolments, days)
        working = keys > self._key(enrolments, days - 1)
        self._keys, self._rows = keys[working], np.log1p(rows[working])
        first_event = np.full(len(self.course), NEVER)
        np.minimum.at(first_event, enrolments, days)
        return first_event

    def _key(self, enrolments: Ints, days: Ints) -> Ints:
        """Orders days within enrolments, with room between them for any window or horizon."""
        return (enrolments << 32) + self.working_days.position(self.calendar[enrolments], days)

    def inputs(self, enrolments: Ints, cutoffs: Ints, slots: Ints) -> "Inputs":
        """What a model may know of each enrolment at the end of its cut-off day."""
        from models.dropout_model import Inputs  # It brings torch, which only a model needs.

        last, days = self._key(enrolments, cutoffs), self.window_days
        begin = np.searchsorted(self._keys, last - days, "right")
        active = np.searchsorted(self._keys, last, "right") - begin
        example = np.repeat(np.arange(len(last)), active)
        rows = np.arange(len(example)) + (begin + active - np.cumsum(active))[example]
        windows = np.zeros((len(last), days, len(ACTIONS)), np.float32)
        windows[example, self._keys[rows] - last[example] + days - 1] = self._rows[rows]

        # Days before the export look empty, as those before a course's start do.
        day = cutoffs - self._covered_from[enrolments] + 1
        timing = np.stack([day, self.end[enrolments] - cutoffs], 1).clip(0, 1000)
        return Inputs.of(windows, timing, slots)

    def silent_after(self, enrolments: Ints, cutoffs: Ints, days: int) -> NDArray[np.bool_]:
        """Whether so many working days after each cut-off hold no activity."""
        return self._silent(self._key(enrolments, cutoffs), days)

    def silent_before(
        self, enrolments: Ints, cutoffs: Ints, days: int = WINDOW_DAYS
    ) -> NDArray[np.bool_]:
        """Whether so many working days up to each cut-off hold no activity."""
        return self._silent(self._key(enrolments, cutoffs) - days, days)

    def _silent(self, after: Ints, days: int) -> NDArray[np.bool_]:
        begin, end = np.searchsorted(self._keys, [after, after + days], "right")
        silent: NDArray[np.bool_] = begin == end
        return silent
