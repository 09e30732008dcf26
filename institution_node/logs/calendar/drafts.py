"""Course dates and breaks as the activity suggests them, for the owner to confirm."""

import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from institution_node.logs.calendar.gaps import IMPLAUSIBLE, stretches
from institution_node.logs.counting.counts import active_days, attendance
from institution_node.logs.tables import Logs
from presentation.failure import BadInput
from presentation.frames import write_frame

DRAFT = re.compile(r"(courses|breaks)\.draft\b", re.IGNORECASE)

Counts = NDArray[np.intp]

_MONTH = 28
_ABSENCE = 90  # days after which a learner's return counts as an arrival
_RUN_SPACING = 56
_SMALLEST_WAVE, _WAVE_SHARE, _WAVE_RISE = 5, 0.1, 3
_QUIET_SHARE, _RETAKING_SHARE = 0.1, 0.25
_LULL_SHARE, _SHORTEST_LULL, _LULL_WEEKS = 0.6, 5, 6


def draft_tables(logs: Logs) -> dict[str, pl.DataFrame]:
    """Give `courses` for those without dates, and `breaks` if there are none. Neither is empty."""
    undated = logs.courses.filter(pl.col("start").is_null())["course"]
    length, dates = (logs.last_day - logs.first_day).days + 1, {"start": pl.Date, "end": pl.Date}
    runs = [
        (course, *(None if day is None else logs.first_day + timedelta(day) for day in run))
        for course, enrolments, days in (active_days(logs) if len(undated) else ())
        if len(days) and course in undated
        for run in _runs(enrolments, days, length)
    ]
    courses = pl.DataFrame(runs, schema={"course": pl.String} | dates, orient="row")
    lulls = [
        (logs.first_day + timedelta(start), logs.first_day + timedelta(stop - 1))
        for start, stop in (_lulls(logs) if logs.breaks.is_empty() else ())
    ]
    breaks = pl.DataFrame(lulls, schema=dates, orient="row")
    # A lull between two terms interrupts no course.
    terms = pl.concat(table.select("start", "end") for table in (logs.courses, courses))
    goes_on = pl.col("end_of_term").is_null() | (pl.col("end_of_term") > pl.col("end"))
    inside = breaks.join(terms, how="cross", suffix="_of_term").filter(
        pl.col("start_of_term") < pl.col("start"), goes_on
    )
    breaks = inside.select("start", "end").unique().sort("start")
    return {name: t for name, t in {"courses": courses, "breaks": breaks}.items() if len(t)}


def write_drafts(logs: Logs, folder: Path) -> list[Path]:
    """Write `courses.draft.csv` and `breaks.draft.csv`, where there is something to propose."""
    drafts = {folder / f"{name}.draft.csv": table for name, table in draft_tables(logs).items()}
    for path in drafts:
        if path.exists():
            raise BadInput(f"{path} exists, and may hold corrections. Rename or delete it first.")
    for path, table in drafts.items():
        write_frame(table, path)
    return list(drafts)


def _runs(enrolment: Counts, day: Counts, length: int) -> Iterator[tuple[int, int | None]]:
    """Runs may overlap, so each is found as a wave of arrivals, and ends when those learners do."""
    arrives = np.ones(len(day), bool)
    arrives[1:] = (enrolment[1:] != enrolment[:-1]) | (np.diff(day) > _ABSENCE)
    starts = _waves(np.bincount(day[arrives], minlength=length))
    arrival = day[arrives][np.cumsum(arrives) - 1]
    cohort = (np.searchsorted(starts, arrival + 7, "right") - 1).clip(0)
    for number, start in enumerate(starts):
        level = np.bincount(day[cohort == number], minlength=length)
        # Some of its learners stay on to take a later run.
        yield start, _end(level, start, _QUIET_SHARE if start == starts[-1] else _RETAKING_SHARE)


def _waves(arrivals: Counts) -> list[int]:
    """Give the day on which each wave gets under way."""
    total = np.append(0, np.cumsum(arrivals))
    days = np.arange(len(arrivals))
    ahead = total[np.minimum(days + _MONTH, len(arrivals))] - total[:-1]
    behind = total[:-1] - total[np.maximum(days - _MONTH, 0)]
    least = min(ahead.max(), max(_SMALLEST_WAVE, _WAVE_SHARE * ahead.max()))
    sizes = np.where((ahead >= least) & (ahead >= _WAVE_RISE * behind), ahead, 0)
    starts = []
    while sizes.any():
        day = int(sizes.argmax())
        starts.append(int(np.searchsorted(total, total[day] + _WAVE_SHARE * sizes[day])) - 1)
        sizes[max(0, day - _RUN_SPACING) : day + _RUN_SPACING] = 0
    # Learners who come in a steady stream make no wave, and still need a run to belong to.
    first = int(np.searchsorted(total, least)) - 1
    if not starts or first < min(starts) - _RUN_SPACING:
        starts.append(int(np.flatnonzero(arrivals)[0]))
    return sorted(starts)


def _end(level: Counts, start: int, quiet_share: float) -> int | None:
    """Give a cohort's last busy day, unless its learners may still be at work."""
    if not level.any():
        return None
    week = np.convolve(level, np.ones(7))[: len(level)]  # that ends on each day
    pace = np.minimum(week, 7 * level)
    # A course that has faded may still run, so the bar is low here. Stragglers must not date its
    # end, so the bar for that is set by the weeks in which most of its work was done.
    quiet = quiet_share * np.median(week[level > 0])
    if (pace[-_MONTH:] > quiet).any():
        return None
    busy = np.flatnonzero(pace > max(quiet, _QUIET_SHARE * np.average(week, weights=level)))
    return max(start, int(busy[-1]))


def _lulls(logs: Logs) -> Iterator[tuple[int, int]]:
    """Find where attendance is far below that of the same weekdays both before and after."""
    levels = np.array(list(attendance(logs).values()), np.float64)
    level = levels.sum(0)
    reach = 7 * _LULL_WEEKS
    weeks = sliding_window_view(np.pad(level, reach), 2 * reach + 1)[:, ::7]
    # The second busiest week is neither a deadline nor a part of the lull.
    before, after = (
        np.sort(side)[:, -2] for side in (weeks[:, :_LULL_WEEKS], weeks[:, -_LULL_WEEKS:])
    )
    usual = np.minimum(before, after)
    for start, stop in stretches(level <= _LULL_SHARE * usual):
        missed = (usual - level)[start:stop]
        if stop - start >= _SHORTEST_LULL and missed.sum() >= IMPLAUSIBLE:
            # Courses that fade until the next ones start have had no break.
            same = levels[levels[:, max(0, start - _MONTH) : start].any(1)].sum(0)
            if same[start:stop].sum() / (stop - start) <= _LULL_SHARE * same[stop:][:14].sum() / 14:
                yield start, stop
