"""Which enrolments to score, and on which day."""

import logging
from datetime import date

import numpy as np
import polars as pl

from institution_node.arrays import Ints
from institution_node.examples.timeline import Timeline
from institution_node.examples.working_days import NEVER, day_number
from institution_node.logs.tables import Logs
from institution_node.scoring.local_model import LocalModel
from models.catalogue import WINDOW_DAYS
from presentation.failure import BadInput

log = logging.getLogger(__name__)

MAX_DAY = 10_000
STALE_DAYS = 7
HIGHEST_FIRST = (-pl.col("risk"), "course", "learner", "as_of")


def export_age(logs: Logs) -> int:
    """The days since the export's last."""
    return max(0, (date.today() - logs.last_day).days)


def to_score(
    timeline: Timeline, as_of: date | str | None, day: int | None
) -> tuple[Timeline, Ints, Ints]:
    """The timeline as it was known then, the enrolments, and the cut-off of each."""
    if isinstance(as_of, str):
        try:
            as_of = date.fromisoformat(as_of)
        except ValueError:
            raise BadInput(f"'{as_of}' is not a date. Write it as YYYY-MM-DD.") from None
    if as_of and day:
        raise BadInput("Give a date or a day of the course, and not both.")
    logs, age = timeline.logs, export_age(timeline.logs)
    log.log(
        logging.WARNING if age > STALE_DAYS and not (as_of or day) else logging.INFO,
        "The export ends on %s, %s. The risks know nothing of the days since.",
        logs.last_day,
        {0: "today", 1: "yesterday"}.get(age, f"{age:,} days ago"),
    )
    if day is not None:
        return timeline, *_on_day(timeline, day)
    timeline = timeline.known_on(day_number(as_of := as_of or logs.last_day))
    return timeline, *_running(timeline, as_of)


def risk_table(
    model: LocalModel, timeline: Timeline, enrolments: Ints, cutoffs: Ints
) -> pl.DataFrame:
    """`learner`, `course`, `risk`, `as_of`, `day` and `predicts`, in the order given."""
    logs = timeline.logs
    return logs.with_own_ids(logs.enrolments[enrolments]).select(
        "learner",
        "course",
        risk=pl.Series(model.risks(timeline, enrolments, cutoffs)).round(6),
        as_of=pl.Series(np.minimum(cutoffs, timeline.working_days.last)).cast(pl.Date),
        day=pl.Series(cutoffs - timeline.start[enrolments] + 1).clip(0),
        predicts=pl.lit(str(model.label)),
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
    covered = timeline.working_days.covered_until(timeline.calendar, np.full(len(enrolled), today))
    undated = np.flatnonzero(enrolled & ~timeline.dated)
    # A course with no dates is running if anyone has been active in it lately.
    lately = ~timeline.silent_before(undated, np.full(len(undated), today))
    lately &= covered[undated] > today - WINDOW_DAYS
    enrolled[undated] = np.isin(timeline.course[undated], timeline.course[undated[lately]])
    enrolments = np.flatnonzero(enrolled)
    if not len(enrolments):
        raise BadInput(
            f"No course with learners is running on {as_of}. Choose another date with --as-of, "
            "score every course with --day, or correct the dates in courses.csv."
        )
    behind = enrolments[covered[enrolments] < today]
    if len(behind):
        log.warning(
            "The export lacks all or part of %s for these courses: %s. Their learners are scored "
            "as of the last whole day that it has, which `as_of` gives.",
            as_of,
            _course_names(timeline, behind),
        )
    arrived = np.where(timeline.dated, np.maximum(timeline.start, timeline.joined), timeline.joined)
    unseen = behind[covered[behind] < np.maximum(arrived[behind], timeline.working_days.first)]
    if len(unseen):
        log.warning(
            "%d enrolments are not scored, since the export has no whole day of theirs: in %s.",
            len(unseen),
            _course_names(timeline, unseen),
        )
    enrolments = np.setdiff1d(enrolments, unseen)
    if not len(enrolments):
        raise BadInput(f"The export has no day of the courses running on {as_of}. Add their logs.")
    _check_dated(timeline, enrolments, covered[enrolments])
    return enrolments, covered[enrolments]


def _on_day(timeline: Timeline, day: int) -> tuple[Ints, Ints]:
    """Everyone, on that day or on the last that their course and the export have reached."""
    if not 1 <= day <= MAX_DAY:
        raise BadInput(f"The day is {day}, and must be from 1 to {MAX_DAY:,}.")
    wanted = timeline.start + day - 1
    reached = np.minimum(timeline.end, timeline.working_days.last)
    covered = timeline.working_days.covered_until(timeline.calendar, np.minimum(wanted, reached))
    cutoffs = np.where(timeline.start == NEVER, wanted, covered)
    enrolments = np.flatnonzero(cutoffs >= np.maximum(timeline.start, timeline.working_days.first))
    if not len(enrolments):
        raise BadInput(f"The export begins after day {day} of every course. Choose a later day.")
    _check_dated(timeline, enrolments, cutoffs[enrolments])
    if short := np.count_nonzero((cutoffs < wanted)[enrolments]):
        log.warning("%d enrolments are scored before day %d, which the export lacks.", short, day)
    if unseen := len(cutoffs) - len(enrolments):
        log.warning("%d enrolments are not scored: the export has none of those days.", unseen)
    return enrolments, cutoffs[enrolments]


def _check_dated(timeline: Timeline, enrolments: Ints, cutoffs: Ints) -> None:
    late = ~timeline.dated[enrolments] & (cutoffs >= timeline.start[enrolments] + WINDOW_DAYS)
    if late.any():
        raise BadInput(
            f"These courses have no dates: {_course_names(timeline, enrolments[late])}. "
            f"After a learner's first {WINDOW_DAYS} days, silence could as well be the course's "
            f"end. Give their start and end in courses.csv, or score with --day {WINDOW_DAYS}."
        )


def _course_names(timeline: Timeline, enrolments: Ints) -> str:
    logs = timeline.logs
    names = logs.with_own_ids(logs.enrolments[enrolments])["course"].unique().sort()
    return ", ".join(names[:5]) + ", ..." * (len(names) > 5)
