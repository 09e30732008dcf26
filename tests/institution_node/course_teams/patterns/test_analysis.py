from dataclasses import replace

import pytest
import torch

from institution_node.course_teams.patterns import report
from institution_node.course_teams.patterns.analysis import analyse
from institution_node.course_teams.small_groups import Rate
from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.labelled import Label
from institution_node.scoring.local_model import LocalModel
from models.assembly import build
from presentation.failure import BadInput
from tests.institution_node.folders import on, timeline_of, visits

# Each kind of learner: how many, their active days, and how many of them drop out.
KINDS = {"daily": (30, range(30), 6), "early": (20, range(3), 15), "odd": (2, [29], 1)}


@pytest.fixture(scope="module")
def timeline(tmp_path_factory):
    learners = [
        (f"{kind}{n}", days, n < gone)
        for kind, (size, days, gone) in KINDS.items()
        for n in range(size)
    ]
    courses = {"old": learners, "running": learners, "tiny": learners[:9]}
    return timeline_of(
        tmp_path_factory.mktemp("data"),
        activity=[
            v for c, own in courses.items() for who, days, _ in own for v in visits(who, c, days, 3)
        ],
        courses=[(course, on(0), on(99), None) for course in courses],
        roster=[(f"absent{n}", "old", None, None) for n in range(12)],
        outcomes=[(who, "old", int(gone)) for who, _, gone in learners]
        + [(f"absent{n}", "old", 1) for n in range(12)],
    )


@pytest.fixture
def model(timeline):
    slots = CourseSlots.of(timeline.logs.courses.head(1))
    network = build("flpadpm", course_slots=slots.count, seed=0)
    return LocalModel("flpadpm", network, slots, Label("outcome"))


def summary(groups):
    return [(g.name, g.enrolments, g.rate, g.active_days, g.events) for g in groups]


def test_keys_that_tell_two_kinds_of_learner_apart(model, timeline):
    windows = torch.zeros(2, 30, 8)
    windows[0, :, 0] = windows[1, :3, 0] = torch.tensor(4.0).log()
    with torch.no_grad():
        daily, early = model.network.encoder(windows)
        # This key ignores what they share, and tells one from the other by a wide margin.
        key = 8 * torch.linalg.pinv(torch.stack([daily, early])) @ torch.tensor([1.0, -1.0])
        model.network.patterns.keys.weight[1] = torch.stack([0 * key, key, -key, 0 * key])
    old = analyse(model, timeline).courses[0]
    assert old.tells_apart and old.keys == "own"
    # The two odd learners are too few to be a group, so they are in one of these.
    first, second, silent = old.patterns
    assert (first.name, first.active_days, first.events) == ("Pattern 2", 30, 90)
    assert (second.name, second.active_days, second.events) == ("Pattern 3", 3, 9)
    assert first.enrolments + second.enrolments == 52 and first.kinds == {"video": 1}
    assert first.rate.value < 0.25 and second.rate.value > 0.7
    assert (silent.name, silent.share) == ("No activity", 12 / 64)


def test_untrained_keys_are_said_to_tell_nobody_apart(model, timeline):
    analysis = analyse(model, timeline)
    old, running = analysis.courses
    assert "do not tell learners apart in any course" in report.facts(analysis)["verdict"]
    assert summary(old.rhythms) == [
        ("Frequent (over 12 days)", 32, Rate(7 / 32), 30, 90),
        ("Stopped (quiet for 10 days)", 20, Rate(0.75), 3, 9),
        ("No activity", 12, Rate(0.75, "at least"), 0, 0),
    ]
    assert [group.takes_in_others for group in old.rhythms] == [True, False, False]
    assert (running.keys, running.enrolments, running.rhythms[0].rate) == ("default", 52, None)
    assert analysis.left_out == 1


def test_a_model_without_keys_and_values_is_refused(model, timeline):
    with pytest.raises(BadInput, match="mfcn-vib, has no learning patterns"):
        analyse(replace(model, name="mfcn-vib", network=torch.nn.Identity()), timeline)
