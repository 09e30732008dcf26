"""The sum of a batch's gradients, each example's clipped to one norm.

One backward pass finds the gradient at every layer's output. Each example's gradient follows from
that and the layer's input: in full from the layer's Opacus sampler or, where it is an outer
product, as its two factors.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from opacus.grad_sample import GradSampleModule
from torch import Tensor, nn

from models.bilstm import StateLinear
from models.day_rows import RowLinear
from models.dropout_model import DropoutModel, Inputs
from models.layers import CourseLinear, sums_by_slot
from privacy.dp_sgd.samplers import Gradients

# A whole number of any kernel's tiles, and the most examples that stay in the cache.
_TILE, _MAX_PASS = 32, 288
_CACHED_VALUES = 600_000  # of the LSTM's gradients, at once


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
        rows = slice(start, start + size)
        real = len(labels[rows])
        batch = Inputs(*(_padded(part, size) for part in inputs.take(rows) if part is not None))
        outer, large = _gradients(model, batch, _padded(labels[rows], size))
        every_norm.append(_add_clipped(outer, large, bound, real))
    return torch.cat(every_norm)


def _padded(rows: Tensor, size: int) -> Tensor:
    return torch.cat([rows, rows.new_zeros(size - len(rows), *rows.shape[1:])])


@torch.inference_mode()
def _add_clipped(outer: list["_Outer"], large: list["_Call"], bound: float, real: int) -> Tensor:
    """Large gradients are made, measured and added a few examples at a time, within the cache."""
    squares = torch.stack([gradient.squares() for gradient in outer]).sum(0)
    bounds = torch.zeros_like(squares)
    bounds[:real] = bound

    def weights(rows: slice) -> Tensor:
        return (bounds[rows] / (squares[rows].sqrt() + 1e-6)).clamp_(max=1).float()

    values = sum(parameter.numel() for call in large for parameter in call.layer.parameters())
    step = 1 << max(3, (_CACHED_VALUES // max(values, 1)).bit_length() - 1)
    for rows in (slice(start, start + step) for start in range(0, real if large else 0, step)):
        parts = [part for call in large for part in call.part(rows).by_part()]
        norms = torch.cat([torch.linalg.vector_norm(each, dim=2) for _, each in parts])
        finite = _finite(squares[rows].add_(norms.double().square_().sum(0)))
        kept = weights(rows)[finite]
        for parameter, each in parts:
            total = _total(parameter).view(len(each), 1, -1)
            total.baddbmm_(kept.expand(len(each), 1, -1), each[:, finite])
    finite, every_weight = _finite(squares), weights(slice(None))
    for gradient in outer:
        gradient.add_to_sum(every_weight, finite)
    return squares[:real].sqrt()


def _finite(norms: Tensor) -> Tensor | slice:
    """The rows to add. A zero weight would not do: zero times infinity poisons the sum."""
    finite = norms.isfinite()
    return slice(None) if finite.all() else finite


@dataclass(frozen=True)
class _Call:
    """A layer, what it was given, and the gradient at its output."""

    layer: nn.Module
    arguments: list[Tensor]
    at_output: Tensor

    def sampled(self) -> Gradients:
        sampler = GradSampleModule.GRAD_SAMPLERS[type(self.layer)]
        gradients: Gradients = sampler(self.layer, self.arguments, self.at_output)
        return gradients

    def part(self, examples: slice) -> "_Call":
        """For some of the examples, in one of the LSTM's layers."""
        if isinstance(self.layer, RowLinear):
            rows, bounds = self.arguments
            own = bounds[examples.start : examples.stop + 1]
            return _Call(self.layer, [rows, own], self.at_output)
        return _Call(
            self.layer, [self.arguments[0][:, :, examples]], self.at_output[:, :, examples]
        )

    def by_part(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each parameter with its gradients, its first axis first. (parts, examples, size)"""
        for parameter, each in self.sampled().items():
            yield parameter, each.transpose(0, 1).flatten(2)


@dataclass(frozen=True)
class _Outer:
    """Each example's gradient of a matrix, or of its slot's matrix, as two factors."""

    parameter: Tensor
    left: Tensor  # (B, outputs)
    right: Tensor | None = None  # (B, inputs), or none where `left` is the whole gradient
    slots: Tensor | None = None

    def squares(self) -> Tensor:
        # In float32 a tiny left factor could square to zero beside a huge right one.
        squares = self.left.double().square().sum(1)
        if self.right is None:
            return squares
        return squares.mul_(torch.linalg.vector_norm(self.right, dim=1).double().square_())

    def add_to_sum(self, weights: Tensor, rows: Tensor | slice) -> None:
        total, left = _total(self.parameter), (self.left * weights[:, None])[rows]
        if self.right is None:
            total.view(-1).add_(left.sum(0))
        elif self.slots is None:
            total.addmm_(left.T, self.right[rows])
        else:
            total += sums_by_slot(left, self.right[rows], self.slots[rows], len(total))


def _gradients(
    model: DropoutModel, inputs: Inputs, labels: Tensor
) -> tuple[list[_Outer], list[_Call]]:
    outer, large = [], []
    for call in _calls(model, inputs, labels):
        layer, at_output = call.layer, call.at_output
        if isinstance(layer, CourseLinear):
            outer.append(_Outer(layer.weight, at_output, *call.arguments))
        elif isinstance(layer, nn.Linear) and at_output.dim() == 2:
            outer.append(_Outer(layer.weight, at_output, *call.arguments))
            if layer.bias is not None:
                outer.append(_Outer(layer.bias, at_output))
        elif type(layer) in (RowLinear, StateLinear):  # the LSTM's, and not their subclasses
            large.append(call)
        else:
            outer += [_Outer(one, each.flatten(1)) for one, each in call.sampled().items()]
    return outer, large


def _calls(model: DropoutModel, inputs: Inputs, labels: Tensor) -> list[_Call]:
    """One pass forwards and one backwards, in which no parameter's own gradient is taken."""
    layers = [m for m in model.modules() if next(m.parameters(recurse=False), None) is not None]
    seen: dict[nn.Module, tuple[list[Tensor], Tensor]] = {}

    def record(layer: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> None:
        if layer in seen:
            raise TypeError("DP-SGD cannot clip a layer that is applied twice.")
        # Not copies: the LSTM fills its states in after this call.
        seen[layer] = [argument.detach() for argument in arguments], output.requires_grad_()

    with ExitStack() as stack:
        for parameter in model.parameters():
            stack.callback(parameter.requires_grad_, parameter.requires_grad)
            parameter.requires_grad_(False)
        for layer in layers:
            stack.enter_context(layer.register_forward_hook(record))
        loss = model.losses(inputs, labels).sum()
    at_outputs = torch.autograd.grad(loss, [seen[layer][1] for layer in layers])
    return [_Call(one, seen[one][0], at) for one, at in zip(layers, at_outputs, strict=True)]


def _total(parameter: Tensor) -> Tensor:
    assert parameter.grad is not None
    return parameter.grad
