"""Each example's gradient in our own layers, registered with Opacus as their samplers.

A sampler is given a layer's arguments and the gradient at its output. These layers are applied at
every day, and are taken in full: a norm from Gram matrices can be made to cancel in float32.
"""

import torch
from opacus.grad_sample import register_grad_sampler
from torch import Tensor

from models.bilstm import StateLinear
from models.day_rows import ActionConv, RowLinear, matrix_gradients
from models.layers import DayConv

Gradients = dict[Tensor, Tensor]  # for each parameter: (examples, *its shape)


@register_grad_sampler(StateLinear)  # type: ignore[untyped-decorator]
def _sample_states(layer: StateLinear, arguments: list[Tensor], at_output: Tensor) -> Gradients:
    states, d_gates = (days[1:].permute(1, 2, 0, 3) for days in (arguments[0], at_output))
    each = at_output.new_empty(2, at_output.shape[2], *layer.weight.shape[1:])
    for way in range(2):
        torch.bmm(states[way].mT, d_gates[way], out=each[way])
    return {layer.weight: each.transpose(0, 1)}


@register_grad_sampler(RowLinear)  # type: ignore[untyped-decorator]
def _sample_rows(layer: RowLinear, arguments: list[Tensor], at_output: Tensor) -> Gradients:
    rows, bounds = arguments
    return {layer.weight: matrix_gradients(rows, bounds, at_output).transpose(0, 1)}


@register_grad_sampler(ActionConv)  # type: ignore[untyped-decorator]
def _sample_actions(layer: ActionConv, arguments: list[Tensor], at_output: Tensor) -> Gradients:
    rows, bounds = arguments
    of_matrix = matrix_gradients(rows, bounds, at_output).permute(1, 2, 0)
    taps = layer.taps.flatten(1)
    return {layer.weight: of_matrix.reshape(-1, len(layer.weight), taps.shape[1]) @ taps.T}


@register_grad_sampler(DayConv)  # type: ignore[untyped-decorator]
def _sample_days(layer: DayConv, arguments: list[Tensor], at_output: Tensor) -> Gradients:
    patches = layer.patches(arguments[0]).movedim(2, 0).contiguous()
    at_output = at_output.movedim(2, 0).contiguous()
    return {layer.weight: at_output.mT @ patches, layer.bias: at_output.sum(1)}
