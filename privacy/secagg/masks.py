"""The keys that two members agree on, and the masks that grow from keys."""

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from privacy.keystream import KEY_BYTES, Keystream
from privacy.secagg.context import digest
from privacy.secagg.faults import Reason, RoundAborted
from privacy.secagg.fixed_point import WORD
from privacy.secagg.roster import Roster

_CHUNK = 1 << 15  # words of a mask made at a time, so that it never leaves the cache


def commitment(seed: bytes) -> bytes:
    return digest(b"seed", seed)


def exchange(key: X25519PrivateKey, public: bytes) -> bytes:
    try:
        return key.exchange(X25519PublicKey.from_public_bytes(public))
    except ValueError:
        raise RoundAborted(Reason.BAD_KEY) from None


def sealing_key(roster: Roster, member: bytes, key: X25519PrivateKey, peer: bytes) -> bytes:
    """The key under which `member`, who holds `key`, and `peer` seal shares for each other."""
    secret = exchange(key, roster.keys[peer].seal_key)
    return _derive(secret, roster, b"seal", *sorted((member, peer)))


def add_own_mask(
    words: NDArray[np.uint32], roster: Roster, member: bytes, seed: bytes, *, negated: bool = False
) -> None:
    _add(words, _derive(seed, roster, b"self", member), negated)


def add_pair_mask(
    words: NDArray[np.uint32], roster: Roster, member: bytes, key: X25519PrivateKey, peer: bytes
) -> None:
    """Add `member`'s half of a pair's mask. The peer's half is its negative."""
    secret = exchange(key, roster.keys[peer].mask_key)
    _add(words, _derive(secret, roster, b"pair", *sorted((member, peer))), member > peer)


def _derive(secret: bytes, roster: Roster, *labels: bytes) -> bytes:
    """Parties that differ on the attempt, the model or the members derive unrelated keys."""
    return HKDF(SHA256(), KEY_BYTES, salt=roster.digest, info=b"".join(labels)).derive(secret)


def _add(words: NDArray[np.uint32], key: bytes, negated: bool) -> None:
    stream = Keystream(key)
    operation = np.subtract if negated else np.add
    scratch = np.empty(min(_CHUNK, len(words)), WORD)
    for start in range(0, len(words), _CHUNK):
        part = words[start : start + _CHUNK]
        mask = scratch[: len(part)]
        stream.fill(mask)
        operation(part, mask, out=part)
