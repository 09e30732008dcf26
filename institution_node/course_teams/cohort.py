"""The enrolments that a report for course teams looks at, each on one day with its label."""

import numpy as np

from institution_node.arrays import Ints
from institution_node.examples.labelled import Examples, Label, Sample
from institution_node.examples.timeline import Timeline
from models.catalogue import WINDOW_DAYS

_FEWEST_DAYS = 7
# A short or young course has no label on day 30, and a holiday can push the first one later.
_DAYS = (*range(WINDOW_DAYS, _FEWEST_DAYS - 1, -1), *range(WINDOW_DAYS + 1, 2 * WINDOW_DAYS))


def cohort(timeline: Timeline, label: Label) -> Sample:
    """Take each course on its day 30, or the nearest day that has labels, in enrolment order.

    A whole course shares the day: one chosen for each learner would give away when they left.
    Where the export begins after a course does, its days count from the export's first.
    """
    examples = Examples(timeline, label, np.ones(len(timeline.course), bool))
    missed = np.where(timeline.dated, timeline.working_days.first - timeline.start, 0).clip(0)
    waiting = np.zeros(len(timeline.course), bool)
    waiting[examples.enrolments] = True
    parts = [examples.at(np.zeros(0, np.int64))]
    for day in _DAYS:
        for late in np.unique(missed[waiting]):
            sample = examples.on_day(day + int(late))
            parts.append(sample.take((waiting & (missed == late))[sample.enrolments]))
            waiting &= ~np.isin(timeline.course, timeline.course[parts[-1].enrolments])
    return joined(parts)


def joined(samples: list[Sample]) -> Sample:
    whole = Sample(*map(np.concatenate, zip(*samples, strict=True)))
    return whole.take(whole.enrolments.argsort())


def course_days(timeline: Timeline, sample: Sample) -> Ints:
    """The day of its course on which each cut-off falls."""
    return sample.cutoffs - timeline.start[sample.enrolments] + 1
