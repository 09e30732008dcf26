import csv
import json
import re
import shutil
from collections import Counter
from datetime import datetime, timedelta

import polars as pl
import pytest

from institution_node.logs.files import text as blocks
from institution_node.logs.folder import load_logs
from tests.institution_node.logs.exports import canvas, moodle_logstore, moodle_report
from tests.institution_node.logs.exports.moodle_logstore import COLUMNS, Event, dump, records
from tests.institution_node.logs.exports.moodle_report import table, text
from tests.institution_node.logs.files.test_containers import workbook
from tests.institution_node.logs.folders import counts, load, refusal, report, rows

DAY = datetime(2024, 3, 14, 10, 0, 30)
NEXT = DAY + timedelta(days=1)
LOGGED = [
    Event(DAY, "0", "36", "enrol", affected="11", origin="cli"),
    Event(DAY, "7", "36", "enrol", affected="12"),
    Event(DAY, "7", "36", "role", affected="13", role="5"),
    Event(DAY, "7", "36", "role", affected="8", role="4"),
    Event(DAY, "7", "36", "edit"),
    *[Event(DAY, user, "36", "navigate") for user in ("0", "1", "2", "7", "8", "11", "11")],
    Event(DAY, "11", "36", "completion"),
    Event(DAY, "11", "36", "upload"),
    Event(DAY, "12", "36", "problem"),
    Event(NEXT, "12", "36", "abandoned"),
    Event(NEXT, "12", "36", "access", origin="restore"),
    Event(NEXT, "12", "36", "discussion", real_user="7"),
    Event(NEXT, "11", "36", "wiki", origin="ws"),
    Event(NEXT, "7", "36", "unenrol", affected="12"),
]
COUNTS = [
    ("11", "36", "2024-03-14", "navigate", 2),
    ("11", "36", "2024-03-15", "wiki", 1),
    ("12", "36", "2024-03-14", "problem", 1),
]
ENROLMENTS = [
    ("11", "2024-03-14", None),
    ("12", "2024-03-14", "2024-03-15"),
    ("13", "2024-03-14", None),
]
ROWS, RECORDS = table(LOGGED), list(records(LOGGED))
SPANISH = (
    "Hora,Nombre completo del usuario,Afectado,Contexto,Componente,Evento,Descripción,Origen,IP"
)
PLAIN = [[*record.values()] for record in RECORDS]
SAVED = {
    "report.csv": text(ROWS).encode("utf-8-sig"),
    "3.x.csv": text(table(LOGGED, spelling="%-d/%m/%y, %H:%M")).replace("'", "&#039;"),
    "us.csv": text(table(LOGGED, spelling="%m/%d/%y, %I:%M %p")),
    "excel.csv": text(table(LOGGED, SPANISH, "%d.%m.%Y %H:%M", "como"), ";").encode("cp1252"),
    "french.csv": text(table(LOGGED, "a,b,c,d,e,f,g,h,i", "%-d mars %y, %H:%M", "en tant que")),
    "chinese.csv": text(table(LOGGED, "时间,名,c,d,e,f,描述,h,i", "%Y年%m月%d日 %H:%M", "以")),
    "index.csv": text([[n, *row] for n, row in enumerate(ROWS)]),
    "fewer columns.csv": text([[r[6], r[0], r[1], r[7]] for r in ROWS]),
    "no header.csv": text(ROWS[1:]),
    "title.csv": "Logs\n\n" + text(ROWS).replace("\r\n", "\n,,,\n"),
    "line break.csv": text(ROWS).replace("Week 1", "Week\n1", 3),
    "report.xlsx": workbook(logs=ROWS),
    "dates.xlsx": workbook(
        logs=[ROWS[0], *([e.time, *r[1:]] for e, r in zip(LOGGED[::-1], ROWS[1:], strict=True))]
    ),
    "mysql.tsv": dump(RECORDS),
    "outfile.txt": dump(RECORDS, header=False).replace("NULL", "\\N"),
    "enclosed.csv": re.sub(r"[^\t\n]+", r'"\g<0>"', dump(RECORDS, header=False).replace('"', '\\"'))
    .replace('"NULL"', "\\N")
    .replace("\t", ","),
    "postgres.csv": text([COLUMNS, *PLAIN]),
    "2014.csv": text([row[:15] + row[16:] for row in PLAIN]),
    "table.xlsx": workbook(log=[COLUMNS, *PLAIN]),
    "rows.jsonl": "".join(
        json.dumps({k: v for k, v in record.items() if v is not None}) + "\n" for record in RECORDS
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", SAVED)
def test_only_learners_own_actions_count_however_the_log_was_saved(tmp_path, name):
    logs = load(tmp_path, {name: SAVED[name]})
    assert counts(logs) == COUNTS
    assert rows(logs.enrolments.select("learner", "enrolled", "withdrawn")) == ENROLMENTS
    found = logs.files[0]
    assert found.kept + sum(found.left_out.values()) == len(LOGGED)
    assert found.left_out["logged in as someone else"] == 1


def test_reports_and_dumps_that_overlap_count_once(tmp_path):
    files = {name: SAVED[name] for name in ("3.x.csv", "report.xlsx", "mysql.tsv", "rows.jsonl")}
    assert counts(load(tmp_path, files | {"early.csv": text(table(LOGGED[:11]))})) == COUNTS


def test_a_repeated_id_counts_once_and_a_split_second_adds_up(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    logs = load(tmp_path, {"a.tsv": dump(RECORDS[:11] * 3), "b.tsv": dump(RECORDS[11:])})
    assert counts(logs) == COUNTS
    assert report(logs, "a.tsv").left_out["a repeat of an earlier row"] == 22


@pytest.mark.parametrize("export", [moodle_report, moodle_logstore, canvas])
def test_a_synthetic_term_comes_back_as_it_was_written(tmp_path, export):
    kinds = ["problem", "access", "discussion", "navigate", "wiki"]
    term = [
        (str(n % 7), str(n % 3), DAY + timedelta(minutes=97 * n), kinds[n * n % 11 % 5])
        for n in range(300)
    ]
    export.write(
        pl.DataFrame(term, ["learner", "course", "time", "action"], orient="row"), tmp_path
    )
    expected = Counter(
        (export.learner_id(learner), export.course_id(course), str(time.date()), action)
        for learner, course, time, action in term
    )
    assert {row[:4]: row[4] for row in counts(load_logs(tmp_path))} == expected


def test_settings_name_modules_events_roles_and_the_time_zone(tmp_path):
    logged = [Event(DAY, "11", "36", kind) for kind in ("zoom", "access", "upload")]
    logged += [Event(DAY, "7", "36", "role", "12", "9"), Event(DAY, "12", "36", "access")]
    files = {"a.tsv": dump(records(logged))}
    assert load(tmp_path, files).files[0].unmapped == {"mod_webex": 1}
    files["institution.toml"] = (
        'time_zone = "Pacific/Pago_Pago"\n[roles]\n9 = "staff"\n[actions]\nmod_webex = "video"\n'
        "mod_resource = 'ignore'\n'\\assignsubmission_file\\event\\assessable_uploaded' = 'problem'"
    )
    day = ("11", "36", "2024-03-13")
    assert counts(load(tmp_path, files)) == [(*day, "video", 1), (*day, "problem", 1)]


def test_a_review_is_the_reviewers_and_a_title_says_nothing(tmp_path):
    def row(description):
        return [*ROWS[-6][:6], description, "web", ""]

    extra = [
        "The user with id '13' has had their attempt with id '9' reviewed by the user with id '8' "
        "for the quiz with course module id '5'.",
        "The user with id '12' created the event 'I updated the course with id '9'' with id '4'.",
        "The quiz attempt with id '9' for the user with id '13' became overdue.",
    ]
    logs = load(tmp_path, {"a.csv": text([*ROWS, *map(row, extra)])})
    assert counts(logs) == [*COUNTS, ("12", "36", "2024-03-14", "other", 1)]


def test_a_report_needs_to_say_which_course_its_activities_are_in(tmp_path):
    other = [Event(DAY, "11", "40", kind) for kind in ("navigate", "access")]
    site = {"a.csv": text(table(LOGGED[8:] + other)).replace("Zoë", "Z")}
    assert "covers several courses" in refusal(tmp_path, site)
    modules = {(event.module, event.course) for event in LOGGED + other}
    site["cm.csv"] = text([["id", "course", "module", "instance"], *([*m, 1, 1] for m in modules)])
    found = counts(load(tmp_path, site))
    assert [row for row in found if row[0] != "7" and row[0] != "8"] == [
        *COUNTS,
        ("11", "40", "2024-03-14", "access", 1),
        ("11", "40", "2024-03-14", "navigate", 1),
    ]
    nameless = text(table(other[1:]))
    assert "never names its course" in refusal(tmp_path / "b", {"a.csv": nameless})
    assert counts(load(tmp_path / "c", {"course=40/a.csv": nameless})) == found[-2:-1]


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        ("%d %b, %H:%M", "has no year"),
        ("%y/%m/%d %H:%M", "has the year first"),
        ("0%w/01/24, %H:%M", "date_order"),
    ],
)
def test_dates_that_could_be_misread_are_refused(tmp_path, spelling, cause):
    logged = [Event(DAY - timedelta(days=n), "11", "36", "navigate") for n in range(4)]
    message = refusal(tmp_path, {"a.csv": text(table(logged, spelling=spelling))})
    assert message.startswith("/a.csv")
    assert cause in message


def test_a_workbook_with_half_its_dates_swapped_is_refused(tmp_path):
    swapped = [datetime(2024, 12, 3, 10), *ROWS[-1][1:]]
    assert "only some dates" in refusal(tmp_path, {"a.xlsx": workbook(logs=[*ROWS, swapped])})


def test_broken_rows_are_counted_and_never_quoted(tmp_path):
    shifted = text([*ROWS, *[row[1:] for row in ROWS[1:4]]])
    message = refusal(tmp_path, {"a.csv": shifted})
    assert "3 of its 23 rows cannot be used" in message
    assert not re.search("Zoë|192", message)
    cut = SAVED["rows.jsonl"] + SAVED["rows.jsonl"][:50]
    assert load(tmp_path / "b", {"a.jsonl": cut}).files[0].left_out["not a JSON object"] == 1
    no_user = dump(RECORDS).replace("\tuserid", "\twho")
    assert "no `userid` column" in refusal(tmp_path / "c", {"a.tsv": no_user})


def test_course_dates_come_from_moodle_unless_the_owner_gives_others(tmp_path):
    logs = load(tmp_path, {
        "a.tsv": SAVED["mysql.tsv"],
        "mdl_course.tsv": "id\tshortname\tstartdate\tenddate\n1\tsite\t0\t0\n"
        "36\tA\t1709251200\t0\n37\tB\t1709251200\t1717200000\n",
        "courses.csv": "course,start\n37,2024-04-01\n",
    })  # fmt: skip
    assert rows(logs.courses.select("course", "start", "end")) == [
        ("36", "2024-03-01", None),
        ("37", "2024-04-01", None),
    ]


def test_a_real_report_agrees_with_a_count_by_its_english_columns(tmp_path, real_data):
    path = real_data / "lms/moodle/logs_report_resaved_by_excel.csv"
    with path.open(encoding="cp1252", newline="") as file:
        lines = [line for line in csv.DictReader(file) if line["Origin"] == "web"]
    kinds = {"File": "access", "Assignment": "problem"}
    kinds |= dict.fromkeys(["Course viewed", "User list viewed", "User profile viewed"], "navigate")
    kinds |= {"Badge listing viewed": "other"}
    teaching = re.compile(
        "Course (module |section )?updated|Course (module )?created|Grading|Log r"
    )
    staff, expected = set(), Counter()
    for line in lines:
        ids = re.findall(r"id '(\d+)'", line["Description"])
        if teaching.match(line["Event name"]):
            staff.add(ids[0])
        elif line["Event name"] == "Role assigned" and int(ids[1]) < 5:
            staff.add(ids[2])
        elif kind := kinds.get(line["Component"]) or kinds.get(line["Event name"]):
            day = datetime.strptime(line["Time"], "%d/%m/%y, %H:%M").date()
            expected[ids[0], "111", str(day), kind] += 1
    expected = {key: n for key, n in expected.items() if key[0] not in staff}
    assert sum(expected.values()) > 3000
    shutil.copy(path, tmp_path)
    assert {row[:4]: row[4] for row in counts(load_logs(tmp_path))} == expected


def test_the_other_real_samples_are_refused_for_what_they_are(tmp_path, real_data):
    site = (real_data / "lms/moodle/example_platform_logs.csv").read_bytes()
    assert "or the whole site" in refusal(tmp_path / "a", {"a.csv": site})
    # All but a few of these rows have one id and one time, and the guest's id for their user.
    joined = (real_data / "lms/moodle/logstore_rows_partial.jsonl").read_text()
    assert re.search("every row is left out.*a guest", refusal(tmp_path / "b", {"a.jsonl": joined}))


def test_real_event_names_agree_with_a_count_by_module(tmp_path, real_data):
    lines = (real_data / "lms/moodle/logstore_rows_partial.jsonl").read_text().splitlines()
    events = [json.loads(line) for line in lines if re.search("mod_(book|lesson|wiki|forum)", line)]
    events = [e | {"id": n, "userid": 11, "courseid": 2} for n, e in enumerate(events)]
    kinds = {"mod_book": "access", "mod_lesson": "problem", "mod_wiki": "wiki"}
    expected = Counter(
        kinds.get(event["eventname"].split("\\")[1], "discussion")
        for event in events
        if "subscription" not in event["eventname"]
    )
    logs = load(tmp_path, {"a.jsonl": "\n".join(map(json.dumps, events))})
    assert {row[3]: row[4] for row in counts(logs)} == expected
