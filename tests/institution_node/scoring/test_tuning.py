from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from flpadpm.synthetic import synthetic_logs
from institution_node.examples.labelled import Examples, Label
from institution_node.examples.timeline import Timeline
from institution_node.scoring.adjustment import Evidence, fit_adjustment
from institution_node.scoring.local_model import FILE, LocalModel
from institution_node.scoring.network_tuning import _Adjusted, tune_network
from institution_node.scoring.tuning import tune
from presentation.failure import Failure
from tests.institution_node.risks import predict, untuned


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


@pytest.mark.parametrize("with_slots", [1, 9], ids=["one course", "every course"])
def test_the_network_is_tuned_under_the_weights_with_which_it_scores(with_slots):
    model, timeline, holdout = untuned(logs := synthetic_logs(400))
    model = tune(model, timeline, holdout)
    model = replace(model, slots=model.slots.trained_on(logs.courses[:with_slots]))
    for parameter in model.network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    enrolments, cutoffs, _ = Examples(timeline, model.label, holdout.training).spread(200)
    adjusted = _Adjusted(model, timeline)
    for column in (0, 2):
        slots = adjusted.slots.table(logs.courses)[timeline.course[enrolments], column]
        risks = adjusted(timeline.inputs(enrolments, cutoffs, slots)).detach().sigmoid()
        expected = model.risks(timeline, enrolments, cutoffs, as_new=bool(column))
        np.testing.assert_allclose(risks, expected, atol=1e-5)
