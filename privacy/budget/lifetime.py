"""A learner's lifetime budget: Rényi accounting at one order that is fixed in advance.

Costs at one order add up, and their total stays a valid bound when each run's settings are chosen
after seeing the last (Feldman and Zrnic, 2021), which the tighter accountants do not promise.
"""

import math

_ORDERS = [half / 2 for half in range(3, 257)]


def best_order(lifetime_epsilon: float, delta: float) -> float:
    """The order at which a lifetime budget pays for the most Gaussian noise."""
    return max(_ORDERS, key=lambda order: allowance(lifetime_epsilon, delta, order) / order)


def allowance(lifetime_epsilon: float, delta: float, order: float) -> float:
    """The Rényi divergence that a learner may accumulate."""
    return lifetime_epsilon - _conversion(delta, order)


def lifetime_epsilon(renyi: float, delta: float, order: float) -> float:
    return renyi + _conversion(delta, order) if renyi else 0.0


def reserve(epsilon: float, delta: float, order: float) -> float:
    """The most Rényi divergence that a run at ε may cost: that of one Gaussian release at ε."""
    return order * gaussian_strength(epsilon, delta) ** 2 / 2


def gaussian_strength(epsilon: float, delta: float) -> float:
    """Sensitivity over noise for the Gaussian release that is just (ε, δ)-private.

    It solves the exact condition of Balle and Wang (2018) by bisection.
    """
    low, high = 0.0, 100.0
    for _ in range(60):
        mu = (low + high) / 2
        leak = _tail(epsilon / mu - mu / 2) - math.exp(epsilon) * _tail(epsilon / mu + mu / 2)
        low, high = (mu, high) if leak <= delta else (low, mu)
    return low


def _tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def _conversion(delta: float, order: float) -> float:
    """What ε exceeds a Rényi divergence by (Balle et al., 2020), as in Opacus's accountant."""
    return math.log1p(-1 / order) - math.log(delta * order) / (order - 1)
