"""Synthetic Open edX tracking logs."""

import gzip
import json

PREFIX = "2001-01-01 00:00:00,000 INFO 7 [tracking] [user 1] [ip 192.0.2.1] logger.py:41 - "
TEACHER = 99_999_999


def learner_id(digits):
    return digits


def course_id(digits):
    return f"course-v1:Synthetic+C{digits}+2024"


def record(name, user=7, course="1", time="2024-03-14T10:00:00.250000+00:00", **fields):
    return {
        "name": name,
        "context": {"user_id": user, "course_id": course and course_id(course), "org_id": "S"},
        "username": f"name{user}" if user else "",
        "ip": "192.0.2.1",
        "event": '{"GET": {}, "POST": {}}',
        "time": time,
        "event_type": name,
        "event_source": "server",
        "page": None,
        **fields,
    }


def log(*records, prefix=PREFIX):
    return "".join(f"{prefix}{json.dumps(record)}\n" for record in records)


def _lines(learner, course, time, action):
    user, key, time = int(learner), course_id(course), f"{time:%Y-%m-%dT%H:%M:%S}.500000+00:00"
    handler = f"/courses/{key}/xblock/block-v1:x/handler/xmodule_handler/"
    browser = {"event_source": "browser"}
    steps = {
        "problem": [
            (handler + "problem_check", {}),
            ("problem_check", browser),
            ("edx.grades.problem.submitted", {}),
            ("problem_check", {"event": {"state": {"seed": 1}}}),
            ("problem_graded", browser),
        ],
        "access": [("seq_goto", browser), (handler + "goto_position", {}), ("load_video", browser)],
        "discussion": [
            (f"/courses/{key}/discussion/general/threads/create", {}),
            ("edx.forum.thread.created", {"event": {"title": "Hello", "body": 'a "b" {'}}),
        ],
        "navigate": [(f"/courses/{key}/progress", {}), (f"/api/course_home/progress/{key}", {})],
        "wiki": [(f"/courses/{key}/wiki/page/", {})],
    }
    yield from (record(name, user, course, time, **fields) for name, fields in steps[action])
    if action == "wiki":
        yield record(f"/courses/{key}/about", None, course, time)
        yield record(f"/courses/{key}/instructor/api/list_tasks", TEACHER, course, time)
        yield record("seq_goto", TEACHER, course, time)


def write(events, folder):
    rows = events.sort("time").select("learner", "course", "time", "action").rows()
    records = [record for row in rows for record in _lines(*row)]
    half = len(records) // 2
    rotated = gzip.compress(log(*records[:half]).encode(), 1)
    (folder / "tracking.log-20240131-1706659200.gz").write_bytes(rotated)
    (folder / "tracking.log").write_text(log(*records[half:]))
