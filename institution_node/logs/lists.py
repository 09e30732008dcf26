"""The small tables beside the activity. Every row of these matters, so a bad one is an error."""

from collections.abc import Iterable

import polars as pl

from institution_node.logs.reading import Kind, Reading
from institution_node.logs.values import cells
from institution_node.logs.values.times import Clock
from institution_node.settings import FILE_NAME, Settings
from presentation.failure import BadInput

COLUMNS: dict[Kind, tuple[str, ...]] = {
    "courses": ("course", "start", "end", "family", "subject"),
    "breaks": ("start", "end", "course"),
    "usual_breaks": ("start", "end", "course"),
    "roster": ("learner", "course", "role", "enrolled", "withdrawn"),
    "outcomes": ("learner", "course", "dropout"),
    "excluded": ("learner",),
}
REQUIRED: dict[Kind, tuple[str, ...]] = {
    "courses": ("course", "start"),
    "breaks": ("start", "end"),
    "usual_breaks": ("start", "end"),
    "roster": ("learner", "course"),
    "outcomes": ("learner", "course", "dropout"),
    "excluded": ("learner",),
}
_SPANS = (("start", "end"), ("enrolled", "withdrawn"))
_DATES = [column for span in _SPANS for column in span]
_TYPES = dict.fromkeys(_DATES, pl.Date) | dict.fromkeys(("dropout", "role"), pl.Boolean)

_YES, _NO = (
    "1 yes y true t dropout dropped dropped_out withdrawn",
    "0 no n false f completed retained",
)
_LEARNERS = "learner student participant auditor audit StudentEnrollment"
_STAFF = (
    "staff teacher editingteacher non-editing_teacher instructor lecturer professor faculty tutor "
    "ta teaching_assistant assistant grader mentor admin administrator manager coursecreator "
    "designer observer guest TeacherEnrollment TaEnrollment DesignerEnrollment ObserverEnrollment "
    "StudentViewEnrollment"
)


def gather(readings: Iterable[Reading], kind: Kind, settings: Settings) -> pl.DataFrame:
    """Join every file's rows of one kind, typed, with the `place` and `row` that each came from.

    A roster's `role` is true for staff. An LMS's own course dates are `provisional`: they give
    way to any other row for that course.
    """
    found = [(r.lists[kind], r.source.place) for r in readings if kind in r.lists]
    if not found:
        types = {column: _TYPES.get(column, pl.String) for column in (*COLUMNS[kind], "place")}
        return pl.DataFrame(schema={"row": pl.UInt32} | types)
    rows = pl.concat(
        _typed(part, kind, place, settings).with_columns(provisional="provisional" in part.columns)
        for part, place in found
    )
    if kind == "courses":
        rows = rows.filter(pl.col("provisional") == pl.col("provisional").all().over("course"))
    return rows.drop("provisional")


def refuse(rows: pl.DataFrame, problem: str) -> None:
    """Raise for the first of these rows, if there is any. `problem` may quote its columns."""
    for row in rows.head(1).iter_rows(named=True):
        raise BadInput(f"{row['place']}, row {row['row']}: {problem.format(**row)}")


def refuse_faults(rows: pl.DataFrame) -> None:
    """Raise for the first malformed row."""
    refuse(rows.drop_nulls("fault"), "{fault}. Correct the row, or export the table again.")


def _typed(rows: pl.DataFrame, kind: Kind, place: str, settings: Settings) -> pl.DataFrame:
    absent = {c: pl.lit(None, pl.String) for c in COLUMNS[kind] if c not in rows.columns}
    rows = rows.with_columns(**absent).select("row", *COLUMNS[kind], place=pl.lit(place))
    clock = Clock(
        place, settings, rows.select(pl.selectors.by_name(_DATES, require_all=False)).get_columns
    )
    for column in COLUMNS[kind]:
        text = cells.present(rows[column])
        if column in _DATES:
            value = clock.local(rows[column]).dt.date()
            advice = "is not a date. Write it like 2024-01-31."
        elif column == "dropout":
            value = cells.meanings(text, _words(_YES, _NO))
            advice = "is not a label. Write 1 or 0, or leave it empty if it is not known."
        elif column == "role":
            own = {name: role == "staff" for name, role in settings.roles.items()}
            value = cells.meanings(text, _words(_STAFF, _LEARNERS) | own)
            advice = f'is not known. Map it to "learner" or "staff" under [roles] in {FILE_NAME}.'
        else:
            value = text = cells.ids(rows[column], place)
            advice = ""
        rows = rows.with_columns(value.alias(column), text=text)
        refuse(rows.filter(value.is_null() & text.is_not_null()), f"{column} {{text!r}} {advice}")
        if column in REQUIRED[kind] and (kind, column) not in (
            ("outcomes", "dropout"),
            ("courses", "start"),
        ):
            refuse(
                rows.filter(value.is_null()), f"{column} is empty. Fill it in or remove the row."
            )
    for first, last in _SPANS:
        if first in rows.columns:
            problem = f"{last} ({{{last}}}) is before {first} ({{{first}}}). Correct the dates."
            refuse(rows.filter(pl.col(last) < pl.col(first)), problem)
    return rows.drop("text")


def _words(true: str, false: str) -> dict[str, bool]:
    return dict.fromkeys(true.split(), True) | dict.fromkeys(false.split(), False)
