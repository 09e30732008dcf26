"""Merging the files' daily counts into one sorted table, in little more memory than it takes."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from institution_node.logs.counting import keys
from institution_node.logs.tables import ACTION, Logs

_SLOTS = keys.PAIR_SLOTS


def numbered_counts(cells: list[pl.DataFrame], numbers: pl.DataFrame) -> pl.DataFrame:
    """Give `Logs.counts`. `numbers` has each `pair`'s `enrolment`. Uses up `cells` as it goes."""
    number = keys.translated(numbers["pair"], numbers["enrolment"])
    whole = pl.concat(keys.moved(cells.pop(), number) for _ in range(len(cells)))
    # Sorting takes several times the memory of what is sorted, so it goes by ranges of enrolments.
    stop = (numbers.select(pl.max("enrolment")).item() + 1) * _SLOTS
    step = stop // (whole.height // keys.SLICE_ROWS + 1) + 1
    ranges = (keys.KEY.is_between(low, low + step, closed="left") for low in range(0, stop, step))
    return pl.concat(_unpacked(keys.summed(whole.filter(within))) for within in ranges)


def _unpacked(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.select(
        enrolment=keys.PAIR.cast(pl.UInt32),
        date=keys.DAY,
        action=pl.lit(pl.Series(ACTION.categories, dtype=ACTION)).gather(keys.ACTION_CODE),
        count="count",
    )


def active_days(logs: Logs) -> Iterator[tuple[str, NDArray[np.intp], NDArray[np.intp]]]:
    """Give each course with its sorted enrolments and days, counted from the export's first."""
    courses = logs.enrolments["course"].rle().struct.unnest()  # they are sorted by course
    edges = logs.counts["enrolment"].search_sorted(courses["len"].cum_sum()).to_list()
    enrolments, dates = logs.counts["enrolment"], logs.counts["date"].to_physical()
    first_day = (logs.first_day - date(1970, 1, 1)).days
    for course, start, stop in zip(courses["value"], [0, *edges], edges, strict=False):
        enrolment, day = (
            column.slice(start, stop - start).to_numpy() for column in (enrolments, dates)
        )
        new = np.ones(len(day), bool)
        new[1:] = (enrolment[1:] != enrolment[:-1]) | (day[1:] != day[:-1])
        yield course, enrolment[new].astype(np.intp), day[new].astype(np.intp) - first_day


def attendance(logs: Logs) -> dict[str, NDArray[np.uint32]]:
    """Give each course's number of active learners on each day of the export."""
    length = (logs.last_day - logs.first_day).days + 1
    return {
        course: np.bincount(days, minlength=length).astype(np.uint32)
        for course, _, days in active_days(logs)
    }
