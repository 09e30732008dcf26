"""The labelled examples of a set of learners: every enrolment at every cut-off that has a label."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from institution_node.arrays import Ints, running_total
from institution_node.examples.timeline import Timeline
from institution_node.examples.working_days import NEVER
from models.catalogue import DEFAULT_HORIZON_DAYS, WINDOW_DAYS


@dataclass(frozen=True)
class Label:
    """What counts as a dropout."""

    kind: Literal["outcome", "inactivity"]
    horizon: int = DEFAULT_HORIZON_DAYS

    def __str__(self) -> str:
        if self.kind == "outcome":
            return "dropout as recorded in the outcomes"
        return f"no activity in the next {self.horizon} days"


class Sample(NamedTuple):
    enrolments: Ints
    cutoffs: Ints
    labels: NDArray[np.float32]

    def take(self, rows: Ints | NDArray[np.bool_]) -> "Sample":
        return Sample(self.enrolments[rows], self.cutoffs[rows], self.labels[rows])


class Examples:
    """Examples are numbered learner by learner, and none is built until it is drawn.

    Which examples a learner has, and what is in them, depends only on that learner's rows and on
    the calendar. DP-SGD's guarantee rests on this.
    """

    def __init__(
        self, timeline: Timeline, label: Label, among: NDArray[np.bool_], *, day: int | None = None
    ) -> None:
        """`among` marks the enrolments to use, and `day` makes one day of a course the cut-off."""
        self.timeline, self.label = timeline, label
        table = timeline.logs.enrolments
        self._outcomes = table["dropout"].fill_null(False).to_numpy()
        if label.kind == "outcome":
            among = among & table["dropout"].is_not_null().to_numpy()
        self._days, first, count = _cutoffs(timeline, label, day)

        usable = np.flatnonzero(among & (count > 0))
        learner = timeline.learner[usable]
        self.enrolments = usable[np.argsort(learner, kind="stable")]
        self._first, self._bounds = first[self.enrolments], running_total(count[self.enrolments])
        enrolments_before = running_total(np.unique(learner, return_counts=True)[1])
        self._learner_bounds = self._bounds[enrolments_before]
        self.learners = len(enrolments_before) - 1

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def one_each(self, learners: Ints, uniform: NDArray[np.float64]) -> Sample:
        """One example of each of these learners, chosen by a draw between 0 and 1."""
        first, end = self._learner_bounds[learners], self._learner_bounds[learners + 1]
        return self.at(np.minimum(first + (uniform * (end - first)).astype(np.int64), end - 1))

    def spread(self, most: int) -> Sample:
        """All the examples or, of more than `most`, a repeatable and even sample."""
        if len(self) <= most:
            return self.at(np.arange(len(self)))
        strata = np.arange(most) + np.random.default_rng(0).random(most)
        return self.at((strata * len(self) / most).astype(np.int64))

    def on_day(self, day: int) -> Sample:
        """The examples whose cut-off is this day of their course."""
        among = np.zeros(len(self.timeline.course), bool)
        among[self.enrolments] = True
        examples = Examples(self.timeline, self.label, among, day=day)
        return examples.at(np.arange(len(examples)))

    def at(self, numbers: Ints) -> Sample:
        row = np.searchsorted(self._bounds, numbers, "right") - 1
        enrolments = self.enrolments[row]
        keys = self._days[self._first[row] + numbers - self._bounds[row]]
        cutoffs = keys - (self.timeline.calendar[enrolments] << 32)
        if self.label.kind == "outcome":
            labels = self._outcomes[enrolments]
        else:
            labels = self.timeline.silent_after(enrolments, cutoffs, self.label.horizon)
        return Sample(enrolments, cutoffs, labels.astype(np.float32))


def _cutoffs(timeline: Timeline, label: Label, day: int | None) -> tuple[Ints, Ints, Ints]:
    """The days that can be cut-offs, by calendar, and each enrolment's first and number of them."""
    calendars = timeline.working_days
    days, ends = [], []
    for calendar, working in enumerate(calendars.working):
        known_by = calendars.days
        if label.kind == "inactivity":
            known_by = calendars.horizon_ends(calendar, label.horizon)
        usable = working & (known_by != NEVER)
        days.append(_day_key(calendar, calendars.days[usable]))
        ends.append(_day_key(calendar, known_by[usable]))
    every_day, every_end = np.concatenate(days), np.concatenate(ends)

    latest = np.where(timeline.dated, NEVER, timeline.start + WINDOW_DAYS - 1)
    latest = np.minimum(latest, timeline.withdrawn - 1)
    earliest = np.maximum(timeline.start, timeline.joined)
    if day is not None:
        wanted = timeline.start + day - 1
        earliest, latest = np.maximum(earliest, wanted), np.minimum(latest, wanted)
    first = np.searchsorted(every_day, _day_key(timeline.calendar, earliest))
    stop = np.minimum(
        np.searchsorted(every_day, _day_key(timeline.calendar, latest), "right"),
        np.searchsorted(every_end, _day_key(timeline.calendar, timeline.end), "right"),
    )
    return every_day, first, np.maximum(stop - first, 0)


def _day_key(calendar: Ints | int, days: Ints) -> Ints:
    """Orders days within calendars."""
    return days + (calendar << 32)
