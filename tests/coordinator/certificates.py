from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from privacy.trust.identity import Identity


def issued_by(issuer, name, role):
    """An identity whose certificate looks like any other, but was signed by a member's key."""
    model = Identity.generate(name, role)
    own = x509.load_pem_x509_certificate(model.certificate.pem)
    parent = x509.load_pem_x509_certificate(issuer.certificate.pem)
    builder = x509.CertificateBuilder(
        parent.subject, own.subject, own.public_key(), own.serial_number
    )
    builder = builder.not_valid_before(own.not_valid_before_utc)
    builder = builder.not_valid_after(own.not_valid_after_utc)
    for extension in own.extensions:
        value = extension.value
        if isinstance(value, x509.AuthorityKeyIdentifier):
            value = x509.AuthorityKeyIdentifier.from_issuer_public_key(parent.public_key())
        builder = builder.add_extension(value, extension.critical)
    key = serialization.load_pem_private_key(issuer.key_pem, None)
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    chain = SimpleNamespace(pem=pem + issuer.certificate.pem)
    return SimpleNamespace(certificate=chain, key_pem=model.key_pem)
