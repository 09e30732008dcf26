"""Whole exports of Open edX, xAPI and Caliper: synthetic ones, and other projects' samples."""

import gzip
import json
import random
import re
from collections import Counter
from datetime import datetime, timedelta

import polars as pl
import pytest

from institution_node.logs.folder import load_logs
from tests.institution_node.logs.exports import caliper, open_edx, xapi
from tests.institution_node.logs.folders import counts, load, refusal

REFUSED = {
    "enrollment_trends_tracking.log": "holds no activity",  # it has only enrolments
    "moodle_logstore_xapi_statements.jsonl": "a time that cannot be read",  # none has a time
}


def by_day(logs):
    return {row[:4]: row[4] for row in counts(logs)}


@pytest.mark.parametrize("export", [open_edx, xapi, caliper])
def test_an_export_gives_back_the_counts_of_its_events(tmp_path, export):
    rng = random.Random(0)
    events = [
        (
            str(rng.randint(1, 9)),
            str(rng.randint(1, 3)),
            datetime(2024, 3, 4) + timedelta(minutes=n),
            rng.choice(list(xapi.DOINGS)),
        )
        for n in rng.sample(range(7 * 1440), 600)
    ]
    export.write(
        pl.DataFrame(events, ["learner", "course", "time", "action"], orient="row"), tmp_path
    )
    assert by_day(load_logs(tmp_path)) == Counter(
        (export.learner_id(learner), export.course_id(course), str(time.date()), action)
        for learner, course, time, action in events
    )


@pytest.mark.parametrize("layout", ["openedx", "xapi", "caliper"])
def test_every_sample_is_read_or_refused_with_a_reason(tmp_path_factory, real_data, layout):
    for path in (real_data / "lms" / layout).iterdir():
        folder, files = tmp_path_factory.mktemp(layout), {path.name: path.read_bytes()}
        if path.name in REFUSED:
            assert REFUSED[path.name] in refusal(folder, files)
        else:
            assert load(folder, files).files[0].kept


def test_open_edx_sample_agrees_with_a_plain_count(tmp_path, real_data):
    content = (real_data / "lms/openedx/user_activity_tracking.log").read_text()
    events = [json.loads(line) for line in content.splitlines()]
    events = [e for e in events if e["username"] and e["context"].get("user_id")]

    def who(event):
        return str(event["context"]["user_id"]), event["context"]["course_id"]

    staff = {who(e) for e in events if "/instructor/api/" in e["event_type"]}
    kinds = {
        "video": "browser:((play|pause|seek|stop)_video|(show|hide)_transcript)",
        "problem": "server:(problem_check|showanswer)|browser:problem_(save|reset)",
        "access": r"browser:seq_\w+|server:.*/courseware\b.*",
        "page_close": "browser:page_close",
    }
    assert by_day(load(tmp_path, {"log": content})) == Counter(
        (*who(e), e["time"][:10], kind)
        for e in events
        for kind, pattern in kinds.items()
        if re.fullmatch(pattern, f"{e['event_source']}:{e['event_type']}") and who(e) not in staff
    )


def test_one_answer_in_the_tutor_sample_counts_once(tmp_path, real_data):
    lines = (real_data / "lms/openedx/tutor_prefixed_tracking.log").read_text().splitlines()
    logs = load(tmp_path, {"log": "\n".join(lines[3:10])})
    assert [row[3:] for row in counts(logs)] == [("problem", 1)]


def test_xapi_sample_agrees_with_a_plain_count(tmp_path, real_data):
    content = (real_data / "lms/xapi/ralph_statements_first20000.json.gz").read_bytes()
    assert by_day(load(tmp_path, {"log": content})) == Counter(
        (
            s["actor"]["account"]["name"],
            s["context"]["contextActivities"]["parent"][0]["id"],
            s["timestamp"][:10],
            "video",
        )
        for s in map(json.loads, gzip.decompress(content).splitlines())
        if not s["verb"]["id"].endswith("initialized")
    )


def test_caliper_sample_agrees_with_a_plain_count(tmp_path, real_data):
    content = (real_data / "lms/caliper/ims_bare_events_v1p1.jsonl").read_text()
    kinds = {
        "video": "Media",
        "problem": "Assessment",
        "discussion": ("Forum", "Thread", "Message"),
        "access": ("View", "ToolUse", "Annotation"),
        "navigate": "Navigation",
    }
    assert by_day(load(tmp_path, {"log": content})) == Counter(
        (
            e["actor"] if isinstance(e["actor"], str) else e["actor"]["id"],
            "https://example.edu/terms/201601/courses/7",
            e["eventTime"][:10],
            kind,
        )
        for e in map(json.loads, content.splitlines())
        for kind, starts in kinds.items()
        if e["type"].startswith(starts) and "group" in e
    )
