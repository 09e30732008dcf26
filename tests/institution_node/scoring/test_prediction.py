from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from institution_node.examples.labelled import Examples, Label
from institution_node.scoring.prediction import export_age
from presentation.failure import BadInput
from tests.institution_node.folders import on, timeline_of, visits
from tests.institution_node.risks import predict, untuned


class Silence:
    """A model whose risk is whether the last three days were silent."""

    label = Label("inactivity")

    def risks(self, timeline, enrolments, cutoffs):
        return timeline.silent_before(enrolments, cutoffs, 3).astype(float)


@pytest.fixture(scope="module")
def timeline(tmp_path_factory):
    """Everyone is active every day, but the exports cover only some of the days."""
    days = {"whole": range(60), "stale": range(40), "late": range(25, 60), "twice": range(60)}
    return timeline_of(
        tmp_path_factory.mktemp("data"),
        activity=[v for c in days for n in range(5) for v in visits(f"s{n}", c, days[c])],
        courses=[(course, on(0), on(99), None) for course in ("whole", "stale", "late", "absent")]
        + [("twice", on(0), on(29), None), ("twice", on(30), on(99), None)],
        roster=[(f"s{n}", course, None, None) for n in range(5) for course in ("late", "absent")],
    )


def test_a_stale_course_is_scored_on_its_own_last_day(timeline, caplog):
    risks = predict(Silence(), timeline)
    assert set(risks["course", "risk", "as_of", "day"].rows()) == {
        ("whole", 0, on(59), 60),
        ("late", 0, on(59), 60),
        ("stale", 0, on(39), 40),
        ("twice", 0, on(59), 30),
    }
    assert f"The export ends on {on(59)}" in caplog.text
    assert "for these courses: absent, stale." in caplog.text
    assert "5 enrolments are not scored" in caplog.text


def test_a_day_that_the_export_lacks_is_not_scored_as_silence(timeline):
    assert set(predict(Silence(), timeline, day=20)["course"]) == {"whole", "stale", "twice"}
    assert predict(Silence(), timeline, day=50)["risk"].max() == 0


def test_missing_days_make_no_dropouts(timeline):
    sample = Examples(timeline, Silence.label, np.ones(len(timeline.course), bool)).spread(10**6)
    assert len(sample.labels) == 5 * (50 + 30 + 25 + 20 + 20)
    assert not sample.labels.any()


def test_the_age_of_an_export(timeline):
    assert export_age(replace(timeline.logs, last_day=date.today() - timedelta(days=9))) == 9


def test_without_course_dates_later_days_ask_for_them(tmp_path):
    timeline = timeline_of(tmp_path, activity=visits("a", "c", [0, 45]) + visits("b", "c", [20]))
    model, _, _ = untuned(timeline.logs)
    assert predict(model, timeline, as_of=on(25))["day"].sort().to_list() == [6, 26]
    assert predict(model, timeline, day=20)["as_of"].sort().to_list() == [on(19), on(39)]
    with pytest.raises(BadInput, match=r"courses\.csv"):
        predict(model, timeline)


def test_a_date_lists_those_enrolled_then_and_a_day_lists_everyone(tmp_path):
    timeline = timeline_of(
        tmp_path,
        activity=visits("here", "c", [0, 20])
        + visits("late", "c", [15])
        + visits("x", "over", [1]),
        courses=[("c", on(0), on(50), None), ("over", on(0), on(5), None)],
        roster=[("absent", "c", None, None), ("gone", "c", on(0), on(8))],
    )
    model, _, _ = untuned(timeline.logs)
    assert predict(model, timeline, as_of=on(10))["learner"].to_list() == ["absent", "here"]
    assert len(predict(model, timeline, day=10)) == 5
