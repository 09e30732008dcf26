"""A bidirectional LSTM whose gate gradients are visible, as DP-SGD needs them to be.

torch's fused LSTM hides those gradients, and Opacus's replacement is slow. Here both directions
advance in one matrix product a day. The tests hold the results and the gradients to
`torch.nn.LSTM`'s.

Shapes: T days, R rows of days, I inputs, H hidden units, B examples. Gates are ordered input,
forget, output, candidate, and the backward direction's days are stored in the order in which it
reads them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function

from models.day_rows import DayRows, RowLinear

_sigmoid_slope = torch.ops.aten.sigmoid_backward.grad_input  # (a, y) -> a y (1 - y)
_tanh_slope = torch.ops.aten.tanh_backward.grad_input  # (a, y) -> a (1 - y²)


class BiLstm(nn.Module):
    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        weight = torch.empty(2, inputs + 1 + hidden, 4 * hidden)
        of_day, of_state = weight.uniform_(-(hidden**-0.5), hidden**-0.5).split(
            [inputs + 1, hidden], 1
        )
        self.from_day = RowLinear(torch.cat(of_day.unbind(), 1))
        self.from_state = StateLinear(of_state.contiguous())

    def forward(self, days: DayRows) -> Tensor:
        """Rows of (R, I) -> (B, T, 2H)"""
        (batch, length), weight = days.row_of.shape, self.from_state.weight.detach()
        states = weight.new_empty(length + 1, 2, batch, weight.shape[1])
        table = self.from_day(days.values, days.bounds)
        return _recur(table, self.from_state(states[:-1]), weight, states, days.row_of)


class StateLinear(nn.Module):
    """The linear layer from each direction's last state to its gates.

    A state depends on the gates before it, so the recurrence applies the weight itself and fills
    in `states` as it goes. This layer's output only stands in for the gates in the graph: their
    gradient flows through it to the weight, and past any hook, as with any linear layer.
    """

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight)

    def forward(self, states: Tensor) -> Tensor:
        """(T, 2, B, H) -> (T, 2, B, 4H)"""
        return _stand_in(self.weight, states)


class _StandIn(Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, states: Tensor) -> Tensor:
        ctx.states = states
        return weight.new_zeros(()).expand(*states.shape[:-1], weight.shape[2])

    @staticmethod
    def backward(ctx: Any, d_gates: Tensor) -> tuple[Tensor, None]:
        return (ctx.states[1:].mT @ d_gates[1:]).sum(0), None  # The first state is zero.


class _Recurrence(Function):
    """A tanh is taken as 2σ(2x) - 1, since torch's sigmoid is three times as fast as its tanh.

    The loops run in inference mode, which spares each small operation autograd's bookkeeping.
    """

    @staticmethod
    def forward(
        ctx: Any, table: Tensor, _: Tensor, weight: Tensor, states: Tensor, row_of: Tensor
    ) -> Tensor:
        """`table` has each row's share of the gates, in both directions. (R, 2 × 4H)"""
        (batch, length), hidden = row_of.shape, weight.shape[1]

        def room(days: int, width: int) -> Tensor:
            """With no gradient to come, every day uses the same memory."""
            kept = days if any(ctx.needs_input_grad) else 1
            return weight.new_empty(kept, 2, batch, width).expand(days, -1, -1, -1)

        with torch.inference_mode():
            scale = weight.new_tensor([1, 1, 1, 2]).repeat_interleave(hidden)
            scaled, minus_one = weight * scale, weight.new_tensor(-1)
            halves = table.view(-1, 4 * hidden) * scale
            half_of = _by_step(torch.stack([2 * row_of, 2 * row_of + 1], 2)).flatten(1)
            gates, squashed = room(length, 4 * hidden), room(length, hidden)
            cells = room(length + 1, hidden)  # twice the cell's value
            cells[0], states[0] = 0, 0
            each_cell, each_state = cells.unbind(), states.unbind()
            parts = (gates, *gates.chunk(4, 3), squashed, each_cell[:-1], each_state[1:])
            steps = list(zip(*parts, strict=True))
            for day, (rows, flat) in enumerate(zip(half_of, gates.flatten(1, 2), strict=True)):
                every, i, f, o, g, tanh_cell, last_cell, state = steps[day]
                torch.index_select(halves, 0, rows, out=flat)
                every.baddbmm_(each_state[day], scaled).sigmoid_()
                torch.add(minus_one, g, alpha=2, out=g)
                cell = torch.mul(f, last_cell, out=each_cell[day + 1]).addcmul_(i, g, value=2)
                torch.add(minus_one, torch.sigmoid(cell, out=tanh_cell), alpha=2, out=tanh_cell)
                torch.mul(o, tanh_cell, out=state)
        places = _by_day(_numbered(states[1:]))
        ctx.kept = weight, gates, steps, row_of, places, len(table)
        return _pick(states[1:], places).flatten(2)

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        """It runs once: each day's gates give way to their gradient, to spare memory traffic."""
        weight, gates, steps, row_of, places, rows = ctx.kept
        del ctx.kept
        batch, hidden = len(row_of), weight.shape[1]
        with torch.inference_mode():
            d_output = d_output.unflatten(2, (2, hidden))
            d_states = _pick(d_output, _by_step(_numbered(d_output))).unbind()
            backwards, sigmoids = weight.mT.contiguous(), gates[..., : 3 * hidden].unbind()
            d_sigmoids = gates.new_empty(2, batch, 3 * hidden)
            d_i, d_f, d_o = d_sigmoids.chunk(3, 2)
            d_cell, zero = gates.new_zeros(2, batch, hidden), gates.new_zeros(())
            for day in reversed(range(len(steps))):
                (every, i, f, o, g, tanh_cell, last_cell, state), d_state = (
                    steps[day],
                    d_states[day],
                )
                torch.mul(d_state, tanh_cell, out=d_o)
                d_cell.addcmul_(d_state, o).addcmul_(d_o, state, value=-1)
                torch.mul(d_cell, g, out=d_i)
                torch.addcmul(zero, d_cell, last_cell, value=0.5, out=d_f)
                _tanh_slope(torch.mul(d_cell, i, out=d_state), g, grad_input=g)
                d_cell.mul_(f)
                _sigmoid_slope(d_sigmoids, sigmoids[day], grad_input=sigmoids[day])
                if day:
                    d_states[day - 1].baddbmm_(every, backwards)
        return _sums_by_row(gates, places, row_of, rows), gates, None, None, None


def _sums_by_row(d_gates: Tensor, places: Tensor, row_of: Tensor, rows: int) -> Tensor:
    """The table's gradient. `places` has each day's two rows of `d_gates`. (B, T, 2)"""
    ordered, days = row_of.sort(stable=True)
    starts = torch.searchsorted(ordered.flatten(), torch.arange(rows, device=row_of.device))
    halves = (way.gather(1, days).flatten() for way in places.unbind(2))
    flat = d_gates.flatten(0, 2)
    return torch.cat([nn.functional.embedding_bag(h, flat, starts, mode="sum") for h in halves], 1)


def _by_step(days: Tensor) -> Tensor:
    """(B, T, 2) -> (T, 2, B)"""
    return torch.stack([days[..., 0].T, days[..., 1].T.flip(0)], 1)


def _by_day(steps: Tensor) -> Tensor:
    """(T, 2, B) -> (B, T, 2)"""
    return torch.stack([steps[:, 0].T, steps[:, 1].flip(0).T], 2)


def _numbered(vectors: Tensor) -> Tensor:
    """A number for each vector along the last axis."""
    return torch.arange(vectors.shape[:-1].numel(), device=vectors.device).view(vectors.shape[:-1])


def _pick(vectors: Tensor, numbers: Tensor) -> Tensor:
    """The vectors with these numbers. It is the quickest way to rearrange them."""
    return nn.functional.embedding(numbers, vectors.reshape(-1, vectors.shape[-1]))


_stand_in: Callable[..., Tensor] = _StandIn.apply
_recur: Callable[..., Tensor] = _Recurrence.apply
