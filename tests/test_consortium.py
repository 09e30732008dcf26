"""Setting up a consortium and keeping it going: members, keys, expiry and private files."""

import shutil
from datetime import timedelta

import pytest

from coordinator.cli import app as coordinator
from institution_node.cli import app as node
from presentation.failure import BadInput, Failure
from privacy.budget.audit import AuditLog
from privacy.state_folder import locked, make_private
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership
from tests.commands import invoke, invoke_json
from tests.coordinator.federation import Light, eventually
from tests.institution_node.folders import visits, write


def test_parties_who_swap_certificates_read_out_one_fingerprint(tmp_path):
    hub, north = tmp_path / "hub", tmp_path / "north side"
    assert "coordinator run --federation" in invoke(coordinator, "init", "--federation", hub)
    said = invoke(node, "init", "--name", "North", "--federation", north)
    assert (
        f"institution_node serve --data DIR --coordinator HOST:PORT --federation '{north}'" in said
    )

    def listings():
        sides = (coordinator, hub), (node, north)
        return [invoke_json(app, "members", "--federation", folder) for app, folder in sides]

    assert len({found["folder_fingerprint"] for found in listings()}) == 2
    shutil.copy(hub / "coordinator.pem", north)
    shutil.copy(north / "member-North.pem", hub / "from-the-post.crt")
    one, other = listings()
    assert one["folder_fingerprint"] == other["folder_fingerprint"]
    assert [party["name"] for party in one["parties"]] == ["coordinator", "North"]
    with pytest.raises(BadInput, match="no certificate in"):
        invoke(node, "members", "--federation", tmp_path / "typo")


def test_members_come_and_go_and_expire_in_mid_run(federation, caplog):
    def change_members(number):
        if number == 2:
            federation.serve(e=Light())
            eventually(lambda: federation.query("SELECT 1 FROM members WHERE name = 'e'"))
        if number == 3:
            (federation.folder / "member-d.pem").rename(federation.folder / "member-d.pem.old")

    def stay_until_removed(number):
        if number == 3:
            eventually(lambda: "d is out" in caplog.text)

    lapsed = Identity.generate("lapsed", Role.MEMBER, timedelta(hours=-1))
    federation.membership.enrol(lapsed.certificate)
    leaver = Light(on_train=stay_until_removed)
    federation.serve(a=Light(on_train=change_members), b=Light(), c=Light(), d=leaver)
    federation.run(rounds=4, grace=0.1, min_nodes=4)
    assert federation.sums() == ["abcd", "abcd", "abce", "abce"]
    assert caplog.text.count('The certificate of "lapsed" expired on') == 1


def test_a_node_s_new_key_keeps_its_ledger_even_after_expiry_and_a_crash(tmp_path, monkeypatch):
    state, folder = tmp_path / "state", tmp_path / "folder"
    init = "init", "--state", state, "--federation", folder
    invoke(node, *init, "--name", "North")
    old = Identity.generate("North", Role.MEMBER, timedelta(hours=-1))
    old.save(state)
    Membership(folder).enrol(old.certificate, replace=True)
    ledger = (state / "ledger.sqlite").read_bytes()
    with pytest.raises(Failure, match=r"expired.*institution_node init --new-key"):
        invoke(node, *init)
    with locked(state), pytest.raises(Failure, match="in use"):
        invoke(node, *init, "--new-key")
    assert Identity.stored(state, Role.MEMBER) == old

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Membership, "enrol", lambda *_, **__: 1 / 0)
        invoke(node, *init, "--new-key")
    new = invoke_json(node, *init)["certificate_fingerprint"]

    assert [(m.name, key.hex()) for key, m in Membership(folder).members().items()] == [
        ("North", new)
    ]
    assert (state / "ledger.sqlite").read_bytes() == ledger
    entry = AuditLog(state).entries()[-1]
    assert entry["event"] == "replaced its key"
    assert entry["old"] == old.certificate.fingerprint.hex() != new == entry["new"]


def test_a_new_key_never_takes_another_party_s_place(tmp_path):
    where = "--federation", tmp_path / "folder"
    theirs = invoke_json(node, "init", "--name", "North", "--state", tmp_path / "a", *where)
    with pytest.raises(BadInput, match="no key to replace"):
        invoke(node, "init", "--new-key", "--state", tmp_path / "b", *where)
    invoke(node, "init", "--name", "North", "--state", tmp_path / "b")
    with pytest.raises(Failure, match="another member"):
        invoke(node, "init", "--new-key", "--state", tmp_path / "b", *where)
    assert Membership(tmp_path / "folder").fingerprint() == theirs["folder_fingerprint"]


def test_a_coordinator_is_warned_of_expiry_and_its_new_key_keeps_its_runs(federation, caplog):
    where = "--state", federation.state, "--federation", federation.folder
    ageing = Identity.generate("coordinator", Role.COORDINATOR, timedelta(days=170))
    ageing.save(federation.state)
    federation.membership.enrol(ageing.certificate, replace=True)
    federation.serve(a=Light(), b=Light(), c=Light())
    first = federation.run(rounds=1)
    federation.await_nodes()
    [warning] = invoke_json(coordinator, "status", *where)["warnings"]
    assert "coordinator init --new-key" in warning and warning in caplog.messages

    invoke(coordinator, "init", "--new-key", *where)
    assert federation.membership.coordinator() != ageing.certificate
    assert federation.run(rounds=1).run == first.run
    assert invoke_json(coordinator, "status", *where)["warnings"] == []


def open_to_others(*folders):
    paths = [path for folder in folders for path in (folder, *folder.rglob("*"))]
    return [path for path in paths if path.stat().st_mode & 0o077]


def test_state_is_for_its_owner_only(federation, tmp_path):
    existing, cached, seen = tmp_path / "existing", tmp_path / "cached", {}
    existing.mkdir()
    for folder in existing, federation.state:
        folder.chmod(0o775)
    invoke(node, "init", "--name", "North", "--state", existing)
    data = write(tmp_path / "logs", activity=visits("ann", "art", range(9)))
    invoke(node, "check", "--data", data, "--state", cached)
    assert any((cached / "cache").iterdir())

    def look(_):
        seen.update({path.name: open_to_others(path) for path in federation.state.iterdir()})

    federation.serve(a=Light(on_train=look), b=Light(), c=Light())
    federation.run(rounds=1)
    invoke(coordinator, "status", "--state", federation.state)
    assert seen.keys() >= {"lock", "runs.sqlite-wal", "runs.sqlite-shm"} and not any(seen.values())
    assert open_to_others(existing, cached, federation.state) == []


def test_a_folder_that_all_users_share_is_not_closed(tmp_path, caplog):
    tmp_path.chmod(0o1777)
    make_private(tmp_path)
    assert tmp_path.stat().st_mode & 0o777 == 0o777
    assert "Other users share" in caplog.text
