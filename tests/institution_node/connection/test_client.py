"""The client against a scripted coordinator, over real TLS."""

import socket

import numpy as np
import pytest

from flpadpm_proto.federation_pb2 import Final, Plan, Run, ToNode
from institution_node.connection.client import take_part
from institution_node.connection.dialling import await_run
from institution_node.policy import Refusal
from presentation.failure import BadInput, Failure
from privacy.secagg import Reason
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from tests.coordinator.certificates import issued_by
from tests.coordinator.federation import PATIENCE, START, Light, eventually, in_thread
from tests.institution_node.scripted import ask

RUN = ToNode(run=Run(id="r", plan=Plan(model="flpadpm", rounds=9)))
FINAL = ToNode(final=Final(shared=START.tobytes()))


@pytest.mark.parametrize("again", [(2, 2), (2, 1), (1, 3)])
def test_a_repeated_or_earlier_attempt_is_refused_even_after_a_break(coordinator, again):
    node = Light()
    with pytest.raises(Refusal, match="No attempt is made twice"):
        take_part(node, **coordinator.listen([RUN, ask(2, 2)], [RUN, ask(*again)]))
    assert node.rounds == [2]
    assert "after round 2, attempt 2" in coordinator.refusal


@pytest.mark.parametrize(
    "shared", [b"", b"12345", *(np.float32([0, bad]).tobytes() for bad in (np.nan, -np.inf, 101))]
)
@pytest.mark.parametrize("final", [False, True])
def test_an_unusable_model_never_reaches_the_participant(coordinator, shared, final):
    node = Light()
    message = ToNode(final=Final(shared=shared)) if final else ask(1, 1, shared)
    with pytest.raises(Refusal, match="θ_D"):
        take_part(node, **coordinator.listen([RUN, message]))
    assert (node.rounds, node.finals, coordinator.heard) == ([], {}, [["joined", "refusal"]])


def test_after_an_abort_nothing_further_is_sent_in_that_attempt(coordinator, caplog):
    lone = ToNode(instruction={"roster": {}})
    scripts = [RUN, ask(1, 1), lone, lone], [RUN, lone], [RUN, ask(1, 2), FINAL]
    node = Light()
    take_part(node, **coordinator.listen(*scripts))

    assert coordinator.heard == [
        ["joined", "contribution"],
        ["joined"],
        ["joined", "contribution", "received"],
    ]
    assert f"Left round 1: {Reason.TOO_FEW.value}" in caplog.text
    assert (node.rounds, list(node.final)) == ([1, 1], list(START))


def test_nothing_is_trained_or_finished_before_the_run_is_joined(coordinator):
    other = ToNode(run=Run(id="another"))
    node = Light()
    take_part(node, **coordinator.listen([ask(1, 1)], [FINAL], [other], [RUN, FINAL]))
    assert (node.rounds, coordinator.heard) == ([], [[], [], [], ["joined", "received"]])


def test_it_returns_and_joins_no_other_run_once_its_own_is_withdrawn(coordinator):
    node = Light()
    coordinator.offered = ["newer"]
    take_part(node, run_id="r", **coordinator.listen([RUN], [RUN, FINAL]))
    assert (coordinator.heard, node.finals) == ([["joined"]], {})


def test_a_policy_that_changed_while_it_waited_is_declared_before_joining(coordinator):
    old, new = Light(), Light(min_threshold=4)
    take_part(old, refresh=lambda: new, **coordinator.listen([RUN], [RUN, FINAL]))
    assert (coordinator.heard, old.run) == ([[], ["joined", "received"]], None)


@pytest.mark.parametrize("forged", [False, True], ids=["a stranger", "issued by a member"])
def test_only_the_coordinator_s_own_certificate_is_trusted(coordinator, forged):
    impostor = Identity.generate("coordinator", Role.COORDINATOR)
    if forged:
        impostor = issued_by(coordinator.node, "coordinator", Role.COORDINATOR)
    with pytest.raises(Failure, match=r"is not the coordinator whose certificate.*--federation"):
        take_part(Light(), **coordinator.listen([RUN, FINAL], identity=impostor))
    assert coordinator.heard == []


def test_it_waits_for_a_certificate_and_then_for_a_run_that_it_has_not_done(coordinator, caplog):
    (coordinator.membership.folder / "coordinator.pem").unlink()
    waiting = in_thread(await_run, {"r"}.__contains__, **coordinator.listen())
    eventually(lambda: "certificate to appear in" in caplog.text)
    coordinator.membership.enrol(coordinator.identity.certificate)
    eventually(lambda: "to start a new run" in caplog.text)
    coordinator.offered = ["r", "s"]
    assert waiting.result(PATIENCE) == "s"


def test_a_tunnel_with_nothing_behind_it_is_no_refusal(coordinator):
    with socket.create_server(("127.0.0.1", 0)) as tunnel:
        tunnel.settimeout(PATIENCE)
        where = coordinator.listen() | {"address": f"127.0.0.1:{tunnel.getsockname()[1]}"}
        waiting = in_thread(take_part, Light(), **where)
        for _ in range(6):
            tunnel.accept()[0].close()
    (coordinator.membership.folder / "member-a.pem").unlink()
    with pytest.raises(Failure, match=r"does not hold the certificate of this node.*init"):
        waiting.result(PATIENCE)


@pytest.mark.parametrize("address", ["example", "https://127.0.0.1:1", ":1", "127.0.0.1:70000"])
def test_a_bad_address_is_bad_input(coordinator, address):
    with pytest.raises(BadInput, match="HOST:PORT"):
        take_part(Light(), **coordinator.listen() | {"address": address})


@pytest.mark.parametrize("run_id", ["r\n10:00:00 a forged line", "r" * 65, ""])
def test_a_run_id_that_could_forge_a_log_line_goes_no_further(coordinator, run_id, caplog):
    coordinator.offered = [run_id]
    with pytest.raises(Failure, match="malformed id"):
        take_part(Light(), **coordinator.listen())
    assert "forged" not in caplog.text
