"""What mechanisms cost, by Opacus's accountants, and the noise that meets a budget."""

import math
import warnings
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from opacus.accountants import PRVAccountant
from opacus.accountants.analysis.rdp import compute_rdp

from privacy.lifetime import gaussian_strength, reserve
from privacy.mechanism import Mechanism

_CLOSE_ENOUGH = 0.985


@lru_cache(maxsize=256)
def epsilon_of(mechanisms: tuple[Mechanism, ...], *, delta: float, about: float) -> float:
    """An upper bound on the mechanisms' joint ε. `about` is a guess, which sets the precision."""
    accountant = PRVAccountant()
    accountant.history = [
        (m.noise_multiplier, m.sample_rate, m.steps) for m in mechanisms if m.steps
    ]
    if not accountant.history:
        return 0.0
    error = min(0.01, about / 50)
    # It takes log(1 - q) at q = 1, in a branch that it discards.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        epsilon = float(accountant.get_epsilon(delta, eps_error=error))
    if epsilon < 45 * error:
        return epsilon_of(mechanisms, delta=delta, about=epsilon)
    return epsilon


def renyi_of(mechanisms: Sequence[Mechanism], *, order: float) -> float:
    """The mechanisms' joint Rényi divergence at one order."""
    return sum(
        float(
            compute_rdp(
                q=m.sample_rate, noise_multiplier=m.noise_multiplier, steps=m.steps, orders=order
            )
        )
        for m in mechanisms
        if m.steps
    )


def calibrate(
    count: Mechanism, *, sample_rate: float, steps: int, epsilon: float, delta: float, order: float
) -> Mechanism:
    """Training with nearly the least noise that, with `count`, fits ε and the lifetime reserve."""

    def training(strength: float) -> Mechanism:
        # The central limit theorem for sampled Gaussians (Bu et al., 2020), solved for the noise.
        noise = math.log1p(strength**2 / (sample_rate**2 * steps)) ** -0.5
        return Mechanism(noise_multiplier=round(noise, 4), sample_rate=sample_rate, steps=steps)

    strength = math.sqrt(gaussian_strength(epsilon, delta) ** 2 - count.noise_multiplier**-2)
    fits, exceeds = 0.0, math.inf
    while True:
        both = (count, training(strength))
        renyi = renyi_of(both, order=order) / reserve(epsilon, delta, order)
        # Far too little noise is slow to account for, and the Rényi bound rules it out at once.
        used = 1.5 if renyi > 2 else epsilon_of(both, delta=delta, about=epsilon) / epsilon
        used = max(used, min(math.sqrt(renyi), 1.5))
        if _CLOSE_ENOUGH <= used <= 1:
            return both[1]
        fits, exceeds = (strength, exceeds) if used <= 1 else (fits, strength)
        if fits > _CLOSE_ENOUGH * exceeds:
            return training(fits)
        strength *= (1 + _CLOSE_ENOUGH) / 2 / used
        if not fits < strength < exceeds:
            strength = (fits + exceeds) / 2
