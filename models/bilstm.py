"""A bidirectional LSTM whose gate gradients are visible, as DP-SGD needs them to be.

torch's fused LSTM hides those gradients, and Opacus's replacement is slow. Here both directions
advance in one matrix product a day. The tests hold the results and the gradients to
`torch.nn.LSTM`'s.

Shapes: T days, I inputs, H hidden units, B examples. Gates are ordered input, forget, output,
candidate, and the backward direction's days are stored in the order in which it reads them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function

_sigmoid_slope = torch.ops.aten.sigmoid_backward.grad_input  # (a, y) -> a y (1 - y)
_tanh_slope = torch.ops.aten.tanh_backward.grad_input  # (a, y) -> a (1 - y²)


class BiLstm(nn.Module):
    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.gates = Gates(inputs, hidden)

    def forward(self, days: Tensor) -> Tensor:
        """(B, T, I) -> (B, T, 2H)"""
        weight = self.gates.weight
        readings = _readings(days, weight)
        return _recur(days, weight.detach(), readings, self.gates(readings[:-1]))

    def mostly_empty(self, active: Tensor, days: Tensor, empty: Tensor) -> Tensor:
        """The same, where only the `active` (B, T) days have inputs (N, I) other than `empty` (I,).

        An empty day's input folds into the bias, which leaves half of the arithmetic.
        """
        (batch, length), (example, day) = active.shape, active.nonzero().T
        of_input, bias, of_state = self.gates.weight.tensor_split([len(empty), len(empty) + 1], 1)
        weight = torch.cat([bias + empty[None] @ of_input, of_state], 1)
        rows = torch.stack([2 * day, 2 * (length - day) - 1]) * batch + example
        no_inputs = days.new_empty(batch, length, 0)
        readings = _readings(no_inputs, weight)
        gates = _stand_in(weight, readings[:-1])
        return _recur(no_inputs, weight.detach(), readings, gates, (days - empty) @ of_input, rows)


def _readings(days: Tensor, weight: Tensor) -> Tensor:
    """Room for each day's reading, and for the last state."""
    return days.new_empty(days.shape[1] + 1, 2, len(days), weight.shape[1])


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
        """(T, 2, B, I + 1 + H) -> (T, 2, B, 4H)"""
        return _stand_in(self.weight, readings)


class _StandIn(Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, readings: Tensor) -> Tensor:
        ctx.readings = readings
        return weight.new_zeros(()).expand(*readings.shape[:-1], weight.shape[2])

    @staticmethod
    def backward(ctx: Any, d_gates: Tensor) -> tuple[Tensor, None]:
        return (ctx.readings.mT @ d_gates).sum(0), None


class _Recurrence(Function):
    """A tanh is taken as 2σ(2x) - 1, since torch's sigmoid is three times as fast as its tanh."""

    @staticmethod
    def forward(
        ctx: Any,
        days: Tensor,
        weight: Tensor,
        readings: Tensor,
        _: Tensor,
        extra: Tensor | None = None,
        rows: Tensor | None = None,
    ) -> Tensor:
        """`extra` is added to those `rows` of the gates."""
        batch, length, inputs = days.shape
        hidden, mirrored = (
            weight.shape[2] // 4,
            torch.arange(length - 1, -1, -1, device=days.device),
        )
        readings[:-1, 0, :, :inputs] = days.transpose(0, 1)
        readings[:, 1, :, :inputs].index_copy_(0, mirrored, days.transpose(0, 1))
        readings[..., inputs] = 1
        states = readings[..., inputs + 1 :]
        states[0] = 0

        gates = days.new_zeros(length, 2, batch, 4 * hidden)
        cells = days.new_empty(length + 1, 2, batch, hidden)  # twice the cell's value
        squashed = days.new_empty(length, 2, batch, hidden)
        scale = days.new_tensor([1, 1, 1, 2]).repeat_interleave(hidden)
        cell, minus_one, scaled = cells[0].zero_(), days.new_tensor(-1), weight * scale
        if extra is not None:
            gates.view(-1, 4 * hidden)[rows] = extra * scale
        parts = (readings[:-1], gates, *gates.chunk(4, 3), cells[1:], squashed, states[1:])
        for reading, every, i, f, o, g, new_cell, tanh_cell, state in zip(*parts, strict=True):
            every.baddbmm_(reading, scaled).sigmoid_()
            torch.add(minus_one, g, alpha=2, out=g)
            cell = torch.mul(f, cell, out=new_cell).addcmul_(i, g, value=2)
            torch.add(minus_one, torch.sigmoid(cell, out=tanh_cell), alpha=2, out=tanh_cell)
            torch.mul(o, tanh_cell, out=state)

        ctx.save_for_backward(weight, gates, cells, squashed, rows)
        output = days.new_empty(batch, length, 2 * hidden)
        output[..., :hidden] = states[1:, 0].transpose(0, 1)
        output[..., hidden:].index_copy_(1, mirrored, states[1:, 1].transpose(0, 1))
        return output

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        """Each day's gates are overwritten by their gradient, which spares memory traffic."""
        weight, gates, cells, squashed, rows = ctx.saved_tensors
        length, _, batch, hidden = squashed.shape
        inputs = weight.shape[1] - 1 - hidden
        backwards = torch.cat([weight[:, :inputs], weight[:, inputs + 1 :]], 1).mT.contiguous()

        d_forward, d_backward = (half.unbind(1) for half in d_output.chunk(2, 2))
        d_days = gates.new_zeros(batch, length, inputs)
        d_reading = gates.new_zeros(2, batch, inputs + hidden)
        d_inputs, from_later = (part.unbind() for part in d_reading.split([inputs, hidden], 2))
        d_state = gates.new_empty(2, batch, hidden)
        d_day, d_states = d_days.unbind(1), d_state.unbind()
        d_sigmoids = gates.new_empty(2, batch, 3 * hidden)
        d_i, d_f, d_o = d_sigmoids.chunk(3, 2)
        d_cell, zero = gates.new_zeros(2, batch, hidden), gates.new_zeros(())
        parts = (gates, gates[..., : 3 * hidden], *gates.chunk(4, 3), cells[:-1], squashed)
        for day, step in reversed(list(enumerate(zip(*parts, strict=True)))):
            every, sigmoids, i, f, o, g, last_cell, tanh_cell = step
            torch.add(d_forward[day], from_later[0], out=d_states[0])
            torch.add(d_backward[~day], from_later[1], out=d_states[1])
            torch.mul(d_state, tanh_cell, out=d_o)
            d_cell.add_(_tanh_slope(d_state.mul_(o), tanh_cell, grad_input=d_state))
            torch.mul(d_cell, g, out=d_i)
            torch.addcmul(zero, d_cell, last_cell, value=0.5, out=d_f)
            _tanh_slope(torch.mul(d_cell, i, out=d_state), g, grad_input=g)
            d_cell.mul_(f)
            _sigmoid_slope(d_sigmoids, sigmoids, grad_input=sigmoids)
            torch.bmm(every, backwards, out=d_reading)
            if inputs:
                d_day[day].add_(d_inputs[0])
                d_day[~day].add_(d_inputs[1])
        d_extra = None if rows is None else gates.view(-1, 4 * hidden)[rows]
        return d_days, None, None, gates, d_extra, None


_stand_in: Callable[..., Tensor] = _StandIn.apply
_recur: Callable[..., Tensor] = _Recurrence.apply
