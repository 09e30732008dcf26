import polars as pl
import pytest

from institution_node.logs.folder import load_logs
from institution_node.logs.timed import timed_events
from models.catalogue import ACTIONS
from tests.institution_node.logs.folders import HEADER, load, rows


def events_of(folder, files):
    logs = load(folder, files)
    events = timed_events(folder, logs, logs.counts)
    return rows(
        logs.enrolments[events["enrolment"]].select(
            "learner",
            "course",
            pl.from_epoch(events["time"], "ms"),
            pl.Series(ACTIONS).gather(events["action"]),
        )
    )


def log(*lines):
    return HEADER + "".join(f"{who},C1,2024-03-{when},{what}\n" for who, when, what in lines)


def test_whoever_the_daily_counts_leave_out_has_no_events(tmp_path):
    lines = [(who, "14 10:01:00", "video") for who in ("ann", "tutor", "out")]
    files = {
        "log.csv": log(*lines, ("ann", "14 10:02:00", "wiki"), ("ann", "15 10:03:00", "video")),
        "roster.csv": "learner,course,role\ntutor,C1,teacher\n",
        "excluded.csv": "learner\nout\n",
        "institution.toml": "last_day = 2024-03-14\n",
    }
    assert events_of(tmp_path, files) == [
        ("ann", "C1", "2024-03-14 10:01:00", "video"),
        ("ann", "C1", "2024-03-14 10:02:00", "wiki"),
    ]


def test_overlapping_exports_give_each_event_once_and_keep_true_repeats(tmp_path):
    first, twice = ("ann", "14 10:01:00", "access"), ("ann", "14 10:02:00", "video")
    last = ("ann", "14 10:03:00", "wiki")
    files = {"a.csv": log(first, twice, twice), "b.csv": log(twice, last, ("bo", *twice[1:]))}
    assert [(who, what) for who, *_, what in events_of(tmp_path, files)] == [
        *(("ann", what) for what in ("access", "video", "video", "wiki")),
        ("bo", "video"),
    ]


def test_a_log_that_starts_with_its_newest_event_keeps_the_order_within_a_minute(tmp_path):
    minutes = {"access": 1, "wiki": 1, "video": 1, "problem": 2, "page_close": 3}
    lines = [("ann", f"14 10:0{minute}", what) for what, minute in minutes.items()]
    assert [e[3] for e in events_of(tmp_path, {"log.csv": log(*lines[::-1])})] == list(minutes)


def test_each_run_of_a_course_has_its_own_events(tmp_path):
    files = {
        "log.csv": log(("ann", "05 10:01:00", "video"), ("ann", "25 10:02:00", "wiki")),
        "courses.csv": "course,start,end\nC1,2024-03-01,2024-03-10\nC1,2024-03-20,2024-03-30\n",
    }
    assert [e[1] for e in events_of(tmp_path, files)] == ["C1", "C1 from 2024-03-20"]


@pytest.mark.parametrize("clocks", [("", ""), (" 01:00", " 02:00"), (" 23:59:59", " 23:59:59")])
def test_totals_are_not_taken_for_timed_events(tmp_path, clocks):
    lines = [("ann", f"1{day}{clock}", "access") for day, clock in enumerate(clocks)]
    assert events_of(tmp_path, {"log.csv": log(*lines)}) == []


@pytest.mark.parametrize(
    "sample", ["openedx/*tracking.log", "moodle/logs_report*", "xapi/ralph*.json"]
)
def test_real_exports_give_the_events_behind_their_daily_counts(real_data, tmp_path, sample):
    for path in (real_data / "lms").glob(sample):
        (tmp_path / path.name).symlink_to(path)
    logs = load_logs(tmp_path)
    events = timed_events(tmp_path, logs, logs.counts)
    daily = events.group_by("enrolment", pl.from_epoch("time", "ms").dt.date(), "action").len()
    counts = logs.counts.with_columns(pl.col("action").to_physical())
    assert sorted(daily.rows()) == sorted(counts.rows())
