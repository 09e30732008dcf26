"""The public half of an identity: the one shape of certificate that a federation accepts."""

import logging
import unicodedata
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from enum import Enum
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from presentation.failure import BadInput, Failure

log = logging.getLogger(__name__)
_warned: dict[tuple[date, bytes], object] = {}

# A host name is no part of an identity: nodes expect this name wherever the coordinator runs.
COORDINATOR_SAN = "coordinator.flpadpm.invalid"
MAX_NAME_BYTES = 64  # X.509's limit for a common name

_NOTICE = timedelta(days=180)  # a consortium can take a term to pass a certificate round
_CLOCK_SKEW = timedelta(days=1)
_PUNCTUATION = " ._-'&(),"
_ECDSA = ec.ECDSA(hashes.SHA256())
# The key also signs TLS handshakes. In TLS 1.2 the peer picks their first 32 bytes, so the prefix
# runs well past them: no handshake can pass for a protocol message.
_DOMAIN = b"flpadpm protocol message, version 1".ljust(64, b"\0")


class Role(Enum):
    MEMBER = "member"
    COORDINATOR = "coordinator"


PROGRAMS = {Role.MEMBER: "institution_node", Role.COORDINATOR: "coordinator"}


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
    key: ec.EllipticCurvePublicKey = field(compare=False, repr=False)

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
            key=key,
        )

    @property
    def has_expired(self) -> bool:
        return self.expires < datetime.now(UTC)

    @property
    def expiry_warning(self) -> str | None:
        if self.expires - datetime.now(UTC) > _NOTICE:
            return None
        return (
            f'The certificate of "{self.name}" {"expired" if self.has_expired else "expires"} on '
            f"{self.expires:%Y-%m-%d}, after which it cannot connect. Its owner should run "
            f"{PROGRAMS[self.role]} init --new-key, and pass the new certificate round."
        )

    def warn_of_expiry(self) -> None:
        """Once a day, however often and from however many threads it is called."""
        warning, turn = self.expiry_warning, object()
        if warning and _warned.setdefault((date.today(), self.fingerprint), turn) is turn:
            log.warning("%s", warning)

    def verify(self, signature: bytes, message: bytes) -> None:
        """Raise cryptography's `InvalidSignature` unless this party signed `message`."""
        self.key.verify(signature, _DOMAIN + message, _ECDSA)


def self_signed(
    key: ec.EllipticCurvePrivateKey, name: str, role: Role, lifetime: timedelta
) -> Certificate:
    subject = _subject(checked_name(name))
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
    )
    builder = builder.not_valid_before(now - _CLOCK_SKEW).not_valid_after(now + lifetime)
    for extension, critical in _extensions(key.public_key(), role):
        builder = builder.add_extension(extension, critical)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    return Certificate.from_pem(pem)


def signature(key: ec.EllipticCurvePrivateKey, message: bytes) -> bytes:
    return key.sign(_DOMAIN + message, _ECDSA)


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
