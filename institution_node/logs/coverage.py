"""Which days an export covers: where it starts and ends, and what is missing in between."""

from datetime import date, timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

# A few days of activity at either end are strays if this many silent days part them from the rest
# and they hold at most this share of it.
_STRAYS = ((30, 0.001), (365, 0.02))
_STRAY_DAYS = 3

# Silence is a gap if this many learners' active days were to be expected in it. Learners
# who act independently would stay away by chance once in 10^8, but real ones keep the same hours.
_IMPLAUSIBLE = 20
_NEIGHBOURS = 28
_LONG_SILENCE = 14


def span(daily: pl.DataFrame, today: date) -> tuple[date, date]:
    """Give the first and last `date`, passing over strays. `len` is each date's activity."""
    total = int(daily["len"].sum())
    past = daily.filter(pl.col("date") <= today + timedelta(days=1))
    if 10 * past["len"].sum() > 9 * total:
        daily = past
    days: list[tuple[date, int]] = daily.sort("date").select("date", "len").rows()
    days = _trimmed(_trimmed(days, total)[::-1], total)
    return days[-1][0], days[0][0]


def _trimmed(days: list[tuple[date, int]], total: int) -> list[tuple[date, int]]:
    """Drop the strays at the end of the list."""
    while True:
        for count in range(1, min(_STRAY_DAYS + 1, len(days) // 2 + len(days) % 2)):
            silence = abs((days[-count][0] - days[-count - 1][0]).days)
            activity = sum(size for _, size in days[-count:])
            alone = activity == 1 and silence > _STRAYS[-1][0]
            if alone or any(silence > far and activity <= share * total for far, share in _STRAYS):
                days = days[:-count]
                break
        else:
            return days


def gaps(
    active: pl.DataFrame, courses: pl.DataFrame, breaks: pl.DataFrame, first: date, last: date
) -> pl.DataFrame:
    """Find the silences too deep to be real. `active` has the `len` learners by course and date."""
    length = (last - first).days + 1

    def offset(column: str) -> pl.Expr:
        return (pl.col(column) - first).dt.total_days()

    # A course without dates may be running at any time.
    terms = courses.select(
        "course", start=offset("start").fill_null(0), end=offset("end").fill_null(length)
    )
    pauses = breaks.select("course", start=offset("start"), end=offset("end"))
    in_session = _in_session(terms, pauses, length)
    active = active.join(terms, on="course").select(offset("date"), "len", "start", "end")
    day, learners, starts, ends = (column.to_numpy() for column in active)
    found = []
    for start, stop in _runs(np.bincount(day, minlength=length) == 0):
        silent = start + np.flatnonzero(in_session[start:stop])
        if not len(silent):
            continue
        # A large course that has ended says nothing of a small one, unless a whole term is missing.
        relevant = ((starts <= silent[-1]) & (ends >= silent[0])) | (len(silent) >= _LONG_SILENCE)
        level = np.bincount(day[relevant], learners[relevant], minlength=length)
        near = np.r_[max(0, start - _NEIGHBOURS) : start, stop : min(length, stop + _NEIGHBOURS)]
        near = near[in_session[near] | (level[near] > 0)]
        # Each day is judged by its own weekday, so weekends may always be empty.
        usual = np.bincount(near % 7, level[near], 7) / np.bincount(near % 7, minlength=7).clip(1)
        if usual[silent % 7].sum() >= _IMPLAUSIBLE:
            found += [(start + a, start + b - 1) for a, b in _runs(in_session[start:stop])]
    rows = [[first + timedelta(days=edge) for edge in edges] for edges in found]
    return pl.DataFrame(rows, schema={"start": pl.Date, "end": pl.Date}, orient="row")


def _in_session(terms: pl.DataFrame, pauses: pl.DataFrame, length: int) -> NDArray[np.bool_]:
    """Mark the days on which some course runs and is not on a break."""
    breaks: dict[str | None, list[slice]] = {}
    for course, start, end in pauses.iter_rows():
        breaks.setdefault(course, []).append(slice(max(0, start), max(0, end + 1)))
    days = np.zeros(length, bool)
    for course, start, end in terms.iter_rows():
        own = np.zeros(length, bool)
        own[max(0, start) : max(0, end + 1)] = True
        for pause in breaks.get(course, []) + breaks.get(None, []):
            own[pause] = False
        days |= own
    return days


def _runs(flags: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Give the start and stop of each stretch of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
