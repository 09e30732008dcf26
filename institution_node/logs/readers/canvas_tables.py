"""The roster and the calendar in Canvas Data 2's tables, from snapshots and their increments."""

from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from institution_node.logs.files.source import Source
from institution_node.logs.lists import refuse, refuse_faults
from institution_node.logs.readers import dumps
from institution_node.logs.readers.left_out import first_of
from institution_node.logs.reading import Kind, Reading
from institution_node.settings import Settings

_COLUMNS = {
    "enrollments": "user_id course_id course_section_id type workflow_state created_at",
    "course_sections": "course_id",
    "courses": "enrollment_term_id workflow_state start_at conclude_at",
    "enrollment_terms": "start_at end_at",
}
_VERSION = ("id", "updated_at", "meta.ts", "meta.action")
_ENDED = ["inactive", "deleted"]
_NEVER_BEGUN = ["invited", "creation_pending", "rejected"]
_REASON = pl.col("reason")


def latest(sources: Sequence[Source], table: str, settings: Settings) -> pl.DataFrame:
    """Give a table's rows from all its files, with a `reason` on those that no longer hold."""
    names = (*_VERSION, *_COLUMNS[table].split())
    times = [name for name in names if name.endswith(("_at", ".ts"))]
    schema = dict.fromkeys(names, pl.String()) | dict.fromkeys(times, pl.Datetime("ms", "UTC"))
    parts = [pl.DataFrame(schema={"row": pl.UInt32(), "place": pl.String()} | schema)]
    for source in sources:
        rows = dumps.whole(dumps.table(source, names), names)
        refuse_faults(rows)
        for name in times:
            time = dumps.utc(rows[name], source.place, settings)
            unread = rows.filter(time.is_null() & rows[name].is_not_null())
            refuse(unread, f"{name} is not a time. Write it like 2024-01-31T14:05:00Z.")
            rows = rows.with_columns(time.alias(name))
        parts.append(rows.select(parts[0].columns))
    reasons = {
        "replaced by a later row": pl.col("id").is_not_null() & ~pl.col("id").is_last_distinct(),
        "deleted": pl.col("meta.action") == "D",
    }
    rows = pl.concat(parts).sort(pl.coalesce("meta.ts", "updated_at"), maintain_order=True)
    return rows.with_columns(reason=first_of(reasons))


def roster(enrolments: pl.DataFrame, sections: pl.DataFrame) -> pl.DataFrame:
    """Let one row speak for each person and course, since Canvas has one for each section."""
    owners = sections.filter(_REASON.is_null()).select(course_section_id="id", owner="course_id")
    rows = enrolments.join(owners, on="course_section_id", how="left", maintain_order="left")
    rows = rows.with_columns(learner="user_id", course=pl.coalesce("course_id", "owner"))
    refuse(
        rows.filter(_REASON.is_null(), pl.col("course").is_null()),
        "this enrolment has no course_id. Add the column, or Canvas's course_sections table.",
    )
    state = pl.col("workflow_state").str.to_lowercase()
    student = pl.col("type").str.to_lowercase() == "studentenrollment"
    rows = _without(rows, "an invitation not taken up", student & state.is_in(_NEVER_BEGUN))
    # The row that speaks is a current one if there is any, and then a member of staff's.
    rows = rows.with_columns(ended=state.is_in(_ENDED), student=student)
    rows = rows.sort(
        "ended", pl.col("student") ^ pl.col("ended"), "updated_at", descending=[False, False, True]
    )
    pair = pl.struct("learner", "course", "reason")
    enrolled = pl.col("created_at").min().over(pair)
    rows = rows.with_columns(
        role="type",
        enrolled=enrolled,
        withdrawn=pl.when("ended").then(pl.max_horizontal("updated_at", enrolled)),
    )
    return _without(rows, "another section or role in the course", ~pair.is_first_distinct())


def calendar(courses: pl.DataFrame, terms: pl.DataFrame) -> pl.DataFrame:
    """Give each course its own dates, or else its term's."""
    terms = terms.filter(_REASON.is_null()).select(
        enrollment_term_id="id", term_start="start_at", term_end="end_at"
    )
    start, end = pl.coalesce("start_at", "term_start"), pl.coalesce("conclude_at", "term_end")
    rows = courses.join(terms, on="enrollment_term_id", how="left", maintain_order="left")
    rows = rows.with_columns(
        course="id",
        start=start,
        end=pl.when((end >= start).fill_null(True)).then(end),
        provisional=True,
    )
    return _without(rows, "deleted", pl.col("workflow_state").str.to_lowercase() == "deleted")


def readings(
    sources: Sequence[Source], table: str, kind: Kind, rows: pl.DataFrame
) -> Iterator[Reading]:
    """Hand each row back to the file that it came from."""
    by_file = rows.partition_by("place", as_dict=True)
    for source in sources:
        own = by_file.get((source.place,), rows.clear())
        left_out = Counter(dict(own["reason"].drop_nulls().value_counts().iter_rows()))
        kept = own.filter(_REASON.is_null()).sort("row")
        yield Reading(source, f"Canvas {table}", lists={kind: kept}, left_out=left_out)


def _without(rows: pl.DataFrame, reason: str, test: pl.Expr) -> pl.DataFrame:
    return rows.with_columns(_REASON.fill_null(first_of({reason: test})))
