"""DP-SGD for each learner: the run's settings, and the optimiser that adds the noise."""

import math

import torch
from opacus.optimizers import DPOptimizerFastGradientClipping

from privacy.accounting import calibrate
from privacy.mechanism import Calibration, Mechanism
from privacy.randomness import Randomness

CLIPPING_NORM = 2.0
_BATCH = 256
# A small node's noise dwarfs its sampling error, so a larger share would only cost time.
_MAX_SAMPLE_RATE = 0.2
# The share of a run's rounds that may be repeated, and the least number of them.
_REPEATS, _MIN_REPEATS = 0.1, 3
# Counting takes about 2% of a run's Rényi cost at any ε.
_COUNT_NOISE_TIMES_EPSILON = 30.0
MIN_LEARNERS = 50.0


def allowed_steps(rounds: int, local_steps: int) -> int:
    return (rounds + max(_MIN_REPEATS, math.ceil(_REPEATS * rounds))) * local_steps


def sample_rate(learners: float) -> float:
    return min(_MAX_SAMPLE_RATE, _BATCH / max(learners, 1))


def counting(epsilon: float) -> Mechanism:
    return Mechanism(
        noise_multiplier=_COUNT_NOISE_TIMES_EPSILON / epsilon, sample_rate=1.0, steps=1
    )


def noised_count(learners: int, epsilon: float, randomness: Randomness) -> float:
    """The only way in which the number of learners may reach a run's settings."""
    noised = randomness.noised(
        torch.tensor([learners], dtype=torch.float64), counting(epsilon).noise_multiplier
    )
    return max(float(noised), MIN_LEARNERS)


def calibrate_run(
    noised_learners: float, *, steps: int, epsilon: float, delta: float, order: float
) -> Calibration:
    count = counting(epsilon)
    training = calibrate(
        count,
        sample_rate=sample_rate(noised_learners),
        steps=steps,
        epsilon=epsilon,
        delta=delta,
        order=order,
    )
    return Calibration(count=count, noised_learners=noised_learners, training=training)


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
