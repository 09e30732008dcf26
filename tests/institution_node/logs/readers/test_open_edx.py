import gzip
import json

import pytest

from tests.institution_node.logs.exports.open_edx import course_id, log, record
from tests.institution_node.logs.folders import counts, load, refusal, report, rows

C1 = course_id("1")
PLAY = record("play_video", event_source="browser")
PLAYED = [("7", C1, "2024-03-14", "video", 1)]


def enrolment(change, user, **fields):
    event = {"user_id": user, "course_id": C1}
    return record(f"edx.course.enrollment.{change}", 1, event=event, **fields)


@pytest.mark.parametrize(
    "content",
    [
        "# a comment\n\n" + log(PLAY, prefix="").replace("\n", "\r\n"),
        log(PLAY, prefix="[service_variant=lms][tracking] "),
        gzip.compress(log(PLAY).encode()),
        json.dumps(dict(reversed(PLAY.items())), separators=(",", ":")),
        json.dumps({"version": "1.1", "short_message": json.dumps(PLAY)}),
        json.dumps({"_id": 1, "_source": PLAY}),
        log(PLAY | {"event": {"currentTime": float("nan")}}).replace('"name"', '"x": 1, "name"'),
    ],
)
def test_a_log_is_known_by_its_content(tmp_path, content):
    assert counts(load(tmp_path, {"anything": content})) == PLAYED


def test_lines_read_by_sight_agree_with_lines_that_are_parsed(tmp_path):
    payload = {"name": "x", "user_id": 9, "username": "x", "course_id": "x", "time": "x"}
    records = [
        record("edx.forum.thread.created", event=payload),
        record("play_video", event=json.dumps(record("page_close", 9, "9"))),
        record("problem_check", event_source="browser"),
        record("problem_check", time="2024-03-14T23:30:00-05:00"),
        record("seq_goto", course="", page=f"https://x.org/courses/{C1}/courseware/a"),
        record("/xblock/block-v1:Synthetic+C1+2024+type@vertical+block@a", course=""),
        record("edx.request", event_type=f"/courses/{C1}/wiki/a"),
        record("page_close", context={"course_id": C1}, username="name7\n"),
        record("page_close", None),
        record("play_video", event_source="task"),
        record("/dashboard", course=""),
    ]
    expected = [
        *(("7", C1, "2024-03-14", *n) for n in [("video", 1), ("access", 2), ("wiki", 1)]),
        *(("7", C1, "2024-03-14", kind, 1) for kind in ("discussion", "page_close")),
        ("7", C1, "2024-03-15", "problem", 1),
    ]
    for content in (log(*records), log(*(dict(reversed(r.items())) for r in reversed(records)))):
        assert sorted(counts(load(tmp_path, {"tracking.log": content}))) == sorted(expected)


def test_enrolments_are_of_the_learner_and_a_bare_request_does_not_make_staff(tmp_path):
    content = log(
        enrolment("activated", 8, time="2024-03-01T10:00:00"),
        enrolment("deactivated", 8),
        record(f"/courses/{C1}/instructor"),
        PLAY,
    )
    enrolments = load(tmp_path, {"tracking.log": content}).enrolments
    assert rows(enrolments["learner", "enrolled", "withdrawn"]) == [
        ("7", None, None),
        ("8", "2024-03-01", "2024-03-14"),
    ]


def test_times_are_utc_and_settings_override_events_and_families(tmp_path):
    settings = """time_zone = "Asia/Tokyo"
    [actions]
    load_video = "video"
    "edx.forum.searched" = "navigate"
    "edx.forum.*" = "ignore"
    """
    names = ("load_video", "edx.forum.searched", "edx.forum.thread.voted", "acme.poll")
    content = log(*(record(name, time="2024-03-14T20:00:00") for name in names))
    logs = load(tmp_path, {"tracking.log": content, "institution.toml": settings})
    assert [row[2:4] for row in counts(logs)] == [
        ("2024-03-15", kind) for kind in ("video", "navigate", "other")
    ]
    assert report(logs, "tracking.log").unmapped == {"acme.poll": 1}


def test_tables_may_go_by_user_name(tmp_path):
    content = log(enrolment("activated", 8), PLAY, record("book", 8), enrolment("activated", 5))
    files = {
        "tracking.log": content,
        "excluded.csv": "learner\nNAME8\n",
        "outcomes.csv": f"learner,course,dropout\nname7,{C1},0\nname5,{C1},1\n",
    }
    assert load(tmp_path, files).enrolments["learner", "dropout"].rows() == [
        ("7", False),
        ("name5", True),  # never signed in, so nothing says that this is user 5
    ]


def test_a_number_that_is_someones_user_name_is_not_guessed_at(tmp_path):
    files = {"tracking.log": log(PLAY, record("book", 8, username="7"))}
    assert "`user_id` or `username`" in refusal(tmp_path, files | {"excluded.csv": "learner\n7\n"})
    for heading, left in (("user_id", "8"), ("username", "7")):
        logs = load(tmp_path, {"excluded.csv": f"{heading}\n7\n"})
        assert logs.enrolments["learner"].to_list() == [left]
