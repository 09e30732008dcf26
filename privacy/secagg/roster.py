"""Who is in an attempt, under which keys and threshold, and what their signatures cover."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from cryptography.exceptions import InvalidSignature

from flpadpm_proto.secagg_pb2 import Confirmation, SignedKeys
from privacy.secagg.context import RoundContext, digest
from privacy.secagg.faults import Reason, RoundAborted
from privacy.trust.certificate import Certificate, Role

MIN_MEMBERS = 3
MAX_MEMBERS = 255

Members = Mapping[bytes, Certificate]


@dataclass(frozen=True)
class Roster:
    """Each party works this out for itself from the signed keys."""

    keys: Mapping[bytes, SignedKeys]
    points: Mapping[bytes, int]  # at which each member holds its shares
    threshold: int
    digest: bytes

    @classmethod
    def of(cls, context: RoundContext, signed: Iterable[SignedKeys]) -> Self:
        keys = {entry.member: entry for entry in sorted(signed, key=lambda entry: entry.member)}
        points = {member: point for point, member in enumerate(keys, start=1)}
        # One threshold serves all, so it is the highest that any member's policy asks for.
        asked = (entry.min_threshold for entry in keys.values())
        threshold = max(MIN_MEMBERS, 2 * len(keys) // 3 + 1, *asked)
        statements = map(keys_statement, keys.values())
        bound = digest(b"roster", context.attempt_digest, context.task_digest, *statements)
        return cls(keys, points, threshold, bound)

    def survivors_statement(self, survivors: Iterable[bytes]) -> bytes:
        return digest(b"survivors", self.digest, *sorted(survivors))


def keys_statement(keys: SignedKeys) -> bytes:
    return digest(
        b"keys",
        keys.member,
        keys.attempt_digest,
        keys.task_digest,
        keys.seal_key,
        keys.mask_key,
        keys.seed_commitment,
        b"%d" % keys.min_threshold,
        b"%d" % keys.private,
    )


def members_only(parties: Members) -> Members:
    """A copy that a later change to the folder cannot reach. A coordinator is never a member."""
    return {key: party for key, party in parties.items() if party.role is Role.MEMBER}


def check_enough(present: Collection[object], needed: int, what: str) -> None:
    if len(present) < needed:
        raise RoundAborted(Reason.TOO_FEW, f"{what}: {len(present)} of the {needed} needed")


def check_keys(keys: SignedKeys, context: RoundContext, members: Members) -> None:
    if keys.member not in members:
        raise RoundAborted(Reason.UNKNOWN_MEMBER, f"fingerprint {keys.member[:8].hex()}")
    certificate = members[keys.member]
    _verify(certificate, keys.signature, keys_statement(keys), Reason.BAD_SIGNATURE)
    if keys.attempt_digest != context.attempt_digest:
        raise RoundAborted(Reason.OTHER_ROUND, certificate.name)
    if keys.task_digest != context.task_digest:
        raise RoundAborted(Reason.OTHER_MODEL, certificate.name)


def check_distinct_keys(signed: Collection[SignedKeys]) -> None:
    if len({key for keys in signed for key in (keys.seal_key, keys.mask_key)}) < 2 * len(signed):
        raise RoundAborted(Reason.BAD_KEY)


def check_confirmation(confirmation: Confirmation, statement: bytes, members: Members) -> None:
    certificate = members[confirmation.member]
    _verify(certificate, confirmation.signature, statement, Reason.INCONSISTENT_SURVIVORS)


def _verify(certificate: Certificate, signature: bytes, statement: bytes, reason: Reason) -> None:
    try:
        certificate.verify(signature, statement)
    except InvalidSignature:
        raise RoundAborted(reason, certificate.name) from None
