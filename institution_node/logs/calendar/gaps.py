"""The days that are missing from an export, for the whole institution or for one course."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from institution_node.logs.counting.counts import attendance
from institution_node.logs.tables import Logs

Days = NDArray[np.bool_]  # with an entry for each day of the export, as `Levels` has
Levels = NDArray[np.uint32]
Numbers = NDArray[np.intp]

# Silence is a gap if this many learners' active days were to be expected in it. Learners
# who act independently would stay away by chance once in 10^8, but real ones keep the same hours.
IMPLAUSIBLE = 20
_NEIGHBOURS, _FORTNIGHT = 28, 14
_STEEPEST_FADE = 1 / 3  # of attendance, left after a week


@dataclass(frozen=True)
class _Course:
    """`term` marks its dates, or every day if it has none, and `session` those outside breaks."""

    name: str
    dated: bool
    enrolments: int
    level: Levels  # its active learners
    term: Days
    session: Days


def find_gaps(logs: Logs, *, last_day_is_whole: bool) -> pl.DataFrame:
    """Find the silences too deep to be real, and the last days that stop part of the way."""
    courses = list(_courses(logs))
    level: Levels = np.stack([course.level for course in courses]).sum(0, dtype=np.uint32)
    missing = _missing_for_all(courses, level)
    if not last_day_is_whole and len(level) > 1:
        missing[-1] |= logs.last_day == date.today() or _is_cut_short(level)
    spans = [(start, stop, None) for start, stop in stretches(missing)] + [
        (start, stop, course.name)
        for course in courses
        for start, stop in stretches(_missing_for(course, course.session & ~missing))
    ]
    first = logs.first_day
    rows = [(first + timedelta(a), first + timedelta(b - 1), name) for a, b, name in spans]
    return pl.DataFrame(rows, schema=logs.breaks.schema, orient="row")


def stretches(flags: Days) -> list[tuple[int, int]]:
    """Give the start and stop of each stretch of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _courses(logs: Logs) -> Iterator[_Course]:
    first, length = logs.first_day, (logs.last_day - logs.first_day).days + 1

    def span(start: date | None, end: date | None) -> slice:
        return slice(start and max(0, (start - first).days), end and max(0, (end - first).days + 1))

    breaks: dict[str | None, list[slice]] = {}
    for start, end, course in logs.breaks.iter_rows():
        breaks.setdefault(course, []).append(span(start, end))
    levels = attendance(logs)
    sizes = dict(logs.enrolments["course"].value_counts().iter_rows())
    for name, start, end in logs.courses.select("course", "start", "end").iter_rows():
        term = np.zeros(length, bool)
        term[span(start, end)] = True
        session = term.copy()
        for pause in breaks.get(name, []) + breaks.get(None, []):
            session[pause] = False
        level = levels.get(name, np.zeros(length, np.uint32))
        yield _Course(name, start is not None, sizes.get(name, 0), level, term, session)


def _missing_for_all(courses: list[_Course], level: Levels) -> Days:
    levels, terms = np.stack([c.level for c in courses]), np.stack([c.term for c in courses])
    session = np.any([course.session for course in courses], axis=0)
    missing = np.zeros(len(level), bool)
    for start, stop in stretches(level == 0):
        silent = start + np.flatnonzero(session[start:stop])
        if not len(silent):
            continue
        # A large course that has ended says nothing of a small one, unless a whole term is missing.
        is_long = len(silent) >= _FORTNIGHT
        near = level if is_long else levels[terms[:, silent].any(axis=1)].sum(axis=0)
        around = np.concatenate(_sides(len(level), start, stop, _NEIGHBOURS))
        missing[silent] = _expected(near, session, around, silent) >= IMPLAUSIBLE
    return missing


def _missing_for(course: _Course, session: Days) -> Days:
    """Find where one course's export starts late, has a hole or stops early."""
    level, missing = course.level, np.zeros(len(session), bool)
    if not level.any():  # then all that can be expected is a weekly visit by each learner
        return session if course.enrolments * session.sum() >= 7 * IMPLAUSIBLE else missing
    busiest = int(level.max())
    for start, stop in stretches(level == 0):
        if (stop - start) * busiest < IMPLAUSIBLE or not (start or course.dated):
            continue
        silent = start + np.flatnonzero(session[start:stop])
        # A course may fade away, so the quieter side decides, and vouches for only a few weeks.
        sides = _sides(len(level), start, stop, _FORTNIGHT)
        sides = [side for side in sides if session[side].sum() >= 7] or [np.concatenate(sides)]
        if all(_expected(level, session, s, silent[:_NEIGHBOURS]) >= IMPLAUSIBLE for s in sides):
            missing[silent] = True
            if start and session[start - 1]:
                missing[start - 1] = _is_cut_short(level[:start])
    return missing


def _sides(length: int, start: int, stop: int, reach: int) -> list[Numbers]:
    return [np.arange(max(0, start - reach), start), np.arange(stop, min(length, stop + reach))]


def _expected(level: Levels, session: Days, near: Numbers, days: Numbers) -> float:
    """The attendance that the days near a silence suggest for some of its days."""
    near = near[session[near] | (level[near] > 0)]
    # Each day is judged by its own weekday, so weekends may always be empty.
    usual = np.bincount(near % 7, level[near], 7) / np.bincount(near % 7, minlength=7).clip(1)
    return float(usual[days % 7].sum())


def _is_cut_short(level: Levels) -> bool:
    """Whether the last day has under half the attendance of its weekday in recent weeks."""
    if len(level) < 8:
        return False
    # Attendance fades, and the days before the last say by how much since a week ago, unless they
    # are too quiet to tell or fell as steeply as in a holiday.
    lately, before = level[-7:-1].sum(), level[-14:-8].sum()
    fading = before >= IMPLAUSIBLE and _STEEPEST_FADE * before <= lately < before
    usual = min(level[-8:-23:-7].min(), level[-8] * (lately / before if fading else 1))
    return bool(usual >= max(IMPLAUSIBLE, 2 * level[-1] + 1))
