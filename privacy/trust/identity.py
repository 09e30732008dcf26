"""A party's own key and its self-signed certificate, which serve both TLS and the protocol."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Self

import filelock
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from presentation.failure import BadInput, Failure, check_version
from presentation.files import replacing
from privacy.state_folder import make_private
from privacy.trust.certificate import (
    PROGRAMS,
    BadCertificate,
    Certificate,
    Role,
    checked_name,
    self_signed,
    signature,
)

_FILE = "identity.json"
_VERSION = 1
_LIFETIME = timedelta(days=3653)


@dataclass(frozen=True)
class Identity:
    """A certificate with its private key. The key is P-256, since gRPC's TLS takes no Ed25519."""

    certificate: Certificate
    _key: ec.EllipticCurvePrivateKey = field(compare=False, repr=False)
    predecessors: tuple[bytes, ...] = ()  # the fingerprints of this party's earlier certificates

    @property
    def key_pem(self) -> bytes:
        return self._key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )

    def sign(self, message: bytes) -> bytes:
        return signature(self._key, message)

    @classmethod
    def generate(cls, name: str, role: Role, lifetime: timedelta = _LIFETIME) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        return cls(self_signed(key, name, role, lifetime), key)

    @staticmethod
    def exists(state: Path) -> bool:
        return (state / _FILE).exists()

    @classmethod
    def open(cls, state: Path, name: str | None, role: Role) -> Self:
        """The identity stored in `state`, made first if there is none. `None` takes any name."""
        name = None if name is None else checked_name(name)
        path = state / _FILE
        if not cls.exists(state):
            cls._create(state, name or _default_name(role), role)
        identity = cls.stored(state, role)
        stored = identity.certificate
        if name not in (None, stored.name):
            raise Failure(
                f'{path} belongs to "{stored.name}", not to "{name}". '
                "Use the stored name, or give this party its own folder with --state."
            )
        if stored.has_expired:
            raise Failure(
                f"The certificate in {path} expired on {stored.expires:%Y-%m-%d}. Run "
                f"{PROGRAMS[role]} init --new-key, and pass the new certificate round."
            )
        stored.warn_of_expiry()
        return identity

    @classmethod
    def stored(cls, state: Path, role: Role) -> Self:
        """The identity in `state`, even if it has expired."""
        path = state / _FILE
        with _using(path):
            identity = cls._load(path)
        if identity.certificate.role is not role:
            raise Failure(
                f"{path} belongs to a {identity.certificate.role.value}, not to a {role.value}. "
                "Give each party its own folder with --state."
            )
        return identity

    @classmethod
    def renew(cls, state: Path, name: str | None, role: Role) -> Self:
        """Replace the stored key in one step, under the same name unless another is given."""
        if not cls.exists(state):
            raise BadInput(
                f"There is no key to replace in {state}. Check --state, or leave out --new-key."
            )
        old = cls.stored(state, role)
        new = cls.generate(name or old.certificate.name, role)
        new = replace(new, predecessors=(*old.predecessors, old.certificate.fingerprint))
        new.save(state)
        return new

    def save(self, state: Path) -> None:
        stored = {
            "version": _VERSION,
            "certificate": self.certificate.pem.decode(),
            "key": self.key_pem.decode(),
            "predecessors": [fingerprint.hex() for fingerprint in self.predecessors],
        }
        with _using(state / _FILE), replacing(state / _FILE) as file:
            file.write(json.dumps(stored, indent=2).encode())

    @classmethod
    def _create(cls, state: Path, name: str, role: Role) -> None:
        with _using(state / _FILE):
            make_private(state)
            # Of two processes that start together, the second must not overwrite the first's key.
            with filelock.FileLock(state / "identity.lock", mode=0o600):
                if not cls.exists(state):
                    cls.generate(name, role).save(state)

    @classmethod
    def _load(cls, path: Path) -> Self:
        damaged = Failure(
            f"The identity in {path} is damaged. Restore it from a backup, or move that file away, "
            "run init again, and pass the new certificate round the consortium."
        )
        try:
            stored = json.loads(path.read_bytes())
            check_version(path, stored["version"], _VERSION)
            certificate = Certificate.from_pem(stored["certificate"].encode())
            key = serialization.load_pem_private_key(stored["key"].encode(), password=None)
            predecessors = tuple(map(bytes.fromhex, stored.get("predecessors", ())))
        except (ValueError, KeyError, TypeError, AttributeError, BadCertificate):
            raise damaged from None
        if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate.key:
            raise damaged
        return cls(certificate, key, predecessors)


@contextmanager
def _using(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Failure(
            f"Cannot use {path}: {error.strerror}. "
            "Check its permissions, or choose another folder with --state."
        ) from None


def _default_name(role: Role) -> str:
    return "coordinator" if role is Role.COORDINATOR else f"node-{secrets.token_hex(3)}"
