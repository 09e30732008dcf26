"""Synthetic Caliper events."""

from tests.institution_node.logs.exports.xapi import lines

CONTEXT = "http://purl.imsglobal.org/ctx/caliper/v1p1"
DOINGS = {
    "problem": ("AssessmentEvent", "Submitted"),
    "access": ("ViewEvent", "Viewed"),
    "discussion": ("MessageEvent", "Posted"),
    "navigate": ("NavigationEvent", "NavigatedTo"),
    "wiki": ("NavigationEvent", "NavigatedTo"),
}


def learner_id(digits):
    return f"https://lms.example.org/users/{digits}"


def course_id(digits):
    return f"https://lms.example.org/courses/{digits}"


def canvas(identifier="urn:instructure:canvas:thing:1", **fields):
    return {"id": identifier, "type": "Entity", "extensions": {"com.instructure.canvas": fields}}


def event(number, kind="MediaEvent", action="Started", learner="7", course="1", **fields):
    return {
        "@context": CONTEXT,
        "id": f"urn:uuid:00000000-0000-4000-8000-{number:012}",
        "type": kind,
        "actor": {"id": learner_id(learner), "type": "Person", "name": "Zoë Example"},
        "action": action,
        "object": "https://lms.example.org/things/1",
        "eventTime": "2024-03-14T10:00:00.250Z",
        "group": {"id": f"{course_id(course)}/sections/2", "type": "CourseSection"},
        **fields,
    }


def envelope(*data):
    return {"sensor": "s", "sendTime": "2001-01-01T00:00:00Z", "dataVersion": CONTEXT, "data": data}


def write(events, folder):
    envelopes = []
    for n, (learner, course, time, action) in enumerate(
        events.select("learner", "course", "time", "action").rows()
    ):
        when = {"course": course, "eventTime": f"{time:%Y-%m-%dT%H:%M:%S}.000Z"}
        data = [event(3 * n, *DOINGS[action], learner, **when)]
        if action == "wiki":
            data[0]["object"] = canvas(asset_type="collaboration")
            teacher = {"learner": "teacher", "membership": {"roles": ["Instructor"]}}
            data += [data[0], event(3 * n + 1, **teacher, **when)]
            data += [event(3 * n + 2, "GradeEvent", "Graded", learner, **when)]
        envelopes.append(envelope(*data))
    (folder / "envelopes.jsonl").write_text(lines(*envelopes))
