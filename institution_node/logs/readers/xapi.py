"""xAPI statements, as learning record stores export them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import polars as pl

from institution_node.logs.files.json_log import LINE, SEARCH_RESULTS, JsonLog, Shape
from institution_node.logs.files.source import Source
from institution_node.logs.readers import moodle_events as moodle
from institution_node.logs.readers import xapi_table
from institution_node.logs.readers.left_out import AUTOMATIC, ECHO, NOT_SIGNED_IN, REPEAT, because
from institution_node.logs.readers.open_edx import COURSE_KEY
from institution_node.logs.readers.repeats import Repeats
from institution_node.logs.readers.rules import Rules, batch
from institution_node.logs.reading import Reading
from institution_node.logs.values import addresses
from institution_node.settings import Settings
from presentation.failure import BadInput

FORMAT = "xAPI statements"

# A statement is named `type:verb`, by the last words of its object's type and of its verb's id.
# Those of Moodle's plugin are named as Moodle's own logs are.
_RULES = {
    "enrolled": "course:registered course:enrolled enrolled",
    "withdrawn": "course:unregistered course:leave course:unenrolled withdrawn",
    "staff": "course_edited",
    AUTOMATIC: "*:scored *:earned *:achieved *:assessed *:passed *:failed *:progressed "
    "course:completed course:satisfied video:initialized passive",
    ECHO: "echo",
    "video": "video:* *:played *:paused *:seeked",
    "problem": "cmi.interaction:* question:* *assessment:* attempt:* assignment:* submission:* "
    "solution:* supplemental-info:* *:answered *:attempted *:submit *:submitted",
    "discussion": "discussion:* forum*:*",
    "wiki": "wiki*:*",
    "page_close": "page:terminated",
    "navigate": "*:navigated course:viewed section:viewed",
    "access": "*:viewed *:experienced *:launched *:accessed *:downloaded",
}
_MOODLE_MEANINGS = {
    moodle.PASSIVE: "passive", moodle.ECHO: "echo", moodle.ROLE: "passive",
    moodle.TEACHING: "passive",  # a grade's actor is the learner who was given it
}  # fmt: skip
_COURSE_TYPES = [
    "http://adlnet.gov/expapi/activities/course",
    "https://w3id.org/xapi/cmi5/activitytype/course",
    "http://id.tincanapi.com/activitytype/lms/course",
]
_INFO, _JISC = "http://lrs.learninglocker.net/define/extensions/info", "http://xapi.jisc.ac.uk"
_JISC_IDS = (f"{_JISC}/vle_mod_id", f"{_JISC}/uddModInstanceID")
_ACTIVITY = {"id": str, "definition": {"type": str}}
_SHAPE: Shape = {
    **dict.fromkeys(("id", "timestamp", "stored"), str),
    "actor": {
        **dict.fromkeys(("objectType", "mbox", "mbox_sha1sum", "openid"), str),
        "account": {"name": str},
    },
    "verb": {"id": str},
    "object": _ACTIVITY,
    "context": {
        "contextActivities": {
            **{key: [_ACTIVITY] for key in ("parent", "grouping")},
            **dict.fromkeys(("one_parent", "one_grouping"), _ACTIVITY),
        },
        "extensions": {
            _INFO: {"event_name": str},
            f"{_JISC}/courseArea": dict.fromkeys(_JISC_IDS, str),
        },
    },
}
_WRAPPERS = (("statements", "[]"), ("statement",), *SEARCH_RESULTS)
_VOIDS = pl.col("verb.id") == "http://adlnet.gov/expapi/verbs/voided"


def recognises(source: Source) -> bool:
    shown = JsonLog(source).shows(r'"actor\\?"\s*:\s*\{', r'"verb\\?"\s*:\s*\{')
    is_empty_page = re.match(r'\s*\{[^{}]*"statements"\s*:\s*\[\s*\]', source.head)
    return shown or bool(is_empty_page) or xapi_table.find(source) is not None


def readings(sources: Sequence[Source], settings: Settings) -> Iterator[Reading]:
    rules = Rules(_RULES, settings, moodle.ACTIONS)
    voided = cache(partial(_survey, sources))
    paths = tuple(source.path for source in sources)
    for source in sources:
        events = partial(_events, source, rules, voided)
        yield Reading(source, FORMAT, events, rules.actions, depends_on=paths)


def _survey(sources: Sequence[Source]) -> pl.Series:
    """Check that every download reached its last page, and give the ids that any file voids."""
    voided = [pl.Series(dtype=pl.String)]
    last_pages: Counter[Path] = Counter()
    unfinished = []
    for source in sources:
        log = JsonLog(source)
        if '"statements"' in source.head:
            more = log.count(rb'"more"\s*:\s*"[^"]')
            last_pages[source.path.parent] += log.count(rb'"statements"\s*:\s*\[') - more
            unfinished += [source] if more else []
        if xapi_table.find(source) or log.count(rb'voided"(?!\s*:\s*false)'):
            for lines in _lines(source):
                rows = log.decode(lines, _SHAPE, _WRAPPERS)
                # Learning Locker marks the statement itself.
                marks = log.decode(lines, {"voided": str, "statement": {"id": str}})
                marked = marks.filter(pl.col("voided").str.to_lowercase() == "true")
                voided += [rows.filter(_VOIDS)["object.id"], marked["statement.id"]]
    for source in unfinished:
        if last_pages[source.path.parent] <= 0:
            raise BadInput(
                f"{source.place} is part of a longer export: its `more` is not empty, and the last "
                "page is not beside it. Follow `more` until it is empty, and save every page."
            )
    return pl.concat(voided).drop_nulls().str.to_lowercase()


def _events(
    source: Source, rules: Rules, voided: Callable[[], pl.Series]
) -> Iterator[pl.DataFrame]:
    log, repeats, cancelled = JsonLog(source), Repeats(), voided().implode()
    for lines in _lines(source):
        rows = rules.apply(_fields(log.decode(lines, _SHAPE, _WRAPPERS)))
        detail = pl.col("detail")
        yield batch(
            rows.with_columns(addresses.hidden(rows["learner"])),
            because(detail.is_not_null() & repeats.among(rows.select(detail)), REPEAT),
            because(pl.col("voids") | detail.is_in(cancelled), "voided"),
            because(pl.col("is_group"), "done by a group"),
            because(pl.col("learner") == "anonymous", NOT_SIGNED_IN),
            "left_out",
        )


def _lines(source: Source) -> Iterator[pl.DataFrame]:
    table = xapi_table.find(source)
    for lines in xapi_table.lines(table) if table else JsonLog(source).lines():
        # MongoDB escapes the dots in keys, and a lone activity need not be in a list.
        line = LINE.str.replace_all("&46;", ".", literal=True)
        yield lines.with_columns(
            line.str.replace_all(r'"(parent|grouping)"\s*:\s*\{', '"one_$1":{')
        )


def _fields(rows: pl.DataFrame) -> pl.DataFrame:
    verb = _last_word(pl.col("verb.id"))
    kind = _last_word(pl.col("object.definition.type"))
    item = pl.element().struct
    around = "context.contextActivities."
    related = [pl.col(around + "parent"), pl.col(around + "grouping")]
    of_course = item["definition"].struct["type"].is_in(_COURSE_TYPES)

    def course_at(path: str) -> pl.Expr:
        return pl.when(pl.col(f"{path}.definition.type").is_in(_COURSE_TYPES)).then(f"{path}.id")

    # Moodle types a content package as a course too, so the object comes last.
    course = pl.coalesce(
        *(found.list.eval(item["id"].filter(of_course)).list.first() for found in related),
        *map(course_at, (around + "one_parent", around + "one_grouping", "object")),
        *(f"context.extensions.{_JISC}/courseArea.{key}" for key in _JISC_IDS),
    )
    # Open edX records an answer as attempted, as evaluated, and again for each of its questions.
    is_question = related[0].list.first().struct["definition"].struct["type"]
    edx_echo = pl.col("object.id").str.contains("/xblock/", literal=True) & (
        (verb == "attempted")
        | (is_question.str.ends_with("cmi.interaction") & (verb == "evaluated"))
    )
    origin = pl.col(f"context.extensions.{_INFO}.event_name")
    origin = origin.str.strip_chars("\\").str.replace(r"\\event\\", ".")
    return rows.select(
        "row",
        "fault",
        learner=pl.coalesce(
            "actor.account.name",
            "actor.mbox",
            pl.col("actor.mbox_sha1sum").str.to_lowercase(),
            "actor.openid",
        ),
        course=pl.when(~course.str.ends_with(f"/course/view.php?id={moodle.FRONT_PAGE}")).then(
            pl.coalesce(course.str.extract(COURSE_KEY, 0), course)
        ),
        time=pl.coalesce("timestamp", "stored"),
        event=pl.coalesce(
            because(edx_echo, "echo"),
            _moodle_event(origin, verb),
            kind.fill_null("activity") + ":" + verb,
        ),
        detail=pl.col("id").str.to_lowercase(),
        voids=_VOIDS,
        is_group=pl.col("actor.objectType") == "Group",
    )


def _moodle_event(name: pl.Expr, verb: pl.Expr) -> pl.Expr:
    """Name a statement by the Moodle event behind it, such as `mod_quiz.attempt_submitted`."""
    editing = r"^core\.course_(created|updated|module_(created|updated|deleted))$"
    return pl.coalesce(
        because(name.str.ends_with("_submitted") & (verb == "answered"), "echo"),
        because(name.is_not_null() & verb.is_in(["scored", "assessed"]), "passive"),
        because(name.str.contains(editing), "course_edited"),
        *(
            because(
                name.str.contains(f"^(?:{r.name})$"), _MOODLE_MEANINGS.get(r.meaning, r.meaning)
            )
            for r in moodle.RULES
        ),
        name.str.extract(r"^\w+", 0),
    )


def _last_word(iri: pl.Expr) -> pl.Expr:
    return iri.str.strip_chars_end("/").str.split("/").list.last().str.to_lowercase()
