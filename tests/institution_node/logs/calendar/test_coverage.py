from datetime import date, timedelta

import pytest

from tests.institution_node.logs.folders import HEADER, load, rows

MONDAY = date(2024, 1, 1)


def day(number):
    return str(MONDAY + timedelta(days=number))


def activity(days, learners=30, course="C"):
    return "".join(f"s{n},{course},{day(d)},video\n" for d in days for n in range(learners))


def test_missing_days_are_gaps_but_empty_weekends_are_not(tmp_path):
    days = [d for d in range(60) if d % 7 < 5 and d != 9 and not 22 <= d <= 30]
    logs = load(tmp_path, {"a.csv": HEADER + activity(days, 50)})
    assert rows(logs.gaps) == [(day(9), day(9), None), (day(22), day(30), None)]


def test_a_tiny_institution_may_be_quiet_but_not_for_weeks(tmp_path):
    days = [d for d in range(120) if d not in (10, 11, 12, 20) and not 60 <= d < 90]
    assert rows(load(tmp_path, {"a.csv": HEADER + activity(days, 2)}).gaps) == [
        (day(60), day(89), None)
    ]


def test_breaks_and_days_between_courses_are_not_gaps(tmp_path):
    logs = load(tmp_path, {
        "a.csv": HEADER + activity([*range(10), *range(15, 30)]) + activity(range(50, 70), 30, "D")
        + activity([72, 77], 1, "tiny"),
        "courses.csv": f"course,start,end\nC,{day(0)},{day(29)}\nD,{day(50)},{day(69)}\n"
        f"tiny,{day(50)},{day(80)}\n",
        "breaks.csv": f"start,end\n{day(10)},{day(14)}\n",
    })  # fmt: skip
    assert logs.gaps.is_empty()


def test_a_term_whose_export_is_missing_is_a_gap(tmp_path):
    terms = {"A": (0, 29), "B": (100, 129), "C": (200, 229)}
    logs = load(tmp_path, {
        "a.csv": HEADER + activity(range(30), 9, "A") + activity(range(200, 230), 9, "C"),
        "courses.csv": "course,start,end\n"
        + "".join(f"{name},{day(a)},{day(b)}\n" for name, (a, b) in terms.items()),
    })  # fmt: skip
    assert rows(logs.gaps) == [(day(100), day(129), None)]


@pytest.mark.parametrize(
    "stray", ["1970-01-01", "2001-01-01", "2024-05-01", "2060-01-01", "9999-12-31"]
)
def test_a_stray_time_does_not_stretch_the_export(tmp_path, stray):
    logs = load(tmp_path, {"a.csv": HEADER + activity(range(40)) + f"odd,C,{stray},video\n"})
    assert (str(logs.first_day), str(logs.last_day)) == (day(0), day(39))
    assert logs.files[0].left_out == {"a time far from the rest": 1}
    assert logs.enrolments.height == 30


def test_the_owner_may_state_the_last_day(tmp_path):
    files = {"a.csv": HEADER + activity(range(20)), "institution.toml": f"last_day = {day(9)}"}
    logs = load(tmp_path, files)
    assert str(logs.last_day) == str(logs.counts["date"].max()) == day(9)
    assert "the export's last day" not in logs.inferred
    logs = load(tmp_path, {"institution.toml": f"last_day = {day(25)}"})
    assert (str(logs.last_day), rows(logs.gaps)) == (day(25), [(day(20), day(25), None)])


def test_one_courses_export_may_start_late_have_a_hole_stop_early_or_be_missing(tmp_path):
    days = {
        "whole": range(70),
        "late": range(20, 70),
        "holed": [*range(30), *range(36, 70)],
        "stale": range(50),
        "weekly": range(0, 70, 7),
    }
    fading = "".join(activity([d], 30 - d, "fading") for d in range(30))
    fading += activity([33, 37, 42, 50, 58], 1, "fading")
    logs = load(tmp_path, {
        "a.csv": HEADER + fading + "".join(activity(days[name], 9, name) for name in days),
        "courses.csv": "course,start,end\n"
        + "".join(f"{name},{day(0)},{day(99)}\n" for name in (*days, "fading", "absent")),
        "roster.csv": "learner,course\n" + "".join(f"s{n},absent\n" for n in range(9)),
    })  # fmt: skip
    assert rows(logs.gaps.filter(course="fading")) == []
    assert rows(logs.gaps) == [
        (day(0), day(69), "absent"),
        (day(30), day(35), "holed"),
        (day(0), day(19), "late"),
        (day(50), day(69), "stale"),
    ]


def test_a_last_day_that_is_cut_short_is_a_gap_unless_the_owner_vouches_for_it(tmp_path):
    log = HEADER + activity(range(20)) + activity([20], 5)
    assert rows(load(tmp_path, {"a.csv": log}).gaps) == [(day(20), day(20), None)]
    assert load(tmp_path, {"institution.toml": f"last_day = {day(20)}"}).gaps.is_empty()


def test_a_quiet_last_day_in_a_fading_course_is_no_gap(tmp_path):
    fading = "".join(activity([d], round(200 * 0.88**d)) for d in range(21))
    assert load(tmp_path, {"a.csv": HEADER + fading}).gaps.is_empty()


@pytest.mark.parametrize("days", [range(15), range(0, 21, 7)], ids=["after a break", "weekly"])
def test_a_quiet_week_does_not_hide_a_last_day_that_is_cut_short(tmp_path, days):
    log = HEADER + activity(days, 100) + activity(range(21), 2) + activity([21], 10)
    assert rows(load(tmp_path, {"a.csv": log}).gaps) == [(day(21), day(21), None)]
