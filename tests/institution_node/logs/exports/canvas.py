"""Synthetic activity as Canvas Data 2's tables, with requests that must not count."""

import gzip
from datetime import timedelta
from uuid import UUID

TEACHER = 7
_REQUESTS = {
    "problem": ("quizzes/quizzes", "show"),
    "access": ("wiki_pages", "show"),
    "discussion": ("discussion_topics", "show"),
    "navigate": ("courses", "show"),
    "wiki": ("collaborations", "show"),
}


def learner_id(digits):
    """A global id, which a float would round."""
    return str(21_070 * 10**13 + int(digits))


def course_id(digits):
    return f"30{digits}"


def request(time, user, course, controller, action="show", **rest):
    return {
        "timestamp": f"{time:%Y-%m-%dT%H:%M:%S}.250Z",
        "user_id": user and int(user),
        "real_user_id": None,
        "course_id": course and int(course),
        "url": f'/courses/{course}?search=12" ruler',
        "http_status": 200,
        "remote_ip": "192.0.2.7",
        "participated": False,
        "web_application_controller": controller,
        "web_application_action": action,
    } | rest


def enrolment(user, course, **rest):
    return {
        "user_id": int(user),
        "course_id": int(course),
        "type": "StudentEnrollment",
        "workflow_state": "active",
        "created_at": "2020-01-01T09:00:00.000Z",
        "updated_at": "2020-01-01T09:00:00.000Z",
    } | rest


def flat(rows, at="2025-01-01T00:00:00.000Z", first=1):
    """Give rows under the headings that Canvas uses in TSV and CSV."""
    return [
        {"meta.ts": at, "key.id": str(UUID(int=n)) if "url" in row else n}
        | {f"value.{name}": value for name, value in row.items()}
        for n, row in enumerate(rows, start=first)
    ]


def tsv(rows):
    def cell(value):
        return "\\N" if value is None else str(value).replace("True", "true")

    return "\n".join("\t".join(map(cell, r)) for r in [rows[0], *map(dict.values, rows)]) + "\n"


def tables(events):
    """Give the requests and the enrolments."""
    requests, pairs = [], {}
    for number, row in enumerate(events.iter_rows(named=True)):
        time, user, course = row["time"], learner_id(row["learner"]), course_id(row["course"])
        pairs |= {(user, course): "StudentEnrollment", (TEACHER, course): "TeacherEnrollment"}
        noise = [
            request(time + timedelta(seconds=9), user, course, *_REQUESTS[row["action"]]),
            request(time, user, course, "courses", "ping"),
            request(time, user, course, "assignments_api", "index", url="/api/v1/courses"),
            request(time, user, course, "media_objects", real_user_id=TEACHER),
            request(time, user, course, "media_objects", http_status=401),
            request(time, TEACHER, course, "files"),
            request(time, 999, course, "files"),
            request(time, None, course, "files"),
            request(time, user, None, "users", "user_dashboard"),
        ]
        own = request(time, user, course, *_REQUESTS[row["action"]])
        requests += [own, noise[number % len(noise)]]
    return requests, [enrolment(*pair, type=role) for pair, role in pairs.items()]


def write(events, folder):
    folder.mkdir(parents=True, exist_ok=True)
    requests, enrolments = map(flat, tables(events))
    parts = {"logs-0": requests[::2], "logs-1": requests[1::2], "enrollments": enrolments}
    for name, rows in parts.items():
        (folder / f"{name}.tsv.gz").write_bytes(gzip.compress(tsv(rows).encode()))
