import csv
import re
import shutil

import numpy as np
import polars as pl
import pytest

from flpadpm.synthetic import synthetic_logs
from institution_node.advice import reasons
from institution_node.advice.cohort import Cohort
from institution_node.advice.page_data import learners_in
from institution_node.advice.track_record import TrackRecord, track_record
from institution_node.examples.timeline import Timeline
from institution_node.logs.folder import load_logs
from institution_node.oversight.erasure import erase
from institution_node.scoring.trained_node import TrainedNode
from institution_node.state.enrolment import open_state
from tests.institution_node.advice.college import (
    FORMULA,
    RECENCY,
    SCRIPT,
    Rule,
    minding,
    predict,
    study,
)
from tests.institution_node.folders import on, timeline_of, write


def rows_of(data, tmp_path, course="maths", **options):
    predict(data, tmp_path / "list.parquet", **options)
    table = pl.read_parquet(tmp_path / "list.parquet").filter(course=course)
    return table.rows_by_key("learner", named=True, unique=True)


def test_a_row_tells_the_learners_story(college, tmp_path):
    rows = rows_of(college, tmp_path)
    expected = {
        "name": "Zoë Quiet",
        "tutor": "Dr Ames",
        "status": "reachable",
        "rank": 3,
        "band": "high",
        "change": "new",
        "last_active": on(50),
        "last_30_days": "._" * 10 + "." + "_" * 9,
        "reason_1": "Nothing for 9 days; the class median is 1",
        "reason_2": "Active on 11 of the last 30 days; the class median is 15",
    }
    assert {key: rows["quiet"][key] for key in expected} == expected
    assert (
        rows["quiet"]["risk_week_ago"] == rows_of(college, tmp_path, as_of=on(52))["quiet"]["risk"]
    )
    assert (rows["gone"]["status"], rows["gone"]["rank"]) == ("long gone", None)
    assert rows["absent"]["status"] == "never started"
    assert rows["absent"]["reason_1"] == "No activity after 60 days in the course"
    assert "left" not in rows
    assert rows["s0"]["reason_1"].startswith("Keeping up: active on 15 of")
    assert all(row["reason_2"] and row["suggested_action"] for row in rows.values())


def test_reasons_follow_the_model_and_not_the_size_of_a_difference(college, tmp_path):
    rows = rows_of(college, tmp_path, model=minding("problem"))
    assert rows["quiet"]["reason_1"] == "No clicks on exercises; the class median is 60"
    assert rows["watcher"]["suggested_action"].endswith("help with the current exercise.")
    rows = rows_of(college, tmp_path, model=minding("video"))
    assert "exercise" not in str(rows)
    assert rows["quiet"]["reason_1"].startswith(("Nothing for", "Active on"))


def test_a_rise_within_a_band_is_worse_and_no_rise_is_nothing(college, tmp_path):
    silence = Rule(lambda windows: 0.2 + (windows[:, -7:].sum((1, 2)) == 0))
    rows = rows_of(college, tmp_path, model=silence)
    assert (rows["quiet"]["change"], rows["s0"]["change"]) == ("worse", None)


def test_a_holiday_is_no_silence_and_a_late_export_cannot_tell_who_never_came(tmp_path):
    days = [*range(30), *range(50, 53)]
    data = write(
        tmp_path / "data",
        activity=[r for n in range(9) for r in study(f"s{n}", "maths", days)]
        + study("away", "maths", range(28)),
        courses=[("maths", on(-40), on(99), None)],
        breaks=[(on(30), on(49), None)],
        roster=[("unseen", "maths", None, None)],
    )
    rows = rows_of(data, tmp_path)
    assert (rows["away"]["status"], rows["away"]["days_silent"]) == ("reachable", 5)
    assert rows["unseen"]["status"] == "long gone"


@pytest.mark.parametrize("seed", range(12))
def test_any_small_class_gets_whole_sentences(tmp_path, seed):
    """Among these are courses with no dates, with nobody reachable and with nobody left."""
    random = np.random.default_rng(seed)
    dated, courses = seed % 3 > 0, ("maths", "art", "music")
    stays = [(f"s{n}", random.choice(courses[:2]), random.integers(1, 30)) for n in range(4)]
    data = write(
        tmp_path / "data",
        activity=[r for who, course, days in stays for r in study(who, course, range(days))]
        + study("last", "art", range(30)),
        courses=[(course, on(0) if dated else None, None, None) for course in courses],
        roster=[("absent", "music", None, None), ("last", "art", None, on(5))]
        + [(who, course, None, on(9) if seed % 2 else None) for who, course, _ in stays],
    )
    options = {"day": int(random.integers(1, 31)), "top": (None, 1)[seed // 6], "by": "course"}
    predict(data, tmp_path / "list.html", **options)
    table = pl.concat(map(pl.read_parquet, predict(data, tmp_path / "list.parquet", **options)))
    present = table.filter(pl.col("status") != "withdrawn")
    assert not present["reason_1", "reason_2", "suggested_action"].null_count().sum_horizontal()[0]
    assert not re.search(r"NaN|null|-\d", present.select(r"^reason_\d$").write_csv())
    withdrawn = table.filter(status="withdrawn")["learner"]
    assert not {*withdrawn} & {x for page in tmp_path.glob("*.html") for x in learners_in(page)}


def test_nothing_after_the_cut_off_reaches_a_row(college, tmp_path):
    data = shutil.copytree(college, tmp_path / "data")
    activity = pl.read_csv(data / "activity.csv", try_parse_dates=True)
    activity.filter(pl.col("time") <= on(52)).write_csv(data / "activity.csv")
    assert rows_of(data, tmp_path, as_of=on(52)) == rows_of(college, tmp_path, as_of=on(52))


def test_top_keeps_the_reachable_and_the_columns(college, tmp_path):
    for name, top in ("all.csv", None), ("top.csv", 3), ("top.parquet", 3):
        predict(college, tmp_path / name, top=top)
    everyone, top = pl.read_csv(tmp_path / "all.csv"), pl.read_parquet(tmp_path / "top.parquet")
    assert everyone.columns == top.columns == pl.read_csv(tmp_path / "top.csv").columns
    assert len(everyone) == 42 and everyone["risk"].is_sorted(descending=True)
    assert top["learner"].to_list() == [SCRIPT, FORMULA, "quiet"]


def test_no_cell_is_a_formula_in_a_spreadsheet(college, tmp_path):
    predict(college, tmp_path / "list.csv")
    cells = {
        cell for row in csv.reader((tmp_path / "list.csv").read_text().splitlines()) for cell in row
    }
    assert {"'=1+1", "'@SUM(1)", "'+44 20", SCRIPT} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]


def test_each_tutor_and_course_gets_only_its_own(college, tmp_path):
    files = predict(college, tmp_path / "list.html", by="tutor")
    assert {path.name: set(learners_in(path)) for path in files} == {
        "list-dr-ames.html": {"quiet", "watcher"},
        "list-dr-brook.html": {"gone", "absent"},
        "list-b.html": {SCRIPT, FORMULA},
        "list-no-tutor.html": {f"s{n}" for n in range(30)},
    }
    assert "Quiet" not in (tmp_path / "list-dr-brook.html").read_text()
    files = predict(college, tmp_path / "list.parquet", by="course", top=1)
    assert [pl.read_parquet(path)["learner"].item() for path in files] == [FORMULA, SCRIPT]


def test_tutors_with_like_names_never_share_a_file(college, tmp_path):
    data = shutil.copytree(college, tmp_path / "data")
    tutors = ["A. Li", "A Li", "no tutor", "???", "é" * 300]
    lines = [f"s{n},Name,{tutor}" for n, tutor in enumerate(tutors)]
    (data / "people.csv").write_text("\n".join(["learner,name,tutor", *lines]))
    files = predict(data, tmp_path / "list.csv", by="tutor")
    assert [pl.read_csv(path)["tutor"].n_unique() for path in files] == [1] * 6


def test_an_earlier_list_goes_once_its_course_has_ended_and_no_other_file_does(college, tmp_path):
    data = shutil.copytree(college, tmp_path / "data")
    predict(data, tmp_path / "list.csv", by="course")
    write(data, courses=[("maths", on(0), on(99), None), ("art", on(0), on(50), None)])
    (tmp_path / "list-no-course.csv").write_text("the user's own")
    predict(data, tmp_path / "list.csv", by="course")
    assert {path.name for path in tmp_path.glob("*.csv")} == {
        "list-maths.csv",
        "list-no-course.csv",
    }


def test_the_list_of_a_tutor_whose_learners_have_all_moved_goes(college, tmp_path):
    data = shutil.copytree(college, tmp_path / "data")
    for tutor in ("Ames", "Brook"):
        (data / "people.csv").write_text(f"learner,name,tutor\nquiet,Zoë,{tutor}")
        predict(data, tmp_path / "list.csv", by="tutor")
    assert {path.name for path in tmp_path.glob("*.csv")} == {"list-brook.csv", "list-no-tutor.csv"}


def test_a_class_of_two_has_no_median_to_give_a_classmate_away(tmp_path):
    activity = [*study("mine", "maths", range(0, 20, 2)), *study("theirs", "maths", range(40))]
    data = write(tmp_path / "data", activity=activity, courses=[("maths", on(0), on(99), None)])
    row = rows_of(data, tmp_path)["mine"]
    assert (row["reason_1"], row["reason_2"]) == (
        "Active on 5 of the last 30 days",
        "Nothing for 21 days",
    )


@pytest.mark.parametrize("dated", [True, False])
def test_nothing_after_the_date_changes_a_row(dated, tmp_path):
    usual = [row for n in range(9) for row in study(f"s{n}", "maths", range(n % 2, 29, 2))]
    later = [*study("late", "maths", [25, 26]), *study("walk-in", "maths", [27])]
    tables = {"roster": [("late", "maths", on(0), None)]}
    tables |= {"courses": [("maths", on(0), on(99), None)]} if dated else {}
    without, with_later = (
        rows_of(write(tmp_path / name, activity=rows, **tables), tmp_path, as_of=on(19))
        for name, rows in (("without", usual), ("with", usual + later))
    )
    assert without == with_later and without["late"]["days_silent"] == 20


def test_a_list_saved_in_the_data_folder_is_not_read_as_activity(college, tmp_path):
    data = shutil.copytree(college, tmp_path / "data")
    predict(data, tmp_path / "list.csv")
    shutil.copy(tmp_path / "list.csv", data)
    assert load_logs(data).counts.equals(load_logs(college).counts)


def test_erasure_reaches_every_page_and_every_tutors_file(college, tmp_path):
    data, state = shutil.copytree(college, tmp_path / "data"), tmp_path / "state"
    open_state(state, "college")
    for name in "list.html", "list.csv":
        predict(data, state / name)
        predict(data, state / name, by="tutor")
    done = erase("quiet", data, state)
    assert done.deleted == [str(state / "list.html"), str(state / "list-dr-ames.html")]
    assert done.outputs[str(state / "list-dr-ames.csv")] == 2
    assert (state / "list-dr-brook.html").exists()
    predict(data, state / "list.html")
    assert not [path for path in state.iterdir() if b"quiet" in path.read_bytes().lower()]


def test_fitted_effects_mostly_give_the_first_reason_that_the_model_does(monkeypatch):
    timeline = Timeline(synthetic_logs(6000))
    cases = Cohort(TrainedNode(RECENCY, timeline), None, 25).cases
    monkeypatch.setattr(reasons, "MEASURED", 0)
    fitted = reasons.strongest(reasons.effects(RECENCY, timeline, cases))[:, 0]
    monkeypatch.setattr(reasons, "MEASURED", 10**6)
    measured = reasons.strongest(reasons.effects(RECENCY, timeline, cases))[:, 0]
    assert 0.9 < (fitted == measured).mean() < 1


def test_the_hit_rate_is_that_of_past_lists(tmp_path):
    """A fifth of the class stop on day 20, and the labels reach day 29."""
    timeline = timeline_of(
        tmp_path,
        activity=[r for n in range(1000) for r in study(n, "c", range(40 if n % 5 else 21))],
        courses=[("c", on(0), on(99), None)],
    )
    # Days 29 and 22 see that silence, and days 15, 8 and 1 have no sign of it and no dropouts.
    rate = track_record(RECENCY, timeline, 36).hit_rate(100, 1000)
    assert (rate.top, rate.hits, rate.by_chance) == (
        100,
        pytest.approx(40, abs=4),
        pytest.approx(8, abs=3),
    )
    assert TrackRecord(np.ones(10)).hit_rate(20, 100) is None
