import random

import pytest

from tests.institution_node.logs.folders import HEADER, load, refusal, rows

COURSES = "course,start,end\nC,2023-02-01,2023-06-30\nC,2023-09-01,2024-01-31\n"
SPRING, AUTUMN = "C", "C from 2023-09-01"


def visits(**days):
    lines = (f"{who},C,2023-{day},video\n" for who, own in days.items() for day in own.split())
    return HEADER + "".join(lines)


def runs_of_events(logs):
    owners = logs.enrolments[logs.counts["enrolment"]].hstack(logs.counts)
    return {(who, day[5:]): run for who, run, day in rows(owners["learner", "course", "date"])}


def test_each_event_goes_to_its_run_and_users_see_their_own_id(tmp_path):
    log = visits(old="02-03 08-20", new="07-10 09-05", twice="03-01 10-01", early="08-25")
    breaks = "start,end,course\n2023-04-01,2023-04-05,C\n"
    logs = load(tmp_path, {"a.csv": log, "courses.csv": COURSES, "breaks.csv": breaks})
    assert runs_of_events(logs) == {
        ("old", "02-03"): SPRING,
        ("old", "08-20"): SPRING,
        ("new", "07-10"): AUTUMN,
        ("new", "09-05"): AUTUMN,
        ("twice", "03-01"): SPRING,
        ("twice", "10-01"): AUTUMN,
        ("early", "08-25"): AUTUMN,
    }
    assert rows(logs.courses["course", "family"]) == [(SPRING, "C"), (AUTUMN, "C")]
    assert logs.breaks["course"].to_list() == [SPRING, AUTUMN]
    assert set(logs.daily_counts()["course"]) == {"C"}
    later = load(tmp_path, {"courses.csv": COURSES + "C,2024-02-01,\n"})
    assert runs_of_events(later) == runs_of_events(logs)


def test_where_runs_overlap_a_learner_stays_in_the_one_they_arrived_for(tmp_path):
    logs = load(tmp_path, {
        "a.csv": visits(old="02-03 09-10 12-20", new="08-25 09-10", twice="02-03 09-10 12-20"),
        "courses.csv": COURSES.replace("2023-06-30", "2023-11-30"),
        "roster.csv": "learner,course,enrolled\ntwice,C,2023-08-01\n",
    })  # fmt: skip
    autumn = {event for event, run in runs_of_events(logs).items() if run == AUTUMN}
    assert autumn == {("new", "08-25"), ("new", "09-10"), ("twice", "09-10"), ("twice", "12-20")}


def test_roster_rows_and_outcomes_go_to_their_runs(tmp_path):
    logs = load(tmp_path, {
        "a.csv": visits(old="02-03", twice="03-01 10-01", reset="02-03", plain="10-02"),
        "courses.csv": COURSES,
        "roster.csv": "learner,course,enrolled,withdrawn\nold,C,,\nabsent,C,,\n"
        "twice,C,2023-01-20,2023-04-01\ntwice,C,2023-06-20,\nreset,C,,2023-09-02\n"
        "booked,C,2023-06-25,2023-08-01\nnamed,C from 2023-02-01,,\n",
        "outcomes.csv": "learner,course,dropout\nold,C,1\nplain,C,0\nbooked,C,1\n"
        "twice,C from 2023-02-01,1\ntwice,C from 2023-09-01,0\n",
    })  # fmt: skip
    assert rows(logs.enrolments.drop("listed")) == [
        ("named", SPRING, None, None, None),
        ("old", SPRING, None, None, True),
        ("reset", SPRING, None, "2023-09-02", None),
        ("twice", SPRING, "2023-01-20", "2023-04-01", True),
        ("absent", AUTUMN, None, None, None),
        ("booked", AUTUMN, "2023-06-25", "2023-08-01", True),
        ("plain", AUTUMN, None, None, False),
        ("twice", AUTUMN, "2023-06-20", None, False),
    ]


@pytest.mark.parametrize("learner", ["twice", "stranger"])
def test_an_outcome_that_could_be_for_either_run_is_refused(tmp_path, learner):
    message = refusal(tmp_path, {
        "a.csv": visits(twice="03-01 10-01"),
        "courses.csv": COURSES,
        "outcomes.csv": f"learner,course,dropout\n{learner},C,1\n",
    })  # fmt: skip
    assert message.startswith("/outcomes.csv, row 2: C has several runs")
    assert "`C from 2023-02-01`" in message


def test_two_files_that_disagree_about_a_run_do_not_make_two(tmp_path):
    other = "course,start,end\nC,2023-01-15,2023-06-15\n"
    files = {"a.csv": visits(ann="03-01"), "courses.csv": COURSES, "terms.csv": other}
    assert "row 2: C has another start" in refusal(tmp_path, files)


def test_runs_without_activity_or_an_end(tmp_path):
    logs = load(tmp_path, {
        "a.csv": visits(ann="03-01"),
        "courses.csv": "course,start\nD,2023-02-01\nD,2023-09-01\n",
    })  # fmt: skip
    assert rows(logs.courses["course", "end"]) == [
        ("C", None),
        ("D", "2023-08-31"),
        ("D from 2023-09-01", None),
    ]


def test_no_event_is_lost_and_no_learner_moves_another_between_runs(tmp_path):
    rng = random.Random(0)

    def day():
        return f"{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"

    days = {f"s{n}": " ".join({day() for _ in range(rng.randint(1, 5))}) for n in range(80)}
    roster = "".join(f"{who},C,2023-{day()}\n" for who in list(days)[::3])
    files = {
        "a.csv": visits(**days),
        "courses.csv": COURSES + "C,2023-04-15,2023-07-31\nC,2023-10-01,\n",
        "roster.csv": "learner,course,enrolled\n" + roster,
    }
    everyone = runs_of_events(load(tmp_path, files))
    assert everyone.keys() == {(who, day) for who in days for day in days[who].split()}
    assert len(set(everyone.values())) == 4
    gone = list(days)[40:]
    few = runs_of_events(load(tmp_path, {"excluded.csv": "learner\n" + "\n".join(gone)}))
    assert few == {event: run for event, run in everyone.items() if event[0] not in gone}
