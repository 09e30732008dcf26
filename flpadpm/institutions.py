"""Dividing one data set into institutions by course."""

from dataclasses import replace

import numpy as np
import polars as pl

from institution_node.logs.tables import Logs
from presentation.failure import BadInput
from privacy.secagg import MAX_MEMBERS, MIN_MEMBERS

_USUAL_NUMBER, _MOST_BY_FAMILY = 5, 10


def split(logs: Logs, institutions: int | None = None, *, seed: int = 0) -> list[Logs]:
    return [with_courses(logs, courses) for courses in deal(logs, institutions, seed=seed)]


def deal(logs: Logs, institutions: int | None = None, *, seed: int = 0) -> list[pl.DataFrame]:
    """Each one's courses. The runs of one family stay together if there are enough families.

    By default each family is an institution where there are a few, and otherwise there are five.
    """
    courses = logs.courses.join(logs.enrolments, on="course", how="semi")
    families = courses["family"].n_unique()
    if institutions is None:
        few = MIN_MEMBERS <= families <= _MOST_BY_FAMILY and families < len(courses)
        institutions = families if few else max(MIN_MEMBERS, min(_USUAL_NUMBER, len(courses)))
    if not MIN_MEMBERS <= institutions <= min(len(courses), MAX_MEMBERS):
        raise BadInput(
            f"{len(courses)} courses cannot be divided into {institutions} institutions. A "
            f"federation has {MIN_MEMBERS} to {MAX_MEMBERS}, and each needs a course of its own."
        )
    key = "family" if families >= institutions else "course"
    names = courses[key].unique().sort()
    if len(names) > institutions:
        names = names.gather(np.random.default_rng(seed).permutation(len(names)))
    hands = (names.gather_every(institutions, offset) for offset in range(institutions))
    return [courses.filter(pl.col(key).is_in(hand.implode())) for hand in hands]


def with_courses(logs: Logs, courses: pl.DataFrame) -> Logs:
    """The part of `logs` that concerns these rows of its courses."""
    names = courses["course"].implode()
    kept = with_enrolments(logs, logs.enrolments["course"].is_in(names))
    own = pl.col("course").is_null() | pl.col("course").is_in(names)
    breaks, gaps = logs.breaks.filter(own), logs.gaps.filter(own)
    return replace(kept, courses=courses.sort("course"), breaks=breaks, gaps=gaps)


def with_enrolments(logs: Logs, keep: pl.Series) -> Logs:
    counts = logs.counts.filter(keep.gather(logs.counts["enrolment"]))
    renumbered = (keep.cum_sum().gather(counts["enrolment"]) - 1).cast(pl.UInt32)
    return replace(
        logs,
        enrolments=logs.enrolments.filter(keep),
        counts=counts.with_columns(enrolment=renumbered),
    )
