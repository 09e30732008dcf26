"""The sum of a batch's gradients, each example's clipped to one norm.

One backward pass finds the gradient at every layer's output. Each example's gradient follows from
that and the layer's input: in full from the layer's Opacus sampler or, where it is an outer
product, as its two factors. A layer applied at every day is always taken in full, because a norm
from Gram matrices can be made to cancel in float32.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import torch
from opacus.grad_sample import GradSampleModule, register_grad_sampler
from torch import Tensor, nn

from models.bilstm import Gates
from models.dropout_model import DropoutModel, Inputs
from models.layers import ActionConv, CourseLinear, DayConv, sums_by_slot

# A whole number of any kernel's tiles, and the most examples that stay in the cache.
_TILE, _MAX_PASS = 32, 288
_CACHED_VALUES = 600_000  # of full gradients, at once
_BATCH_AXES = {Gates: 2, DayConv: 2}  # A sampler is given its tensors with the batch first.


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
        every_norm.append(_add_clipped(*gradients, bound * real.float())[real])
    return torch.cat(every_norm)


def _add_clipped(outer: list["_Outer"], full: list["_Full"], bounds: Tensor) -> Tensor:
    """Full gradients are made, measured and added a few examples at a time, within the cache."""
    squares = torch.stack([gradient.squares() for gradient in outer]).sum(0)
    weights = torch.empty_like(bounds)
    step = 1 << max(3, (_CACHED_VALUES // sum(one.size for one in full)).bit_length() - 1)
    for start in range(0, len(bounds), step):
        rows = slice(start, start + step)
        parts = [part for gradient in full for part in gradient.each(rows)]
        norms = torch.cat([torch.linalg.vector_norm(each, dim=2) for _, each in parts])
        norms = squares[rows].add_(norms.double().square_().sum(0)).sqrt()
        weights[rows] = (bounds[rows] / (norms + 1e-6)).clamp_(max=1)
        finite = _finite(norms)
        for parameter, each in parts:
            for total, part in zip(_total(parameter).view(len(each), -1), each, strict=True):
                total.addmv_(part[finite].T, weights[rows][finite])
    finite = _finite(squares)
    for gradient in outer:
        gradient.add_to_sum(weights, finite)
    return squares.sqrt()


def _finite(norms: Tensor) -> Tensor | slice:
    """The rows to add. A zero weight would not do: zero times infinity poisons the sum."""
    finite = norms.isfinite()
    return slice(None) if finite.all() else finite


@dataclass(frozen=True)
class _Full:
    """A layer whose gradient for each example comes from its Opacus sampler."""

    layer: nn.Module
    argument: Tensor
    at_output: Tensor

    @property
    def size(self) -> int:
        return sum(parameter.numel() for parameter in self.layer.parameters())

    def each(self, rows: slice) -> Iterator[tuple[Tensor, Tensor]]:
        """Each parameter, with its gradient for each of these examples. (parts, rows, size)"""
        axis = _BATCH_AXES.get(type(self.layer), 0)
        argument, at_output = (t.movedim(axis, 0)[rows] for t in (self.argument, self.at_output))
        sampler = GradSampleModule.GRAD_SAMPLERS[type(self.layer)]
        for parameter, each in sampler(self.layer, [argument], at_output).items():
            # A parameter that is a stack of matrices may be stored matrix by matrix.
            yield (
                parameter,
                each.flatten(2).transpose(0, 1) if each.dim() > 3 else each.flatten(1)[None],
            )


@dataclass(frozen=True)
class _Outer:
    """Each example's gradient of a matrix, or of its slot's matrix, as two factors."""

    parameter: Tensor
    left: Tensor  # (B, outputs)
    right: Tensor  # (B, inputs)
    slots: Tensor | None = None

    def squares(self) -> Tensor:
        # In float32 a tiny left factor could square to zero beside a huge right one.
        right = torch.linalg.vector_norm(self.right, dim=1).double()
        squares: Tensor = self.left.double().square().sum(1) * right.square()
        return squares

    def add_to_sum(self, weights: Tensor, rows: Tensor | slice) -> None:
        total, left, right = (
            _total(self.parameter),
            self.left[rows] * weights[rows, None],
            self.right[rows],
        )
        if self.slots is None:
            total.view(left.shape[1], -1).addmm_(left.T, right)
        else:
            total += sums_by_slot(left, right, self.slots[rows], len(total))


def _gradients(
    model: DropoutModel, inputs: Inputs, labels: Tensor
) -> tuple[list[_Outer], list[_Full]]:
    layers = [m for m in model.modules() if next(m.parameters(recurse=False), None) is not None]
    calls: dict[nn.Module, tuple[list[Tensor], Tensor]] = {}

    def record(layer: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> None:
        if layer in calls:
            raise TypeError("DP-SGD cannot clip a layer that is applied twice.")
        calls[layer] = [argument.detach() for argument in arguments], output

    with ExitStack() as hooks:
        model.fixed_shapes = True
        hooks.callback(setattr, model, "fixed_shapes", False)
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(record))
        loss = model.losses(inputs, labels).sum()
    at_outputs = torch.autograd.grad(loss, [calls[layer][1] for layer in layers])
    outer, full = [], []
    for layer, at_output in zip(layers, at_outputs, strict=True):
        arguments = calls[layer][0]
        if isinstance(layer, CourseLinear):
            outer.append(_Outer(layer.weight, at_output, *arguments))
        elif isinstance(layer, nn.Linear) and at_output.dim() == 2:
            outer.append(_Outer(layer.weight, at_output, arguments[0]))
            if layer.bias is not None:
                outer.append(_Outer(layer.bias, at_output, at_output.new_ones(len(labels), 1)))
        else:
            full.append(_Full(layer, arguments[0], at_output))
    return outer, full


def _total(parameter: Tensor) -> Tensor:
    assert parameter.grad is not None
    return parameter.grad


@register_grad_sampler(Gates)  # type: ignore[untyped-decorator]
def _sample_gates(layer: Gates, arguments: list[Tensor], at_output: Tensor) -> dict[Tensor, Tensor]:
    each = at_output.new_empty(2, len(at_output), *layer.weight.shape[1:])
    for way in range(2):
        torch.bmm(arguments[0][:, :, way].mT, at_output[:, :, way], out=each[way])
    return {layer.weight: each.transpose(0, 1)}


@register_grad_sampler(ActionConv)  # type: ignore[untyped-decorator]
def _sample_conv(
    layer: ActionConv, arguments: list[Tensor], at_output: Tensor
) -> dict[Tensor, Tensor]:
    of_matrix = (arguments[0].mT @ at_output).mT.reshape(
        -1, len(layer.weight), layer.taps[0].numel()
    )
    return {layer.weight: of_matrix @ layer.taps.flatten(1).T}


@register_grad_sampler(DayConv)  # type: ignore[untyped-decorator]
def _sample_days(
    layer: DayConv, arguments: list[Tensor], at_output: Tensor
) -> dict[Tensor, Tensor]:
    patches, at_output = layer.patches(arguments[0].movedim(0, 2)), at_output.contiguous()
    weight = at_output.mT @ patches.movedim(2, 0).contiguous()
    return {layer.weight: weight, layer.bias: at_output.sum(1)}
