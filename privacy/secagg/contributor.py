"""A node's side of one attempt. It trusts the membership folder, and nothing that it is sent."""

import secrets
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from numpy.typing import NDArray

from flpadpm_proto import secagg_pb2 as wire
from privacy.secagg import fixed_point, masks, shamir
from privacy.secagg.context import RoundContext
from privacy.secagg.faults import Reason, RoundAborted
from privacy.secagg.roster import (
    MAX_MEMBERS,
    MIN_MEMBERS,
    Members,
    Roster,
    check_confirmation,
    check_distinct_keys,
    check_enough,
    check_keys,
    keys_statement,
    members_only,
)
from privacy.trust.identity import Identity

SEALED_BYTES = 2 * shamir.SHARE_BYTES + 16  # a share of the seed, one of the mask key, and a tag


class Contributor:
    """Masks one update, once, under fresh keys.

    After a fault it sends nothing further. The update must never be given to another contributor:
    the difference of two sums would expose it.
    """

    def __init__(
        self,
        context: RoundContext,
        update: NDArray[np.floating[Any]],
        identity: Identity,
        members: Members,
        *,
        min_threshold: int = MIN_MEMBERS,
        private: bool = False,
        require_private: bool = False,
    ) -> None:
        if update.size != context.length:
            raise ValueError(f"an update of {update.size} values for a model of {context.length}")
        self.done = False  # it has sent its last contribution
        self._context = context
        self._identity = identity
        self._me = identity.certificate.fingerprint
        self._members = members_only(members)
        self._min_threshold = max(MIN_MEMBERS, min_threshold)
        self._private, self._require_private = private, require_private
        self._seal_key = X25519PrivateKey.generate()
        self._mask_key = X25519PrivateKey.generate()
        self._seed = secrets.token_bytes(shamir.SECRET_BYTES)
        self._ciphers: dict[bytes, AESGCM] = {}
        self._held: dict[bytes, bytes] = {}  # this node's two shares of each member's secrets
        self._stages = self._attempt(fixed_point.encode(update))
        self._started = False
        self._fault: RoundAborted | None = None

    def start(self) -> wire.Contribution:
        return self._step(None)

    def respond(self, instruction: wire.Instruction) -> wire.Contribution:
        return self._step(instruction)

    def _step(self, instruction: wire.Instruction | None) -> wire.Contribution:
        if self._fault is not None:
            raise self._fault
        # Dead until the step succeeds, so that no exception of any kind allows a second try.
        self._fault = RoundAborted(Reason.OUT_OF_TURN)
        if self.done or self._started == (instruction is None):
            raise self._fault
        self._started = True
        try:
            answer = next(self._stages) if instruction is None else self._stages.send(instruction)
        except RoundAborted as fault:
            self._fault = fault
            raise
        self._fault = None
        if self.done:
            self._stages.close()  # frees the update now, with no wait for the cycle collector
        return answer

    def _attempt(
        self, words: NDArray[np.uint32]
    ) -> Generator[wire.Contribution, wire.Instruction, None]:
        """The whole protocol in order. A generator cannot go back, so nothing is answered twice."""
        keys = self._sign_keys()
        instruction = yield wire.Contribution(keys=keys)

        roster = self._accept_roster(_expect(instruction, "roster").roster, keys)
        instruction = yield wire.Contribution(
            roster_digest=roster.digest, shares=self._deal(roster)
        )

        self._open_shares(roster, _expect(instruction, "shares").shares)
        instruction = yield self._mask(roster, words)

        survivors = self._accept_survivors(roster, _expect(instruction, "survivors").survivors)
        signature = self._identity.sign(roster.survivors_statement(survivors))
        confirmation = wire.Confirmation(member=self._me, signature=signature)
        instruction = yield wire.Contribution(
            roster_digest=roster.digest, confirmation=confirmation
        )

        unmasking = _expect(instruction, "unmasking").unmasking
        self._check_consistency(roster, survivors, unmasking, confirmation)
        self.done = True
        yield wire.Contribution(roster_digest=roster.digest, revealed=self._reveal(survivors))

    def _sign_keys(self) -> wire.SignedKeys:
        keys = wire.SignedKeys(
            member=self._me,
            attempt_digest=self._context.attempt_digest,
            task_digest=self._context.task_digest,
            seal_key=self._seal_key.public_key().public_bytes_raw(),
            mask_key=self._mask_key.public_key().public_bytes_raw(),
            seed_commitment=masks.commitment(self._seed),
            min_threshold=min(self._min_threshold, MAX_MEMBERS + 1),
            private=self._private,
        )
        keys.signature = self._identity.sign(keys_statement(keys))
        return keys

    def _accept_roster(self, listed: wire.Roster, own: wire.SignedKeys) -> Roster:
        if len(listed.keys) > MAX_MEMBERS:
            raise RoundAborted(Reason.TOO_MANY, f"{len(listed.keys)}, above {MAX_MEMBERS}")
        members = _distinct(keys.member for keys in listed.keys)
        check_enough(members, self._min_threshold, "members of the round")
        for keys in listed.keys:
            if keys != own:
                check_keys(keys, self._context, self._members)
                if self._require_private and not keys.private:
                    raise RoundAborted(Reason.PEER_WITHOUT_DP, self._members[keys.member].name)
        if own not in listed.keys:
            raise RoundAborted(Reason.LEFT_OUT)
        check_distinct_keys(listed.keys)
        roster = Roster.of(self._context, listed.keys)
        check_enough(members, roster.threshold, "members of the round")
        return roster

    def _deal(self, roster: Roster) -> wire.SealedShares:
        seeds, mask_keys = (
            shamir.split(secret, roster.threshold, len(roster.keys))
            for secret in (self._seed, self._mask_key.private_bytes_raw())
        )
        sealed = wire.SealedShares()
        for peer, seed, mask_key in zip(roster.keys, seeds, mask_keys, strict=True):
            if peer == self._me:
                self._held[peer] = seed + mask_key
                continue
            cipher = AESGCM(masks.sealing_key(roster, self._me, self._seal_key, peer))
            self._ciphers[peer] = cipher
            ciphertext = cipher.encrypt(_nonce(roster, self._me), seed + mask_key, None)
            sealed.shares.add(peer=peer, ciphertext=ciphertext)
        return sealed

    def _open_shares(self, roster: Roster, sealed: wire.SealedShares) -> None:
        """Opening comes before masking: it proves that each peer is alive under this roster."""
        if not _distinct(share.peer for share in sealed.shares) <= self._ciphers.keys():
            raise RoundAborted(Reason.MALFORMED, "a share from no peer of this round")
        for share in sealed.shares:
            peer, ciphertext = share.peer, share.ciphertext
            try:
                if len(ciphertext) != SEALED_BYTES:
                    raise InvalidTag
                opened = self._ciphers[peer].decrypt(_nonce(roster, peer), ciphertext, None)
            except InvalidTag:
                raise RoundAborted(Reason.BAD_CIPHERTEXT, self._members[peer].name) from None
            self._held[peer] = opened
        check_enough(self._held, roster.threshold, "members that dealt shares")

    def _mask(self, roster: Roster, words: NDArray[np.uint32]) -> wire.Contribution:
        fixed_point.clamp(words, len(roster.keys))
        masks.add_own_mask(words, roster, self._me, self._seed)
        for peer in self._held.keys() - {self._me}:
            masks.add_pair_mask(words, roster, self._me, self._mask_key, peer)
        contribution = wire.Contribution(roster_digest=roster.digest)
        contribution.masked.words = words.tobytes()  # set in place, since nesting would copy it
        return contribution

    def _accept_survivors(self, roster: Roster, listed: wire.Survivors) -> set[bytes]:
        survivors = _distinct(listed.members)
        if self._me not in survivors:
            raise RoundAborted(Reason.LEFT_OUT)
        # The signers then all mask with one another, so no smaller sum can be split from theirs.
        if not survivors <= self._held.keys():
            raise RoundAborted(Reason.MISSING_SHARE)
        check_enough(survivors, roster.threshold, "survivors")
        return survivors

    def _check_consistency(
        self, roster: Roster, survivors: set[bytes], proof: wire.Unmasking, own: wire.Confirmation
    ) -> None:
        signers = _distinct(confirmation.member for confirmation in proof.confirmations)
        if not signers <= survivors:
            raise RoundAborted(Reason.INCONSISTENT_SURVIVORS, "a signer is not a survivor")
        check_enough(signers, roster.threshold, "signatures on the list of survivors")
        statement = roster.survivors_statement(survivors)
        for confirmation in proof.confirmations:
            if confirmation != own:
                check_confirmation(confirmation, statement, self._members)

    def _reveal(self, survivors: set[bytes]) -> wire.RevealedShares:
        """One kind of share for each member. Both together would strip its update bare."""
        revealed = wire.RevealedShares()
        for owner, shares in sorted(self._held.items()):
            if owner in survivors:
                revealed.shares.add(owner=owner, seed=shares[: shamir.SHARE_BYTES])
            else:
                revealed.shares.add(owner=owner, mask_key=shares[shamir.SHARE_BYTES :])
        return revealed


def _expect(instruction: wire.Instruction, stage: str) -> wire.Instruction:
    if (found := instruction.WhichOneof("stage")) != stage:
        raise RoundAborted(Reason.OUT_OF_TURN, f"{found or 'nothing'} in place of {stage}")
    return instruction


def _distinct(members: Iterable[bytes]) -> set[bytes]:
    listed = list(members)
    if len(distinct := set(listed)) < len(listed):
        raise RoundAborted(Reason.MALFORMED, "a member is listed twice")
    return distinct


def _nonce(roster: Roster, sender: bytes) -> bytes:
    """A pair's key seals one message each way, so the sender's point never repeats under it."""
    return roster.points[sender].to_bytes(12)
