"""A bidirectional LSTM whose gate gradients are visible, as DP-SGD needs them to be.

torch's fused LSTM hides those gradients, and Opacus's replacement is slow. Here both directions
advance in one matrix product a day, with the batch as the last axis so that each gate is one
block of memory. The tests hold the results and the gradients to `torch.nn.LSTM`'s.

Shapes: T days, I inputs, H hidden units, B examples. Gates are ordered input, forget, output,
candidate, and the backward direction's days are stored in the order in which it reads them.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function

_sigmoid_slope = torch.ops.aten.sigmoid_backward  # (a, y) -> a y (1 - y)
_tanh_slope = torch.ops.aten.tanh_backward  # (a, y) -> a (1 - y²)


class BiLstm(nn.Module):
    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.gates = Gates(inputs, hidden)

    def forward(self, days: Tensor) -> Tensor:
        """(T, I, B) -> (T, 2H, B)"""
        weight = self.gates.weight
        readings = days.new_empty(len(days), 2, weight.shape[1], days.shape[2])
        states: Tensor = _Recurrence.apply(days, weight.detach(), readings, self.gates(readings))  # type: ignore[no-untyped-call]
        return states


class Gates(nn.Module):
    """The linear layer from a day's reading (its input, a 1, the last state) to the gates.

    A reading depends on the gates before it, so the recurrence applies the weight itself and
    fills in `readings` as it goes. This layer's output only stands in for the gates in the graph:
    their gradient flows through it to the weight, and past any hook, as with any linear layer.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        weight = torch.empty(2, inputs + 1 + hidden, 4 * hidden)
        self.weight = nn.Parameter(weight.uniform_(-(hidden**-0.5), hidden**-0.5))

    def forward(self, readings: Tensor) -> Tensor:
        """(T, 2, I + 1 + H, B) -> (T, 2, 4H, B)"""
        gates: Tensor = _StandIn.apply(self.weight, readings)  # type: ignore[no-untyped-call]
        return gates


class _StandIn(Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, readings: Tensor) -> Tensor:
        ctx.readings = readings
        days, _, _, batch = readings.shape
        return weight.new_zeros(()).expand(days, 2, weight.shape[2], batch)

    @staticmethod
    def backward(ctx: Any, d_gates: Tensor) -> tuple[Tensor, None]:
        return (ctx.readings @ d_gates.mT).sum(0), None


class _Recurrence(Function):
    @staticmethod
    def forward(ctx: Any, days: Tensor, weight: Tensor, readings: Tensor, _: Tensor) -> Tensor:
        length, inputs, batch = days.shape
        hidden = weight.shape[2] // 4
        readings[:, 0, :inputs] = days
        readings[:, 1, :inputs] = days.flip(0)
        readings[:, :, inputs] = 1
        readings[0, :, inputs + 1 :] = 0

        gates = days.new_empty(length, 2, 4 * hidden, batch)
        cells = days.new_empty(length + 1, 2, hidden, batch)
        squashed = days.new_empty(length, 2, hidden, batch)
        states = [*readings[1:, :, inputs + 1 :], days.new_empty(2, hidden, batch)]
        cell = cells[0].zero_()
        transposed = weight.mT.contiguous()
        parts = (gates, gates[:, :, : 3 * hidden], *gates.chunk(4, 2), cells[1:], squashed)
        for reading, state, (every, sigmoids, i, f, o, g, new_cell, tanh_cell) in zip(
            readings, states, zip(*parts, strict=True), strict=True
        ):
            torch.bmm(transposed, reading, out=every)
            sigmoids.sigmoid_()
            cell = torch.mul(f, cell, out=new_cell).addcmul_(i, g.tanh_())
            torch.mul(o, torch.tanh(cell, out=tanh_cell), out=state)

        ctx.save_for_backward(weight, gates, cells, squashed)
        return _by_day(gates[:, :, 2 * hidden : 3 * hidden] * squashed)

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, None, None, Tensor]:
        weight, gates, cells, squashed = ctx.saved_tensors
        length, _, hidden, batch = squashed.shape
        inputs = weight.shape[1] - 1 - hidden

        # The factors that do not depend on later days are found for all days at once.
        i, f, o, g = gates.chunk(4, 2)
        d_gates = torch.empty_like(gates)
        d_i, d_f, d_o, d_g = d_gates.chunk(4, 2)
        _sigmoid_slope(g, i, grad_input=d_i)
        _sigmoid_slope(cells[:-1], f, grad_input=d_f)
        _sigmoid_slope(squashed, o, grad_input=d_o)
        _tanh_slope(i, g, grad_input=d_g)
        cell_slopes = _tanh_slope(o, squashed)

        d_states = torch.stack([d_output[:, :hidden], d_output[:, hidden:].flip(0)], 1)
        d_readings = gates.new_empty(length, 2, weight.shape[1], batch)
        d_cell = gates.new_zeros(2, hidden, batch)
        from_later = torch.zeros_like(d_cell)
        parts = (d_states, cell_slopes, f, d_gates, d_i, d_f, d_o, d_g, d_readings)
        for d_state, slope, forget, every, di, df, do, dg, d_reading in reversed(
            list(zip(*parts, strict=True))
        ):
            do.mul_(d_state.add_(from_later))
            d_cell.addcmul_(d_state, slope)
            di.mul_(d_cell)
            df.mul_(d_cell)
            dg.mul_(d_cell)
            d_cell.mul_(forget)
            from_later = torch.bmm(weight, every, out=d_reading)[:, inputs + 1 :]

        return d_readings[:, 0, :inputs] + d_readings[:, 1, :inputs].flip(0), None, None, d_gates


def _by_day(states: Tensor) -> Tensor:
    """(T, 2, H, B) in reading order -> (T, 2H, B) in the order of the days"""
    return torch.cat([states[:, 0], states[:, 1].flip(0)], 1)
