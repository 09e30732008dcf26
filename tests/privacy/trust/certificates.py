"""Certificates that `Identity.generate` would never make."""

from datetime import timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization


def private_key(identity):
    return serialization.load_pem_private_key(identity.key_pem, None)


def variant(identity, *, name=None, issuer=None, extensions=(), critical=True, expired=False):
    """The PEM of `identity`'s certificate with another name, issuer, extensions or end."""
    original = x509.load_pem_x509_certificate(identity.certificate.pem)
    subject = x509.Name(
        [x509.NameAttribute(x509.OID_COMMON_NAME, name or identity.certificate.name)]
    )
    start = original.not_valid_before_utc
    end = start + timedelta(hours=1) if expired else original.not_valid_after_utc
    builder = (
        x509.CertificateBuilder(
            issuer_name=x509.load_pem_x509_certificate(issuer.certificate.pem).subject
            if issuer
            else subject,
            subject_name=subject,
            public_key=original.public_key(),
            serial_number=x509.random_serial_number(),
        )
        .not_valid_before(start)
        .not_valid_after(end)
    )
    kept = {each.oid: (each.value, each.critical) for each in original.extensions}
    for value, is_critical in (kept | {each.oid: (each, critical) for each in extensions}).values():
        builder = builder.add_extension(value, is_critical)
    signed = builder.sign(private_key(issuer or identity), hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)
