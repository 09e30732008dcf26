import pytest

from institution_node.logs import folder
from institution_node.logs.reading import Reading
from tests.institution_node.logs.folders import ACTIVITY, COUNTS, counts, load, report, rows

COLUMNS = ("learner", "course", "time", "notice")


@pytest.fixture(autouse=True)
def a_reader_of_notices(monkeypatch):
    def read(sources, settings):
        for source in sources:
            table = source.table({name: [name] for name in (*COLUMNS, "action")})
            if table.has(*COLUMNS):
                yield Reading(source, "notices", table.batches)

    monkeypatch.setattr(folder, "READERS", (read, *folder.READERS))


def notices(learner, *facts):
    lines = (f"{learner},C1,2024-03-{fact.replace(' is ', ',')},\n" for fact in facts)
    return ",".join(COLUMNS) + ",action\n" + "".join(lines)


@pytest.mark.parametrize(
    ("learner", "facts", "enrolled", "withdrawn"),
    [
        ("absent", ["01 is enrolled"], "01", None),
        ("ann", ["01 is enrolled", "20 is withdrawn"], "01", "20"),
        ("ann", ["20 is withdrawn"], None, "20"),
        ("ann", ["01 is enrolled", "05 09:00 is withdrawn", "05 10:00 is enrolled"], "01", None),
        ("ann", ["05 is withdrawn", "07 is enrolled", "20 is withdrawn"], None, "20"),
        ("ann", ["16 is withdrawn", "20 is enrolled"], None, None),
        ("ann", ["01 is enrolled", "05 is withdrawn", "05 is enrolled"], "01", None),
        ("absent", ["05 is enrolled", "05 is withdrawn"], "05", "05"),
    ],
)  # fmt: skip
def test_notices_give_the_dates_of_an_enrolment(tmp_path, learner, facts, enrolled, withdrawn):
    files = {"a.csv": ACTIVITY, "b.csv": notices(learner, *facts[::-1])}
    logs = load(tmp_path, files | {"c.csv": notices(learner, facts[0])})
    dates = tuple(day and f"2024-03-{day}" for day in (enrolled, withdrawn))
    assert rows(logs.enrolments.filter("listed")) == [(learner, "C1", *dates, None, True)]
    assert counts(logs) == COUNTS
    assert sum(report(logs, "b.csv").left_out.values()) == len(facts)


def test_staff_are_left_out_of_every_file_unless_the_roster_has_them_as_learners(tmp_path):
    files = {"a.csv": ACTIVITY, "b.csv": notices("bo", "01 is enrolled", "02 is staff")}
    logs = load(tmp_path, files)
    assert (counts(logs), logs.enrolments.height) == (COUNTS[:1], 1)
    assert report(logs, "a.csv").left_out == {"staff": 1}
    assert counts(load(tmp_path, {"roster.csv": "learner,course\nbo,C1\n"})) == COUNTS


def test_a_notice_does_not_bring_back_someone_who_opted_out(tmp_path, caplog):
    files = {"a.csv": ACTIVITY, "b.csv": notices("cy", "01 is enrolled")}
    logs = load(tmp_path, files | {"excluded.csv": "learner\ncy\nnobody\n"})
    assert logs.enrolments["learner"].to_list() == ["ann", "bo"]
    assert "1 of the 2 opt-outs" in caplog.text
