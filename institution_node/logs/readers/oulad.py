"""The Open University Learning Analytics Dataset, as CSV or Parquet."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from institution_node.logs.files.source import Source, Table
from institution_node.logs.lists import refuse
from institution_node.logs.reading import Kind, Reading
from institution_node.logs.values import cells
from institution_node.settings import Settings
from presentation.failure import BadInput

_TYPES = {
    "problem": "quiz externalquiz questionnaire",
    "access": "oucontent resource page url folder dataplus dualpane htmlactivity repeatactivity",
    "wiki": "ouwiki glossary",
    "discussion": "forumng",
    "video": "oucollaborate ouelluminate",  # live tutorials and their recordings
    "navigate": "homepage subpage sharedsubpage",
}
ACTIONS = {name: kind for kind, names in _TYPES.items() for name in names.split()}

_START_MONTHS = {"B": "02", "J": "10"}
_CHRISTMAS = (75, 88)  # days from the start of a J presentation

_COURSE = "code_module code_presentation"
_LAYOUTS = {
    "clicks": f"{_COURSE} id_student id_site date sum_click",
    "sites": "id_site activity_type",
    "courses": f"{_COURSE} module_presentation_length",
    "registrations": f"{_COURSE} id_student date_registration date_unregistration",
    "results": f"{_COURSE} id_student final_result",
    "assessments": "id_assessment",
}
_MARKS = {"sum_click": "clicks", "date_unregistration": "registrations"}


def read(sources: Sequence[Source], settings: Settings) -> Iterator[Reading]:
    found: dict[str, list[Table]] = {layout: [] for layout in _LAYOUTS}
    for source in sources:
        for layout, names in _LAYOUTS.items():
            table = source.table({name: [name] for name in names.split()})
            if any(table.has(mark) and marked == layout for mark, marked in _MARKS.items()):
                table.require(*names.split())
            if table.has(*names.split()):
                found[layout].append(table)
                break
    by_withdrawal = settings.oulad_label == "withdrawal"
    for table in found["assessments"] + ([] if by_withdrawal else found["results"]):
        yield Reading(table.source, "not read: other OULAD table")
    for table in found["courses"]:
        yield Reading(table.source, "OULAD courses", lists=_calendar(table))
    for table in found["registrations"]:
        yield Reading(table.source, "OULAD registrations", lists={"roster": _roster(table)})
    for table in found["results"] if by_withdrawal else []:
        withdrew = (
            pl.col("final_result").cast(pl.String).str.strip_chars().str.to_lowercase()
            == "withdrawn"
        )
        outcomes = _placed(table.read(), table).with_columns(dropout=withdrew)
        yield Reading(table.source, "OULAD results", lists={"outcomes": outcomes})
    if not found["clicks"]:
        return
    needed = {"sites": "vle", "courses": "courses"} | (
        {"results": "studentInfo"} if by_withdrawal else {}
    )
    for layout, name in needed.items():
        if not found[layout]:
            raise BadInput(
                f"{found['clicks'][0].source.place} is OULAD activity, which needs {name}.csv "
                f"with the columns {', '.join(_LAYOUTS[layout].split())}. Add it to the folder."
            )
    sites = []
    for table in found["sites"]:
        frame = table.read()
        sites.append(
            frame.select(
                detail=cells.whole_numbers(frame["id_site"]),
                action=cells.trimmed(frame["activity_type"]),
            )
        )
        yield Reading(table.source, "OULAD sites", lists={"lookup": frame})
    types = pl.concat(sites).unique("detail")
    paths = tuple(table.source.path for table in found["sites"])
    for table in found["clicks"]:
        events = partial(_events, table, types)
        yield Reading(table.source, "OULAD clicks", events, ACTIONS, depends_on=paths)


def _placed(frame: pl.DataFrame, table: Table) -> pl.DataFrame:
    """Add each row's `course`, its `family` and its `start`."""
    keys = _COURSE.split()
    frame = frame.cast(dict.fromkeys(keys, pl.String))
    changes = pl.any_horizontal(pl.col(keys).ne_missing(pl.col(keys).shift()))
    courses = frame.select(keys).filter(changes).unique()  # rows come in long runs
    module, term = (pl.lit(cells.trimmed(courses[key]).str.to_uppercase()) for key in keys)
    month = term.str.slice(4).replace_strict(_START_MONTHS, default=None)
    start = pl.format("{}-{}-01", term.str.head(4), month).str.to_date("%Y-%m-%d", strict=False)
    courses = courses.with_columns(course=module + "-" + term, family=module, start=start)
    if frame.height and not courses["start"].count():
        raise BadInput(
            f"{table.source.place}: code_presentation should be a year and B or J, as in 2013J."
        )
    placed = frame.join(courses, on=keys, how="left", maintain_order="left")
    return placed.rename({"id_student": "learner"}, strict=False)


def _day(frame: pl.DataFrame, column: str) -> pl.Expr:
    """OULAD counts days from the start of the presentation."""
    days = pl.col("start").cast(pl.Int64) + cells.whole_numbers(frame[column])
    return days.cast(pl.Int32, strict=False).cast(pl.Date)


def _listed_day(frame: pl.DataFrame, column: str, table: Table) -> pl.Expr:
    text = cells.present(frame[column])
    unreadable = text.is_not_null() & cells.whole_numbers(frame[column]).is_null()
    refuse(
        frame.with_columns(place=pl.lit(table.source.place), text=text).filter(unreadable),
        f"{column} {{text!r}} is not a number of days. Write it like -25.",
    )
    return _day(frame, column)


def _calendar(table: Table) -> dict[Kind, pl.DataFrame]:
    frame = _placed(table.read(), table)
    first, last = (pl.col("start") + pl.duration(days=day) for day in _CHRISTMAS)
    autumn = frame.filter(pl.col("course").str.ends_with("J"))
    return {
        "courses": frame.with_columns(end=_listed_day(frame, "module_presentation_length", table)),
        "usual_breaks": autumn.with_columns(start=first, end=last),
    }


def _roster(table: Table) -> pl.DataFrame:
    frame = _placed(table.read(), table)
    return frame.with_columns(
        enrolled=_listed_day(frame, "date_registration", table),
        withdrawn=_listed_day(frame, "date_unregistration", table),
    )


def _events(table: Table, types: pl.DataFrame) -> Iterator[pl.DataFrame]:
    for batch in table.batches():
        frame = _placed(batch, table).rename({"sum_click": "count"})
        yield frame.with_columns(
            time=_day(frame, "date"), detail=cells.whole_numbers(frame["id_site"])
        ).join(types, on="detail", how="left", maintain_order="left")
