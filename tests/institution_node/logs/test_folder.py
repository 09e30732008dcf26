import subprocess
import sys

import polars as pl
import pytest
from rich.console import Console

from institution_node.logs import progress
from institution_node.logs.folder import load_logs
from institution_node.logs.tables import ACTION
from presentation.failure import BadInput
from tests.institution_node.logs.folders import (
    ACTIVITY,
    COUNTS,
    HEADER,
    counts,
    load,
    refusal,
    report,
    rows,
)


def test_a_whole_folder(tmp_path):
    logs = load(tmp_path, {
        "a/b/march.csv": ACTIVITY + "tutor,C1,2024-03-14,wiki\ngone,C2,2024-03-14,wiki\n",
        "more.jsonl": '{"learner": 7, "course": "C2", "time": "2024-03-16", '
        '"action": "dance", "count": 4}\n',
        "courses.csv": "course,start,end,family\nC1,2024-03-01,2024-06-01,F\nC9,2025-01-01,,\n",
        "breaks.csv": "start,end,course\n2024-03-15,2024-03-16,\n2024-04-01,2024-04-02,C1\n",
        "roster.csv": "learner,course,role,enrolled,withdrawn\ntutor,C1,Teacher,,\n"
        "absent,C1,student,2024-02-20,2024-03-05\ngone,C1,,,\n",
        "outcomes.csv": "learner,course,dropout\nann,C1,No\nbo,C1,\nonly,C2,YES\ngone,C2,1\n",
        "excluded.csv": "learner\ngone\n",
        "people.csv": "learner,name\nann,Ann\n",
    })  # fmt: skip
    assert rows(logs.enrolments.drop("listed")) == [
        ("absent", "C1", "2024-02-20", "2024-03-05", None),
        ("ann", "C1", None, None, False),
        ("bo", "C1", None, None, None),
        ("7", "C2", None, None, None),
        ("only", "C2", None, None, True),
    ]
    assert counts(logs) == [*COUNTS, ("7", "C2", "2024-03-16", "other", 4)]
    assert logs.counts.dtypes == [pl.UInt32, pl.Date, ACTION, pl.UInt32]
    assert rows(logs.courses) == [
        ("C1", "2024-03-01", "2024-06-01", "F", None),
        ("C2", None, None, "C2", None),
        ("C9", "2025-01-01", None, "C9", None),
    ]
    assert rows(logs.breaks) == [
        ("2024-03-15", "2024-03-16", None),
        ("2024-04-01", "2024-04-02", "C1"),
    ]
    assert logs.has_outcomes
    assert "the list of courses" in logs.inferred
    assert report(logs, "a/b/march.csv").left_out == {"staff": 1, "opted out": 1}
    assert report(logs, "roster.csv").kept == 1
    assert report(logs, "more.jsonl").unmapped == {"dance": 1}
    assert report(logs, "people.csv").format == "people, read only for lists"


def test_stray_files_change_nothing(tmp_path):
    logs = load(tmp_path, {
        "log.csv": ACTIVITY,
        "README": "Exported on 2024-03-16 by the registry.\n",
        "notes.md": HEADER + "x,C1,2024-03-14,video\n",
        ".hidden/log.csv": HEADER + "x,C1,2024-03-14,video\n",
        "~$log.xlsx": b"\x00\x01",
        "logo.png": b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x81",
        "old.zip": b"PK\x03\x04",
        "rooms.csv": "room,seats\nA,30\n",
        "risk.csv": "learner,course,date,risk,dropout\nann,C1,2024-03-15,0.4,1\n",
        "drafts/log.csv": "learner,course,time\n",
        "institution.toml": 'ignore = ["drafts"]',
    })  # fmt: skip
    assert counts(logs) == COUNTS
    assert not logs.has_outcomes


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("b.csv", "learner,course,time\nann,C1,2024-03-14\n", "no `action` column"),
        ("b.csv", "ann,C1,2024-03-14,video\n" * 3, "layout is not known"),
        ("b.csv", "", "is empty"),
        ("b.csv", HEADER + "ann,C1,soon,video\n", "row 2: a time that cannot be read ('soon')"),
        ("b.csv", HEADER[:-1] + ",count\nann,C1,2024-03-14,video,1,200\n", "more cells"),
        ("b.csv", HEADER[:-1] + ",count\nann,C1,2024-03-14,video,-1\n", "a count that"),
        ("b.csv", HEADER[:-1] + ",Time\nann,C1,2024-03-14,video,1\n", "two columns"),
        ("b.csv", HEADER + "1.23457E+17,C1,2024-03-14,video\n", "stored as numbers"),
        ("b.csv", HEADER + '"ann,C1,2024-03-14,video\n' + "a,C1,2024-03-14,video\n" * 99, ""),
        ("b.json", '[{"learner": "a", "time": "2024-03-14"}]', "JSON array"),
        ("b.log", '{"at": "2024-03-14T10:00:00"}\n' * 30, "layout is not known"),
        ("b.csv.gz", b"\x1f\x8b\x08\x00broken", "cannot be read"),
        ("b.parquet", b"PAR1 broken", "cannot be read"),
        ("b.xlsx", b"PK\x03\x04 broken", "cannot be read"),
        ("excluded.csv", "ann\nbo\n", "no `learner` column"),
        ("excluded.csv", "who\nann\n", "no `learner` column"),
        ("excluded.csv", "learner\nann,bo\n", "more cells"),
        ("excluded.csv", "", "no `learner` column"),
        ("Excluded.docx", b"PK\x03\x04\x00\x00", "cannot be read"),
        ("2024 opt-outs.pdf", b"%PDF\x00\x81", "cannot be read"),
        ("2024 opt-outs.txt", "ann\n", "no `learner` column"),
        ("outcomes.csv", "learner,course,result\nann,C1,1\n", "no `dropout` column"),
        ("outcomes.csv", "learner,course,dropout\nann,C1,-1\n", "row 2: dropout '-1' is not"),
        ("outcomes.csv", "learner,course,dropout\nann,C1,1\nann,C1,0\n", "row 3: this enrolment"),
        ("outcomes.csv", "learner,course,dropout\nANN,C1,1\n", "leading zeros or letter case"),
        ("courses.csv", "course,start,end\nC1,2024-03-02,2024-03-01\n", "is before start"),
        ("courses.csv", "course,start\nC1,2024-03-02\nC1,2024-03-03\n", "another start"),
        ("breaks.csv", "start,end\n2024-03-02,\n", "end is empty"),
        ("roster.csv", "learner,course,role\nann,C1,wizard\n", "[roles]"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, name, content, cause):
    message = refusal(tmp_path, {"a.csv": ACTIVITY, name: content})
    assert message.startswith(f"/{name}")
    assert cause in message


def test_a_folder_without_activity(tmp_path):
    with pytest.raises(BadInput, match="does not exist"):
        load_logs(tmp_path / "absent")
    assert "holds no activity" in refusal(tmp_path, {})
    assert "have no rows" in refusal(tmp_path, {"a.csv": HEADER})
    everyone = {"a.csv": ACTIVITY, "excluded.csv": "learner\nann\nbo\n"}
    assert "every row is left out (opted out)" in refusal(tmp_path, everyone)


def test_a_few_bad_rows_are_counted_and_skipped(tmp_path):
    good = '{"learner": 1, "course": "C", "time": "2024-03-14", "action": "video"}\n'
    logs = load(tmp_path, {"a.jsonl": good * 40 + good[:30] + "\n\n" + good.replace("03", "13")})
    assert counts(logs) == [("1", "C", "2024-03-14", "video", 40)]
    assert logs.files[0].left_out == {"not a JSON object": 1, "a time that cannot be read": 1}


def test_an_opt_out_survives_a_spreadsheet_and_cannot_be_ignored(tmp_path):
    activity = ACTIVITY + "007,C1,2024-03-14,video\nCy,C1,2024-03-14,video\n"
    assert (
        counts(load(tmp_path, {"a.csv": activity, "excluded.csv": "Student ID\n7\ncy\n"})) == COUNTS
    )
    assert "lists opt-outs" in refusal(tmp_path, {"institution.toml": 'ignore = ["e*"]'})


def test_a_learner_who_returns_has_not_withdrawn(tmp_path):
    roster = (
        "learner,course,enrolled,withdrawn\nann,C1,2024-01-01,2024-02-01\nann,C1,2024-03-01,\n"
        "bo,C1,2024-01-01,\nbo,C1,2024-01-01,2024-04-01\n"
    )
    logs = load(tmp_path, {"a.csv": ACTIVITY, "roster.csv": roster})
    assert rows(logs.enrolments.select("enrolled", "withdrawn")) == [
        ("2024-01-01", None),
        ("2024-01-01", "2024-04-01"),
    ]


def test_settings_map_columns_actions_and_roles(tmp_path):
    logs = load(tmp_path, {
        "a.csv": "Wer,course,time,action\nann,C1,2024-03-14,Film an\nann,C1,2024-03-14,ping\n"
        "bo,C1,2024-03-14,video\n",
        "roster.csv": "wer,course,role\nbo,C1,Dozent\n",
        "institution.toml": '[columns]\nlearner = "wer"\n[roles]\ndozent = "staff"\n'
        '[actions]\nfilm_an = "video"\nping = "ignore"\n',
    })  # fmt: skip
    assert counts(logs) == COUNTS[:1]


def test_a_terminal_shows_the_progress_of_a_long_load_only(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "messages", Console(stderr=True, force_terminal=True))
    for patience, shown in ((1e9, False), (0, True)):
        monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
        assert counts(load(tmp_path, {"[b]a.csv": ACTIVITY})) == COUNTS
        assert ("Reading [b]a.csv: 2 rows" in capsys.readouterr().err) == shown


def test_loading_imports_neither_pandas_nor_torch(tmp_path):
    pl.read_csv(ACTIVITY.encode()).write_excel(tmp_path / "a.xlsx")
    (tmp_path / "b.csv").write_text(ACTIVITY)
    script = (
        "import sys, pathlib, institution_node.settings\n"
        "assert 'polars' not in sys.modules\n"
        "from institution_node.logs.folder import load_logs\n"
        "load_logs(pathlib.Path(sys.argv[1]))\n"
        "assert not {'pandas', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
