"""The five stages of an attempt."""

from enum import Enum


class Stage(Enum):
    """In order. Each value is the field of a `Contribution` that a node sends in that stage."""

    KEYS = "keys"
    SHARES = "shares"
    MASKED = "masked"
    CONFIRMATION = "confirmation"
    REVEALED = "revealed"
