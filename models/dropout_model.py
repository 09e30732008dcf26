"""What every model takes and gives, and how its parameters divide into local and shared."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


class Inputs(NamedTuple):
    """A batch of B examples."""

    windows: Tensor  # (B, days, actions): log(1 + count), the last day last
    timing: Tensor  # (B, 2): the day of the course, and the days that it has left
    slots: Tensor  # (B,): whose K, V and embedding to use; 0 is the default set
    noise: Tensor | None = None  # (B, noise_width): normal draws, for a model that samples

    @staticmethod
    def of(
        windows: NDArray[np.float32], timing: NDArray[np.int64], slots: NDArray[np.int64]
    ) -> "Inputs":
        return Inputs(torch.from_numpy(windows), torch.tensor(timing).float(), torch.tensor(slots))

    def take(self, rows: slice | Tensor) -> "Inputs":
        return Inputs(*(part[rows] for part in self if part is not None))

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(*(part.to(device) for part in self if part is not None))


class DropoutModel(nn.Module, ABC):
    """Maps inputs to logits of dropout. `decision` is θ_D, and all else stays at the node."""

    decision: nn.Module
    has_summary_path = False
    trains_with_adam = False
    noise_width = 0

    @abstractmethod
    def forward(self, inputs: Inputs) -> Tensor:
        """One logit for each example, which depends on that example alone."""

    def rate_groups(self) -> list[tuple[float, list[nn.Parameter]]]:
        """The parameters, grouped by their multiple of the run's learning rate."""
        return [(1.0, list(self.parameters()))]

    def forget_local(self) -> None:
        """Score with what needs no local parameters, as a node that never trained must."""

    def losses(self, inputs: Inputs, labels: Tensor) -> Tensor:
        """Each example's cross-entropy: FLPADPM's equation 6, with its negative term. (B,)"""
        return nn.functional.binary_cross_entropy_with_logits(
            self(inputs), labels, reduction="none"
        )

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def shared_parameters(self) -> dict[str, nn.Parameter]:
        return dict(self.decision.named_parameters(prefix="decision"))

    def read_shared(self) -> NDArray[np.float32]:
        """θ_D as the flat vector that the federation averages."""
        return nn.utils.parameters_to_vector(self.decision.parameters()).detach().cpu().numpy()

    @torch.no_grad()
    def write_shared(self, shared: NDArray[np.float32]) -> None:
        parameters = list(self.decision.parameters())
        pieces = torch.tensor(shared).split([parameter.numel() for parameter in parameters])
        for parameter, piece in zip(parameters, pieces, strict=True):
            parameter.copy_(piece.view_as(parameter))
