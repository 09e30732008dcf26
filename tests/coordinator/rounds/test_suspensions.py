"""What one member's lasting fault can cost the others."""

import numpy as np
import pytest

from coordinator.rounds import suspensions
from coordinator.rounds.suspensions import Suspensions, hold_after_restart, pause_after
from coordinator.store import AttemptRecord, open_store
from institution_node.connection import conversation
from privacy.secagg import Contributor
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from tests.coordinator.federation import PATIENCE, START, Light, eventually


def hang_up(contribution):
    raise conversation.Ended("it always does")


def empty(contribution):
    contribution.Clear()


def false_ciphertext(contribution):
    for share in contribution.shares.shares:
        share.ciphertext = bytes(len(share.ciphertext))


def false_revelation(contribution):
    for share in contribution.revealed.shares:
        share.seed = bytes(len(share.seed))


@pytest.fixture
def spoil_x(monkeypatch):
    def spoil_x(spoil):
        class Faulty(Contributor):
            def respond(self, instruction):
                contribution = super().respond(instruction)
                if self._identity.certificate.name == "x":
                    spoil(contribution)
                return contribution

        monkeypatch.setattr(conversation, "Contributor", Faulty)

    monkeypatch.setattr(suspensions, "_FIRST_SECONDS", 1000)
    return spoil_x


@pytest.mark.parametrize("spoil", [hang_up, empty])
def test_a_member_that_fails_every_attempt_sits_out(federation, caplog, spoil_x, spoil):
    spoil_x(spoil)
    nodes = federation.serve(a=Light(), b=Light(), x=Light())
    coordinator = federation.start(rounds=2)
    eventually(lambda: "x sits out for 17 min" in caplog.text)
    federation.serve(c=Light())
    coordinator.result(PATIENCE)
    assert (federation.sums(), nodes["a"].rounds) == (["abc"] * 2, [1, 1, 1, 2])


def test_the_dealer_of_false_shares_is_left_out_and_not_its_victims(federation, caplog, spoil_x):
    spoil_x(false_ciphertext)
    nodes = federation.serve(a=Light(), b=Light(), c=Light(), x=Light())
    federation.run(rounds=2)
    assert (federation.sums(), nodes["a"].rounds) == (["abc"] * 2, [1, 1, 2])
    assert "has had a false share from x" in caplog.text


def test_a_fault_that_cannot_be_traced_holds_everyone_back(federation, caplog, spoil_x):
    spoil_x(false_revelation)
    nodes = federation.serve(a=Light(), b=Light(), x=Light())
    coordinator = federation.start(rounds=1)
    eventually(lambda: caplog.text.count("sits out for 17 min, lest") == 3)
    federation.serve(c=Light(), d=Light(), e=Light())
    coordinator.result(PATIENCE)
    assert (federation.sums(), nodes["a"].rounds) == (["cde"], [1, 1])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_update_that_is_not_finite_is_in_no_sum(federation, caplog, value):
    nodes = federation.serve(a=Light(0.5), b=Light(0.5), c=Light(0.5), x=Light(value))
    federation.run(rounds=2)
    federation.await_nodes()
    assert federation.sums() == ["abc"] * 2
    np.testing.assert_allclose(nodes["x"].final, START + 1, atol=1e-4)
    assert "update in round 1 is not finite" in caplog.text


@pytest.mark.parametrize(("good_rounds", "sits_out"), [(1, True), (11, False)])
def test_only_as_many_failures_as_the_allowance_covers_are_forgiven(good_rounds, sits_out):
    sample, held = {b"x": Identity.generate("x", Role.MEMBER).certificate}, Suspensions()
    failed = AttemptRecord(1, 1, 0, frozenset(), {b"x": "it left"}, {b"x"}, failure="too few")
    good = AttemptRecord(1, 2, 0, frozenset(sample), {}, {b"x"})
    for attempt in failed, *[good] * good_rounds, failed:
        held.note(attempt, sample)
    assert bool(held.seconds_left(b"x")) == sits_out


def test_a_loop_of_restarts_is_slowed_by_the_stored_attempts(federation):
    federation.serve(a=Light(), b=Light(), c=Light())
    federation.run(rounds=1)
    holds = []
    with open_store(federation.state) as store:
        run = store.latest_run()
        for _ in range(9):
            store.begin_attempt(run.id, 2)
            holds.append(hold_after_restart(federation.state, run))
    assert holds[:3] == [0, 0, 0]
    assert holds[-1] == pytest.approx(pause_after(7), abs=PATIENCE)
    assert pause_after(7) > 18 * 3600
