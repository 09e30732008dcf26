import pytest
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer

from models.assembly import build
from models.catalogue import PARAMETER_BOUND, SCHEDULES
from models.dropout_model import Inputs
from privacy.dp_sgd import per_example
from privacy.dp_sgd.per_example import clip_and_sum
from tests.models.reference import Stock, random_batch, random_model, stock_parameters


def clipped_sum(model, inputs, labels, bound=1.0):
    clip_and_sum(model, inputs, labels, bound=bound, size=64)
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()]).double()


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("chunk", [5, 100])
def test_norms_and_clipped_sums_match_stock_opacus(chunk):
    ours, (inputs, labels) = random_model(1), random_batch(12)
    stock = Stock(ours)
    trained = [parameter for parameter in stock.parameters() if parameter.requires_grad]
    logits = GradSampleModule(stock, loss_reduction="sum")(inputs)
    torch.nn.functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum").backward()
    norms = torch.cat([parameter.grad_sample.flatten(1) for parameter in trained], 1).norm(dim=1)
    bound = norms.median().item()  # so that half are clipped
    optimizer = torch.optim.SGD(trained)
    DPOptimizer(
        optimizer, noise_multiplier=0, max_grad_norm=bound, expected_batch_size=1
    ).clip_and_accumulate()

    found = clip_and_sum(ours, inputs, labels, bound=bound, size=chunk)
    torch.testing.assert_close(found.float(), norms, rtol=1e-4, atol=1e-6)
    expected = dict(stock.named_parameters())
    for name, total in stock_parameters(ours, lambda parameter: parameter.grad).items():
        torch.testing.assert_close(total, expected[name].summed_grad, rtol=1e-3, atol=1e-5)


def test_an_empty_batch_sums_to_zero():
    inputs, labels = random_batch(3)
    assert not clipped_sum(random_model(0), inputs.take(slice(0)), labels[:0]).any()


@pytest.mark.parametrize("poison", [float("nan"), float("inf"), 1e30])
def test_an_example_that_is_not_finite_is_left_out_and_spoils_no_other(poison):
    model, (inputs, labels) = random_model(2), random_batch(6)
    expected = clipped_sum(model, inputs.take(slice(1, None)), labels[1:])
    inputs.windows[0] = poison
    torch.testing.assert_close(clipped_sum(model, inputs, labels), expected, atol=1e-5, rtol=0)


def test_a_gradient_whose_days_cancel_is_measured_at_its_true_size():
    lstm, swings = random_model(0).encoder.lstm, 1e4 * torch.tensor([1.0, -1.0]).repeat(15)
    swings[-1] += 1
    states, rows = torch.ones(31, 2, 1, 5), torch.ones(30, len(lstm.from_day.weight) - 1)
    at_gates = torch.cat([torch.zeros(1), swings]).view(31, 1, 1, 1).repeat(1, 2, 1, 20)
    for layer, arguments, at_output in (
        (lstm.from_state, [states], at_gates),
        (lstm.from_day, [rows, torch.tensor([0, 30])], swings[:, None].repeat(1, 40)),
    ):
        each = per_example._Call(layer, arguments, at_output).sampled()[layer.weight]
        assert each.norm().item() == pytest.approx(layer.weight.numel() ** 0.5)


@pytest.mark.parametrize("seed", range(5))
def test_one_example_stays_within_the_bound_under_the_largest_shared_layer(seed):
    model, (inputs, labels) = random_model(seed), random_batch(4, seed)
    signs = torch.randn(len(model.read_shared())).sign()
    model.write_shared((PARAMETER_BOUND * signs).numpy())
    for row in range(4):
        one = inputs.take(slice(row, row + 1))
        sums = [clipped_sum(model, one, label).norm() for label in (labels[:1], 1 - labels[:1])]
        assert max(sums) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("seed", range(2))
def test_one_more_example_changes_no_other_even_with_every_relu_on_its_edge(seed):
    model = build("flpadpm", course_slots=4, seed=seed)
    decision, empty = model.decision, torch.zeros(1, 30, 8)
    for parameter in decision.parameters():
        parameter.data.zero_()
    torch.manual_seed(seed)
    decision.from_activity.weight.data.normal_(0, 3)
    decision.output.weight.data = PARAMETER_BOUND * torch.randn(1, 32).sign()
    decision.output.bias.data.fill_(-20)
    # Batches of 11 and of 12 round differently, and the edge is put between the two.
    at_11, at_12 = (
        decision.from_activity(model.encoder(empty.repeat(n, 1, 1)))[0] for n in (11, 12)
    )
    decision.from_activity.bias.data = -(at_11 + at_12).detach() / 2

    def total(size):
        inputs = Inputs(empty.repeat(size, 1, 1), torch.ones(size, 2), torch.arange(size) % 4)
        return clipped_sum(model, inputs, torch.ones(size))

    sums = torch.stack([total(size) for size in (*range(18), *range(60, 70))])
    steps = sums.diff(dim=0).norm(dim=1)
    assert torch.cat([steps[:17], steps[18:]]).max() <= 1 + 1e-4


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("size", [32, 96, 288])
@pytest.mark.parametrize("name", SCHEDULES)
def test_an_examples_gradient_is_the_same_to_the_bit_wherever_it_stands(name, size, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    model, (inputs, labels) = build(name, course_slots=4, seed=0), random_batch(size + 9)
    model.decision.output.weight.data.normal_()  # It may start at zero, and hide the layers below.
    inputs = inputs._replace(noise=torch.randn(size + 9, model.noise_width))
    # From no active day to all, so that the rows of days fill any number of tiles.
    inputs.windows[::3] = torch.rand_like(inputs.windows[::3])
    inputs.windows[1::7] = 0
    model, inputs, labels = model.to(device), inputs.to(device), labels.to(device)
    norms = clip_and_sum(model, inputs, labels, bound=1, size=size)
    for rows in (torch.randperm(size + 9), torch.arange(1, 4), (inputs.slots == 2).nonzero()[:, 0]):
        assert clip_and_sum(model, inputs.take(rows), labels[rows], bound=1, size=size).equal(
            norms[rows]
        )
