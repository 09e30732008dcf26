"""Moodle's `logstore_standard_log` and `course` tables."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from institution_node.logs.files.source import Header, Source, Table, folded
from institution_node.logs.lists import refuse_faults
from institution_node.logs.readers import dumps, moodle_report
from institution_node.logs.readers.left_out import first_of
from institution_node.logs.readers.moodle_events import ACTIONS, FRONT_PAGE, RULES, judged
from institution_node.logs.readers.repeats import Repeats
from institution_node.logs.reading import Reading
from institution_node.logs.values.cells import folded_text
from institution_node.logs.values.numbering import EachDistinct
from institution_node.settings import Settings

_SCHEMA = (
    "id eventname component action target objecttable objectid crud edulevel contextid "
    "contextlevel contextinstanceid userid courseid relateduserid anonymous other timecreated "
    "origin ip realuserid"
)
# A dump without a header is known by its width. The first releases had no `anonymous`.
_ORDERS = {len(s.split()): tuple(s.split()) for s in (_SCHEMA, _SCHEMA.replace("anonymous", ""))}
_NEEDED = ("eventname", "userid", "courseid", "timecreated")
_COLUMNS = (
    *_NEEDED, "id", "objectid", "contextlevel", "contextinstanceid", "relateduserid", "anonymous",
    "origin", "realuserid",
)  # fmt: skip
_COURSE_COLUMNS = ("id", "startdate", "enddate")
_EVENT = r"^[\\/]*(\w+)[\\/]+event[\\/]+(\w+)$"
_COURSE_LEVEL = "50"


def read(sources: Sequence[Source], settings: Settings) -> Iterator[Reading]:
    for source in sources:
        table = _headless(source) or dumps.table(source, _COLUMNS)
        if table.has("eventname", "timecreated"):
            table.require(*_NEEDED)
            reports = tuple(s.path for s in sources if moodle_report.layout(s))
            events = partial(_events, table, settings, like_reports=bool(reports))
            yield Reading(source, "Moodle log table", events, ACTIONS, depends_on=reports)
        elif dumps.table(source, ("id", "shortname", "startdate")).has(
            "id", "shortname", "startdate"
        ):
            yield _courses(source)


def _headless(source: Source) -> Table | None:
    for first in source.headers:
        if "eventname" in map(folded, first.cells):
            break
        if len(first.cells) < 2 or not re.match(_EVENT, first.cells[1].strip()):
            continue
        line = source.head.split("\n")[first.row - 1]
        escaped = next(csv.reader([line], delimiter=first.separator, escapechar="\\"), [])
        if names := _ORDERS.get(len(first.cells)) or _ORDERS.get(len(escaped)):
            columns = {name: names.index(name) for name in _COLUMNS if name in names}
            return Table(source, Header(names, first.row - 1, first.separator), columns)
    return None


def _events(table: Table, settings: Settings, like_reports: bool) -> Iterator[pl.DataFrame]:
    """`like_reports` keeps only what a Logs report knows, so that an event in both counts once."""
    actions, repeats = EachDistinct(partial(_actions, settings)), Repeats()
    for rows in dumps.batches(table, _COLUMNS):
        time = dumps.utc(rows["timecreated"], table.source.place, settings)
        module = pl.when(pl.col("action").str.starts_with("mod_")).then("contextinstanceid")
        # The other columns keep apart the rows of two sites, or of one that has been reinstalled.
        repeated = repeats.among(rows.select("id", *_NEEDED)) & rows["id"].is_not_null()
        rows = rows.with_columns(action=actions(rows["eventname"])).with_columns(
            # A row that is cut short must count as broken, and not as outside any course.
            fault=pl.col("fault").fill_null(
                first_of({"a time that cannot be read": pl.lit(time.is_null())})
            ),
            time=time.dt.truncate("1m") if like_reports else time,
            detail=module if like_reports else "id",
            course="courseid",
            actor="userid",
            affected="relateduserid",
            # A learner may moderate one forum without being one of the course's staff.
            role=pl.when(pl.col("contextlevel").fill_null(_COURSE_LEVEL) == _COURSE_LEVEL).then(
                "objectid"
            ),
            borrowed=pl.col("realuserid") != "0",
            anonymous=pl.col("anonymous").str.to_lowercase().is_in(["1", "t", "true"]),
            repeated=repeated,
        )
        yield judged(rows, settings)


def _actions(settings: Settings, events: pl.Series) -> pl.Series:
    """Name each event by a rule or by its module, unless the settings name the event itself."""
    event = pl.col("event")
    name = event.str.replace(_EVENT, "${1}.${2}")
    chosen = folded_text(event).is_in([folded(name) for name in settings.actions])
    return (
        events.to_frame("event")
        .select(
            pl.coalesce(
                pl.when(chosen).then(event),
                first_of({r.meaning: name.str.contains(f"^(?:{r.name})$") for r in RULES}),
                name.str.extract(r"^(mod_\w+)\."),
                pl.when(event.str.contains(_EVENT)).then(pl.lit("core")),
            )
        )
        .to_series()
    )


def _courses(source: Source) -> Reading:
    rows = dumps.whole(dumps.table(source, _COURSE_COLUMNS), _COURSE_COLUMNS)
    refuse_faults(rows)
    courses = rows.filter(pl.col("id").ne_missing(FRONT_PAGE)).select(
        "row",
        course="id",
        start=pl.col("startdate").replace("0", None),
        end=pl.col("enddate").replace("0", None),
        provisional=True,
    )
    left_out = {"the front page": rows.height - courses.height}
    return Reading(source, "Moodle courses", lists={"courses": courses}, left_out=left_out)
