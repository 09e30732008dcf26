"""Synthetic activity as a dump of Moodle's log table, with rows that must not count."""

from datetime import UTC
from typing import NamedTuple

TEACHER = "7"
_HEADER = (
    "id eventname component action target objecttable objectid crud edulevel contextid "
    "contextlevel contextinstanceid userid courseid relateduserid anonymous other timecreated "
    "origin ip realuserid"
)
COLUMNS = _HEADER.split()

_ACTIVITY = "activity with course module id '{module}'."
# Each event's class, and its description from the verb on.
EVENTS = {
    "problem": (
        r"\mod_quiz\event\attempt_submitted",
        "has submitted the attempt with id '9' for the quiz with course module id '{module}'.",
    ),
    "access": (r"\mod_resource\event\course_module_viewed", "viewed the 'resource' " + _ACTIVITY),
    "discussion": (
        r"\mod_forum\event\discussion_viewed",
        "has viewed the discussion with id '3' in the forum with course module id '{module}'.",
    ),
    "wiki": (
        r"\mod_wiki\event\page_viewed",
        "viewed the page with id '4' for the wiki with course module id '{module}'.",
    ),
    "navigate": (r"\core\event\course_viewed", "viewed the course with id '{course}'."),
    "zoom": (r"\mod_webex\event\course_module_viewed", "viewed the 'webex' " + _ACTIVITY),
    "edit": (r"\core\event\course_module_updated", "updated the 'page' " + _ACTIVITY),
    "upload": (
        r"\assignsubmission_file\event\assessable_uploaded",
        "has uploaded a file to the submission with id '8' in the assignment " + _ACTIVITY,
    ),
    "completion": (
        r"\core\event\course_module_completion_updated",
        "updated the completion state for the course module with id '{module}' for the user with "
        "id '{user}'.",
    ),
    "abandoned": (
        r"\mod_quiz\event\attempt_abandoned",
        "has had their attempt with id '9' marked as abandoned for the quiz with course module id "
        "'{module}'.",
    ),
    "enrol": (
        r"\core\event\user_enrolment_created",
        "enrolled the user with id '{affected}' using the enrolment method 'manual' in the course "
        "with id '{course}'.",
    ),
    "unenrol": (
        r"\core\event\user_enrolment_deleted",
        "unenrolled the user with id '{affected}' using the enrolment method 'manual' from the "
        "course with id '{course}'.",
    ),
    "role": (
        r"\core\event\role_assigned",
        "assigned the role with id '{role}' to the user with id '{affected}'.",
    ),
}


class Event(NamedTuple):
    time: object
    user: str
    course: str
    kind: str
    affected: str | None = None
    role: str | None = None
    origin: str = "web"
    real_user: str | None = None

    @property
    def module(self):
        return f"{self.course}0{list(EVENTS).index(self.kind)}"


def learner_id(digits):
    """Moodle keeps the lowest ids for the guest and the administrator."""
    return f"10{digits}"


def course_id(digits):
    return f"20{digits}"


def history(events):
    """Give everything that Moodle would log for these events, oldest first."""
    logged = []
    for number, row in enumerate(events.sort("time").iter_rows(named=True)):
        own = Event(
            row["time"], learner_id(row["learner"]), course_id(row["course"]), row["action"]
        )
        noise = [
            own._replace(kind="completion"),
            own._replace(kind="upload"),
            own._replace(real_user=TEACHER),
            own._replace(user="1"),
            own._replace(user="0"),
            own._replace(origin="restore"),
            own._replace(kind="abandoned", origin="cli"),
        ]
        logged += [own, noise[number % len(noise)]]
    for first in {event.course: event for event in reversed(logged)}.values():
        logged += [Event(first.time, TEACHER, first.course, k) for k in ("navigate", "edit")]
    return sorted(logged, key=lambda event: event.time)


def records(logged):
    for number, event in enumerate(logged, start=1):
        name = EVENTS[event.kind][0]
        yield dict.fromkeys(COLUMNS) | {
            "id": number,
            "eventname": name,
            "component": name.split("\\")[1],
            "objectid": event.role,
            "contextlevel": 70 if "mod_" in name else 50,
            "contextinstanceid": event.module if "mod_" in name else event.course,
            "userid": event.user,
            "courseid": event.course,
            "relateduserid": event.affected,
            "anonymous": 0,
            "other": '{"title":"A 12\\" ruler, \\"mine\\""}',
            "timecreated": int(event.time.replace(tzinfo=UTC).timestamp()),
            "origin": event.origin,
            "ip": "192.0.2.7",
            "realuserid": event.real_user,
        }


def dump(rows, header=True):
    """Give the text that `mysql --batch` would."""
    lines = [
        "\t".join("NULL" if v is None else str(v).replace("\\", "\\\\") for v in row.values())
        for row in rows
    ]
    return "\n".join(["\t".join(COLUMNS)] * header + lines) + "\n"


def write(events, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "logstore.tsv").write_text(dump(records(history(events))))
