"""Splitting learners by a hash of their id, so that no learner's part depends on another's."""

import hashlib
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

TEST_SHARE = 0.15
VALIDATION_SHARE = 0.10


@dataclass(frozen=True)
class Holdout:
    """Masks over the enrolments. Only `training` takes part in a run."""

    training: NDArray[np.bool_]
    validation: NDArray[np.bool_]
    test: NDArray[np.bool_]


def hold_out(learners: pl.Series, *, seed: int = 0) -> Holdout:
    place = hash_ids(learners, key=f"holdout {seed}".encode()) / 2.0**64
    test = place < TEST_SHARE
    training = place >= TEST_SHARE + (1 - TEST_SHARE) * VALIDATION_SHARE
    return Holdout(training, ~training & ~test, test)


def hash_ids(ids: pl.Series, *, key: bytes) -> NDArray[np.uint64]:
    """64 bits of keyed BLAKE2b for each id, the same on every machine and in every release."""
    digests = [hashlib.blake2b(id.encode(), digest_size=8, key=key).digest() for id in ids]
    return np.frombuffer(b"".join(digests), "<u8")
