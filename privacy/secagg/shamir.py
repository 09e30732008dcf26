"""Shamir's secret sharing of whole 256-bit secrets."""

import secrets
from collections.abc import Iterable, Sequence
from math import prod

PRIME = 2**256 + 297  # the first prime above every secret
SECRET_BYTES = 32
SHARE_BYTES = 33


def split(secret: bytes, threshold: int, holders: int) -> list[bytes]:
    """The shares at the points 1 to `holders`. Fewer than `threshold` of them say nothing."""
    coefficients = [secrets.randbelow(PRIME) for _ in range(threshold - 1)]
    coefficients.append(int.from_bytes(secret))
    shares = []
    for point in range(1, holders + 1):
        value = 0
        for coefficient in coefficients:  # the points are small, so one reduction at the end does
            value = value * point + coefficient
        shares.append((value % PRIME).to_bytes(SHARE_BYTES))
    return shares


def weights(points: Sequence[int]) -> list[int]:
    """Lagrange's weights at zero. One set serves every secret shared among the same points."""
    found = []
    for point in points:
        others = [other for other in points if other != point]
        inverse = pow(prod(other - point for other in others), -1, PRIME)
        found.append(prod(others) * inverse % PRIME)
    return found


def combine(shares: Iterable[bytes], weights: Sequence[int]) -> bytes:
    """Wrong shares give a wrong secret, not an error: check the result against a commitment."""
    terms = (int.from_bytes(share) * weight for share, weight in zip(shares, weights, strict=True))
    return (sum(terms) % PRIME).to_bytes(SHARE_BYTES)[-SECRET_BYTES:]
