from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from flpadpm.synthetic import synthetic_logs
from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.holdout import hold_out
from institution_node.examples.labelled import Examples, Label
from institution_node.examples.timeline import Timeline
from institution_node.scoring.adjustment import Evidence, fit_adjustment
from institution_node.scoring.local_model import FILE, LocalModel
from institution_node.scoring.network_tuning import tune_network
from institution_node.scoring.tuning import federated_model, tune
from models.assembly import build
from presentation.failure import BadInput, Failure
from tests.institution_node.folders import on, timeline_of, visits
from tests.institution_node.risks import predict


def untuned(logs, name="flpadpm", label=Label("outcome")):  # noqa: B008
    timeline, slots = Timeline(logs), CourseSlots.of(logs.courses)
    holdout = hold_out(logs.enrolments["learner"])
    network = build(name, course_slots=slots.count, seed=0)
    model = federated_model(name, network, slots, Examples(timeline, label, holdout.training))
    return model, timeline, holdout


@pytest.mark.parametrize("scales", [[1, 1, 1], [1, 0, 1]], ids=["all terms", "one unused"])
def test_the_adjustment_is_the_optimum_of_its_penalised_likelihood(scales):
    torch.manual_seed(0)
    terms, course = torch.randn(600, 3) * torch.tensor(scales), torch.randint(3, (600,))
    labels = (terms[:, 0] * course + torch.randn(600) > 0).float()
    logits = 5 * torch.randn(600)  # far from the answer
    courses = pl.DataFrame({"course": ["a1", "a2", "b"], "family": ["a", "a", "b"]})
    roots = torch.tensor([[1.0, 0.5, 2.0], [0.3, 0.2, 0.4], [0.2, 0.5, 0.1]]).diag_embed()
    roots[1, 1, 0] = 0.3  # two correlated terms
    prior = (roots @ roots.mT).double()
    found = fit_adjustment(Evidence(terms, logits, labels, course), courses, worth=0.5, prior=prior)

    steps = torch.zeros(6, 3, requires_grad=True)  # the whole, two families, three courses
    optimizer = torch.optim.LBFGS([steps], max_iter=300, line_search_fn="strong_wolfe")

    def weights():
        return steps[0] + steps[[1, 1, 2]] + steps[3:]

    def loss():
        optimizer.zero_grad()
        shifted = logits + (terms * weights()[course]).sum(1)
        fit = torch.nn.functional.binary_cross_entropy_with_logits(shifted, labels, reduction="sum")
        whitened = roots.inverse()[[0, 1, 1, 2, 2, 2]] @ steps[..., None]
        total = 0.5 * fit + whitened.square().sum() / 2
        total.backward()
        return total

    optimizer.step(loss)
    expected = torch.cat([steps[:1], weights(), steps[:1] + steps[1]]).detach()
    torch.testing.assert_close(found.weights, expected, atol=5e-3, rtol=0)


def test_a_course_not_seen_in_training_takes_its_familys_slot_or_else_the_default():
    def table(**families):
        return pl.DataFrame({"course": list(families), "family": list(families.values())})

    slots = CourseSlots.of(table(a1="a", a2="a", solo="solo")).trained_on(
        table(a1="a", solo="solo")
    )
    best = slots.table(table(a1="a", a2="a", a3="a", rerun="solo", new="new"))[:, 0]
    family = slots.families["a"]
    assert best.tolist() == [slots.courses["a1"], family, family, slots.courses["solo"], 0]


def test_with_too_few_labels_the_federated_model_is_kept():
    model, timeline, holdout = untuned(synthetic_logs(20))
    assert tune(model, timeline, holdout) is model


def test_outcomes_are_tuned_on_whatever_the_run_used_and_the_model_survives_saving(tmp_path):
    model, timeline, holdout = untuned(synthetic_logs(300), label=Label("inactivity"))
    tuned = tune(model, timeline, holdout)
    assert tuned.label == Label("outcome")
    tuned.save(tmp_path / FILE)
    assert predict(LocalModel.load(tmp_path / FILE), timeline).equals(predict(tuned, timeline))
    (tmp_path / FILE).write_bytes((tmp_path / FILE).read_bytes()[:-9])
    with pytest.raises(Failure, match="is damaged"):
        LocalModel.load(tmp_path / FILE)


def test_test_learners_labels_reach_the_final_model_and_never_the_one_that_is_measured():
    logs = synthetic_logs(300)
    model, timeline, holdout = untuned(logs)
    flipped = logs.enrolments.with_columns(pl.col("dropout") ^ pl.Series(holdout.test))
    honest = tune(model, timeline, holdout)
    other = tune(model, Timeline(replace(logs, enrolments=flipped)), holdout)
    assert honest.held_out_adjustment.weights.equal(other.held_out_adjustment.weights)
    assert not honest.adjustment.weights.allclose(other.adjustment.weights, atol=0.01)


def test_the_network_is_tuned_on_a_copy_and_only_while_validation_learners_gain():
    logs = synthetic_logs(400)
    model, timeline, holdout = untuned(logs)
    before = model.network.read_shared()
    training = Examples(timeline, model.label, holdout.training)
    assert tune_network(model, training, Examples(timeline, model.label, ~holdout.training))
    np.testing.assert_array_equal(model.network.read_shared(), before)

    contrary = Timeline(replace(logs, enrolments=logs.enrolments.with_columns(~pl.col("dropout"))))
    assert tune_network(model, training, Examples(contrary, model.label, ~holdout.training)) is None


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
