"""Merging the files' daily counts into one sorted table, in little more memory than it takes."""

import polars as pl

from institution_node.logs import keys
from institution_node.logs.tables import ACTION

_SLOTS = keys.PAIR_SLOTS


def numbered_counts(cells: list[pl.DataFrame], numbers: pl.DataFrame) -> pl.DataFrame:
    """Give `Logs.counts`. `numbers` has each `pair`'s `enrolment`. Uses up `cells` as it goes."""
    number = keys.PAIR.replace_strict(numbers["pair"], numbers["enrolment"].cast(pl.UInt64))
    key = number * _SLOTS + keys.KEY % _SLOTS
    renumbered: list[pl.DataFrame] = []
    while cells:
        renumbered += (p.with_columns(key=key) for p in cells.pop().iter_slices(keys.SLICE_ROWS))
    whole = pl.concat(renumbered)
    # Sorting takes several times the memory of what is sorted, so it goes by ranges of enrolments.
    stop = (numbers.select(pl.max("enrolment")).item() + 1) * _SLOTS
    step = stop // (whole.height // keys.SLICE_ROWS + 1) + 1
    ranges = (keys.KEY.is_between(low, low + step, closed="left") for low in range(0, stop, step))
    return pl.concat(_unpacked(whole.filter(within).sort("key")) for within in ranges)


def _unpacked(cells: pl.DataFrame) -> pl.DataFrame:
    if cells.select((keys.KEY.shift() == keys.KEY).any()).item():
        cells = cells.group_by("key", maintain_order=True).sum()
    return cells.select(
        enrolment=keys.PAIR.cast(pl.UInt32),
        date=keys.DAY,
        action=pl.lit(pl.Series(ACTION.categories, dtype=ACTION)).gather(keys.ACTION_CODE),
        count=pl.col("count").cast(pl.UInt32),
    )


def attendance(counts: pl.DataFrame, enrolments: pl.DataFrame) -> pl.DataFrame:
    """Give the number (`len`) of learners who were active in each `course` on each `date`."""
    courses = enrolments["course"].rle().struct.unnest()  # they are sorted by course
    edges = counts["enrolment"].search_sorted(courses["len"].cum_sum()).to_list()
    enrolment, day = pl.col("enrolment"), pl.col("date")
    new = enrolment.ne_missing(enrolment.shift()) | day.ne_missing(day.shift())
    return pl.concat(
        counts[start:stop].filter(new).group_by("date").len().with_columns(course=pl.lit(course))
        for course, start, stop in zip(courses["value"], [0, *edges], edges, strict=False)
    )
