"""Open edX tracking logs. Learners go by their user id, since enrolments give nothing else."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from institution_node.logs.files.json_log import LINE, MAX_DEPTH, SEARCH_RESULTS, JsonLog
from institution_node.logs.files.source import Source
from institution_node.logs.readers.left_out import AUTOMATIC, ECHO, NOT_SIGNED_IN, because
from institution_node.logs.readers.rules import Rules, batch
from institution_node.logs.reading import Reading
from institution_node.settings import Settings
from presentation.failure import BadInput

FORMAT = "Open edX tracking log"
COURSE_KEY = r"(?:course|ccx)-v1:[^/?#&\s]+"

_BACKGROUND = "background traffic"
# A name that starts with a slash is a page of the course that the server was asked for.
_RULES = {
    "enrolled": "edx.course.enrollment.activated",
    "withdrawn": "edx.course.enrollment.deactivated",
    # Anyone can ask for /instructor, but only a dashboard that has opened calls its API.
    "staff": "/instructor/api edx.instructor.* list-* dump-*",
    AUTOMATIC: "load_video edx.video.loaded edx.course.grade.* edx.certificate.* "
    "edx.cohort.* edx.course.enrollment.* edx.completion.* edx.librarycontentblock.* "
    "edx.notifications.* edx.ace.* edx.bi.* edx.user.* xmodule.partitions.* xblock.split_test.* "
    "problem_rescore* openassessmentblock.staff_assess",
    ECHO: "browser:problem_check problem_show save_problem_* reset_problem* "
    "edx.problem.hint.feedback_displayed",
    "video": "play_video pause_video seek_video stop_video speed_change_video show_transcript "
    "hide_transcript video_*_cc_menu edx.video.*",
    "problem": "problem_check problem_check_fail problem_save problem_reset showanswer "
    "edx.problem.hint.* openassessment* edx.drag_and_drop_v2.item.* edx.special_exam.*",
    "access": "seq_goto seq_next seq_prev edx.ui.lms.sequence.* book textbook.pdf.* /courseware "
    "/xblock",
    "wiki": "/wiki /course_wiki",
    "discussion": "edx.forum.* /discussion/forum",
    "navigate": "edx.ui.lms.* edx.course.tool.accessed edx.course.home.resume_course.clicked "
    "/info /about /progress /course /dates",
    "page_close": "page_close",
    "other": "edx.bookmark.* edx.course.student_notes.* edx.done.toggled",
    _BACKGROUND: "/* problem_graded edx.grades.*",
}
_SHAPE = {
    **dict.fromkeys(("name", "event_type", "event_source", "username", "time", "page"), str),
    "context": {"user_id": str, "course_id": str},
    "event": {"user_id": str, "course_id": str},
}
# Half of a log is such lines, and telling them by sight saves parsing them.
_PLUMBING = r'"event_type": ?"(?:/api/|/[^"]*/handler(?:_noauth)?/|problem_graded|edx\.grades\.)'
_COURSE_IN_PATH = rf"/courses/({COURSE_KEY}|[^/]+/[^/]+/[^/]+)"


def _after(start: str, value: str, end: str = "") -> pl.Expr:
    found = LINE.str.extract(re.escape(start) + value + re.escape(end), 0)
    return found.str.strip_prefix(start).str.strip_suffix(end)


# Current releases write the name and the context first, so these are never keys of the payload.
_BY_SIGHT = {
    "name": _after('{"name": "', r'[^"\\]*', '", "context": {'),
    "context.user_id": _after('"user_id": ', "[^,}]*"),
    "context.course_id": _after('"course_id": "', r'[^"\\]*', '"'),
    "username": _after('}, "username": "', r'[^"\\]*', '"'),
    "time": _after('"time": "', '[^"]*', '", "event_type"'),
    "event_source": _after('"event_source": "', "[a-z]*"),
}
_USUAL = pl.all_horizontal(
    *(pl.col(field) != "" for field in _BY_SIGHT),
    pl.col("context.user_id").cast(pl.UInt64, strict=False).is_not_null(),
    ~pl.col("name").str.contains(r"^edx\.(?:course\.enrollment|request)"),
    LINE.str.ends_with("}"),
    LINE.str.len_bytes() < 2 * MAX_DEPTH,  # too short to be nested past the limit
)


class Accounts(NamedTuple):
    """What the folder's tables say of user names.

    Attributes:
        doubtful: Numbers that were taken for user ids but could be names, each with its table.
        named: If the roster goes by name, the ids whose names are known. Others may be on it twice.
    """

    doubtful: Mapping[str, str]
    named: pl.Series | None


def recognises(source: Source) -> bool:
    log = JsonLog(source)
    # The second test is for a first line so long that only its start is seen.
    return log.shows(r'"event_type\\?"\s*:', r'"event_source\\?"\s*:') or log.shows(
        r'"context": \{', '"org_id": ', '"accept_language": '
    )


def reading(source: Source, accounts: Accounts, settings: Settings) -> Reading:
    rules = Rules(_RULES, settings)
    return Reading(source, FORMAT, partial(_events, source, rules, accounts), rules.actions)


def user_ids(sources: Sequence[Source]) -> pl.DataFrame:
    """Give each `username` in the logs with its `user_id`."""
    pairs = _pairs(pl.DataFrame(schema={"username": pl.String, "user_id": pl.String}))
    for log in map(JsonLog, sources):
        for rows in _decoded(log):
            pairs = _pairs(pl.concat([pairs, _pairs(_users(rows))]))
    return pairs


def _pairs(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select("username", "user_id").drop_nulls().unique()


def _events(source: Source, rules: Rules, accounts: Accounts) -> Iterator[pl.DataFrame]:
    log = JsonLog(source)
    ids: dict[str, str] = {}
    waiting = []
    for lines in _decoded(log):
        plumbing = lines["plumbing"].fill_null(False)
        rows = rules.apply(_fields(_users(lines.filter(~plumbing))))
        ids.update(_pairs(rows).iter_rows())
        # Some lines give only a user name, whose id an earlier or a later line may give.
        rows = _with_ids(rows, ids)
        unknown = pl.col("learner").is_null() & pl.col("username").is_not_null()
        waiting += [held] if (held := rows.filter(unknown)).height else []
        skipped = lines.filter(plumbing).select("row", left_out=pl.lit(_BACKGROUND))
        yield pl.concat([_batch(rows.filter(~unknown), accounts), skipped], how="diagonal")
    for name in accounts.doubtful.keys() & ids.keys():
        if ids[name] != name:
            raise BadInput(
                f"{accounts.doubtful[name]} lists a number that {source.place} has as a user name, "
                "so it could mean either of two people. Head the column `user_id` or `username`."
            )
    for rows in waiting:
        yield _batch(_with_ids(rows, ids), accounts)


def _decoded(log: JsonLog) -> Iterator[pl.DataFrame]:
    """Give every line's fields. Only the lines that cannot be read by sight are parsed."""
    if '"_source"' in log.source.head:  # then one line may hold many events
        parse = partial(log.decode, shape=_SHAPE, wrappers=SEARCH_RESULTS)
        yield from (rows.with_columns(plumbing=False) for rows in log.each(parse))
        return
    for rows in log.each(_by_sight):
        parsed = log.decode(rows.select("row", "line").drop_nulls(), _SHAPE)
        seen = rows.filter(LINE.is_null()).drop("line").with_columns(event_type="name")
        yield pl.concat([parsed, seen], how="diagonal")


def _by_sight(lines: pl.DataFrame) -> pl.DataFrame:
    """Read the usual lines, and keep `line` only for the others."""
    plumbing = lines.select(LINE.str.contains(_PLUMBING) & LINE.str.ends_with("}")).to_series()
    seen = lines.lazy().filter(~plumbing).with_columns(**_BY_SIGHT)
    # The space makes a copy, without which each such line would keep its whole block in memory.
    seen = seen.with_columns(line=" " + pl.when(~_USUAL.fill_null(False)).then(LINE))
    skipped = lines.lazy().select("row", plumbing=plumbing).filter("plumbing")
    return pl.concat([seen, skipped], how="diagonal").collect(engine="in-memory")


def _users(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(
        username=pl.col("username").str.strip_chars().replace("", None),
        user_id=pl.col("context.user_id").replace("", None),
    )


def _fields(rows: pl.DataFrame) -> pl.DataFrame:
    kind, origin, time = pl.col("event_type"), pl.col("event_source"), pl.col("time")
    event = pl.coalesce(pl.col("name").replace("", None), kind)
    requested = kind.str.starts_with("/")
    context_course = pl.col("context.course_id").replace("", None)
    # In a batch enrolment the user and the context are those of the member of staff.
    enrolment = event.str.starts_with("edx.course.enrollment.")
    return rows.select(
        "row",
        "fault",
        "username",
        "user_id",
        "event_source",
        learner=pl.when(enrolment).then("event.user_id").otherwise("user_id"),
        course=pl.coalesce(
            pl.when(enrolment).then("event.course_id"),
            context_course,
            _course(pl.when(context_course.is_null()).then(pl.coalesce("page", kind))),
            "event.course_id",
        ),
        event=pl.coalesce(
            _page(pl.when(requested).then(kind)),
            because((event == "problem_check") & (origin == "browser"), "browser:problem_check"),
            event,
        ),
        time=pl.when(time.str.ends_with("+00:00") | time.str.len_bytes().is_in([19, 26]))
        .then(time.str.head(19) + "Z")  # a time with no offset is in UTC too
        .otherwise(time),
        detail=time,  # its microseconds tell apart events that rotation put in two files
    )


def _course(url: pl.Expr) -> pl.Expr:
    url = url.str.replace_many({"%3A": ":", "%2B": "+", "%40": "@"})
    url = url.str.replace(r"ccx-block-v1:([^/]+?)\+type@.*", "ccx-v1:${1}")
    url = url.str.replace(r"block-v1:([^/]+?)\+type@.*", "course-v1:${1}")
    return pl.coalesce(url.str.extract(COURSE_KEY, 0), url.str.extract(_COURSE_IN_PATH))


def _page(path: pl.Expr) -> pl.Expr:
    """Reduce a request to the kind of page. The rest of its path may name people."""
    path = path.str.replace(f"^{_COURSE_IN_PATH}", "")
    path = path.str.replace(r".*/(?:handler|handler_noauth)/.*|.*/inline$", "/")
    return path.str.extract(r"^/(?:instructor/api|discussion/forum|[a-z_]*)", 0).fill_null(
        because(path.is_not_null(), "/")
    )


def _with_ids(rows: pl.DataFrame, ids: Mapping[str, str]) -> pl.DataFrame:
    names = rows.filter(pl.col("learner").is_null())["username"].drop_nulls().unique()
    known = {name: ids[name] for name in names if name in ids}
    found = pl.col("username").replace_strict(known, default=None, return_dtype=pl.String)
    return rows.with_columns(pl.col("learner").fill_null(found)) if known else rows


def _batch(rows: pl.DataFrame, accounts: Accounts) -> pl.DataFrame:
    nobody = pl.col("learner").is_null()
    reasons = [
        because(pl.col("event_source") == "task", AUTOMATIC),
        because(nobody & pl.col("username").is_null(), NOT_SIGNED_IN),
        because(nobody, "a user name that the file gives no id for"),
    ]
    if accounts.named is not None:
        unnamed = ~pl.col("learner").is_in(accounts.named.implode())
        reasons.append(because(unnamed, "a user id that the logs give no name for"))
    return batch(rows, "left_out", *reasons)
