"""The sum of a batch's gradients, each example's clipped to one norm.

One backward pass finds the gradient at every layer's output. Each example's gradient follows from
that and the layer's input: in full from the layer's Opacus sampler or, where it is an outer
product, as its two factors. A layer applied at every day is always taken in full, because a norm
from Gram matrices can be made to cancel in float32.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace

import torch
from opacus.grad_sample import GradSampleModule, register_grad_sampler
from torch import Tensor, nn

from models.bilstm import Gates
from models.dropout_model import DropoutModel, Inputs
from models.layers import ActionConv, CourseLinear, DayConv

# A whole number of any kernel's tiles, and the most examples that stay in the cache.
_TILE, _MAX_PASS = 64, 320


def pass_size(expected_batch: float) -> int:
    """Room for nearly every batch of a run in one pass."""
    return min(_MAX_PASS, _TILE * math.ceil((expected_batch + 2 * expected_batch**0.5) / _TILE))


def clip_and_sum(
    model: DropoutModel, inputs: Inputs, labels: Tensor, *, bound: float, size: int
) -> Tensor:
    """Set every parameter's `grad` to the clipped sum, and return the norms before clipping.

    An example whose gradient is not finite adds nothing. An empty batch leaves zeros.

    Every pass is padded to `size`, which must not depend on the batch. Rounding varies with a
    tensor's shape, and under a θ_D that puts ReLUs on their edge, one more learner would otherwise
    change every other learner's gradient.
    """
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    every_norm = [labels.new_empty(0, dtype=torch.float64)]
    for start in range(0, len(labels), size):
        rows = torch.arange(start, start + size, device=labels.device)
        real, rows = rows < len(labels), rows.clamp(max=len(labels) - 1)
        gradients = _gradients(model, inputs.take(rows), labels[rows])
        norms = torch.stack([gradient.norms() for gradient in gradients]).norm(dim=0)
        every_norm.append(norms[real])
        weights = (bound / (norms + 1e-6)).clamp(max=1).float() * real
        finite = norms.isfinite()
        if not finite.all():  # A zero weight would not do: zero times infinity poisons the sum.
            gradients, weights = [gradient.take(finite) for gradient in gradients], weights[finite]
        for gradient in gradients:
            gradient.add_to_sum(weights)
    return torch.cat(every_norm)


@dataclass(frozen=True)
class _Full:
    """Each example's gradient of one parameter."""

    total: Tensor
    each: Tensor  # (B, size)

    def norms(self) -> Tensor:
        norms: Tensor = torch.linalg.vector_norm(self.each, dim=1)
        return norms.double()

    def take(self, rows: Tensor) -> "_Full":
        return replace(self, each=self.each[rows])

    def add_to_sum(self, weights: Tensor) -> None:
        self.total.view(-1).addmv_(self.each.T, weights)


@dataclass(frozen=True)
class _Outer:
    """Each example's gradient of a matrix, or of its slot's matrix, as two factors."""

    total: Tensor
    left: Tensor  # (B, outputs)
    right: Tensor  # (B, inputs)
    slots: Tensor | None = None

    def norms(self) -> Tensor:
        # In float32 a tiny left factor could square to zero beside a huge right one.
        return self.left.double().square().sum(1).mul(self.right.square().sum(1)).sqrt()

    def take(self, rows: Tensor) -> "_Outer":
        slots = None if self.slots is None else self.slots[rows]
        return _Outer(self.total, self.left[rows], self.right[rows], slots)

    def add_to_sum(self, weights: Tensor) -> None:
        left = self.left * weights[:, None]
        if self.slots is None:
            self.total.addmm_(left.T, self.right)
            return
        present = self.slots.unique()
        by_slot = (present[:, None] == self.slots)[:, None] * left.T  # (slots, outputs, B)
        self.total.index_add_(0, present, by_slot @ self.right)


def _gradients(model: DropoutModel, inputs: Inputs, labels: Tensor) -> list[_Full | _Outer]:
    layers = [m for m in model.modules() if next(m.parameters(recurse=False), None) is not None]
    calls: dict[nn.Module, tuple[list[Tensor], Tensor]] = {}

    def record(layer: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> None:
        if layer in calls:
            raise TypeError("DP-SGD cannot clip a layer that is applied twice.")
        calls[layer] = [argument.detach() for argument in arguments], output

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record))
        loss = model.losses(inputs, labels).sum()
    at_outputs = torch.autograd.grad(loss, [calls[layer][1] for layer in layers])
    return [
        gradient
        for layer, at_output in zip(layers, at_outputs, strict=True)
        for gradient in _layer_gradients(layer, calls[layer][0], at_output)
    ]


def _layer_gradients(
    layer: nn.Module, arguments: list[Tensor], at_output: Tensor
) -> Iterator[_Full | _Outer]:
    if isinstance(layer, CourseLinear):
        yield _Outer(_total(layer.weight), at_output, *arguments)
    elif isinstance(layer, nn.Linear) and at_output.dim() == 2:
        yield _Outer(_total(layer.weight), at_output, arguments[0])
        if layer.bias is not None:
            yield _Full(_total(layer.bias), at_output)
    else:
        sampler = GradSampleModule.GRAD_SAMPLERS[type(layer)]
        for parameter, each in sampler(layer, arguments, at_output).items():
            yield _Full(_total(parameter), each.flatten(1))


def _total(parameter: Tensor) -> Tensor:
    assert parameter.grad is not None
    return parameter.grad


def _over_days(left: Tensor, right: Tensor) -> Tensor:
    """(T, ..., rows, B), (T, ..., columns, B) -> (B, ..., rows, columns), summed over T"""

    def by_example(days: Tensor) -> Tensor:
        # torch transposes a plain matrix much faster than it permutes more axes.
        ordered = days.movedim(0, -3)
        return ordered.flatten(0, -2).T.contiguous().view(-1, *ordered.shape[:-1])

    return by_example(left).mT @ by_example(right)


@register_grad_sampler(Gates)  # type: ignore[untyped-decorator]
def _sample_gates(layer: Gates, arguments: list[Tensor], at_output: Tensor) -> dict[Tensor, Tensor]:
    return {layer.weight: _over_days(arguments[0], at_output)}


@register_grad_sampler(ActionConv)  # type: ignore[untyped-decorator]
def _sample_conv(
    layer: ActionConv, arguments: list[Tensor], at_output: Tensor
) -> dict[Tensor, Tensor]:
    of_matrix = _over_days(at_output, arguments[0]).view(
        -1, len(layer.weight), layer.taps[0].numel()
    )
    return {layer.weight: of_matrix @ layer.taps.flatten(1).T}


@register_grad_sampler(DayConv)  # type: ignore[untyped-decorator]
def _sample_days(
    layer: DayConv, arguments: list[Tensor], at_output: Tensor
) -> dict[Tensor, Tensor]:
    weight = _over_days(at_output, layer.patches(arguments[0]))
    return {layer.weight: weight, layer.bias: at_output.sum(0).T}
