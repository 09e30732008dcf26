"""What every signature and mask of an attempt is bound to."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray


def digest(purpose: bytes, *parts: bytes) -> bytes:
    """SHA-256 of parts that each carry their length, so that no two lists share an encoding."""
    framed = b"".join([len(part).to_bytes(4) + part for part in (purpose, *parts)])
    return hashlib.sha256(b"flpadpm secagg 1" + framed).digest()


@dataclass(frozen=True)
class RoundContext:
    run_id: str
    round: int
    attempt: int
    plan_digest: bytes
    model_digest: bytes
    length: int

    @classmethod
    def of(cls, run_id: str, round: int, attempt: int, plan: Message, shared: NDArray[Any]) -> Self:
        """Each party digests the plan and θ_D as it has them. It takes no digest on trust."""
        plan_digest = digest(b"plan", plan.SerializeToString(deterministic=True))
        model_digest = hashlib.sha256(np.ascontiguousarray(shared, "<f4").data).digest()
        return cls(run_id, round, attempt, plan_digest, model_digest, shared.size)

    @cached_property
    def attempt_digest(self) -> bytes:
        return digest(b"attempt", self.run_id.encode(), b"%d/%d" % (self.round, self.attempt))

    @cached_property
    def task_digest(self) -> bytes:
        return digest(b"task", self.plan_digest, self.model_digest, b"%d" % self.length)
