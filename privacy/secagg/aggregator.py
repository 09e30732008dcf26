"""The coordinator's side of one attempt: it relays, adds, and takes the masks off the sum."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from numpy.typing import NDArray

from flpadpm_proto import secagg_pb2 as wire
from privacy.secagg import fixed_point, masks, shamir
from privacy.secagg.context import RoundContext
from privacy.secagg.contributor import SEALED_BYTES
from privacy.secagg.faults import BadContribution, Reason, RoundAborted
from privacy.secagg.roster import (
    MAX_MEMBERS,
    MIN_MEMBERS,
    Members,
    Roster,
    check_confirmation,
    check_distinct_keys,
    check_enough,
    check_keys,
    members_only,
)
from privacy.secagg.stage import Stage

Instructions = dict[bytes, wire.Instruction]


@dataclass(frozen=True, eq=False)
class Aggregate:
    mean: NDArray[np.float32]
    contributors: frozenset[bytes]


class Aggregator:
    """Takes each stage's contributions in any order. The caller decides when a stage is over."""

    def __init__(
        self, context: RoundContext, members: Members, *, min_threshold: int = MIN_MEMBERS
    ) -> None:
        self.stage: Stage | None = Stage.KEYS  # None once the attempt is over
        self.result: Aggregate | None = None
        self._context = context
        self._members = members_only(members)
        self._min_threshold = max(MIN_MEMBERS, min_threshold)
        self._awaited = set(self._members)
        self._answered: set[bytes] = set()
        self._probe = X25519PrivateKey.generate()
        self._keys: dict[bytes, wire.SignedKeys] = {}
        self._roster = Roster.of(context, [])
        self._sealed: dict[bytes, dict[bytes, bytes]] = {}  # by dealer, then recipient
        self._total = np.zeros(context.length, fixed_point.WORD)
        self._survivors: frozenset[bytes] = frozenset()
        self._confirmations: list[wire.Confirmation] = []
        self._revealed: dict[bytes, dict[bytes, bytes]] = {}  # by holder, then owner

    @property
    def awaited(self) -> set[bytes]:
        """Who has yet to answer in this stage."""
        return set(self._awaited)

    def receive(self, sender: bytes, contribution: wire.Contribution) -> None:
        """Take one message from the member whose connection it came on."""
        if self.stage is None or sender not in self._awaited:
            raise BadContribution("nothing is awaited from this sender")
        if (found := contribution.WhichOneof("stage")) != self.stage.value:
            raise BadContribution(f"{found or 'nothing'} came in place of {self.stage.value}")
        if self.stage is not Stage.KEYS and contribution.roster_digest != self._roster.digest:
            raise BadContribution("it was made for another attempt")
        try:
            match self.stage:
                case Stage.KEYS:
                    self._take_keys(sender, contribution.keys)
                case Stage.SHARES:
                    self._take_shares(sender, contribution.shares)
                case Stage.MASKED:
                    self._take_masked(contribution.masked.words)
                case Stage.CONFIRMATION:
                    self._take_confirmation(sender, contribution.confirmation)
                case Stage.REVEALED:
                    self._take_revealed(sender, contribution.revealed)
        except RoundAborted as fault:  # what would stop every node costs only its sender here
            raise BadContribution(str(fault)) from None
        self._awaited.remove(sender)
        self._answered.add(sender)

    def advance(self) -> Instructions:
        """Close the stage with those who answered, and say what to send to each of them."""
        stage, answered = self.stage, self._answered
        # Over unless the stage closes well.
        self.stage, self._awaited, self._answered = None, set(), set()
        if stage is None:
            raise RoundAborted(Reason.OUT_OF_TURN, "the attempt is over")
        needed = max(self._roster.threshold, self._min_threshold)
        check_enough(answered, needed, f"answers in the {stage.value} stage")
        match stage:
            case Stage.KEYS:
                instructions = dict.fromkeys(answered, self._list_members())
                self.stage = Stage.SHARES
            case Stage.SHARES:
                instructions = {member: self._relay_shares(member) for member in answered}
                self.stage = Stage.MASKED
            case Stage.MASKED:
                self._survivors = frozenset(answered)
                listed = wire.Survivors(members=sorted(answered))
                instructions = dict.fromkeys(answered, wire.Instruction(survivors=listed))
                self.stage = Stage.CONFIRMATION
            case Stage.CONFIRMATION:
                # Every node verifies every signature sent, and more would prove nothing more.
                proof = wire.Unmasking(confirmations=self._confirmations[: self._roster.threshold])
                instructions = dict.fromkeys(answered, wire.Instruction(unmasking=proof))
                self.stage = Stage.REVEALED
            case Stage.REVEALED:
                self.result = self._unmask()
                return {}
        self._awaited = answered & self._roster.keys.keys()
        return instructions

    def _take_keys(self, sender: bytes, keys: wire.SignedKeys) -> None:
        if len(self._keys) == MAX_MEMBERS:
            raise RoundAborted(Reason.TOO_MANY)
        if keys.member != sender or len(keys.seed_commitment) != len(masks.commitment(b"")):
            raise BadContribution("its keys are malformed, or are another member's")
        check_keys(keys, self._context, self._members)
        check_distinct_keys([*self._keys.values(), keys])
        for public in keys.seal_key, keys.mask_key:
            masks.exchange(self._probe, public)
        self._keys[sender] = _stripped(keys)

    def _take_shares(self, sender: bytes, sealed: wire.SealedShares) -> None:
        shares = {share.peer: share.ciphertext for share in sealed.shares}
        if (
            len(shares) != len(sealed.shares)
            or shares.keys() != self._roster.keys.keys() - {sender}
            or any(len(ciphertext) != SEALED_BYTES for ciphertext in shares.values())
        ):
            raise BadContribution("it does not hold one sealed share for each peer")
        self._sealed[sender] = shares

    def _take_masked(self, words: bytes) -> None:
        if len(words) != self._total.nbytes:
            raise BadContribution(f"its update has {len(words)} bytes, not {self._total.nbytes}")
        self._total += np.frombuffer(words, fixed_point.WORD)

    def _take_confirmation(self, sender: bytes, confirmation: wire.Confirmation) -> None:
        own = wire.Confirmation(member=sender, signature=confirmation.signature)
        check_confirmation(own, self._roster.survivors_statement(self._survivors), self._members)
        self._confirmations.append(own)

    def _take_revealed(self, sender: bytes, revealed: wire.RevealedShares) -> None:
        # A share of the wrong kind reads as empty.
        shares = {
            share.owner: share.seed if share.owner in self._survivors else share.mask_key
            for share in revealed.shares
        }
        if (
            len(shares) != len(revealed.shares)
            or shares.keys() != self._sealed.keys()
            or any(len(share) != shamir.SHARE_BYTES for share in shares.values())
        ):
            raise BadContribution("it does not hold one share of the right kind for each dealer")
        self._revealed[sender] = shares

    def _list_members(self) -> wire.Instruction:
        """Leave out members whose policy asks for a larger round, so that they hold up nobody.

        They get the roster all the same, from which they learn why.
        """
        keys = sorted(self._keys.values(), key=lambda entry: entry.min_threshold)
        while keys and keys[-1].min_threshold > len(keys):
            keys.pop()
        check_enough(keys, self._min_threshold, "members whose policy allows so small a round")
        self._roster = Roster.of(self._context, keys)
        return wire.Instruction(roster=wire.Roster(keys=self._roster.keys.values()))

    def _relay_shares(self, recipient: bytes) -> wire.Instruction:
        instruction = wire.Instruction()
        for dealer, shares in self._sealed.items():
            if dealer != recipient:
                instruction.shares.shares.add(peer=dealer, ciphertext=shares[recipient])
        return instruction

    def _unmask(self) -> Aggregate:
        roster = self._roster
        holders = dict(islice(self._revealed.items(), roster.threshold))
        weights = shamir.weights([roster.points[holder] for holder in holders])
        for owner in self._sealed:
            secret = shamir.combine((shares[owner] for shares in holders.values()), weights)
            if owner in self._survivors:
                self._check_secret(
                    owner, masks.commitment(secret), roster.keys[owner].seed_commitment
                )
                masks.add_own_mask(self._total, roster, owner, secret, negated=True)
            else:
                key = X25519PrivateKey.from_private_bytes(secret)
                self._check_secret(
                    owner, key.public_key().public_bytes_raw(), roster.keys[owner].mask_key
                )
                # The halves that the dropout would have added cancel those of the survivors.
                for survivor in self._survivors:
                    masks.add_pair_mask(self._total, roster, owner, key, survivor)
        return Aggregate(fixed_point.mean(self._total, len(self._survivors)), self._survivors)

    def _check_secret(self, owner: bytes, found: bytes, signed: bytes) -> None:
        if found != signed:
            raise RoundAborted(Reason.BAD_SHARE, f"the secret of {self._members[owner].name}")


def _stripped(keys: wire.SignedKeys) -> wire.SignedKeys:
    """A copy without unknown fields, with which one member could bloat everybody's roster."""
    copy = wire.SignedKeys()
    copy.CopyFrom(keys)
    copy.DiscardUnknownFields()
    return copy
