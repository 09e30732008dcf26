"""Moodle's Logs report. Only its descriptions hold ids, and they are English in every language."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from institution_node.logs.files.source import Header, Source, Table, folded
from institution_node.logs.lists import refuse_faults
from institution_node.logs.readers import dumps
from institution_node.logs.readers.left_out import first_of
from institution_node.logs.readers.moodle_events import ACTIONS, FRONT_PAGE, RULES, judged
from institution_node.logs.reading import Reading
from institution_node.logs.values import cells
from institution_node.logs.values.times import Clock
from institution_node.settings import Settings
from presentation.failure import BadInput

_HEADINGS = {
    "time": ["Time"],
    "name": [
        "User full name", "Nombre completo del usuario", "Nome completo", "Vollständiger Name",
        "Nom complet de l'utilisateur",
    ],
    "context": ["Event context"],
    "description": ["Description"],
    "origin": ["Origin"],
}  # fmt: skip
_CONTENT = {
    "description": r"The [\w ]+ with (the )?id ('|&#0?39;)-?\d",
    "time": r"\d.{4,30}\d[:.]\d\d([:.]\d\d)?( ?[AaPp][Mm])?$|[45]\d{4}[.,]\d+$",
    "origin": r"(web|ws|cli|restore)$",
}
_TIME_TO_DESCRIPTION = 6  # how far apart they are if no column between them has been deleted
_MODULE_COLUMNS = ("id", "course", "module", "instance")

_USER = r"[Uu]ser with (?:the )?id '?(-?\d+)'?"
_ACTOR = rf"^(?:The )?{_USER} (?:has )?"
_REVIEWER = rf"had their attempt with id '\d+' (?:re|pre)viewed by the {_USER}"
_MODULE = r"the '?(\w+)'?(?: activity)? with (?:the )?course module id"
_MODULE_ID = r"course module (?:with )?id '(\d+)'"
_MODULE_NAMES = {"assignment": "assign", "h5p": "h5pactivity", "database": "data"}
_COURSE = r"(?s).*course with (?:the )?id '(\d+)'"  # the last one: a restore names its source first
# The word in "A as B", in Moodle's larger language packs.
_AS = r"\S (?:as|als|como|comme|en tant que|come|jako|som|как|ως|بصفة) \S"


def read(sources: Sequence[Source], settings: Settings) -> Iterator[Reading]:
    reports = [table for table in map(layout, sources) if table]
    tables = {source: dumps.table(source, _MODULE_COLUMNS) for source in sources}
    lookups = {
        source: dumps.whole(table, _MODULE_COLUMNS)
        for source, table in tables.items()
        if table.has(*_MODULE_COLUMNS)
    }
    courses: dict[str, str] = {}
    for source, rows in lookups.items():
        refuse_faults(rows)
        courses.update(rows.select("id", "course").drop_nulls().iter_rows())
        yield Reading(source, "Moodle course modules", lists={"lookup": rows})
    for table in reports:
        events = partial(_events, table, courses, settings)
        paths = tuple(source.path for source in lookups)
        yield Reading(table.source, "Moodle Logs report", events, ACTIONS, depends_on=paths)


def layout(source: Source) -> Table | None:
    """Find a report's columns by what they hold, since headings are translated or deleted."""
    if source.table({name: [name] for name in ("learner", "course")}).has("learner", "course"):
        return None  # already reshaped to the plain layout, perhaps with other ids
    named = source.table(_HEADINGS)
    rows = [row for row in source.headers if _holding(row, "description")]
    found = {c: Counter(at for row in rows for at in _holding(row, c)) for c in _CONTENT}
    columns = {column: seen.most_common(1)[0][0] for column, seen in found.items() if seen}
    if not {"time", "description"} <= columns.keys():
        return named if named.has("time", "context", "description") else None
    if named.has("name"):
        columns["name"] = named.columns["name"]
    elif columns["description"] - columns["time"] == _TIME_TO_DESCRIPTION:
        columns["name"] = columns["time"] + 1
    separator = rows[0].separator
    alike = [row for row in source.headers if row.separator == separator]
    first = next(row for row in alike if columns["time"] in _holding(row, "time"))
    width = max(len(row.cells) for row in alike if row.row <= rows[0].row)
    return Table(source, Header(tuple(map(str, range(width))), first.row - 1, separator), columns)


def _holding(row: Header, column: str) -> list[int]:
    return [at for at, cell in enumerate(row.cells) if re.match(_CONTENT[column], cell.strip())]


def _rows(table: Table) -> Iterator[pl.DataFrame]:
    description = pl.col("description").str.replace_all("&#0?39;", "'")
    for batch in table.batches():
        text = {
            name: pl.col(name).cast(pl.String).str.strip_chars().replace("", None)
            if name in batch.columns
            else pl.lit(None, pl.String)
            for name in ("time", "name", "description", "origin", "fault")
        }
        rows = batch.select("row", **text).with_columns(description)
        yield rows.filter(pl.any_horizontal(pl.col(*text).is_not_null())).with_columns(
            actor=pl.coalesce(pl.col("description").str.extract(p) for p in (_REVIEWER, _ACTOR))
        )


def _events(table: Table, courses: dict[str, str], settings: Settings) -> Iterator[pl.DataFrame]:
    place, text = table.source.place, pl.col("description")
    only_course, names = _survey(table, bool(courses))
    clock = Clock(place, settings, lambda: (rows["time"] for rows in _rows(table)))
    module = text.str.extract(_MODULE).str.to_lowercase().replace(_MODULE_NAMES)
    meaning = first_of(
        {rule.meaning: text.str.contains(f"{_ACTOR}(?:{rule.description})") for rule in RULES}
    )
    facts = {
        "action": pl.coalesce(meaning, "mod_" + module, pl.lit("core")),
        "detail": text.str.extract(_MODULE_ID),
        "affected": text.str.extract(rf"(?s).+ the {_USER}"),
        "role": text.str.extract(r"the role with id '(\d+)'"),
        "course": pl.lit(only_course)
        if only_course
        else pl.coalesce(
            text.str.extract(_MODULE_ID).replace_strict(
                courses, default=None, return_dtype=pl.String
            ),
            text.str.extract(_COURSE),
        ),
    }
    name, own_name = pl.col("name"), pl.col("own_name")
    for rows in _rows(table):
        # Releases and spreadsheets differ in whether they keep seconds.
        time = clock.local(rows["time"]).dt.truncate("1m")
        _check_times(rows["time"], time, place)
        distinct = rows.select(text.unique()).with_columns(**facts)
        rows = (
            rows.with_columns(time=time)
            .join(distinct, on="description", how="left", maintain_order="left")
            .join(names, on="actor", how="left", maintain_order="left")
        )
        broken = {
            "no description": text.is_null(),
            "a time that cannot be read": pl.lit(time.is_null()),
        }
        rows = rows.with_columns(
            fault=pl.col("fault").fill_null(first_of(broken)),
            borrowed=name.str.contains(_AS)
            | (
                (name != own_name) & (name.str.starts_with(own_name) | name.str.ends_with(own_name))
            ),
            anonymous=False,
            repeated=False,
        )
        yield judged(rows, settings)


def _survey(table: Table, has_modules: bool) -> tuple[str | None, pl.DataFrame]:
    """Find the report's course, if it has just one, and each `actor`'s shortest name.

    A longer name that holds it is "A as B" in some language.
    """
    text = pl.col("description")
    seen = {
        "viewed": pl.coalesce(
            text.str.extract(rf"{_ACTOR}viewed the course with id '(\d+)'", 2),
            pl.when(text.str.contains(rf"{_ACTOR}logged in\.")).then(pl.lit(FRONT_PAGE)),
        ),
        "named": text.str.extract(_COURSE),
    }
    parts = [rows.select("actor", "name", **seen).unique() for rows in _rows(table)]
    nothing = pl.DataFrame(schema=dict.fromkeys(("actor", "name", *seen), pl.String))
    found = pl.concat([nothing, *parts])
    name = pl.col("name")
    names = found.filter(name != "-").group_by("actor")
    own_names = names.agg(own_name=name.sort_by(name.str.len_chars(), name).first())
    courses = {*found["viewed"].drop_nulls()} or {*found["named"].drop_nulls()}
    if stated := {folded(k): v for k, v in table.source.partitions.items()}.get("course"):
        courses = courses or {cells.ids(pl.Series([stated]), table.source.place)[0]}
    if len(courses) == 1 and FRONT_PAGE not in courses:
        return courses.pop(), own_names
    if has_modules or found.is_empty():
        return None, own_names
    problem = (
        "covers several courses or the whole site. Download each course's report on its own"
        if courses
        else "never names its course. Put it in a folder named course=ID, with Moodle's id"
    )
    raise BadInput(
        f"{table.source.place} is a Moodle Logs report that {problem}, or add Moodle's "
        "course_modules table, which says what course each activity is in."
    )


def _check_times(text: pl.Series, times: pl.Series, place: str) -> None:
    """Refuse the dates that would be misread, or that cannot be read at all."""
    steps = times.dt.date().drop_nulls().diff().dt.total_days().abs()
    problems = {
        "has no year in its dates": times.is_null().all()
        and text.str.contains(r"^\d\d? \D+ \d\d?:\d\d\D*$").any(),
        # Read as day, month and year, each day of such a report is a year from the next.
        "has the year first, in two digits": (steps >= 365).sum() > max(1, (steps > 0).sum() / 2),
        "was saved by a spreadsheet that converted only some dates, swapping their day and month": (
            text.str.contains(r"^\d\d?/\d\d?/").any()
            and text.str.contains(r"^\d{4}-|^\d{5}[.,]").any()
        ),
    }
    for problem in filter(problems.get, problems):
        raise BadInput(
            f"{place} {problem}. Download the report again in English from a current Moodle, "
            "without opening it, or export the logstore_standard_log table."
        )
