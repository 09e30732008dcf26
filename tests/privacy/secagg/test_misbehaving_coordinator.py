"""A mock coordinator breaks the protocol. Nodes stop, and what they sent opens no update."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from flpadpm_proto import secagg_pb2 as wire
from flpadpm_proto.federation_pb2 import Plan
from privacy.secagg import (
    MAX_MEMBERS,
    Contributor,
    Reason,
    RoundAborted,
    RoundContext,
    Stage,
    contributor,
    fixed_point,
    masks,
    shamir,
)
from privacy.secagg.roster import Roster, keys_statement
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from tests.privacy.secagg.federation import CONTEXT, LENGTH, PLAN, Attempt, carried


def roster(keys):
    return wire.Instruction(roster=wire.Roster(keys=keys))


def survivors(members):
    return wire.Instruction(survivors=wire.Survivors(members=members))


def unmasking(confirmations):
    return wire.Instruction(unmasking=wire.Unmasking(confirmations=confirmations))


def signed_keys(attempt):
    return [carried(attempt.sent[member][0]).keys for member in attempt.order]


def exposed(attempt):
    """The members whose update a coordinator can recover from everything that was sent to it."""
    listed = Roster.of(CONTEXT, signed_keys(attempt))
    shares = {}
    for holder, sent in attempt.sent.items():
        for share in sent[-1].revealed.shares:
            kind = share.WhichOneof("secret")
            held = shares.setdefault((share.owner, kind), {})
            held[listed.points[holder]] = getattr(share, kind)
    secrets = {
        name: shamir.combine(held.values(), shamir.weights(list(held)))
        for name, held in shares.items()
    }

    def pair_mask(member, peer):
        for owner, other in (member, peer), (peer, member):
            key = X25519PrivateKey.from_private_bytes(secrets.get((owner, "mask_key"), bytes(32)))
            if key.public_key().public_bytes_raw() == listed.keys[owner].mask_key:
                mask = np.zeros(LENGTH, np.uint32)
                masks.add_pair_mask(mask, listed, owner, key, other)
                return mask if owner == member else -mask
        return np.uint32(0)

    found = set()
    for member, sent in attempt.sent.items():
        if len(sent) > 2:
            words = np.frombuffer(sent[2].masked.words, np.uint32).copy()
            seed = secrets.get((member, "seed"), bytes(32))
            masks.add_own_mask(words, listed, member, seed, negated=True)
            for peer in attempt.dealers.get(member, attempt.order):
                if peer != member:
                    words -= pair_mask(member, peer)
            if np.allclose(fixed_point.mean(words, 1), attempt.updates[member], atol=1e-5):
                found.add(member)
    return found


def assert_stops(attempt, member, instruction, reason):
    """It names the reason, and then answers nothing, not even the honest instruction."""
    sent = len(attempt.sent[member])
    for message in instruction, attempt.instructions[member], unmasking([]):
        with pytest.raises(RoundAborted) as aborted:
            attempt.ask(member, message)
        assert aborted.value.reason is reason
    with pytest.raises(RoundAborted):
        attempt.nodes[member].start()
    assert len(attempt.sent[member]) == sent
    assert not exposed(attempt)


def starve(attempt, member, dealers):
    """Pass on to `member` the shares of `dealers` alone."""
    shares = [each for each in attempt.instructions[member].shares.shares if each.peer in dealers]
    attempt.dealers[member] = dealers
    return wire.Instruction(shares=wire.SealedShares(shares=shares))


def test_swapping_a_key():
    for field in "seal_key", "mask_key":
        attempt = Attempt().reach(Stage.SHARES)
        keys = signed_keys(attempt)
        setattr(keys[1], field, X25519PrivateKey.generate().public_key().public_bytes_raw())
        for member in attempt.order:
            assert_stops(attempt, member, roster(keys), Reason.BAD_SIGNATURE)


@pytest.mark.parametrize("role", Role)
def test_inventing_a_member_or_posing_as_one(role):
    attempt = Attempt().reach(Stage.SHARES)
    invented = Identity.generate("member-1", role)
    keys = Contributor(CONTEXT, np.zeros(LENGTH), invented, {}).start().keys
    listed = roster([*signed_keys(attempt), keys])
    assert_stops(attempt, attempt.order[0], listed, Reason.UNKNOWN_MEMBER)

    # Its own certificate in the folder does not make the coordinator a member.
    if role is Role.COORDINATOR:
        folder = attempt.members | {keys.member: invented.certificate}
        node = Contributor(CONTEXT, np.zeros(LENGTH), attempt.identities[attempt.order[0]], folder)
        with pytest.raises(RoundAborted, match="not in the membership folder"):
            node.respond(roster([node.start().keys, signed_keys(attempt)[1], keys]))


@pytest.mark.parametrize("change", [{"run_id": "old"}, {"round": 6}, {"attempt": 1}])
def test_replaying_an_old_round(change):
    old = signed_keys(Attempt(context=replace(CONTEXT, **change)).reach(None))
    attempt = Attempt().reach(Stage.SHARES)
    keys = signed_keys(attempt)
    assert_stops(attempt, attempt.order[0], roster([keys[0], *old[1:]]), Reason.OTHER_ROUND)
    old[0].attempt_digest = CONTEXT.attempt_digest
    assert_stops(attempt, attempt.order[1], roster([old[0], *keys[1:]]), Reason.BAD_SIGNATURE)


def test_replaying_an_old_round_under_its_own_number():
    """The old keys pass, and some may have been revealed since. The old shares do not open."""
    old = Attempt().reach(Stage.MASKED)
    attempt = Attempt().reach(Stage.SHARES)
    target, other = attempt.order[:2]
    attempt.ask(target, roster([signed_keys(attempt)[0], *signed_keys(old)[1:]]))
    assert_stops(attempt, target, old.instructions[target], Reason.BAD_CIPHERTEXT)
    assert_stops(attempt, other, roster(signed_keys(old)), Reason.LEFT_OUT)


@pytest.mark.parametrize(
    "other",
    [
        RoundContext.of("run", 7, 0, PLAN, np.eye(1, LENGTH, dtype=np.float32)),
        RoundContext.of("run", 7, 0, Plan(model="flpadpm", rounds=99), np.zeros(LENGTH)),
    ],
    ids=["model", "plan"],
)
def test_sending_nodes_different_models(other):
    attempt = Attempt(contexts=[other])
    listed = roster([attempt.ask(member).keys for member in attempt.order])
    for member in attempt.order:
        assert_stops(attempt, member, listed, Reason.OTHER_MODEL)


def test_showing_nodes_different_rosters():
    attempt = Attempt().reach(Stage.SHARES)
    target, *others = attempt.order
    attempt.ask(target, roster(signed_keys(attempt)[:4]))
    relayed = wire.Instruction()
    for dealer in others[:3]:
        share = next(each for each in attempt.ask(dealer).shares.shares if each.peer == target)
        relayed.shares.shares.add(peer=dealer, ciphertext=share.ciphertext)
    assert_stops(attempt, target, relayed, Reason.BAD_CIPHERTEXT)


@pytest.mark.parametrize(("minimum", "listed"), [(3, 1), (3, 2), (1, 2), (5, 4)])
def test_shrinking_the_roster_below_the_minimum(minimum, listed):
    attempt = Attempt(minimums=[minimum]).reach(Stage.SHARES)
    assert_stops(attempt, attempt.order[0], roster(signed_keys(attempt)[:listed]), Reason.TOO_FEW)


def test_listing_a_member_whose_policy_asks_for_a_larger_round():
    attempt = Attempt(minimums=[6]).reach(Stage.SHARES)
    assert_stops(attempt, attempt.order[1], roster(signed_keys(attempt)), Reason.TOO_FEW)


@pytest.mark.parametrize(("count", "threshold"), [(3, 3), (4, 3), (5, 4), (6, 5), (9, 7)])
def test_shrinking_the_round_in_a_later_stage(count, threshold):
    attempt = Attempt(count).reach(Stage.MASKED)
    first, too_few = attempt.order[0], attempt.order[: threshold - 1]
    assert_stops(attempt, first, starve(attempt, first, too_few), Reason.TOO_FEW)

    attempt = Attempt(count).reach(Stage.CONFIRMATION)
    assert_stops(attempt, first, survivors(too_few), Reason.TOO_FEW)

    attempt = Attempt(count).reach(Stage.REVEALED)
    proof = attempt.instructions[first].unmasking.confirmations
    assert_stops(attempt, first, unmasking(proof[: threshold - 1]), Reason.TOO_FEW)


def test_padding_a_list_with_repeats():
    attempt = Attempt().reach(Stage.SHARES)
    first, second = attempt.order[:2]
    assert_stops(attempt, first, roster(signed_keys(attempt)[:2] * 2), Reason.MALFORMED)
    assert_stops(attempt, second, roster(signed_keys(attempt) * MAX_MEMBERS), Reason.TOO_MANY)
    attempt = Attempt().reach(Stage.CONFIRMATION)
    assert_stops(attempt, first, survivors([first, second] * 2), Reason.MALFORMED)
    attempt = Attempt().reach(Stage.REVEALED)
    proof = attempt.instructions[first].unmasking.confirmations
    assert_stops(attempt, first, unmasking(proof[:1] * 4), Reason.MALFORMED)


def test_passing_on_a_members_weak_or_copied_key():
    attempt = Attempt().reach(Stage.SHARES)
    keys = signed_keys(attempt)
    for member, key in zip(attempt.order, [bytes(32), keys[0].seal_key], strict=False):
        keys[4].seal_key = key
        keys[4].signature = attempt.identities[keys[4].member].sign(keys_statement(keys[4]))
        assert_stops(attempt, member, roster(keys), Reason.BAD_KEY)


def test_handing_a_node_its_own_shares_back():
    attempt = Attempt().reach(Stage.MASKED)
    first = attempt.order[0]
    reflected = wire.Instruction(shares=attempt.sent[first][1].shares)
    assert_stops(attempt, first, reflected, Reason.BAD_CIPHERTEXT)


def test_passing_on_a_share_from_outside_the_roster():
    attempt = Attempt().reach(Stage.MASKED)
    first = attempt.order[0]
    relayed = carried(attempt.instructions[first])
    relayed.shares.shares[0].peer = b"stranger"
    assert_stops(attempt, first, relayed, Reason.MALFORMED)


def test_counting_the_signature_of_a_dropout():
    attempt = Attempt().reach(Stage.CONFIRMATION)
    dropout, *others = attempt.order
    proof = [attempt.ask(member, survivors(others)).confirmation for member in others[:3]]
    statement = Roster.of(CONTEXT, signed_keys(attempt)).survivors_statement(others)
    signature = attempt.identities[dropout].sign(statement)
    proof.append(wire.Confirmation(member=dropout, signature=signature))
    assert_stops(attempt, others[0], unmasking(proof), Reason.INCONSISTENT_SURVIVORS)


def test_reporting_different_dropouts_to_different_nodes():
    attempt = Attempt().reach(Stage.CONFIRMATION)
    target, *others = attempt.order
    stories = dict.fromkeys([target, *others[:2]], attempt.order) | dict.fromkeys(
        others[2:], others
    )
    signed = {
        member: attempt.ask(member, survivors(story)).confirmation
        for member, story in stories.items()
    }
    for member, story in stories.items():
        proof = unmasking([signed[signer] for signer in story])
        assert_stops(attempt, member, proof, Reason.INCONSISTENT_SURVIVORS)


def test_listing_a_survivor_whose_share_was_withheld():
    attempt = Attempt().reach(Stage.MASKED)
    first = attempt.order[0]
    attempt.ask(first, starve(attempt, first, attempt.order[:4]))
    assert_stops(attempt, first, survivors(attempt.order), Reason.MISSING_SHARE)


def test_calling_a_node_a_dropout_after_its_update_arrived():
    attempt = Attempt().reach(Stage.CONFIRMATION)
    target, *others = attempt.order
    proof = unmasking([attempt.ask(member, survivors(others)).confirmation for member in others])
    for member in others:
        revealed = attempt.ask(member, proof).revealed.shares
        assert [each.WhichOneof("secret") for each in revealed if each.owner == target] == [
            "mask_key"
        ]
    assert_stops(attempt, target, survivors(others), Reason.LEFT_OUT)


@pytest.mark.parametrize("stage", [Stage.REVEALED, None], ids=["before revealing", "after"])
def test_asking_for_both_shares_of_one_node(stage):
    attempt = Attempt().reach(stage)
    others = attempt.order[1:]
    for member in others:
        attempt.instructions.setdefault(member, unmasking([]))
        assert_stops(attempt, member, survivors(others), Reason.OUT_OF_TURN)


@pytest.mark.parametrize("stage", list(Stage)[1:])
def test_sending_an_instruction_twice(stage):
    attempt = Attempt().reach(stage)
    first = attempt.order[0]
    attempt.ask(first)
    assert_stops(attempt, first, attempt.instructions[first], Reason.OUT_OF_TURN)


def test_an_instruction_before_the_start():
    attempt = Attempt()
    with pytest.raises(RoundAborted, match="out of turn"):
        attempt.ask(attempt.order[0], roster([]))
    with pytest.raises(RoundAborted, match="out of turn"):
        attempt.ask(attempt.order[0])


def test_the_mock_does_recover_an_update_from_a_node_without_its_checks(monkeypatch):
    monkeypatch.setattr(contributor, "check_enough", lambda *_: None)
    attempt = Attempt().reach(Stage.MASKED)
    target, *others = attempt.order
    attempt.aggregator.receive(target, attempt.ask(target, starve(attempt, target, [target])))
    attempt.close_stage()
    for member in others:
        attempt.ask(member)
        attempt.ask(member, unmasking([]))
    assert exposed(attempt) == {target}


@given(st.integers(4, 7), st.randoms(use_true_random=True))
def test_no_mix_of_withheld_shares_and_false_lists_exposes_an_update(count, random):
    attempt = Attempt(count).reach(Stage.MASKED)

    def most():
        return random.sample(attempt.order, count - random.choice([0, 0, 0, 1, 1, 2, count - 1]))

    stories = [most(), most()]
    signed = [[], []]
    told = {member: int(random.random() < 0.2) for member in attempt.order}
    for member, story in told.items():
        with suppress(RoundAborted):
            dealers = most() if random.random() < 0.3 else attempt.order
            attempt.ask(member, starve(attempt, member, dealers))
            signed[story].append(attempt.ask(member, survivors(stories[story])).confirmation)
    for member, story in told.items():
        with suppress(RoundAborted):
            attempt.ask(member, unmasking(signed[story]))
    revealed = (share for sent in attempt.sent.values() for share in sent[-1].revealed.shares)
    kinds = {(share.owner, share.WhichOneof("secret")) for share in revealed}
    assert len(kinds) == len(dict(kinds))
    assert not exposed(attempt)
