"""Resuming, repeating and handing out runs."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from presentation.failure import BadInput, Failure
from tests.coordinator.federation import PATIENCE, START, Light, Vanished, eventually, vanish_in
from tests.disks import fill_disk


def interrupted(federation, **settings):
    """Stop a run in its third round, by damaging the coordinator's membership folder."""
    damaged = federation.folder / "damaged.pem"

    def damage(number):
        if number == 3 and nodes["a"].rounds == [1, 2]:
            eventually(lambda: 3 in nodes["b"].rounds and 3 in nodes["c"].rounds)
            damaged.write_text("-----BEGIN CERTIFICATE-----")

    federation.enrol(*"abc")
    own = federation.own_copy("nodes")
    nodes = federation.serve(own, a=Light(0.25, on_train=damage), b=Light(0.25), c=Light(0.25))
    with pytest.raises(Failure, match=r"damaged\.pem"):
        federation.run(rounds=5, **settings)
    damaged.unlink()
    return nodes


@pytest.mark.parametrize("new", [False, True])
def test_the_same_command_resumes_with_a_new_attempt_number(federation, caplog, new):
    nodes = interrupted(federation, new=new)
    result = federation.run(rounds=5, new=new)
    federation.await_nodes()

    assert f"Resuming run {result.run} after round 2" in caplog.text
    assert federation.query("SELECT attempt FROM attempts WHERE round = 3") == [(1,), (2,)]
    assert nodes["a"].rounds == [1, 2, 3, 3, 4, 5]
    np.testing.assert_allclose(nodes["c"].final, START + 5 * 0.25, atol=1e-4)


def test_a_full_disk_names_the_store_and_the_same_command_resumes(federation):
    def fill_in_round_2(number):
        if nodes["a"].rounds == [1]:
            fill()

    with pytest.raises(Failure, match=r"runs\.sqlite.*disk is full"), fill_disk() as fill:
        nodes = federation.serve(a=Light(0.5, on_train=fill_in_round_2), b=Light(0.5), c=Light(0.5))
        federation.run(rounds=3)
    federation.run(rounds=3)
    federation.await_nodes()
    assert nodes["a"].rounds == [1, 2, 2, 3]
    np.testing.assert_allclose(nodes["b"].final, START + 1.5, atol=1e-4)


def test_another_plan_over_an_unfinished_run_needs_new(federation):
    nodes = interrupted(federation)
    with pytest.raises(BadInput, match=r"after 2 of 5 rounds.*rounds 5, not 1.*--new"):
        federation.run(rounds=1)

    federation.run(rounds=1, new=True)
    federation.await_nodes()
    assert federation.query("SELECT status FROM runs") == [("abandoned",), ("finished",)]
    np.testing.assert_allclose(nodes["a"].final, START + 0.25, atol=1e-4)


def test_a_finished_plan_is_repeated_only_with_new(federation):
    nodes = federation.serve(a=Light(), b=Light(), c=Light())
    first = federation.run(rounds=1)
    federation.await_nodes()
    federation.serve(**nodes)

    again = federation.run(rounds=1)
    assert (again.run, again.already_finished, nodes["a"].rounds) == (first.run, True, [1])

    second = federation.run(rounds=1, new=True)
    federation.await_nodes()
    assert list(nodes["a"].finals) == [first.run, second.run]


@pytest.mark.parametrize("rounds", [2, 3], ids=["same command", "next run"])
def test_a_node_that_missed_the_end_gets_it_when_the_coordinator_is_next_up(federation, rounds):
    absent = Light(0.5, on_train=vanish_in(2))

    def bring_in_d(number):
        if number == 1 and absent.run is None:
            federation.serve(d=absent)
            eventually(lambda: len(federation.query("SELECT * FROM members")) == 4)

    nodes = federation.serve(a=Light(0.5, on_train=bring_in_d), b=Light(0.5), c=Light(0.5))
    first = federation.run(rounds=2, grace=0)
    with pytest.raises(Vanished):
        federation.await_nodes("d")
    federation.await_nodes(*nodes)

    coordinator = federation.start(rounds=rounds, grace=PATIENCE if rounds == 2 else 0)
    federation.serve(d=absent)
    federation.await_nodes("d")
    np.testing.assert_allclose(absent.finals[first.run], START + 1, atol=1e-4)
    federation.serve(**nodes)
    assert coordinator.result(PATIENCE).already_finished == (rounds == 2)


def test_a_store_from_a_later_release_or_a_damaged_one_is_left_alone(federation):
    path = federation.state / "runs.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(Failure, match="later release"):
        federation.run()

    path.write_bytes(b"not a database" * 100)
    with pytest.raises(Failure, match=r"runs\.sqlite.*backup"):
        federation.run()
    assert path.read_bytes() == b"not a database" * 100
