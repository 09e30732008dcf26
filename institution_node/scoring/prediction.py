"""Which enrolments to score, and on which day."""

import logging
from datetime import date

import numpy as np
import polars as pl

from institution_node.examples.timeline import Timeline
from institution_node.examples.working_days import NEVER, Ints, day_number
from institution_node.scoring.local_model import LocalModel
from models.catalogue import WINDOW_DAYS
from presentation.failure import BadInput

log = logging.getLogger(__name__)

MAX_DAY = 10_000


def predict(
    model: LocalModel, timeline: Timeline, *, as_of: date | None = None, day: int | None = None
) -> pl.DataFrame:
    """`learner`, `course`, `risk`, `as_of`, `day` and `predicts`, the highest risk first."""
    if as_of and day:
        raise BadInput("Give a date or a day of the course, and not both.")
    if day is None:
        enrolments, cutoffs = _running(timeline, as_of or timeline.logs.last_day)
    else:
        enrolments, cutoffs = _on_day(timeline, day)
    risks = model.risks(timeline, enrolments, cutoffs)
    days = cutoffs - timeline.start[enrolments] + 1
    return (
        timeline.logs.enrolments[enrolments]
        .select(
            "learner",
            "course",
            risk=pl.Series(risks).round(6),
            as_of=pl.Series(np.minimum(cutoffs, timeline.working_days.last)).cast(pl.Date),
            day=pl.Series(days).clip(0),
            predicts=pl.lit(str(model.label)),
        )
        .sort(["risk", "course", "learner"], descending=[True, False, False])
    )


def _running(timeline: Timeline, as_of: date) -> tuple[Ints, Ints]:
    """Those who are enrolled, on that date, in a course that is running."""
    logs, today = timeline.logs, day_number(as_of)
    if not logs.first_day <= as_of <= logs.last_day:
        raise BadInput(
            f"The export runs from {logs.first_day} to {logs.last_day}, so it cannot tell who was "
            f"silent up to {as_of}. Choose a date within it, or add one that reaches that day."
        )
    enrolled = (timeline.joined <= today) & (today < timeline.withdrawn) & (today <= timeline.end)
    enrolled &= ~timeline.dated | (timeline.start <= today)
    undated = np.flatnonzero(enrolled & ~timeline.dated)
    # A course with no dates is running if anyone has been active in it lately.
    lately = ~timeline.silent_before(undated, np.full(len(undated), today))
    enrolled[undated] = np.isin(timeline.course[undated], timeline.course[undated[lately]])
    enrolments = np.flatnonzero(enrolled)
    if not len(enrolments):
        raise BadInput(
            f"No course with learners is running on {as_of}. Choose another date with --as-of, "
            "score every course with --day, or correct the dates in courses.csv."
        )
    cutoffs = np.full(len(enrolments), today)
    _check_dated(timeline, enrolments, cutoffs)
    return enrolments, cutoffs


def _on_day(timeline: Timeline, day: int) -> tuple[Ints, Ints]:
    """Everyone, on that day or on the last that their course and the export have reached."""
    if not 1 <= day <= MAX_DAY:
        raise BadInput(f"The day is {day}, and must be from 1 to {MAX_DAY:,}.")
    wanted = timeline.start + day - 1
    reached = np.minimum(timeline.end, timeline.working_days.last)
    cutoffs = np.where(timeline.start == NEVER, wanted, np.minimum(wanted, reached))
    enrolments = np.flatnonzero(cutoffs >= np.maximum(timeline.start, timeline.working_days.first))
    _check_dated(timeline, enrolments, cutoffs[enrolments])
    if short := np.count_nonzero((cutoffs < wanted)[enrolments]):
        log.warning("%d enrolments have not reached day %d, and are scored earlier.", short, day)
    if unseen := len(cutoffs) - len(enrolments):
        log.warning("%d enrolments are not scored: the export has none of those days.", unseen)
    return enrolments, cutoffs[enrolments]


def _check_dated(timeline: Timeline, enrolments: Ints, cutoffs: Ints) -> None:
    late = ~timeline.dated[enrolments] & (cutoffs >= timeline.start[enrolments] + WINDOW_DAYS)
    if late.any():
        names = timeline.logs.enrolments["course"].gather(enrolments[late]).unique().sort()
        raise BadInput(
            f"These courses have no dates: {', '.join(names[:5])}{', ...' * (len(names) > 5)}. "
            f"After a learner's first {WINDOW_DAYS} days, silence could as well be the course's "
            f"end. Give their start and end in courses.csv, or score with --day {WINDOW_DAYS}."
        )
