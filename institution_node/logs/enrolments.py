"""Who is enrolled in what, from the activity, the roster, the outcomes and the opt-outs."""

import logging

import polars as pl

from institution_node.logs.lists import refuse

logger = logging.getLogger(__name__)

PAIR = ["learner", "course"]


def _loosely(column: str) -> pl.Expr:
    """An id as it may be after a spreadsheet or a typist has had it."""
    return pl.col(column).str.normalize("NFKC").str.to_lowercase().str.strip_chars_start("0")


def opted_out(excluded: pl.DataFrame, learners: pl.Series) -> pl.Series:
    """Give the learners whom the list means, erring towards leaving someone out."""
    known = learners.unique().to_frame("learner")
    inexact = excluded.join(known, on="learner", how="anti").select(loose=_loosely("learner"))
    alike = known.with_columns(loose=_loosely("learner")).join(inexact, on="loose", how="semi")
    if unknown := inexact.join(alike, on="loose", how="anti").height:
        logger.warning(
            "%d of the %d opt-outs match no learner. Check that the list uses the logs' ids.",
            unknown,
            excluded.height,
        )
    return pl.concat([excluded["learner"], alike["learner"]])


def check_spelling(listed: pl.DataFrame, active: pl.DataFrame, column: str) -> None:
    """Refuse ids that lost their zeros or their case: each would become a second, silent one."""
    listed = listed.drop_nulls(column)
    unlisted = active.join(listed, on=column, how="anti").select(loose=_loosely(column))
    silent = listed.join(active, on=column, how="anti", maintain_order="left")
    refuse(
        silent.filter(_loosely(column).is_in(unlisted["loose"].implode())),
        f"the {column} differs from one in the activity only by leading zeros or letter case. "
        "Export the file again with its ids as text, spelled as in the activity.",
    )


def enrolments(active: pl.DataFrame, roster: pl.DataFrame, outcomes: pl.DataFrame) -> pl.DataFrame:
    """Give one row for each learner and course that any of the three has."""
    labels = outcomes.drop_nulls("dropout")
    refuse(
        labels.filter(pl.col("dropout") != pl.col("dropout").first().over(PAIR)),
        "this enrolment in {course} has the opposite outcome in an earlier row or file. "
        "Keep the right one.",
    )
    # Several rows are sections, successive exports or a return after withdrawing.
    returned = pl.col("enrolled").max() > pl.col("withdrawn").max()
    dates = roster.group_by(PAIR).agg(
        pl.col("enrolled").min(),
        withdrawn=pl.when(~returned.fill_null(False)).then(pl.col("withdrawn").max()),
        listed=pl.lit(True),
    )
    return (
        pl.concat(table.select(PAIR) for table in (active, roster, outcomes))
        .unique()
        .join(dates, on=PAIR, how="left")
        .join(labels.select(*PAIR, "dropout").unique(), on=PAIR, how="left")
        .select(pl.exclude("listed"), pl.col("listed").fill_null(False))
        .sort("course", "learner")
    )


def courses(listed: pl.DataFrame, enrolled: pl.DataFrame) -> pl.DataFrame:
    """Give one row for each course that is listed or has an enrolment."""
    facts = ("start", "end", "family", "subject")
    for fact in facts:
        refuse(
            listed.filter(pl.col(fact) != pl.col(fact).drop_nulls().first().over("course")),
            f"{{course}} has another {fact} in an earlier row or file. Keep the right one. "
            "Each run of a course needs an id of its own.",
        )
    merged = listed.group_by("course").agg(pl.col(*facts).drop_nulls().first())
    return (
        merged.join(enrolled.select("course").unique(), on="course", how="full", coalesce=True)
        .with_columns(family=pl.coalesce("family", "course"))
        .sort("course")
    )
