"""MFCN-VIB and DPM-MTS, against their papers' equations in stock torch."""

import pytest
import torch
from torch.distributions import Normal, kl_divergence
from torch.nn import functional

from models.assembly import build
from privacy.dp_sgd.per_example import clip_and_sum
from tests.models.reference import random_batch

both = pytest.mark.parametrize("name", ["mfcn-vib", "dpm-mts"])


def noisy_batch(model, size):
    inputs, labels = random_batch(size)
    return inputs._replace(noise=torch.randn(size, model.noise_width)), labels


def pooled(layer, windows, filters, kernel):
    days = windows.mT * 0.5 ** (torch.arange(windows.shape[1]).flip(0) / 6)
    kernels = layer.weight.view(filters, kernel, 8).mT
    outputs = functional.conv1d(functional.pad(days, (kernel - 1, 0)), kernels, layer.bias[:, 0])
    return 10 * outputs.sigmoid().mean(2)


@both
@pytest.mark.parametrize("days", [1, 10, 30, 45])
def test_logits_and_losses_are_the_papers_for_a_window_of_any_length(name, days):
    model = build(name, course_slots=1, seed=days)
    inputs, labels = noisy_batch(model, 6)
    windows = inputs.windows.repeat(1, 2, 1)[:, :days]
    inputs, encoder, decision = inputs._replace(windows=windows), model.encoder[1], model.decision
    if name == "mfcn-vib":
        branches = zip(encoder.branches, (8, 5, 3), strict=True)
        features = torch.cat([pooled(b.convolution, windows, 7, size) for b, size in branches], 1)
    else:
        six = pooled(encoder.networks.convolution, windows, 54, 7).split(9, 1)
        features = torch.cat([torch.maximum(six[n], six[n + 1]) for n in (0, 2, 4)], 1)
    code = Normal(decision.mean(features), decision.log_variance(features).exp().sqrt())
    assert code.loc.shape[1] == {"mfcn-vib": 21, "dpm-mts": 28}[name]
    torch.testing.assert_close(model(inputs), decision.output(code.loc)[:, 0])

    risks = decision.output(code.loc + code.scale * inputs.noise)[:, 0].sigmoid()
    fit = functional.binary_cross_entropy(risks, labels, reduction="none")
    expected = fit + 0.001 * kl_divergence(code, Normal(0, 1)).sum(1)
    torch.testing.assert_close(model.losses(inputs, labels), expected)


@both
def test_the_clipped_sum_is_that_of_the_examples_taken_one_by_one(name):
    model = build(name, course_slots=1, seed=0)
    (inputs, labels), parameters = noisy_batch(model, 9), list(model.parameters())
    each = torch.stack(
        [
            torch.cat(
                [g.flatten() for g in torch.autograd.grad(loss, parameters, retain_graph=True)]
            )
            for loss in model.losses(inputs, labels)
        ]
    )
    bound = each.norm(dim=1).median().item()
    clip_and_sum(model, inputs, labels, bound=bound, size=64)
    expected = (bound / each.norm(dim=1)).clamp(max=1) @ each
    found = torch.cat([parameter.grad.flatten() for parameter in parameters])
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
