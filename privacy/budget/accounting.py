"""What mechanisms cost, by Opacus's accountants, and the noise that meets a budget."""

import math
import warnings
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from opacus.accountants import PRVAccountant
from opacus.accountants.analysis.rdp import compute_rdp

from privacy.budget.lifetime import reserve
from privacy.budget.mechanism import Mechanism

_FINEST_ERROR = 1e-5  # for one step
_CLOSE_ENOUGH = 0.985  # the share of ε that calibration must use
_NOISES, _PRECISION = (0.1, 1e6), 0.997


def epsilon_of(mechanisms: tuple[Mechanism, ...], *, delta: float, about: float) -> float:
    """An upper bound on the mechanisms' joint ε. `about` is a guess, which sets the precision."""
    # The accountant's grid grows with the steps and the precision, and would fill the memory.
    finest = _FINEST_ERROR * math.sqrt(sum(mechanism.steps for mechanism in mechanisms))
    bound = _prv_bound(mechanisms, delta, error := _error_for(about))
    while (finer := max(_error_for(bound), finest)) < 0.9 * error:
        bound = min(bound, _prv_bound(mechanisms, delta, error := finer))
    return bound


def _error_for(epsilon: float) -> float:
    return min(0.01, epsilon / 50)


@lru_cache(maxsize=256)
def _prv_bound(mechanisms: tuple[Mechanism, ...], delta: float, error: float) -> float:
    accountant = PRVAccountant()
    accountant.history = [
        (m.noise_multiplier, m.sample_rate, m.steps) for m in mechanisms if m.steps
    ]
    if not accountant.history:
        return 0.0
    # It takes log(1 - q) at q = 1, in a branch that it discards.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return max(float(accountant.get_epsilon(delta, eps_error=error)), 0.0)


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

    def training(noise: float) -> Mechanism:
        return Mechanism(noise_multiplier=round(noise, 4), sample_rate=sample_rate, steps=steps)

    # The Rényi bound is quick to work out, and rules out the noise that is slow to account for.
    (too_little, least), reserved = _NOISES, reserve(epsilon, delta, order)
    while too_little < _PRECISION * least:
        middle = math.sqrt(too_little * least)
        within = renyi_of((count, training(middle)), order=order) <= reserved
        too_little, least = (too_little, middle) if within else (middle, least)

    # ε falls as a power of the noise, near enough. The first power is a guess.
    noise, enough, power, last = least, math.inf, min(1 + 2 / least**2, 3.5), None
    while too_little < _PRECISION * enough:
        used = _prv_bound((count, training(noise)), delta, _error_for(epsilon)) / epsilon
        if _CLOSE_ENOUGH <= used <= 1:
            return training(noise)
        too_little, enough = (too_little, noise) if used <= 1 else (noise, enough)
        if last:
            power = max(math.log(last[1] / used) / math.log(noise / last[0]), 1)
        last = noise, used
        noise *= (2 * used / (1 + _CLOSE_ENOUGH)) ** (1 / power)
        if not max(too_little, least) < noise < enough:
            noise = math.sqrt(too_little * enough)
    return training(enough)
