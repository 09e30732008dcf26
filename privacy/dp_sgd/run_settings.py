"""A run's DP-SGD settings: its noised count of learners, its steps and its noise."""

import math

import torch

from privacy.budget.accounting import calibrate
from privacy.budget.mechanism import Calibration, Mechanism
from privacy.dp_sgd.randomness import Randomness
from privacy.dp_sgd.sampling import sample_rate

# The share of a run's rounds that may be repeated, and the least number of them.
_REPEATS, _MIN_REPEATS = 0.1, 3
# Counting takes about 2% of a run's Rényi cost at any ε.
_COUNT_NOISE_TIMES_EPSILON = 30.0
MIN_LEARNERS = 50.0


def allowed_steps(rounds: int, local_steps: int) -> int:
    return (rounds + max(_MIN_REPEATS, math.ceil(_REPEATS * rounds))) * local_steps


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
