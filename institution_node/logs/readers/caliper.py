"""IMS Caliper events, versions 1.0 to 1.2, bare or in envelopes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial

import polars as pl

from institution_node.logs.files.json_log import LINE, SEARCH_RESULTS, JsonLog, Shape
from institution_node.logs.files.source import Source
from institution_node.logs.readers.left_out import AUTOMATIC, BORROWED, NO_COURSE, REPEAT, because
from institution_node.logs.readers.open_edx import COURSE_KEY
from institution_node.logs.readers.repeats import Repeats
from institution_node.logs.readers.rules import Rules, batch
from institution_node.logs.reading import Reading
from institution_node.logs.values import addresses
from institution_node.settings import Settings

FORMAT = "Caliper events"

# An event is named `type:action`. Canvas calls every view navigation, so those go by their asset.
_RULES = {
    "staff": "role:staff",
    "enrolled": "enrollment:active enrollment:invited enrollment:creation_pending",
    "withdrawn": "enrollment:deleted enrollment:inactive enrollment:rejected",
    AUTOMATIC: "GradeEvent:* OutcomeEvent:* enrollment:*",
    "signing in or out": "SessionEvent:*",
    "video": "MediaEvent:* canvas:media*",
    "problem": "AssessmentEvent:* AssessmentItemEvent:* AssignableEvent:* canvas:assignment "
    "canvas:quiz*",
    "discussion": "ForumEvent:* ThreadEvent:* MessageEvent:* canvas:discussion_topic canvas:topics",
    "access": "ViewEvent:* ReadingEvent:* ToolUseEvent:* ToolLaunchEvent:* AnnotationEvent:* "
    "canvas:attachment canvas:wiki_page canvas:context_external_tool canvas:content_tag",
    "wiki": "canvas:collaboration*",
    "navigate": "NavigationEvent:* canvas:*",
}
_STAFF = r"Instructor|Administrator|ContentDeveloper|Mentor|Manager|Officer|TeachingAssistant"
_CANVAS, _SHARD = "com.instructure.canvas", 10**13
_ENTITY = {"id": str, "type": str}
_GROUP = {**_ENTITY, "subOrganizationOf": {**_ENTITY, "subOrganizationOf": _ENTITY}}
_ASSET = ("asset_type", "asset_subtype", "user_id", "course_id", "type", "workflow_state")
_SHAPE: Shape = {
    **_ENTITY,
    "action": str,
    "eventTime": str,
    "actor": {**_ENTITY, "extensions": {_CANVAS: {"real_user_id": str}}},
    "object": {
        "id": str,
        "extensions": {"isPartOf": _ENTITY, _CANVAS: dict.fromkeys(_ASSET, str)},
    },
    "group": _ENTITY,
    "membership": {"roles": [str]},
}
_WRAPPERS = (("data", "[]"), *SEARCH_RESULTS)


def recognises(source: Source) -> bool:
    log = JsonLog(source)
    return log.shows(r"imsglobal\.org\\?/ctx\\?/caliper") or log.shows('"eventTime"', '"actor"')


def readings(sources: Sequence[Source], settings: Settings) -> Iterator[Reading]:
    rules, parents = Rules(_RULES, settings), cache(partial(_parents, sources))
    paths = tuple(source.path for source in sources)
    for source in sources:
        events = partial(_events, JsonLog(source), rules, parents)
        yield Reading(source, FORMAT, events, rules.actions, depends_on=paths)


def _decoded(log: JsonLog, shape: Shape) -> Iterator[pl.DataFrame]:
    # Any entity may be only its id, and version 1.0 has `@id` and `@type`.
    entity = r'("(?:actor|object|group|subOrganizationOf|isPartOf)"\s*:\s*)("(?:[^"\\]|\\.)*")'
    line = LINE.str.replace_many({'"@id"': '"id"', '"@type"': '"type"'})
    for lines in log.lines():
        lines = lines.with_columns(line.str.replace_all(entity, '${1}{"id":${2}}'))
        yield log.decode(lines, shape, _WRAPPERS)


def _parents(sources: Sequence[Source]) -> dict[str, str]:
    """Give the course above each section or study group. Only some events say which it is."""
    up = "subOrganizationOf."
    above: dict[str, str] = {}
    for log in map(JsonLog, sources):
        if log.count(rb'"subOrganizationOf"\s*:\s*["{]'):
            for rows in _decoded(log, {**_GROUP, "group": _GROUP}):
                for at in ("", up, "group.", "group." + up):
                    is_part = pl.col(at + "type").str.contains("(CourseSection|Group)$")
                    pairs = rows.filter(is_part).select(at + "id", at + up + "id")
                    above.update(pairs.drop_nulls().unique(maintain_order=True).iter_rows())
    return {part: above.get(whole, whole) for part, whole in above.items()}


def _events(
    log: JsonLog, rules: Rules, parents: Callable[[], Mapping[str, str]]
) -> Iterator[pl.DataFrame]:
    repeats, detail = Repeats(), pl.col("detail")
    for rows in _decoded(log, _SHAPE):
        rows = rules.apply(_fields(rows, parents()))
        yield batch(
            rows.with_columns(addresses.hidden(rows["learner"])),
            because(pl.col("is_entity"), "a description, not an event"),
            because(detail.is_not_null() & repeats.among(rows.select(detail)), REPEAT),
            "not_theirs",
            "left_out",
        )


def _fields(rows: pl.DataFrame, parents: Mapping[str, str]) -> pl.DataFrame:
    kind, action = (pl.col(c).str.extract(r"\w+$", 0) for c in ("type", "action"))
    asset = {key: pl.col(f"object.extensions.{_CANVAS}.{key}") for key in _ASSET}
    roles = pl.col("membership.roles").list.join(" ")
    is_staff = roles.str.contains(_STAFF) & ~roles.str.contains(r"\bLearner\b")
    # The actor of an enrolment is whoever made it.
    enrolment = pl.col("object.id").str.contains(":canvas:enrollment:") & (kind == "Event")
    learner = pl.when(enrolment).then(asset["user_id"]).otherwise("actor.id")
    course = pl.coalesce(
        pl.when(enrolment).then(asset["course_id"]),
        pl.col("group.id").replace(parents),
        pl.col("object.extensions.isPartOf.id").str.extract(COURSE_KEY, 0),
    ).str.replace(r"(?:/sections/[^/]+|:section:\d+)$", "")
    rows = rows.with_columns(learner=learner, course=course)
    learner, course = pl.col("learner"), pl.col("course")
    viewed = "canvas:" + pl.coalesce(asset["asset_subtype"], asset["asset_type"])
    is_software = pl.col("actor.type").str.ends_with("SoftwareApplication")
    borrowed = pl.col(f"actor.extensions.{_CANVAS}.real_user_id").is_not_null()
    return rows.select(
        "row",
        "fault",
        learner=_local(learner, course),
        course=pl.coalesce(course.str.extract(COURSE_KEY, 0), _local(course, course)),
        time="eventTime",
        event=pl.when(enrolment & (asset["type"] != "StudentEnrollment"))
        .then(pl.lit("role:staff"))
        .when(enrolment)
        .then("enrollment:" + asset["workflow_state"].fill_null("changed"))
        .when(is_staff)
        .then(pl.lit("role:staff"))
        .otherwise(
            pl.coalesce(pl.when(kind == "NavigationEvent").then(viewed), kind + ":" + action)
        ),
        detail="id",
        is_entity=pl.col("action").is_null() & pl.col("eventTime").is_null() & kind.is_not_null(),
        not_theirs=pl.when(~enrolment.fill_null(False)).then(
            pl.coalesce(
                because(is_software, AUTOMATIC),
                because(borrowed, BORROWED),
                because(course.str.contains(":canvas:(account|group|user):"), NO_COURSE),
            )
        ),
    )


def _local(entity: pl.Expr, course: pl.Expr) -> pl.Expr:
    """Give Canvas's ids as its pages and tables do: without the course's shard."""
    own, home = (
        urn.str.extract(r"^urn:instructure:canvas:\w+:(\d+)$").cast(pl.Int64, strict=False)
        for urn in (entity, course)
    )
    local = pl.when(own // _SHARD == home // _SHARD).then(own % _SHARD).otherwise(own)
    return pl.coalesce(local.cast(pl.String), entity)
