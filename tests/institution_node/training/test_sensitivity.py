"""One learner moves a step's clipped sum by at most the clipping norm, whatever θ_D is."""

import numpy as np
import pytest
import torch

from flpadpm.institutions import with_enrolments
from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.labelled import Examples, Label
from institution_node.examples.timeline import Timeline
from institution_node.logs.folder import load_logs
from institution_node.training.trainer import Trainer
from models.assembly import build
from models.catalogue import ACTIONS, PARAMETER_BOUND
from privacy.budget.mechanism import Calibration, Mechanism
from privacy.dp_sgd.randomness import Randomness
from privacy.dp_sgd.sampling import CLIPPING_NORM
from tests.institution_node.folders import on, visits, write

COURSES = [f"c{number}" for number in range(20)]
EVERYONE = Mechanism(noise_multiplier=1, sample_rate=1, steps=1)


class Rigged(Randomness):
    """Makes the same choices for a learner in both worlds, and keeps the sum to be noised."""

    def uniform(self, count):
        return np.full(count, 0.9)

    def noised(self, values, deviation):
        self.total = values.double()
        return values


@pytest.fixture(scope="module", params=[5, 63, 330])
def worlds(request, tmp_path_factory):
    random = np.random.default_rng(0)
    others = [(f"s{n}", COURSES[n % 20]) for n in range(request.param)]
    heavy = [
        ("a", c, on(day), kind, 10**6) for c in COURSES for day in range(30) for kind in ACTIONS
    ]
    logs = load_logs(
        write(
            tmp_path_factory.mktemp("logs"),
            activity=heavy
            + [row for who in others for row in visits(*who, random.choice(30, 4).tolist())],
            courses=[(course, on(0), on(29), None) for course in COURSES],
            outcomes=[("a", c, 1) for c in COURSES]
            + [(*who, random.integers(2)) for who in others],
        )
    )
    return logs, with_enrolments(logs, logs.enrolments["learner"] != "a")


def hostile(kind, decision):
    torch.manual_seed(0)
    for parameter in decision.parameters():
        if kind == "overflow":
            parameter.data.fill_(-PARAMETER_BOUND if parameter.numel() < 50 else PARAMETER_BOUND)
        elif kind == "beyond the bound":
            parameter.data = 1e30 * torch.randn_like(parameter)
        elif kind != "honest":
            parameter.data = PARAMETER_BOUND * torch.randn_like(parameter).sign()
    if kind.startswith("cancel"):  # Twin hidden units with opposite outputs leave only rounding.
        decision.summary.linear.weight.data.zero_()
        decision.output.bias.data.zero_()
        if kind == "cancel the largest":
            decision.from_activity.weight.data[:] = decision.from_activity.weight.data[:1].clone()
            decision.from_activity.bias.data.fill_(PARAMETER_BOUND)
        for parameter in (*decision.from_activity.parameters(), decision.from_pattern.weight):
            parameter.data[16:] = parameter.data[:16]
        decision.output.weight.data[0, 16:] = -decision.output.weight.data[0, :16]


def step_sum(logs, kind):
    timeline, slots = Timeline(logs), CourseSlots.of(logs.courses)
    model, randomness = build("flpadpm", course_slots=slots.count, seed=0), Rigged()
    hostile(kind, model.decision)
    examples = Examples(timeline, Label("outcome"), np.ones(len(timeline.course), bool))
    calibration = Calibration(count=EVERYONE, noised_learners=50, training=EVERYONE)
    trainer = Trainer(model, examples, slots, calibration=calibration, randomness=randomness)
    trainer.train(steps=1, learning_rate=0.1)
    return randomness.total


@pytest.mark.parametrize(
    "kind", ["honest", "random", "overflow", "beyond the bound", "cancel", "cancel the largest"]
)
def test_a_learner_with_20_enrolments_and_huge_counts_is_bounded(worlds, kind):
    with_learner, without = (step_sum(logs, kind) for logs in worlds)
    moved = (with_learner - without).norm().item()
    assert moved <= CLIPPING_NORM * (1 + 1e-4)
    if kind == "honest":
        assert moved > 0.99 * CLIPPING_NORM
