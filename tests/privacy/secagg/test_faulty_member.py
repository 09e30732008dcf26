"""One member's bad message costs that member, or the attempt. It never bends the sum."""

from dataclasses import replace

import numpy as np
import pytest

from flpadpm_proto.secagg_pb2 import Contribution
from privacy.secagg import STEP, BadContribution, Reason, RoundAborted, Stage
from privacy.secagg.roster import keys_statement
from tests.privacy.secagg.federation import CONTEXT, Attempt, carried


def assert_ends_with(attempt, contributors):
    result = attempt.reach(None).aggregator.result
    assert result.contributors == set(contributors)
    assert np.abs(result.mean - attempt.plain_mean(contributors)).max() <= STEP


def flipped(value):
    return value[:9] + bytes([value[9] ^ 1]) + value[10:]


def first_revealed(message):
    return message.revealed.shares[0]


DAMAGE = {
    "unsigned key": (Stage.KEYS, lambda m: setattr(m.keys, "mask_key", flipped(m.keys.mask_key))),
    "unsigned minimum": (Stage.KEYS, lambda m: setattr(m.keys, "min_threshold", 4)),
    "share missing": (Stage.SHARES, lambda m: m.shares.shares.pop()),
    "share twice": (Stage.SHARES, lambda m: m.shares.shares.append(m.shares.shares[0])),
    "share cut": (Stage.SHARES, lambda m: setattr(m.shares.shares[0], "ciphertext", b"x")),
    "update cut": (Stage.MASKED, lambda m: setattr(m.masked, "words", m.masked.words[:-1])),
    "no signature": (Stage.CONFIRMATION, lambda m: m.confirmation.ClearField("signature")),
    "reveal missing": (Stage.REVEALED, lambda m: m.revealed.shares.pop()),
    "wrong kind": (Stage.REVEALED, lambda m: setattr(first_revealed(m), "mask_key", bytes(33))),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_malformed_contribution_harms_nothing(case):
    stage, damage = DAMAGE[case]
    attempt = Attempt().reach(stage)
    member = attempt.order[0]
    good = attempt.ask(member)
    bad = carried(good)
    damage(bad)
    with pytest.raises(BadContribution):
        attempt.aggregator.receive(member, bad)
    attempt.aggregator.receive(member, good)
    assert_ends_with(attempt, attempt.order)


@pytest.mark.parametrize("stage", Stage)
def test_stale_repeated_early_and_strangers_contributions_harm_nothing(stage):
    attempt = Attempt().reach(stage)
    member = attempt.order[0]
    stale = Attempt(context=replace(CONTEXT, attempt=1)).reach(None).sent[member]
    good = attempt.ask(member)
    for bad in [*stale, *attempt.sent[member][:-1], Contribution()]:
        with pytest.raises(BadContribution):
            attempt.aggregator.receive(member, bad)
    attempt.aggregator.receive(member, good)
    for sender in member, b"stranger":
        with pytest.raises(BadContribution):
            attempt.aggregator.receive(sender, good)
    assert attempt.aggregator.awaited == set(attempt.order[1:])
    assert_ends_with(attempt, attempt.order)


@pytest.mark.parametrize("case", ["low order", "short", "copied"])
def test_signed_but_unusable_keys_leave_only_their_member_out(case):
    attempt = Attempt()
    member, peer = attempt.order[:2]
    bad, peers = attempt.ask(member), attempt.ask(peer)
    attempt.aggregator.receive(peer, peers)
    keys = {"low order": bytes(32), "short": b"x", "copied": peers.keys.mask_key}
    bad.keys.seal_key = keys[case]
    bad.keys.signature = attempt.identities[member].sign(keys_statement(bad.keys))
    with pytest.raises(BadContribution, match="weak, or is used twice"):
        attempt.aggregator.receive(member, bad)
    attempt.close_stage(without=[member])
    assert_ends_with(attempt, attempt.order[1:])


def test_a_member_cannot_send_anothers_keys():
    attempt = Attempt()
    with pytest.raises(BadContribution, match="another member's"):
        attempt.aggregator.receive(attempt.order[0], attempt.ask(attempt.order[1]))


def test_an_update_that_comes_after_its_stage_stays_out_of_the_sum():
    attempt = Attempt().reach(Stage.MASKED)
    slow = attempt.order[0]
    late = attempt.ask(slow)
    attempt.close_stage(without=[slow])
    with pytest.raises(BadContribution):
        attempt.aggregator.receive(slow, late)
    assert_ends_with(attempt, attempt.order[1:])


def test_a_share_that_does_not_open_stops_its_recipient_and_names_its_dealer():
    attempt = Attempt().reach(Stage.SHARES)
    dealt = attempt.ask(attempt.order[0])
    share = dealt.shares.shares[0]
    share.ciphertext = flipped(share.ciphertext)
    attempt.aggregator.receive(attempt.order[0], dealt)
    attempt.close_stage()
    with pytest.raises(RoundAborted, match="member-0") as aborted:
        attempt.ask(share.peer)
    assert aborted.value.reason is Reason.BAD_CIPHERTEXT
    attempt.close_stage(without=[share.peer])
    assert_ends_with(attempt, set(attempt.order) - {share.peer})


@pytest.mark.parametrize("kind", ["seed", "mask_key"])
def test_a_wrong_revealed_share_gives_no_sum(kind):
    attempt = Attempt().reach(Stage.MASKED)
    attempt.close_stage(without=attempt.order[-1:])
    revealed = attempt.reach(Stage.REVEALED).ask(attempt.order[0])
    share = next(each for each in revealed.revealed.shares if each.HasField(kind))
    setattr(share, kind, flipped(getattr(share, kind)))
    attempt.aggregator.receive(attempt.order[0], revealed)
    with pytest.raises(RoundAborted) as aborted:
        attempt.close_stage()
    assert aborted.value.reason is Reason.BAD_SHARE
    assert attempt.aggregator.result is None
