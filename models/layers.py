"""Linear layers laid out for fast training: along days, and for each course."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")


class DayConv(nn.Module):
    """A one-dimensional convolution along the days, as one product with each day's patch."""

    def __init__(self, inputs: int, filters: int, kernel: int) -> None:
        super().__init__()
        bound = (inputs * kernel) ** -0.5
        self.weight = nn.Parameter(torch.empty(filters, kernel * inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(filters, 1).uniform_(-bound, bound))

    def patches(self, days: Tensor) -> Tensor:
        """(T, inputs, B) -> (T, kernel × inputs, B): each day with those before it, or zeros"""
        inputs, size = days.shape[1], self.weight.shape[1]
        padded = nn.functional.pad(days.flatten(0, 1), (0, 0, size - inputs, 0))
        return padded.unfold(0, size, inputs).mT

    def forward(self, days: Tensor) -> Tensor:
        """(T, inputs, B) -> (T, filters, B)"""
        return torch.baddbmm(self.bias, self.weight.expand(len(days), -1, -1), self.patches(days))


class CourseLinear(nn.Module):
    """A matrix for each course slot. All slots start alike, so that one can stand for another."""

    def __init__(self, slots: int, inputs: int, outputs: int, *, spread: float) -> None:
        super().__init__()
        self.weight = nn.Parameter((spread * torch.randn(outputs, inputs)).repeat(slots, 1, 1))

    def forward(self, vectors: Tensor, slots: Tensor) -> Tensor:
        """(B, inputs), (B,) -> (B, outputs)"""
        products: Tensor = _BySlot.apply(self.weight, vectors, slots)  # type: ignore[no-untyped-call]
        return products


class _BySlot(torch.autograd.Function):
    """Each example has a product of its own, so its rounding does not depend on the others' slots.

    Indexing the matrices would copy one for each example, several times over.
    """

    @staticmethod
    def forward(ctx: Any, weight: Tensor, vectors: Tensor, slots: Tensor) -> Tensor:
        (count, outputs, _), rows = weight.shape, _rows(slots, weight.shape[1])
        ctx.save_for_backward(weight, vectors, slots)
        starts = torch.arange(len(slots) + 1, device=slots.device) * outputs
        wanted = torch.sparse_csr_tensor(
            starts,
            rows.flatten(),
            vectors.new_zeros(rows.numel()),
            (len(slots), count * outputs),
            check_invariants=False,
        )
        products: Tensor = torch.sparse.sampled_addmm(wanted, vectors, weight.flatten(0, 1).T)
        return products.values().view(-1, outputs)

    @staticmethod
    def backward(ctx: Any, at_output: Tensor) -> tuple[Tensor | None, Tensor, None]:
        weight, vectors, slots = ctx.saved_tensors
        rows = _rows(slots, weight.shape[1])
        at_input = nn.functional.embedding_bag(
            rows,
            weight.detach().flatten(0, 1),
            mode="sum",
            per_sample_weights=at_output.contiguous(),
        )
        if not ctx.needs_input_grad[0]:
            return None, at_input, None
        return sums_by_slot(at_output, vectors, slots, len(weight)), at_input, None


def _rows(slots: Tensor, outputs: int) -> Tensor:
    """Each example's rows of all the slots' matrices, stacked. (B,) -> (B, outputs)"""
    return slots[:, None] * outputs + torch.arange(outputs, device=slots.device)


def sums_by_slot(left: Tensor, right: Tensor, slots: Tensor, count: int) -> Tensor:
    """The sum of each slot's outer products. (B, rows), (B, columns) -> (count, rows, columns)"""
    rows = left.shape[1]
    bags, order = _rows(slots, rows).flatten().sort(stable=True)
    starts = torch.searchsorted(bags, torch.arange(count * rows, device=slots.device))
    sums = nn.functional.embedding_bag(
        order // rows, right.detach(), starts, mode="sum", per_sample_weights=left.flatten()[order]
    )
    return sums.view(count, rows, -1)
