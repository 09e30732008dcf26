"""The plain layout: activity, and the tables of courses, breaks, roster, outcomes and opt-outs."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from institution_node.logs.files.source import Headings, Source, Table
from institution_node.logs.lists import COLUMNS, REQUIRED
from institution_node.logs.reading import Kind, Reading
from institution_node.settings import Settings

PEOPLE = "people, read only for lists"

_SYNONYMS = {
    "learner": "learner_id student_id student user_id user username id_student student_number",
    "course": "course_id course_code module module_code module_id",
    "time": "timestamp datetime event_time event_timestamp created_at ts date event_date day",
    "action": "event event_type event_name action_type activity activity_type verb",
    "count": "counts event_count events clicks n",
    "start": "start_date starts from begin first_day",
    "end": "end_date ends to until finish last_day",
    "family": "course_family",
    "subject": "category discipline",
    "role": "role_name user_role",
    "enrolled": "enrolled_on enrolled_at enrolment_date enrollment_date registered",
    "withdrawn": "withdrawn_on withdrawn_at withdrawal_date unenrolled withdrew",
    "dropout": "dropped_out dropped is_dropout label",
    "date": "event_date day",
    "risk": "",
}
_ACTIVITY = ("learner", "course", "time", "action")
_COUNTS_HEADER = ("learner", "course", "date", "action", "count")
_FILE_NAMES: dict[Kind, set[str]] = {
    "breaks": {"breaks", "break", "holidays"},
    "outcomes": {"outcomes", "outcome"},
    "roster": {"roster", "rosters", "enrolments", "enrollments"},
    "courses": {"courses"},
}
# A file whose name starts like this is a list of opt-outs. So is one whose name only mentions it,
# as in `2024 opt-outs.xlsx`, unless it holds activity. Either must be read or be an error.
OPT_OUTS = re.compile(r"exclu(de|sion)|opt(ed)?[\W_]*out", re.IGNORECASE)


def read_opt_outs(sources: Sequence[Source], settings: Settings) -> Iterator[Reading]:
    """Claim the opt-out lists by name, before another reader can take one for something else."""
    for source in sources:
        names = (source.path.name, source.sheet or "")
        mentioned = any(map(OPT_OUTS.search, names))
        table = source.table(headings_for(settings, _ACTIVITY))
        if any(map(OPT_OUTS.match, names)) or (mentioned and not table.has(*_ACTIVITY)):
            yield _list(source, "excluded", settings)


def read(sources: Sequence[Source], settings: Settings) -> Iterator[Reading]:
    for source in sources:
        table = source.table(headings_for(settings, tuple(_SYNONYMS)))
        if table.has(*_ACTIVITY):
            yield _activity(source, settings)
        elif table.has("learner", "risk"):
            yield Reading(source, "not read: predictions")
        elif source.words[:1] == ["people"] or (source.sheet or "").casefold() == "people":
            yield Reading(source, PEOPLE)
        elif kind := _kind(table):
            yield _list(source, kind, settings)
        elif sum(map(table.has, _ACTIVITY)) == len(_ACTIVITY) - 1:
            table.require(*_ACTIVITY)


def headings_for(settings: Settings, columns: Sequence[str]) -> Headings:
    own = {str(column): [heading] for column, heading in settings.columns.items()}
    return {c: [*own.get(c, []), c, *_SYNONYMS[c].split()] for c in columns}


def _kind(table: Table) -> Kind | None:
    """Tell a list by its columns and, where two kinds share those, by its name."""
    source = table.source
    named = [kind for kind, names in _FILE_NAMES.items() if names & set(source.words)]
    if table.has("learner", "course", "dropout"):
        return "outcomes"
    for kind in named:
        if table.has(*REQUIRED[kind]):
            return kind
    if table.has("learner", "course") and any(map(table.has, ("role", "enrolled", "withdrawn"))):
        return "roster"
    if table.has("start") and not table.has("learner"):
        if table.has("course"):
            return "courses"
        if table.has("end") and not named:
            return "breaks"
    # A file such as `outcomes.csv` is that table, even if a column is missing.
    title = (source.sheet or source.path.name.partition(".")[0]).casefold()
    return next((kind for kind in named if title in _FILE_NAMES[kind]), None)


def _list(source: Source, kind: Kind, settings: Settings) -> Reading:
    table = source.table(headings_for(settings, COLUMNS[kind]))
    table.require(*REQUIRED[kind])
    lists = {kind: table.read()}
    if kind == "outcomes":  # one table may serve as the roster too
        roster = source.table(headings_for(settings, COLUMNS["roster"]))
        if len(roster.columns) > len(REQUIRED["roster"]):
            lists["roster"] = roster.read()
    return Reading(source, kind, lists=lists)


def _activity(source: Source, settings: Settings) -> Reading:
    headings = dict(headings_for(settings, (*_ACTIVITY, "count", "date")))
    table = source.table(headings)
    if table.columns.get("date") == table.columns["time"]:
        del headings["date"]
        table = source.table(headings)
    is_summary = table.header.cells == _COUNTS_HEADER
    name = "daily counts" if is_summary else "plain activity"
    return Reading(source, name, events=partial(_events, table), is_summary=is_summary)


def _events(table: Table) -> Iterator[pl.DataFrame]:
    for batch in table.batches():
        if table.has("date"):  # then `time` may be only the time of day
            day = pl.col("date").cast(pl.String).str.strip_chars().str.replace(r" 00:00:00.*", "")
            time = pl.col("time").cast(pl.String).str.replace(r"^1899-12-3\d ", "")
            whole = pl.when(time.str.contains(r"^\s*\d\d?:\d\d")).then(
                day + " " + time.str.strip_chars()
            )
            batch = batch.with_columns(time=pl.coalesce(whole, time, day)).drop("date")
        yield batch
