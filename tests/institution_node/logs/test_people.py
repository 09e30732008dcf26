import json

import polars as pl
import pytest

from institution_node.logs.folder import load_logs
from institution_node.logs.people import load_people
from institution_node.logs.values.addresses import hidden
from presentation.failure import BadInput
from tests.institution_node.folders import visits, write

ROWS = [("007", "Zoë Ng", "zoe@example.org", "Dr Ames"), ("b", "Bo Li", None, "Dr Ames")]


def people_of(folder, content=None, **options):
    if content is not None:
        (folder / "people.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
    return load_people(folder, load_logs(folder), **options).sort("learner").rows()


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path, activity=visits("007", "c", range(3)) + visits("b", "c", range(3)))


@pytest.mark.parametrize(
    "content",
    [
        "learner,name,contact,tutor\n007,Zoë Ng,zoe@example.org,Dr Ames\nb,Bo Li,,Dr Ames\nx,X,,",
        "Tutor groups\r\n\r\nStudent ID;Surname;First name;E-mail;Adviser\r\n"
        "007;Ng;Zoë;zoe@example.org;Dr Ames\r\n;;;;\r\nb;Li; Bo;N/A;DR  AMES\r\n"
        "b;Li;Bo;;\r\n".encode("cp1252"),
    ],
)
def test_however_it_is_saved(folder, content):
    assert people_of(folder, content) == ROWS


def test_a_workbook(folder):
    table = pl.DataFrame(ROWS, ["learner", "name", "contact", "tutor"], orient="row")
    table.write_excel(folder / "People 2025.xlsx")
    assert people_of(folder) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("who,name\nb,Bo", "no `learner` column"),
        ("learner,tutor\nb,Al", "no `name` column"),
        ("learner,name\n,Bo", "row 2: learner is empty"),
        ("learner,name\n7,Zoë", "row 2: .* leading zeros"),
        ("learner,name,tutor\nb,Bo,Al\nb,Bo,Cy", "row 3: .* another tutor"),
        ("learner,name\nb,Bo", "does not say who its learners' tutors are"),
        (None, "does not say who its learners' tutors are"),
    ],
)
def test_what_cannot_be_used_is_refused(folder, content, message):
    with pytest.raises(BadInput, match=message):
        people_of(folder, content, need_tutors=True)


def test_ids_that_match_nobody_are_reported(folder, caplog):
    assert people_of(folder, "learner,name\nx,X") == []
    assert "the list has no names" in caplog.text


def test_open_edx_user_names_become_ids(tmp_path):
    event = {"event_type": "play_video", "event_source": "browser", "time": "2025-03-01T10:00:00Z"}
    lines = (
        event | {"username": name, "context": {"user_id": id, "course_id": "course-v1:A+B+C"}}
        for name, id in (("zoe", 1), ("1", 2))
    )
    (tmp_path / "tracking.log").write_text("\n".join(map(json.dumps, lines)))
    found = people_of(tmp_path, "username,name\nZoe,Zoë\n1,Uno")
    assert [row[:2] for row in found] == [("1", "Zoë"), ("2", "Uno")]
    assert people_of(tmp_path, "user_id,name\n1,Zoë")[0][:2] == ("1", "Zoë")
    with pytest.raises(BadInput, match="either of two people"):
        people_of(tmp_path, "learner,name\nzoe,Zoë\n1,Uno")


def test_xapi_addresses_become_digests(tmp_path):
    course = {"id": "c", "definition": {"type": "http://adlnet.gov/expapi/activities/course"}}
    statement = {
        "actor": {"mbox": "mailto:zoe@example.org"},
        "verb": {"id": "http://id.tincanapi.com/verb/viewed"},
        "object": course,
        "timestamp": "2025-03-01T10:00:00Z",
    }
    (tmp_path / "statements.jsonl").write_text(json.dumps(statement))
    digest = hidden(pl.Series(["zoe@example.org"])).item()
    assert people_of(tmp_path, "learner,name\nZoe@example.org,Zoë") == [(digest, "Zoë", None, None)]
