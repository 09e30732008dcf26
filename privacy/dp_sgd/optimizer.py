"""The optimiser that adds DP-SGD's noise."""

import torch
from opacus.optimizers import DPOptimizerFastGradientClipping

from privacy.budget.mechanism import Calibration
from privacy.dp_sgd.randomness import Randomness
from privacy.dp_sgd.sampling import CLIPPING_NORM


class NoisyOptimizer(DPOptimizerFastGradientClipping):  # type: ignore[misc]
    """Opacus's optimiser for gradients that are already clipped and summed, with secure noise."""

    def __init__(
        self, optimizer: torch.optim.Optimizer, *, calibration: Calibration, randomness: Randomness
    ) -> None:
        super().__init__(
            optimizer,
            noise_multiplier=calibration.training.noise_multiplier,
            max_grad_norm=CLIPPING_NORM,
            expected_batch_size=calibration.expected_batch,
        )
        self._randomness = randomness

    def accumulate(self) -> None:
        """A step has one batch, so Opacus's copy of its sum is not needed."""
        for parameter in self.params:
            parameter.summed_grad = parameter.grad

    def add_noise(self) -> None:
        sums = torch.cat([parameter.summed_grad.flatten() for parameter in self.params])
        noised = self._randomness.noised(sums, self.noise_multiplier * self.max_grad_norm)
        pieces = noised.split([parameter.numel() for parameter in self.params])
        for parameter, piece in zip(self.params, pieces, strict=True):
            parameter.grad = piece.view_as(parameter)
