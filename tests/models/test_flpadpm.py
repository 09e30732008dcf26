import numpy as np
import pytest
import torch
from torch import nn

from models.assembly import build
from models.catalogue import SCHEDULES, WITH_SUMMARY_PATH, initial_shared
from models.summaries import SUMMARIES, recency_rule, summarise
from tests.models.reference import Stock, random_batch, random_model, stock_parameters


@pytest.mark.parametrize(("size", "scale", "floor"), [(1, 1, 0), (40, 1, 0), (3, 0, 0), (3, 1, 1)])
def test_logits_and_gradients_are_those_of_the_equations_in_stock_torch(size, scale, floor):
    """With some days active, with none, and with all."""
    ours, (inputs, labels) = random_model(size), random_batch(size)
    inputs.windows.mul_(scale).clamp_(min=floor)
    stock = Stock(ours, lstm=nn.LSTM)
    torch.testing.assert_close(ours(inputs), stock(inputs), atol=1e-4, rtol=1e-4)

    ours.losses(inputs, labels).sum().backward()
    risk = stock(inputs).sigmoid()
    (-(labels * risk.log() + (1 - labels) * (1 - risk).log()).sum()).backward()
    for name, gradient in stock_parameters(ours, lambda parameter: parameter.grad).items():
        torch.testing.assert_close(gradient, stock.get_parameter(name).grad, atol=1e-4, rtol=1e-3)


def test_the_default_model_starts_as_the_recency_rule():
    inputs, _ = random_batch(20)
    offsets = build("flpadpm", course_slots=4, seed=3)(inputs) - recency_rule(inputs.windows)
    assert offsets.std() < 1e-5


@pytest.mark.parametrize("deep", [0, 1], ids=["deep head at zero", "trained"])
def test_scoring_gives_the_logits_of_training(deep):
    model, (inputs, _) = random_model(0), random_batch(20)
    model.decision.output.weight.data *= deep
    expected = model(inputs).detach()
    with torch.no_grad():
        torch.testing.assert_close(model(inputs), expected)


def test_the_recency_rule_weighs_active_days_by_three_half_lives():
    windows = torch.zeros(1, 30, 8)
    windows[0, -3, 2] = 4.0
    expected = -0.7 * sum(np.log1p(0.5 ** (2 / half_life)) for half_life in (2, 5, 12))
    assert recency_rule(windows).item() == pytest.approx(expected)


def test_summaries_are_bounded_for_the_busiest_and_the_emptiest_window():
    inputs, _ = random_batch(2)
    inputs.windows[0], inputs.windows[1] = np.log1p(1000), 0
    inputs.timing.zero_()
    summaries = summarise(inputs)
    assert summaries.shape == (2, SUMMARIES)
    assert summaries.norm(dim=1).max() < 12


@pytest.mark.parametrize("name", SCHEDULES)
def test_only_the_decision_layer_is_shared_and_its_shape_tells_nothing_of_the_courses(name):
    model, initial = build(name, course_slots=9, seed=5), initial_shared(name, 5)
    assert all(key.startswith("decision.") for key in initial)
    assert model.has_summary_path == (name in WITH_SUMMARY_PATH)
    flat = np.concatenate([values.ravel() for values in initial.values()])
    np.testing.assert_array_equal(model.read_shared(), flat)

    before = {key: value.clone() for key, value in model.state_dict().items()}
    model.write_shared(flat + 1)
    changed = {key for key, value in model.state_dict().items() if not value.equal(before[key])}
    assert changed == set(initial)
