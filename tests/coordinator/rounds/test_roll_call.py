"""Membership folders that differ cost nobody any budget."""

import pytest

from tests.coordinator.federation import PATIENCE, Light, eventually


def folder_without(federation, name):
    membership = federation.own_copy(f"without-{name}")
    (membership.folder / f"member-{name}.pem").unlink()
    return membership


@pytest.mark.parametrize(("behind", "summed"), [("abc", "abc"), ("ab", "abc"), ("a", "bcd")])
def test_the_largest_group_that_knows_itself_goes_on(federation, caplog, behind, summed):
    federation.enrol(*"abcd")
    nodes, old = {name: Light() for name in "abcd"}, folder_without(federation, "d")
    for name, node in nodes.items():
        federation.serve(old if name in behind else None, **{name: node})
    federation.run(rounds=3)
    federation.await_nodes()

    assert federation.sums() == [summed] * 3
    assert {name: node.rounds for name, node in nodes.items()} == {
        name: [1, 2, 3] if name in summed else [] for name in nodes
    }
    assert caplog.text.count("folder at a lacks the certificate of d") == 1
    assert caplog.text.count(f"{old.folder} lacks the certificate of 'd'") == len(behind)


def test_with_too_few_it_waits_for_the_certificate_and_nothing_is_spent(federation, caplog):
    federation.enrol(*"abc")
    old = folder_without(federation, "c")
    nodes = federation.serve(old, a=Light()) | federation.serve(b=Light(), c=Light())
    coordinator = federation.start(rounds=1)
    eventually(lambda: "Fewer than 3 nodes accept one another" in caplog.text)
    assert federation.query("SELECT * FROM attempts") == []

    old.enrol(federation.identities["c"].certificate)
    coordinator.result(PATIENCE)
    assert [node.rounds for node in nodes.values()] == [[1]] * 3
