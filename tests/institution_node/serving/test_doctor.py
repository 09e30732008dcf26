"""`institution_node doctor` against a real coordinator, with one fault at a time."""

import json
import socket
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from flpadpm.processes import free_address
from institution_node.cli import app
from institution_node.serving import doctor
from institution_node.state.enrolment import initialise
from institution_node.state.location import note_served
from presentation.failure import Failure
from privacy.state_folder import locked
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from tests.commands import invoke
from tests.coordinator.federation import PATIENCE, Light, eventually, in_thread
from tests.institution_node.folders import on, visits, write


@pytest.fixture
def place(federation, tmp_path, caplog):
    """Node a is connected, and must come through whatever the doctor does with its key."""
    state = initialise("a", federation.folder, tmp_path / "state").state
    federation.identities["a"] = Identity.open(state, None, Role.MEMBER)
    federation.enrol("b", "c")
    federation.serve(a=Light())
    coordinator = federation.start(rounds=1)
    eventually(lambda: "a connected" in caplog.text)
    data = write(
        tmp_path / "logs",
        activity=visits("ann", "art", range(40)) + visits("bo", "art", range(9)),
        courses=[("art", on(0), on(39), None)],
        outcomes=[("ann", "art", 0), ("bo", "art", 1)],
    )
    folder = federation.own_copy("a").folder
    yield {"data": data, "state": state, "federation": folder, "coordinator": federation.address}
    federation.serve(b=Light(), c=Light())
    coordinator.result(PATIENCE)
    assert federation.sums() == ["abc"]
    assert not any("a is out" in record.getMessage() for record in caplog.get_records("call"))


def examine(place, **changes):
    flags = [f"--{name}={value}" for name, value in (place | changes).items() if value]
    done = CliRunner().invoke(app, ["doctor", "--json", *flags])
    found = json.loads(done.stdout)
    assert isinstance(done.exception, Failure) == bool(found["wrong"])
    return found


def faults(place, **changes):
    checks = examine(place, **changes)["checks"]
    return "\n".join(f"{c['check']}: {c['detail']}" for c in checks if c["result"] == "wrong")


def only(kind, words, found):
    assert found.startswith(f"{kind}: ") and words in found and "\n" not in found, found


def test_a_sound_node_passes_and_is_left_as_it_was(place):
    state = place["state"]
    health = "doctor", "--health", "--state", state
    with locked(state):
        with pytest.raises(Failure, match="No node is serving"):
            invoke(app, *health)
        note_served(state, place["data"])
        before = {path: path.read_bytes() for path in state.rglob("*")}
        assert "Serving" in invoke(app, *health)
        found = examine(place, data=None)
        assert before == {path: path.read_bytes() for path in state.rglob("*")}
    with pytest.raises(Failure, match="No node is serving"):
        invoke(app, *health)
    assert [check["result"] for check in found["checks"]] == ["ok"] * 5
    assert (found["serving"], found["warnings"]) == (True, [])

    ageing = Identity.generate("d", Role.MEMBER, timedelta(days=100)).certificate
    (place["federation"] / "d.pem").write_bytes(ageing.pem)
    found = examine(place)
    assert (found["wrong"], found["warnings"]) == ([], [ageing.expiry_warning])


def test_data_and_identity(place, tmp_path):
    state = place["state"]
    only("data", "nowhere", faults(place, data=tmp_path / "nowhere"))
    write(place["data"], outcomes=[("ann", "art", 0), ("bo", "art", 0)])
    only("data", "nobody drops out", faults(place))
    place["data"] = None
    only("identity", "institution_node init", faults(place, state=tmp_path / "nowhere"))
    assert not (tmp_path / "nowhere").exists()
    (state / "ledger.sqlite").unlink()
    only("identity", "ledger.sqlite is missing", faults(place))
    Identity.generate("a", Role.MEMBER, timedelta(hours=-1)).save(state)
    only("identity", "--new-key", faults(place))


def test_reachability_and_version(place, monkeypatch):
    only("reachability", "connection refused", faults(place, coordinator=free_address()))
    with socket.create_server(("127.0.0.1", 0)) as other:
        in_thread(lambda: other.accept()[0].close())
        address = f"127.0.0.1:{other.getsockname()[1]}"
        only("reachability", "TLS handshake", faults(place, coordinator=address))
    monkeypatch.setattr(doctor, "PROTOCOL_VERSION", 99)
    only("version", "Upgrade flpadpm on the coordinator", faults(place))


def test_trust(place, tmp_path):
    folder, listed = place["federation"], place["federation"] / "coordinator.pem"
    stranger = initialise("stranger", folder, tmp_path / "stranger").state
    only("trust", 'does not accept the certificate of "stranger"', faults(place, state=stranger))
    for days, words in (999, "is not the coordinator"), (-0.1, "certificate has expired"):
        other = Identity.generate("coordinator", Role.COORDINATOR, timedelta(days))
        listed.write_bytes(other.certificate.pem)
        only("trust", words, faults(place))
    listed.unlink()
    only("trust", "certificate is missing", faults(place))
    (folder / "member-a.pem").unlink()
    only("trust", "This node's certificate is not in", faults(place))
