"""Who gets in, and what a member's bad messages can do."""

from queue import SimpleQueue

import grpc
import pytest

from flpadpm_proto.federation_pb2 import PROTOCOL_VERSION, FromNode, Greeting, Hello, Signal
from flpadpm_proto.federation_pb2_grpc import FederationStub
from institution_node.connection import dialling
from institution_node.connection.client import take_part
from presentation.failure import Failure
from privacy.trust import tls
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership
from tests.coordinator.certificates import issued_by
from tests.coordinator.federation import PATIENCE, Light, eventually


@pytest.fixture
def waiting(federation, caplog):
    """A coordinator with members a and b connected. Its run must still work afterwards."""
    federation.serve(a=Light(), b=Light())
    coordinator = federation.start(rounds=2, grace=0)
    eventually(lambda: "a connected" in caplog.text and "b connected" in caplog.text)
    yield federation
    federation.serve(c=Light())
    coordinator.result(PATIENCE)
    assert federation.sums() == ["abc"] * 2


def dial(federation, identity):
    address = tls.Address.parse(federation.address)
    return tls.dial(address, identity, federation.membership.coordinator())


def test_a_stranger_is_told_what_to_do_even_under_a_member_s_name(waiting, tmp_path):
    stranger = Identity.generate("a", Role.MEMBER)
    own = Membership(tmp_path / "own")
    own.enrol(stranger.certificate)
    own.enrol(waiting.membership.coordinator())
    with pytest.raises(Failure, match=r"does not accept the certificate.*membership folder"):
        take_part(Light(), address=waiting.address, identity=stranger, membership=own)


def test_a_certificate_issued_by_a_member_is_refused(waiting):
    greeting = Greeting(protocol_version=PROTOCOL_VERSION)
    with dial(waiting, waiting.identities["a"]) as channel:
        assert FederationStub(channel).Announce(greeting).run_ids
    forged = issued_by(waiting.identities["a"], "b", Role.MEMBER)
    with dial(waiting, forged) as channel, pytest.raises(grpc.RpcError):
        FederationStub(channel).Announce(greeting)


def test_there_is_no_way_in_without_a_certificate(waiting):
    anonymous = grpc.ssl_channel_credentials(waiting.membership.coordinator().pem)
    options = [("grpc.ssl_target_name_override", tls.COORDINATOR_SAN)]
    for channel in (
        grpc.insecure_channel(waiting.address),
        grpc.secure_channel(waiting.address, anonymous, options),
    ):
        with channel, pytest.raises(grpc.RpcError) as refused:
            FederationStub(channel).Announce(Greeting(protocol_version=PROTOCOL_VERSION))
        assert refused.value.code() is grpc.StatusCode.UNAVAILABLE


def test_a_removed_member_loses_its_open_connection(waiting, caplog):
    waiting.enrol("x")
    waiting.serve(waiting.own_copy("x"), x=Light(score_only=True))
    eventually(lambda: "x connected" in caplog.text)
    with dial(waiting, waiting.identities["x"]) as channel:
        announce = FederationStub(channel).Announce
        announce(Greeting(protocol_version=PROTOCOL_VERSION))
        (waiting.folder / "member-x.pem").unlink()
        with pytest.raises(grpc.RpcError) as refused:
            announce(Greeting(protocol_version=PROTOCOL_VERSION))
    assert refused.value.code() is grpc.StatusCode.PERMISSION_DENIED
    with pytest.raises(Failure, match="does not accept the certificate"):
        waiting.await_nodes("x")


def test_a_second_process_with_one_key_stops_the_first(waiting):
    first = waiting.nodes["a"]
    waiting.serve(a=Light())
    with pytest.raises(Failure, match="Another process has connected"):
        first.result(PATIENCE)


def test_another_protocol_version_is_named(waiting, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(dialling, "PROTOCOL_VERSION", 7)
        waiting.serve(x=Light())
        with pytest.raises(Failure, match=r"version 7.*version 1\. Upgrade.*the coordinator"):
            waiting.await_nodes("x")


@pytest.mark.parametrize(
    "reply",
    [
        FromNode(received=Signal()).SerializeToString(),
        FromNode(contribution={}).SerializeToString(),
        b"\xff\xff\xff",
        bytes(tls.MAX_MESSAGE_BYTES + 1),
    ],
    ids=["out of turn", "empty", "malformed", "oversized"],
)
def test_a_bad_message_costs_only_its_sender(federation, monkeypatch, caplog, reply):
    federation.enrol("x")
    federation.serve(a=Light(), b=Light(), c=Light())
    coordinator = federation.start(rounds=1)
    eventually(lambda: "Listening" in caplog.text)
    monkeypatch.setattr(tls, "OPTIONS", ())  # so that the sender's own limit is not what stops it
    outbox = SimpleQueue()
    with dial(federation, federation.identities["x"]) as channel:
        [run] = FederationStub(channel).Announce(Greeting(protocol_version=1)).run_ids
        call = channel.stream_stream("/flpadpm.v1.Federation/Attend")(iter(outbox.get, None))
        outbox.put(FromNode(hello=Hello(protocol_version=1, run_id=run)).SerializeToString())
        for answer in FromNode(joined=Signal()).SerializeToString(), reply:
            next(call)
            outbox.put(answer)
        federation.await_nodes()
        (federation.folder / "member-x.pem").unlink()
        coordinator.result(PATIENCE)
        outbox.put(None)
    assert federation.sums() == ["abc"]
    assert "Round 1 loses x" in caplog.text
    assert "Traceback" not in caplog.text
