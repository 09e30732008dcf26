"""Cutting a cohort into lists, and writing them."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Literal

import polars as pl

from institution_node.advice.cohort import COLUMNS, Cohort
from institution_node.advice.page import page
from institution_node.advice.standing import LONG_GONE, REACHABLE, WITHDRAWN
from institution_node.advice.track_record import track_record
from institution_node.logs.people import DETAILS, NOBODY
from institution_node.scoring.trained_node import TrainedNode
from institution_node.state.outputs import note_outputs
from presentation.failure import BadInput
from presentation.files import is_page, write_text
from presentation.frames import write_frame

_LONGEST_NAME = 100  # bytes, of a tutor's or a course's part of a file's name
_LIST, _STATUS = pl.col("list"), pl.col("status")


def advice_table(
    node: TrainedNode, *, as_of: date | str | None, day: int | None, top: int | None
) -> pl.DataFrame:
    """What a CSV file would hold, without names."""
    cohort = Cohort(node, as_of, day)
    ranked = _ranked(cohort.table, NOBODY, top, None)
    return cohort.advised(_for_table(ranked, top)).select(COLUMNS).drop(DETAILS)


def write_lists(
    node: TrainedNode,
    people: pl.DataFrame,
    state: Path,
    out: Path,
    *,
    as_of: date | str | None = None,
    day: int | None = None,
    top: int | None = None,
    by: Literal["tutor", "course"] | None = None,
) -> dict[Path, int]:
    """Write `out`, or a file named after it for each tutor or course. Gives each one's rows."""
    cohort = Cohort(node, as_of, day)
    ranked = _ranked(cohort.table, people, top, by)
    table = cohort.advised(_for_page(ranked) if is_page(out) else _for_table(ranked, top))
    owners = ranked["list"].unique().sort().to_list()
    paths = _paths(out, owners, by) if by else [out]
    note_outputs(state, paths, series=by and f"{by} {out.resolve()}")
    parts = table.partition_by("list", as_dict=True)
    lists = [parts.get((owner,), table.clear()) for owner in owners]
    if is_page(out):
        record = track_record(node.model, node.timeline, ranked["day"].sort()[len(ranked) // 2])
        wholes = ranked.partition_by("list", as_dict=True)
        for path, owner, rows in zip(paths, owners, lists, strict=True):
            title = by and (owner or f"no {by}")
            write_text(page(rows, wholes[owner,], title, top, node.model.label, record), path)
    else:
        for path, rows in zip(paths, lists, strict=True):
            write_frame(rows.select(COLUMNS), path)
    return {
        path: rows["listed"].to_list().count(True) for path, rows in zip(paths, lists, strict=True)
    }


def _ranked(
    table: pl.DataFrame, people: pl.DataFrame, top: int | None, by: str | None
) -> pl.DataFrame:
    """Add the `list` that each row is for, its `rank` there, and whether it is `listed`."""
    if top is not None and top < 1:
        raise BadInput(f"top is {top}, and must be 1 or more.")
    table = table.join(people, on="learner", how="left", maintain_order="left")
    # Of those long gone, the last to leave are the likeliest to answer.
    order = pl.when(_STATUS == LONG_GONE).then("days_silent").otherwise(0)
    place = order.rank("ordinal").over(_LIST, _STATUS).cast(pl.Int64)
    return table.with_columns(list=pl.col(by).fill_null("") if by else pl.lit("")).with_columns(
        rank=pl.when(_STATUS == REACHABLE).then(place), listed=place <= (top or len(table))
    )


def _for_table(ranked: pl.DataFrame, top: int | None) -> pl.DataFrame:
    return ranked.filter(pl.col("rank") <= top) if top else ranked


def _for_page(ranked: pl.DataFrame) -> pl.DataFrame:
    """Those listed, with their other courses for the view of one learner."""
    return ranked.filter(_STATUS != WITHDRAWN).filter(pl.col("listed").any().over(_LIST, "learner"))


def _paths(out: Path, owners: Sequence[str], by: str) -> list[Path]:
    """Owners whose names make the same file name each get a digest too, so that none is mixed."""
    words = (re.sub(r"[\W_]+", "-", owner or f"no {by}").strip("-").lower() for owner in owners)
    names = [name.encode()[:_LONGEST_NAME].decode(errors="ignore") for name in words]
    uses = Counter(names)
    names = [
        name
        if name and uses[name] == 1
        else f"{name}_{hashlib.sha256(owner.encode()).hexdigest()[:8]}"
        for name, owner in zip(names, owners, strict=True)
    ]
    return [out.with_stem(f"{out.stem}-{name}") for name in names]
