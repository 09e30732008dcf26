import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.stats import false_discovery_control

from institution_node.course_teams.paths import habits
from institution_node.course_teams.paths.analysis import analyse
from institution_node.course_teams.paths.feedback import feedback
from institution_node.course_teams.paths.tracing import STEPS, trace
from institution_node.course_teams.small_groups import Rate
from institution_node.logs.folder import load_logs
from institution_node.logs.timed import timed_events
from presentation.failure import BadInput
from tests.institution_node.course_teams.paths.classes import analysed, simulate, visit, write

CLOSE = "page_close"


def by_name(section):
    return {str(finding.habit): finding for finding in section.findings}


def test_paths_and_indicators_match_a_case_worked_by_hand(tmp_path):
    events = [
        # What comes before the access is on no path, and a second access opens no new one.
        *visit("a", 0, "wiki", "access", "video", "access", "problem", "video", CLOSE, "navigate"),
        *visit("a", 1, "access", 300, CLOSE, CLOSE, 1800, "video"),
        *visit("a", 2, "access", 301, CLOSE, "access", "other", "wiki", 1800, CLOSE),
        *visit("b", 2, "access", 1799, *STEPS[::-1], CLOSE),
        *visit("c", 2, "video", CLOSE, "access"),
        *visit("d", 2, "access", 49, CLOSE, 1, "video"),  # the close stopped the video
    ]
    logs = load_logs(write(tmp_path, events))
    paths = trace(timed_events(tmp_path, logs, logs.counts))
    routes = [[STEPS[step] for step in steps if step < len(STEPS)] for steps in paths.steps]
    assert [*zip(paths.enrolment, routes, paths.seconds, paths.closed, strict=True)] == [
        (0, ["video", "problem"], 100, True),
        (0, [], 300, True),
        (0, [], 301, True),
        (0, ["wiki"], 40, False),
        (1, ["discussion", "problem", "navigate"], 1899, True),
        (2, [], 0, False),
        (3, ["video"], 50, True),
    ]
    indicators = [(0, 2, 300, 2 / 3), (1, 0, 1899, 0), (3, 1, 50, 0)]
    assert sorted(habits.indicators(paths).rows()) == indicators
    taken = {str(habit) for habit, has in habits.routes(paths, 4).held.items() if has[0]}
    endings = ("video", "video → problem", "end", "wiki", "wiki → end")
    assert taken == {f"access → {ending}" for ending in endings}


def test_effects_and_bands_match_a_case_worked_by_hand(tmp_path):
    """All 40 do as much. 4 of the 16 who watch a video drop out, and 18 of the other 24."""
    events = [
        event
        for n in range(40)
        for event in visit(f"s{n}", 29, "access", "video" if n < 16 else "wiki", 90 + 10 * n, CLOSE)
    ]
    events += [event for n in range(40) for event in visit(f"s{n}", 0, "navigate")]
    outcomes = [(f"s{n}", "C", int(n < 4 or n >= 22)) for n in range(40)]
    analysis = analysed(write(tmp_path, events, outcomes))
    found = by_name(analysis.overall)
    video = found["access → video"]
    assert (video.habit.question, video.enrolments, video.others) == ("P3", 16, 24)
    assert (video.rate, video.others_rate) == (Rate(0.25), Rate(0.75))
    assert video.effect == pytest.approx(-0.5)
    # This is the test of two proportions, by the larger of two variances and with n - 1 for n.
    observed = 0.6**2 * (4 * 0.45**2 + 12 * 0.55**2) + 0.4**2 * (18 * 0.45**2 + 6 * 0.55**2)
    deviation = math.sqrt(max(observed, 9.6 * 0.55 * 0.45) * 40 / 39) / 9.6
    assert video.margin == pytest.approx(1.96 * deviation)
    assert video.p == pytest.approx(math.erfc(0.5 / deviation / math.sqrt(2)), rel=1e-4)
    p, q = zip(*((f.p, f.q) for f in found.values()), strict=True)
    assert q == pytest.approx(false_discovery_control(p))
    assert (video.verdict, found["access → wiki"].verdict) == ("positive", "negative")

    assert analysis.quartiles["duration"] == (207.5, 402.5)  # of 110, 120, ... 500
    bands = [found[f"{band} duration"] for band in ("low", "moderate", "high")]
    assert [(f.enrolments, str(f.rate)) for f in bands] == [(10, "40%"), (20, "40%"), (10, "≥70%")]
    assert found["high quick closes and low duration"].effect == pytest.approx(4 / 10 - 18 / 30)


@pytest.fixture(scope="module")
def planted():
    return simulate(2000, planted=0.45)


def test_a_planted_route_is_found_where_it_was_planted(tmp_path, planted):
    analysis = analysed(write(tmp_path, *planted, subjects={"A": "Law", "B": "Art"}))
    sections = {section.scope.name: section for section in analysis.sections}
    for name in ("All courses", "Law", "A"):
        surest = sections[name].clear[0]
        assert (str(surest.habit), surest.verdict) == ("access → video → problem", "positive")
    assert sections["Art"].clear == sections["B"].clear == []
    assert "access → video → problem" in feedback(analysis)[0].evidence[0]


def test_shuffled_outcomes_raise_no_more_alarms_than_the_correction_allows(tmp_path, planted):
    """One shuffle in 20 may. Without the correction, nearly every one would."""
    logs, alarms = load_logs(write(tmp_path, *planted)), 0
    for seed in range(8):
        shuffled = logs.enrolments.with_columns(pl.col("dropout").shuffle(seed))
        analysis = analyse(tmp_path, replace(logs, enrolments=shuffled))
        assert len(analysis.overall.findings) > 80
        alarms += any(section.clear for section in analysis.sections)
    assert alarms <= 1


def test_the_planted_route_vanishes_when_the_actions_are_shuffled(tmp_path, planted):
    events, outcomes = planted
    actions = iter(np.random.default_rng(0).permutation([e[3] for e in events if e[3] in STEPS]))
    shuffled = [(*e[:3], str(next(actions))) if e[3] in STEPS else e for e in events]
    analysis = analysed(write(tmp_path, shuffled, outcomes))
    assert [f for s in analysis.sections for f in s.clear if f.habit.kind == "route"] == []


def test_doing_more_of_everything_is_not_mistaken_for_a_route(tmp_path):
    analysis = analysed(write(tmp_path, *simulate(3000, planted=0)))
    route = by_name(analysis.overall)["access → video"]
    assert analysis.amounts[0].rate.value - analysis.amounts[-1].rate.value > 0.25
    assert sum(amount.enrolments for amount in analysis.amounts) == 3000
    assert route.others_rate.value - route.rate.value > 0.1
    assert [f for section in analysis.sections for f in section.clear] == []


def test_activity_in_the_days_that_define_the_label_is_not_used(tmp_path):
    events = [e for n in range(60) for e in visit(f"s{n}", n % 30, "access", "wiki", CLOSE)]
    later = [e for n in range(40) for e in visit(f"s{n}", 30 + n % 10, "access", "video", CLOSE)]
    analysis = analysed(write(tmp_path, events + later + visit("s0", 40, "wiki")))
    assert (analysis.label.kind, analysis.days, analysis.paths) == ("inactivity", (30, 30), 60)
    assert analysis.overall.rate == Rate(1 / 3)
    assert not any("video" in name for name in by_name(analysis.overall))


@pytest.mark.parametrize(("days", "cutoff"), [(range(25), 15), (range(100, 150), 130)])
def test_a_short_or_late_export_has_activity_and_then_room_for_the_label(tmp_path, days, cutoff):
    events = [e for n in range(100) for e in visit(f"s{n}", days[n % len(days)], "access", CLOSE)]
    assert analysed(write(tmp_path, events)).days == (cutoff, cutoff)


def test_without_closes_the_routes_and_the_duration_remain(tmp_path, planted):
    events, outcomes = planted
    analysis = analysed(write(tmp_path, [e for e in events if e[3] != CLOSE], outcomes))
    assert "no page closes" in analysis.limits[0]
    assert list(analysis.quartiles) == ["duration"]
    assert by_name(analysis.overall)["access → video → problem"].verdict == "positive"


def test_daily_counts_give_the_kinds_of_activity_and_no_routes(tmp_path, planted):
    events, outcomes = planted
    analysis = analysed(write(tmp_path, [(*e[:2], e[2].date(), e[3]) for e in events], outcomes))
    assert "daily counts" in analysis.limits[0]
    assert {f.habit.kind for f in analysis.overall.findings} == {"any", "much", "same day"}
    assert (
        by_name(analysis.overall)["used videos and problems on the same day"].verdict == "positive"
    )


def test_a_few_learners_in_many_courses_are_still_a_small_group(tmp_path):
    everyone = [(n, course) for n in range(30) for course in "ABC"]
    events = [
        event
        for n, course in everyone
        for event in visit(f"s{n}", 29, "access", STEPS[(n > 8) + (n > 18)], CLOSE, course=course)
    ]
    outcomes = [(f"s{n}", course, n % 2) for n, course in everyone]
    events += visit("s0", 0, "access", course="Alone")
    analysis = analysed(write(tmp_path, events, [*outcomes, ("s0", "Alone", 1)]))
    found = by_name(analysis.overall)
    assert "access → video" in found and "access → wiki" not in found
    assert [section.scope.name for section in analysis.sections[1:]] == ["A", "B", "C"]


def test_too_few_labels_are_refused(tmp_path):
    events = [e for n in range(50) for e in visit(f"s{n}", n % 5, "access", CLOSE)]
    with pytest.raises(BadInput, match="Add a longer export, or outcomes"):
        analysed(write(tmp_path, events))


def test_kdd_cup_2015(real_data):
    folder = real_data / "kddcup2015" / "raw"
    analysis = analysed(folder)
    # The paths again, by the plainest means.
    log = pl.read_csv(folder / "log_train.csv.gz", try_parse_dates=True)
    log = log.sort("enrollment_id", "time", maintain_order=True)
    count, is_open, last = 0, False, (None, None)
    for enrolment, time, event in log["enrollment_id", "time", "event"].iter_rows():
        is_open = is_open and enrolment == last[0] and (time - last[1]).total_seconds() < 1800
        count += event == "access" and not is_open
        is_open, last = event == "access" or (is_open and event != CLOSE), (enrolment, time)
    assert (analysis.paths, analysis.days) == (count, (30, 30))
    assert {f.habit.question for f in analysis.overall.findings} >= {f"P{n + 1}" for n in range(6)}
