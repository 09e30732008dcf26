"""The mechanisms that a run applies to a node's learners, as an accountant needs to know them."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Mechanism:
    """`steps` releases of a sum over Poisson-sampled learners, with Gaussian noise."""

    noise_multiplier: float
    sample_rate: float
    steps: int


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """A run's DP settings. They depend on the data only through the noised count."""

    count: Mechanism
    noised_learners: float
    training: Mechanism  # its steps are the most that the run may take

    @property
    def expected_batch(self) -> float:
        return self.noised_learners * self.training.sample_rate

    @property
    def signal_to_noise(self) -> float:
        """The largest that the run's summed gradients can be, over the noise in that sum."""
        return self.expected_batch * math.sqrt(self.training.steps) / self.training.noise_multiplier
