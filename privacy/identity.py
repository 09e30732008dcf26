"""A party's own key and its self-signed certificate, which serve both TLS and the protocol."""

import json
import secrets
import unicodedata
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import Enum
from pathlib import Path
from typing import Self

import filelock
from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from presentation.failure import BadInput, Failure
from presentation.files import replacing

# A host name is no part of an identity: nodes expect this name wherever the coordinator runs.
COORDINATOR_SAN = "coordinator.flpadpm.invalid"
MAX_NAME_BYTES = 64  # X.509's limit for a common name

_FILE = "identity.json"
_VERSION = 1
_LIFETIME = timedelta(days=3653)
_CLOCK_SKEW = timedelta(days=1)
_PUNCTUATION = " ._-'&(),"
_ECDSA = ec.ECDSA(hashes.SHA256())
# The key also signs TLS handshakes. In TLS 1.2 the peer picks their first 32 bytes, so the prefix
# runs well past them: no handshake can pass for a protocol message.
_DOMAIN = b"flpadpm protocol message, version 1".ljust(64, b"\0")


class Role(Enum):
    MEMBER = "member"
    COORDINATOR = "coordinator"


class BadCertificate(Failure):
    """These bytes are not a certificate of the one shape that a federation accepts."""


@dataclass(frozen=True)
class Certificate:
    """The public half of an identity. Two are equal when their bytes are."""

    name: str = field(compare=False)
    role: Role = field(compare=False)
    fingerprint: bytes
    expires: datetime = field(compare=False)
    pem: bytes = field(compare=False, repr=False)
    key_id: bytes = field(compare=False, repr=False)
    _key: ec.EllipticCurvePublicKey = field(compare=False, repr=False)

    @classmethod
    def from_pem(cls, pem: bytes) -> Self:
        """Read one certificate, or raise `BadCertificate` unless it has the shape that we make."""
        try:
            found = x509.load_pem_x509_certificates(pem)
            if len(found) > 1:
                raise BadCertificate("it holds several certificates, where one is expected")
            return cls._checked(found[0])
        except (
            ValueError,
            UnsupportedAlgorithm,
            x509.DuplicateExtension,
            x509.InvalidVersion,
            x509.UnsupportedGeneralNameType,
        ):
            raise BadCertificate("it is damaged, or not a certificate") from None

    @classmethod
    def _checked(cls, parsed: x509.Certificate) -> Self:
        extensions = {(extension.value, extension.critical) for extension in parsed.extensions}
        if not extensions >= _CANNOT_ISSUE:
            raise BadCertificate("it could issue other certificates")
        key = parsed.public_key()
        if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name != ec.SECP256R1.name:
            raise BadCertificate("its key is not a P-256 key")
        try:
            parsed.verify_directly_issued_by(parsed)
        except (InvalidSignature, ValueError, TypeError):
            raise BadCertificate("it is not signed by its own key") from None
        role = next((role for role in Role if extensions == set(_extensions(key, role))), None)
        if role is None:
            raise BadCertificate("it is neither a member's nor a coordinator's")
        name = next((str(part.value) for part in parsed.subject), "")
        if not _is_plain(name) or parsed.subject != _subject(name):
            raise BadCertificate("its subject is not one plain name")
        return cls(
            name=name,
            role=role,
            fingerprint=parsed.fingerprint(hashes.SHA256()),
            expires=parsed.not_valid_after_utc,
            pem=parsed.public_bytes(serialization.Encoding.PEM),
            key_id=x509.SubjectKeyIdentifier.from_public_key(key).digest,
            _key=key,
        )

    def verify(self, signature: bytes, message: bytes) -> None:
        """Raise cryptography's `InvalidSignature` unless this party signed `message`."""
        self._key.verify(signature, _DOMAIN + message, _ECDSA)


@dataclass(frozen=True)
class Identity:
    """A certificate with its private key. The key is P-256, since gRPC's TLS takes no Ed25519."""

    certificate: Certificate
    _key: ec.EllipticCurvePrivateKey = field(compare=False, repr=False)

    @property
    def key_pem(self) -> bytes:
        return self._key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(_DOMAIN + message, _ECDSA)

    @classmethod
    def generate(cls, name: str, role: Role) -> Self:
        subject = _subject(checked_name(name))
        key = ec.generate_private_key(ec.SECP256R1())
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=subject,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
        )
        builder = builder.not_valid_before(now - _CLOCK_SKEW).not_valid_after(now + _LIFETIME)
        for extension, critical in _extensions(key.public_key(), role):
            builder = builder.add_extension(extension, critical)
        pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        return cls(Certificate.from_pem(pem), key)

    @staticmethod
    def exists(state: Path) -> bool:
        return (state / _FILE).exists()

    @classmethod
    def open(cls, state: Path, name: str | None, role: Role) -> Self:
        """The identity stored in `state`, made first if there is none. `None` takes any name."""
        name = None if name is None else checked_name(name)
        path = state / _FILE
        try:
            if not path.exists():
                cls._create(path, name or _default_name(role), role)
            identity = cls._load(path)
        except OSError as error:
            raise Failure(
                f"Cannot use {path}: {error.strerror}. "
                "Check its permissions, or choose another folder with --state."
            ) from None
        stored = identity.certificate
        if stored.role is not role:
            raise Failure(
                f"{path} belongs to a {stored.role.value}, not to a {role.value}. "
                "Give each party its own folder with --state."
            )
        if name not in (None, stored.name):
            raise Failure(
                f'{path} belongs to "{stored.name}", not to "{name}". '
                "Use the stored name, or give this party its own folder with --state."
            )
        if stored.expires < datetime.now(UTC):
            raise Failure(
                f"The certificate in {path} expired on {stored.expires:%Y-%m-%d}. Move that file "
                "away, run init again, and pass the new certificate round the consortium."
            )
        return identity

    @classmethod
    def _create(cls, path: Path, name: str, role: Role) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Of two processes that start together, the second must not overwrite the first one's key.
        with filelock.FileLock(path.with_suffix(".lock"), mode=0o600):
            if path.exists():
                return
            identity = cls.generate(name, role)
            stored = {
                "version": _VERSION,
                "certificate": identity.certificate.pem.decode(),
                "key": identity.key_pem.decode(),
            }
            with replacing(path) as file:
                file.write(json.dumps(stored, indent=2).encode())

    @classmethod
    def _load(cls, path: Path) -> Self:
        damaged = Failure(
            f"The identity in {path} is damaged. Restore it from a backup, or move that file away, "
            "run init again, and pass the new certificate round the consortium."
        )
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] > _VERSION:
                raise Failure(f"{path} was written by a later release. Upgrade flpadpm to use it.")
            certificate = Certificate.from_pem(stored["certificate"].encode())
            key = serialization.load_pem_private_key(stored["key"].encode(), password=None)
        except (ValueError, KeyError, TypeError, AttributeError, BadCertificate):
            raise damaged from None
        if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate._key:
            raise damaged
        return cls(certificate, key)


def checked_name(name: str) -> str:
    """`name` in its normal form, or `BadInput` if a file name or a terminal could not carry it."""
    name = unicodedata.normalize("NFC", name)
    if not _is_plain(name):
        raise BadInput(
            f"{name[:80]!r} cannot be a name. Start with a letter or a digit, go on with letters, "
            f"digits, inner spaces and {_PUNCTUATION.strip()} and keep to {MAX_NAME_BYTES} bytes."
        )
    return name


def _is_plain(name: str) -> bool:
    return (
        name[:1].isalnum()
        and not name.endswith(" ")
        and all(unicodedata.category(char)[0] in "LMN" or char in _PUNCTUATION for char in name)
        and len(name.encode()) <= MAX_NAME_BYTES
    )


def _default_name(role: Role) -> str:
    return "coordinator" if role is Role.COORDINATOR else f"node-{secrets.token_hex(3)}"


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


# Every certificate is a trust root for TLS. Without this exact key usage, a member could issue a
# certificate in another's name that passes the handshake.
_SIGNATURES_ALONE = x509.KeyUsage(True, *[False] * 8)
_CANNOT_ISSUE: set[tuple[x509.ExtensionType, bool]] = {
    (x509.BasicConstraints(ca=False, path_length=None), True),
    (_SIGNATURES_ALONE, True),
}


def _extensions(
    key: ec.EllipticCurvePublicKey, role: Role
) -> list[tuple[x509.ExtensionType, bool]]:
    """Every extension of a certificate, with whether it is critical."""
    others: list[x509.ExtensionType] = [
        # Without identifiers, TLS confuses trust roots that have one subject.
        x509.SubjectKeyIdentifier.from_public_key(key),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(key),
    ]
    if role is Role.COORDINATOR:
        # It is a client of its own health service. Only a member may make any other call.
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        others.append(x509.ExtendedKeyUsage(uses))
        others.append(x509.SubjectAlternativeName([x509.DNSName(COORDINATOR_SAN)]))
    else:
        others.append(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))
    return [*_CANNOT_ISSUE, *((extension, False) for extension in others)]
