import gzip
import json
import shutil
from datetime import datetime, timedelta

import polars as pl
import pytest

from institution_node.logs.files import containers
from tests.institution_node.logs.exports.canvas import enrolment, flat, request, tsv
from tests.institution_node.logs.folders import counts, load, refusal, report, rows

ANN, BO = "210700000000000011", "12"
NIGHT = datetime(2024, 3, 15, 2, 0, 5)  # the evening of the 14th in New York
ZONE = {"institution.toml": 'time_zone = "America/New_York"\n'}
ENROLMENTS = [
    enrolment(ANN, 36),
    enrolment(BO, 36),
    enrolment(7, 36, type="TaEnrollment"),
    enrolment(8, 36, type="StudentViewEnrollment"),
]
REQUESTS = [
    request(NIGHT, ANN, 36, "assignments"),
    request(NIGHT + timedelta(seconds=30), ANN, 36, "submissions/previews"),
    request(NIGHT + timedelta(minutes=1), ANN, 36, "quizzes/quiz_submissions", "create"),
    request(NIGHT + timedelta(minutes=2), ANN, 36, "quizzes/quiz_submissions", "backup"),
    request(NIGHT, BO, 36, "wiki_pages_api", "show", url="/api/v1/courses/36/pages/a"),
    request(NIGHT, BO, 36, "wiki_pages_api", "update", participated=True),
    request(NIGHT, BO, 36, "discussion_topics", "index", url="/api/v1/courses/36/topics"),
    request(NIGHT, BO, 36, "courses", "ping"),
    request(NIGHT, BO, 36, "assignments", http_status=404),
    *[request(NIGHT, user, 36, "files") for user in (None, 7, 8, 9)],
    request(NIGHT, BO, None, "users"),
    request(NIGHT, BO, 36, "courses", real_user_id=7),
]
COUNTS = [
    (BO, "36", "2024-03-14", "access", 1),
    (BO, "36", "2024-03-14", "wiki", 1),
    (ANN, "36", "2024-03-14", "problem", 2),
]


def jsonl(table):
    """As Canvas writes it: nested, and with no key for a null."""
    lines = []
    for row in flat(table):
        groups = {}
        for key, value in row.items():
            if value is not None:
                group, name = key.split(".")
                groups.setdefault(group, {})[name] = value
        lines.append(json.dumps(groups) + "\n")
    return "".join(lines)


def from_database(table):
    frame = pl.DataFrame(table).with_row_index("id")
    return frame.write_csv(null_value="NULL").replace("Z,", ",").replace("T0", " 0")


SAVED = {
    "tsv.gz": lambda table: gzip.compress(tsv(flat(table)).encode()),
    "csv": lambda table: pl.DataFrame(flat(table)).write_csv(),
    "json.gz": lambda table: gzip.compress(jsonl(table).encode()),
    "jsonl": lambda table: pl.DataFrame(table).write_ndjson(),
    "db.csv": from_database,
}


def folder(suffix="tsv.gz", **tables):
    tables = {"logs": REQUESTS, "people-in-courses": ENROLMENTS} | tables
    return {f"{name}/part-0.{suffix}": SAVED[suffix](t) for name, t in tables.items()} | ZONE


@pytest.mark.parametrize("suffix", SAVED)
def test_only_students_own_requests_count_however_the_tables_were_saved(tmp_path, suffix):
    logs = load(tmp_path, folder(suffix))
    assert counts(logs) == COUNTS
    assert report(logs, f"logs/part-0.{suffix}").left_out == {
        "another request in the same minute": 1,
        "a background request": 3,
        "a failed request": 1,
        "no user": 1,
        "staff": 2,
        "not enrolled in the course": 1,
        "outside any course": 1,
        "logged in as someone else": 1,
    }


def test_requests_count_once_however_they_are_split_or_repeated(tmp_path):
    files = folder(logs=REQUESTS[::2] * 2, odd=REQUESTS[1::2], again=REQUESTS[1:])
    assert counts(load(tmp_path, files)) == COUNTS


def test_a_column_that_json_first_mentions_late_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "HEAD_BYTES", 1500)
    files = folder("json.gz", logs=REQUESTS * 2)
    lines = jsonl(REQUESTS * 2) + '{"meta": {"action": "D"}, "key": {"id": "x"}}\n{"meta": {"ts'
    logs = load(tmp_path, files | {"logs/part-0.json.gz": lines})
    assert counts(logs) == COUNTS
    assert report(logs, "logs/part-0.json.gz").left_out["not a JSON object"] == 1


def test_settings_map_controllers_and_their_actions(tmp_path):
    zone = ZONE["institution.toml"]
    actions = '[actions]\nwiki_pages = "video"\n"courses#ping" = "other"\nquizzes = "ignore"\n'
    logs = load(tmp_path, folder() | {"institution.toml": zone + actions})
    found = [(row[0], *row[3:]) for row in counts(logs)]
    assert found == [(BO, "video", 1), (BO, "wiki", 1), (BO, "other", 1), (ANN, "problem", 1)]


def test_the_roster_follows_increments_and_a_change_of_section_is_no_withdrawal(tmp_path):
    gone = {"workflow_state": "deleted", "updated_at": "2024-03-20T01:00:00Z"}
    snapshot = [
        *ENROLMENTS,
        enrolment(13, 36),
        enrolment(14, 36, workflow_state="invited"),
        enrolment(BO, 36, type="TaEnrollment", **gone),
        enrolment(15, 36, workflow_state="completed"),
    ]
    later = "2025-02-01T00:00:00Z"
    changes = flat([enrolment(ANN, 36, **gone), enrolment(BO, 36, **gone)], later)
    changes += flat([enrolment(ANN, 36, created_at="2024-03-20T01:00:00Z")], later, first=20)
    changes = [row | {"meta.action": "U"} for row in changes]
    changes.append(dict.fromkeys(changes[0]) | {"meta.ts": later, "key.id": 5, "meta.action": "D"})
    logs = load(tmp_path, folder(**{"people-in-courses": snapshot}) | {"a.tsv": tsv(changes)})
    assert rows(logs.enrolments.select("learner", "enrolled", "withdrawn")) == [
        (BO, "2020-01-01", "2024-03-19"),
        ("15", "2020-01-01", None),
        (ANN, "2020-01-01", None),
    ]
    assert counts(logs) == COUNTS


def test_a_course_without_dates_takes_its_terms(tmp_path):
    course = {"workflow_state": "available", "enrollment_term_id": 1, "start_at": None}
    courses = [course | {"start_at": "2024-02-01T05:00:00Z"}, course]
    courses.append(course | {"workflow_state": "deleted"})
    term = {"workflow_state": "active", "start_at": "2024-01-08T05:00:00Z"}
    term["end_at"] = "2024-06-01T03:59:00Z"
    users = [{"name": "Ann", "created_at": "2024-01-01T00:00:00Z"}] * 30
    logs = load(tmp_path, folder("json.gz", c=courses, t=[term], users=users))
    assert rows(logs.courses.select("course", "start", "end")) == [
        ("1", "2024-02-01", "2024-05-31"),
        ("2", "2024-01-08", "2024-05-31"),
        ("36", None, None),
    ]
    assert report(logs, "users/part-0.json.gz").format == "not read: other Canvas table"


def test_what_is_missing_or_rounded_is_named(tmp_path):
    logs = {"logs.tsv": tsv(flat(REQUESTS))}
    assert "Add Canvas's enrollments table" in refusal(tmp_path, logs)
    roster = tsv(flat(ENROLMENTS))
    assert "stored as numbers" in refusal(tmp_path, {"e.tsv": roster.replace(ANN, "2.107E+17")})
    renamed = logs["logs.tsv"].replace("web_application_controller", "handler")
    assert "no `web_application_controller`" in refusal(
        tmp_path, {"e.tsv": roster, "logs.tsv": renamed}
    )
    by_section = roster.replace("course_id", "course_section_id")
    assert "course_sections table" in refusal(tmp_path, {"e.tsv": by_section})
    undated = roster.replace("2020-01-01T09:00:00.000Z", "soon")
    assert "row 2: updated_at is not a time" in refusal(tmp_path, {"e.tsv": undated})


def test_the_sample_tables_agree_with_an_independent_count(tmp_path, real_data):
    def table(name):
        lines = (real_data / f"lms/canvas/oea_{name}.json").read_text().splitlines()
        return [json.loads(line) for line in lines]

    shutil.copytree(real_data / "lms/canvas", tmp_path / "tables", copy_function=shutil.copyfile)
    (tmp_path / "tables").chmod(0o700)
    assert "holds no activity" in refusal(tmp_path, {})
    courses = {section["id"]: section["course_id"] for section in table("course_sections")}
    expected = {
        (str(row["user_id"]), str(courses[row["course_section_id"]]))
        for row in table("enrollments")
        if row["type"] == "StudentEnrollment"
    }
    visit = request(datetime(2022, 2, 1), *min(expected), "files")
    logs = load(tmp_path, {"logs.tsv": tsv(flat([visit]))})
    assert set(logs.enrolments.select("learner", "course").rows()) == expected
    assert set(rows(logs.courses.select("course", "start", "end"))) == {
        (str(row["id"]), row["start_at"][:10], row["conclude_at"][:10]) for row in table("courses")
    }
    assert all(file.format.startswith("Canvas") for file in logs.files)
