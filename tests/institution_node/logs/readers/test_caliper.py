import json

from tests.institution_node.logs.exports.caliper import (
    canvas,
    course_id,
    envelope,
    event,
    learner_id,
)  # fmt: skip
from tests.institution_node.logs.exports.xapi import lines
from tests.institution_node.logs.folders import counts, load, rows


def test_entities_as_objects_or_ids_in_any_version_give_one_enrolment(tmp_path):
    section = {"id": "urn:s", "type": "CourseSection", "subOrganizationOf": course_id("1")}
    old = {
        "@type": "http://purl.imsglobal.org/caliper/v1/MediaEvent",
        "actor": {"@id": learner_id("7")},
        "action": "http://purl.imsglobal.org/vocab/caliper/v1/action#Paused",
        "eventTime": "2024-03-14T10:00:00.000Z",
        "group": {"@id": course_id("1")},
    }
    bare = lines(
        event(1),
        event(1),
        event(2, actor=learner_id("7"), group="urn:s"),
        old,
        event(3, actor={"id": "urn:robot", "type": "SoftwareApplication"}),
        event(4, "SessionEvent", "LoggedIn"),
        event(5, learner="teacher"),
    )
    role = {"roles": ["http://purl.imsglobal.org/vocab/lis/v2/membership#Instructor"]}
    sent = envelope(section, event(1), event(6, learner="teacher", membership=role))
    logs = load(tmp_path, {"a.jsonl": bare, "b.json": json.dumps(sent, indent=2)})
    assert counts(logs) == [(learner_id("7"), course_id("1"), "2024-03-14", "video", 3)]


def test_canvas_views_go_by_their_asset_and_enrolments_by_their_learner(tmp_path):
    user, course = "urn:instructure:canvas:user:2107", "urn:instructure:canvas:course:2107"
    where = {"actor": f"{user}{7:013}", "group": f"{course}{55:013}:section:3"}

    def view(number, **asset):
        return event(number, "NavigationEvent", "NavigatedTo", object=canvas(**asset), **where)

    def enrolment(number, learner, kind, state):
        facts = {"user_id": f"{user}{learner:013}", "course_id": f"{course}{55:013}", "type": kind}
        made = canvas("urn:instructure:canvas:enrollment:1", workflow_state=state, **facts)
        return event(number, "Event", "Modified", object=made, **where)

    content = lines(
        view(1, asset_type="quizzes:quiz"),
        view(2, asset_type="wiki_page"),
        view(3, asset_type="course", asset_subtype="home"),
        enrolment(4, 8, "StudentEnrollment", "deleted"),
        enrolment(5, 9, "TaEnrollment", "active"),
    )
    logs = load(tmp_path, {"a.jsonl": content})
    assert [row[3] for row in counts(logs)] == ["problem", "access", "navigate"]
    assert rows(logs.enrolments["learner", "course", "withdrawn"]) == [
        ("7", "55", None),
        ("8", "55", "2024-03-14"),
    ]
