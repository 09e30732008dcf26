from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from flpadpm.institutions import with_enrolments
from flpadpm.synthetic import synthetic_logs
from institution_node.examples.holdout import hash_ids, hold_out
from institution_node.examples.labelled import Examples, Label
from institution_node.examples.timeline import Timeline
from institution_node.examples.working_days import day_number
from tests.institution_node.folders import on, timeline_of, visits

INACTIVITY, OUTCOME = Label("inactivity"), Label("outcome")


def everything(timeline, label):
    """{(learner, course, cut-off day): (label, window, timing)}"""
    sample = Examples(timeline, label, np.ones(len(timeline.course), bool)).spread(10**6)
    inputs = timeline.inputs(sample.enrolments, sample.cutoffs, np.zeros_like(sample.cutoffs))
    owners = timeline.logs.enrolments.select("learner", "course")[sample.enrolments].rows()
    days = (sample.cutoffs - day_number(on(0))).tolist()
    contents = zip(
        sample.labels.tolist(), inputs.windows.tolist(), inputs.timing.tolist(), strict=True
    )
    return {(*who, day): rest for who, day, rest in zip(owners, days, contents, strict=True)}


def labels_of(timeline, learner, label=INACTIVITY):
    return {
        key[2]: rest[0] for key, rest in everything(timeline, label).items() if key[0] == learner
    }


@pytest.mark.parametrize("seed", range(6))
def test_examples_agree_with_a_day_by_day_count(seed, tmp_path):
    random = np.random.default_rng(seed)
    last, horizon, gap = 79, int(random.integers(1, 12)), {50, 51}
    courses = {"a": (5, 60), "b": (0, 200)}
    holidays = {"a": {*range(20, 25), *range(30, 33)}, "b": {*range(20, 25)}}
    active = {
        (f"s{n}", course): {int(d): int(random.integers(1, 9)) for d in random.choice(last, 6)}
        for n in range(4)
        for course in courses
    }
    active["s0", "b"] |= {0: 1, last: 1}
    withdrawn = {("s1", "a"): 40}
    timeline = timeline_of(
        tmp_path,
        activity=[
            (*who, on(d), "video", n) for who, days in active.items() for d, n in days.items()
        ],
        courses=[(name, on(start), on(end), None) for name, (start, end) in courses.items()],
        breaks=[(on(20), on(24), None), (on(30), on(32), "a")],
        roster=[("s1", "a", on(10), on(40))],
    )
    gaps = pl.DataFrame({"start": [on(50)], "end": [on(51)]}).with_columns(course=pl.lit(None, str))
    found = everything(Timeline(replace(timeline.logs, gaps=gaps)), Label("inactivity", horizon))

    expected = {}
    for who, days in active.items():
        (start, end), term = (
            courses[who[1]],
            [d for d in range(-60, 300) if d not in holidays[who[1]]],
        )
        joined = 10 if who in withdrawn else min(days)
        for cutoff in range(max(start, joined), withdrawn.get(who, last + 1)):
            ahead = [d for d in term if d > cutoff][:horizon]
            if cutoff in term and not gap & {cutoff, *ahead} and ahead[-1] <= min(end, last):
                window = [d for d in term if d <= cutoff and d not in gap][-30:]
                expected[*who, cutoff] = not days.keys() & ahead, [days.get(d, 0) for d in window]
    assert found.keys() == expected.keys()
    for key, (label, window, _) in found.items():
        assert (label, np.expm1(window).sum(1).round().tolist()) == expected[key]


def test_neither_a_holiday_nor_the_end_of_the_export_makes_a_dropout(tmp_path):
    tables = {
        "activity": visits("keen", "c", [*range(0, 20, 3), *range(40, 61, 2)]),
        "courses": [("c", on(0), on(200), None)],
    }
    with_break = labels_of(
        timeline_of(tmp_path / "a", **tables, breaks=[(on(20), on(39), None)]), "keen"
    )
    assert max(with_break) == 50
    assert not any(with_break.values())
    assert any(labels_of(timeline_of(tmp_path / "b", **tables), "keen").values())


def test_outcomes_label_every_day_and_an_enrolment_without_one_has_no_example(tmp_path):
    timeline = timeline_of(
        tmp_path,
        activity=visits("left", "c", [2]) + visits("unknown", "c", [0, 9]),
        courses=[("c", on(0), on(5), None)],
        outcomes=[("left", "c", 1), ("absent", "c", 0)],
    )
    assert labels_of(timeline, "left", OUTCOME) == dict.fromkeys(range(2, 6), 1)
    assert labels_of(timeline, "absent", OUTCOME) == dict.fromkeys(range(6), 0)
    assert labels_of(timeline, "unknown", OUTCOME) == {}


def test_without_course_dates_cut_offs_stay_within_30_days_of_the_first_event(tmp_path):
    timeline = timeline_of(tmp_path, activity=visits("a", "c", [0, 90]) + visits("b", "c", [12]))
    assert list(labels_of(timeline, "b")) == list(range(12, 42))


@pytest.mark.parametrize("label", [INACTIVITY, OUTCOME])
def test_a_learners_examples_do_not_depend_on_other_learners(label):
    logs = synthetic_logs(40, seed=1)
    kept = logs.enrolments["learner"] < "s000010"
    few = everything(Timeline(with_enrolments(logs, kept)), label)
    assert len(few) > 100
    assert few == {k: v for k, v in everything(Timeline(logs), label).items() if k[0] < "s000010"}


def test_a_day_of_the_course_picks_the_same_examples_as_the_whole_list():
    timeline = Timeline(synthetic_logs(60))
    examples = Examples(timeline, INACTIVITY, np.ones(len(timeline.course), bool))
    every = examples.spread(10**6)
    for day in (1, 20, 46, 47):
        expected = every.take(every.cutoffs - timeline.start[every.enrolments] == day - 1)
        assert bool(len(expected.labels)) == (day < 47)
        np.testing.assert_array_equal(examples.on_day(day), expected)


def test_the_split_is_by_learner_and_stays_the_same_in_every_release():
    assert hash_ids(pl.Series(["007"]), key=b"k").tolist() == [308199108100286822]
    parts = hold_out(pl.Series([f"s{n}" for n in range(5000)] * 2))
    assert (parts.training.astype(int) + parts.validation + parts.test == 1).all()
    assert (parts.test[:5000] == parts.test[5000:]).all()
    assert parts.test.mean() == pytest.approx(0.15, abs=0.02)
