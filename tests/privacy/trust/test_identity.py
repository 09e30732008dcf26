import hashlib
import json
import ssl
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st

from presentation.failure import BadInput, Failure
from privacy.trust.certificate import COORDINATOR_SAN, BadCertificate, Certificate, Role
from privacy.trust.identity import Identity
from tests.privacy.trust.certificates import private_key, variant

MEMBER = Identity.generate("north", Role.MEMBER)
OTHER = Identity.generate("south", Role.MEMBER)
COORDINATOR = Identity.generate("hub", Role.COORDINATOR)
DER = ssl.PEM_cert_to_DER_cert(MEMBER.certificate.pem.decode())


def test_a_certificate_reads_back_from_its_pem():
    read = Certificate.from_pem(MEMBER.certificate.pem)
    assert (read.name, read.role) == ("north", Role.MEMBER)
    assert read.fingerprint == hashlib.sha256(DER).digest()
    assert COORDINATOR.certificate.role is Role.COORDINATOR


def test_a_signature_holds_for_one_party_one_message_and_this_protocol():
    MEMBER.certificate.verify(MEMBER.sign(b"text"), b"text")
    bare = private_key(MEMBER).sign(b"text", ec.ECDSA(hashes.SHA256()))
    for signature in MEMBER.sign(b"other"), OTHER.sign(b"text"), bare, b"":
        with pytest.raises(InvalidSignature):
            MEMBER.certificate.verify(signature, b"text")


@pytest.mark.parametrize(
    "name", ["Université de Liège", "King's College", "清华大学", "दिल्ली", "a.b-1"]
)
def test_real_names_are_kept(name):
    assert Identity.generate(name, Role.MEMBER).certificate.name == name


@pytest.mark.parametrize(
    "name",
    ["", "..", "a/b", "a\\b", "-x", "=1", "a ", "a\n", "a\x1b[2J", "a\u202eb", "a\udc80", "é" * 33],
)
def test_unsafe_names_are_refused(name):
    with pytest.raises(BadInput, match="cannot be a name"):
        Identity.generate(name, Role.MEMBER)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"extensions": [x509.BasicConstraints(True, None)]}, "could issue"),
        ({"extensions": [x509.KeyUsage(True, *[False] * 4, True, *[False] * 3)]}, "could issue"),
        ({"extensions": [x509.KeyUsage(True, *[False] * 8)], "critical": False}, "could issue"),
        ({"extensions": [x509.SubjectAlternativeName([x509.DNSName(COORDINATOR_SAN)])]}, "neither"),
        ({"issuer": OTHER}, "its own key"),
        ({"name": "../north"}, "plain name"),
    ],
)
def test_a_certificate_of_another_shape_is_refused(change, cause):
    assert Certificate.from_pem(variant(MEMBER)).name == "north"
    with pytest.raises(BadCertificate, match=cause):
        Certificate.from_pem(variant(MEMBER, **change))


@pytest.mark.filterwarnings("ignore:Parsed a serial number")
@given(st.integers(1, 255))
def test_any_altered_byte_under_the_signature_is_a_bad_certificate(flip):
    for place in range(flip % 8, len(x509.load_der_x509_certificate(DER).tbs_certificate_bytes), 8):
        altered = bytearray(DER)
        altered[place] ^= flip
        with pytest.raises(BadCertificate):
            Certificate.from_pem(ssl.DER_cert_to_PEM_cert(altered).encode())


def test_an_identity_is_made_once_and_for_its_owner_alone(tmp_path):
    state = tmp_path / "state"
    assert not Identity.exists(state)
    with ThreadPoolExecutor(4) as pool:
        opened = set(pool.map(lambda _: Identity.open(state, "north", Role.MEMBER), range(4)))
    assert opened == {Identity.open(state, None, Role.MEMBER)}
    assert Identity.exists(state)
    assert all(path.stat().st_mode & 0o077 == 0 for path in [state, *state.iterdir()])


def test_unnamed_members_get_different_names(tmp_path):
    one, two = (Identity.open(tmp_path / each, None, Role.MEMBER) for each in "ab")
    assert one.certificate.name != two.certificate.name


def stored(**changes):
    fields = {
        "version": 1,
        "certificate": MEMBER.certificate.pem.decode(),
        "key": MEMBER.key_pem.decode(),
    }
    return json.dumps(fields | changes)


def test_the_first_format_opens(tmp_path):
    (tmp_path / "identity.json").write_text(stored())
    MEMBER.certificate.verify(Identity.open(tmp_path, "north", Role.MEMBER).sign(b"text"), b"text")


UNUSABLE = {
    "empty": ("", "north", Role.MEMBER, "damaged"),
    "a list": ("[]", "north", Role.MEMBER, "damaged"),
    "cut short": (stored()[:300], "north", Role.MEMBER, "damaged"),
    "another key": (stored(key=OTHER.key_pem.decode()), "north", Role.MEMBER, "damaged"),
    "newer": (stored(version=2), "north", Role.MEMBER, "later release"),
    "expired": (
        stored(certificate=variant(MEMBER, expired=True).decode()),
        None,
        Role.MEMBER,
        "expired",
    ),
    "another name": (stored(), "south", Role.MEMBER, '"north", not to "south"'),
    "another role": (stored(), None, Role.COORDINATOR, "belongs to a member"),
}


@pytest.mark.parametrize("case", UNUSABLE)
def test_an_unusable_identity_is_named_and_left_alone(tmp_path, case):
    content, name, role, cause = UNUSABLE[case]
    path = tmp_path / "identity.json"
    path.write_text(content)
    with pytest.raises(Failure) as failure:
        Identity.open(tmp_path, name, role)
    assert cause in str(failure.value).replace(str(tmp_path), "")
    assert str(path) in str(failure.value)
    assert path.read_text() == content


def pair(identity):
    return identity.key_pem, identity.certificate.pem


def handshake(server_pair, client_pair):
    """The certificate that a server saw on loopback, with each side's usual trust roots."""
    echo = grpc.unary_unary_rpc_method_handler(
        lambda _, call: call.auth_context()["x509_pem_cert"][0]
    )
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("t", {"who": echo})]
    )
    roots = OTHER.certificate.pem + MEMBER.certificate.pem
    port = server.add_secure_port(
        "127.0.0.1:0", grpc.ssl_server_credentials([server_pair], roots, True)
    )
    server.start()
    credentials = grpc.ssl_channel_credentials(COORDINATOR.certificate.pem, *client_pair)
    options = [("grpc.ssl_target_name_override", COORDINATOR_SAN), ("grpc.enable_http_proxy", 0)]
    try:
        with grpc.secure_channel(f"127.0.0.1:{port}", credentials, options) as channel:
            return Certificate.from_pem(channel.unary_unary("/t/who")(b"", timeout=10))
    finally:
        server.stop(0).wait()


def test_certificates_serve_as_roots_for_mutual_tls():
    assert handshake(pair(COORDINATOR), pair(MEMBER)) == MEMBER.certificate


def issued_by(issuer, role):
    identity = Identity.generate("guest", role)
    authority = x509.AuthorityKeyIdentifier(issuer.certificate.key_id, None, None)
    return identity.key_pem, variant(
        identity, issuer=issuer, extensions=[authority], critical=False
    )


@pytest.mark.parametrize(
    ("server", "client"),
    [
        (pair(COORDINATOR), pair(Identity.generate("north", Role.MEMBER))),
        (pair(COORDINATOR), issued_by(MEMBER, Role.MEMBER)),
        (pair(Identity.generate("hub", Role.COORDINATOR)), pair(MEMBER)),
        (issued_by(MEMBER, Role.COORDINATOR), pair(MEMBER)),
        (issued_by(COORDINATOR, Role.COORDINATOR), pair(MEMBER)),
        (pair(OTHER), pair(MEMBER)),
    ],
)
def test_tls_refuses_strangers_and_issued_certificates_in_both_directions(server, client):
    with pytest.raises(grpc.RpcError) as refusal:
        handshake(server, client)
    assert refusal.value.code() is grpc.StatusCode.UNAVAILABLE
