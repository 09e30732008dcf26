"""Canvas Data 2: `web_logs`, with the tables that say who is a student of which course."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from institution_node.logs.files.source import Source, folded
from institution_node.logs.readers import canvas_tables, dumps
from institution_node.logs.readers.left_out import BORROWED, NO_COURSE, first_of
from institution_node.logs.readers.repeats import Repeats
from institution_node.logs.reading import Reading
from institution_node.logs.values.actions import IGNORED, vocabulary
from institution_node.logs.values.cells import folded_text
from institution_node.settings import Settings
from presentation.failure import BadInput

# A request goes by `controller#action`, its controller, or that without its folder and `_api`.
_TYPES = {
    "problem": "assignments submissions quizzes",
    "access": "files file_previews folders external_tools wiki_pages",
    "discussion": "discussion_topics discussion_entries",
    "navigate": "courses#show context_modules context_module_items gradebooks announcements",
    "video": "media_objects",
    "wiki": "collaborations wiki_page_edits",
}
ACTIONS = {name: kind for kind, names in _TYPES.items() for name in names.split()}
_POLLING = r"#(ping|backup|activity_stream\w*)$|quiz_submission_events|^page_views#"

# The first table whose marks a file has. `a|b` is either column, and `!a` is the lack of one.
_MARKS = {
    "web_logs": "web_application_controller|web_application_action",
    "enrollments": "user_id type workflow_state course_id|course_section_id",
    "course_sections": "id course_id default_section|nonxlist_course_id|accepting_enrollments",
    "courses": "id workflow_state enrollment_term_id !course_id",
    "enrollment_terms": "id start_at|term_code sis_source_id|term_code|workflow_state "
    "!course_id !user_id !context_id",
    "other": "meta.ts",
}
_MARKED = sorted({n.lstrip("!") for m in _MARKS.values() for n in m.replace("|", " ").split()})
_NEEDED = ("timestamp", "user_id", "course_id", "web_application_controller")
_COLUMNS = (
    *_NEEDED, "web_application_action", "url", "http_status", "participated", "real_user_id",
    "meta.action",
)  # fmt: skip


def read(sources: Sequence[Source], settings: Settings) -> Iterator[Reading]:
    files: dict[str | None, list[Source]] = defaultdict(list)
    for source in sources:
        files[_table_name(source)].append(source)
    if not files.keys() - {None}:
        return
    enrolments, sections, courses, terms = (
        canvas_tables.latest(files[name], name, settings)
        for name in ("enrollments", "course_sections", "courses", "enrollment_terms")
    )
    roster = canvas_tables.roster(enrolments, sections)
    calendar = canvas_tables.calendar(courses, terms)
    yield from canvas_tables.readings(files["enrollments"], "enrollments", "roster", roster)
    yield from canvas_tables.readings(files["courses"], "courses", "courses", calendar)
    for name, rows in (("course_sections", sections), ("enrollment_terms", terms)):
        yield from canvas_tables.readings(files[name], name, "lookup", rows)
    for source in files["other"]:
        yield Reading(source, "not read: other Canvas table")
    members = roster.filter(pl.col("reason").is_null()).select(
        "user_id", "student", course_id="course"
    )
    paths = tuple(source.path for source in files["enrollments"] + files["course_sections"])
    for source in files["web_logs"]:
        if not files["enrollments"]:
            raise BadInput(
                f"{source.place} is Canvas's web_logs, which does not say who is a student. "
                "Add Canvas's enrollments table to the folder."
            )
        events = partial(_events, source, members, settings)
        yield Reading(source, "Canvas web_logs", events, {IGNORED: IGNORED}, depends_on=paths)


def _table_name(source: Source) -> str | None:
    table = dumps.table(source, _MARKED)
    for name, marks in _MARKS.items():
        if all(
            any(map(table.has, mark.lstrip("!").split("|"))) != mark.startswith("!")
            for mark in marks.split()
        ):
            return name
    if any({"key", "value", "meta"} <= {*header.cells} for header in table.source.headers):
        raise BadInput(
            f"{source.place} is a Canvas table with nested columns. Export it as TSV, CSV or JSONL."
        )
    return None


def _events(source: Source, members: pl.DataFrame, settings: Settings) -> Iterator[pl.DataFrame]:
    table = dumps.table(source, _COLUMNS)
    # JSON has no key for a null, and a file may open with requests that have no user or course.
    table.require(*(_NEEDED if table.header.row else ("timestamp", "web_application_controller")))
    types, repeats = vocabulary(ACTIONS, settings), Repeats()
    controller = pl.col("web_application_controller")
    request = {
        "controller": controller,
        "method": pl.col("web_application_action").fill_null(""),
        "api": pl.col("url").str.contains(r"^(https?://[^/]+)?/api/").fill_null(False)
        | controller.str.ends_with("_api"),
        "edits": pl.col("participated")
        .str.to_lowercase()
        .is_in(["true", "t", "1"])
        .fill_null(False),
    }
    left_out = {
        "deleted": pl.col("meta.action") == "D",
        "no user": pl.col("user_id").is_null(),
        NO_COURSE: pl.col("course_id").is_null(),
        BORROWED: pl.col("real_user_id") != pl.col("user_id"),
        "a failed request": pl.col("http_status").str.contains(r"^[45]\d\d$"),
        "not enrolled in the course": pl.col("student").is_null(),
        "staff": ~pl.col("student"),
        "a background request": pl.col("background"),
    }
    for rows in dumps.batches(table, _COLUMNS):
        time = dumps.utc(rows["timestamp"], source.place, settings).dt.truncate("1m")
        rows = rows.with_columns(time=time, **request)
        actions = _actions(rows.select(*request).unique(), types, settings)
        broken = pl.col("time").is_null() & pl.col("meta.action").ne_missing("D")
        rows = (
            rows.join(actions, on=list(request), how="left", maintain_order="left")
            .join(members, on=["user_id", "course_id"], how="left", maintain_order="left")
            .select(
                "row",
                "time",
                "action",
                learner="user_id",
                course="course_id",
                fault=pl.col("fault").fill_null(first_of({"a time that cannot be read": broken})),
                left_out=first_of(left_out),
            )
        )
        # One click makes many requests, and the cap takes care of repeated ids too.
        kept = rows.filter(pl.col("fault").is_null(), pl.col("left_out").is_null())
        capped = kept["row"].filter(
            repeats.among(kept.select("learner", "course", "time", "action"))
        )
        reason = {"another request in the same minute": pl.col("row").is_in(capped.implode())}
        yield rows.with_columns(pl.col("left_out").fill_null(first_of(reason)))


def _actions(requests: pl.DataFrame, types: dict[str, str], settings: Settings) -> pl.DataFrame:
    """Give each kind of request its `action`, and say whether it runs in the `background`.

    The action is the type, once the settings have had their say. Canvas scatters one minute's
    requests over several files, and only events of one name are merged across files.
    """
    controller, method = pl.col("controller"), pl.col("method")
    family = controller.str.replace(r"/.*|_api$", "")
    edits = pl.when(pl.col("edits") & (family == "wiki_pages")).then(pl.lit("wiki_page_edits"))
    names = [controller + "#" + method, edits, controller, family]
    kind = pl.coalesce(folded_text(n).replace_strict(types, default=None) for n in names)
    chosen = folded_text(names[0]).is_in([folded(name) for name in settings.actions])
    # The dashboard and the apps fetch lists from every course, visited or not.
    listing = pl.col("api") & (kind.is_null() | (method == "index") | (family == "courses"))
    return requests.with_columns(
        action=kind.fill_null(controller),
        background=(names[0].str.contains(_POLLING) | listing) & ~chosen,
    )
