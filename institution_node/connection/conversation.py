"""A node's replies in one run, with no socket."""

import logging
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from flpadpm_proto.federation_pb2 import (
    PROTOCOL_VERSION,
    FromNode,
    Hello,
    Present,
    Roll,
    Round,
    Run,
    Signal,
    ToNode,
)
from flpadpm_proto.secagg_pb2 import Contribution, Instruction
from institution_node.connection.participant import Participant
from institution_node.policy import Refusal
from models.catalogue import PARAMETER_BOUND
from privacy.budget.audit import SENT
from privacy.secagg import MAX_MEMBERS, Contributor, Reason, RoundAborted, RoundContext
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership

log = logging.getLogger(__name__)

_LINES_IN_A_RUN = 4


class Ended(Exception):
    """This connection is of no more use, though the next may be."""


class Conversation:
    """It outlives a connection, to remember the rounds and the peers that it has seen."""

    def __init__(
        self,
        run_id: str,
        participant: Participant,
        identity: Identity,
        membership: Membership,
        refresh: Callable[[], Participant] | None = None,
    ) -> None:
        self.run_id = run_id
        self.position = 0, 0  # the latest round and attempt that were asked for
        self.rounds_seen_through = 0
        self._participant = participant
        self._refresh = refresh or (lambda: participant)
        self._identity = identity
        self._membership = membership
        self._run: Run | None = None
        self._contributor: Contributor | None = None
        self._unknown: set[bytes] = set()  # on the last roll
        self._faulty: set[str] = set()  # names

    def hello(self) -> Hello:
        self._run, self._contributor = None, None
        return Hello(
            protocol_version=PROTOCOL_VERSION,
            run_id=self.run_id,
            declaration=self._participant.declare(),
            min_threshold=min(self._participant.min_threshold, MAX_MEMBERS + 1),
        )

    def answer(self, message: ToNode) -> FromNode:
        match message.WhichOneof("kind"):
            case "run" if self._run is None and message.run.id == self.run_id:
                self._join(message.run)
                return FromNode(joined=Signal())
            case "roll" if self._run:
                return FromNode(present=self._answer_roll(message.roll))
            case "round" if self._run:
                return self._train(self._run, message.round)
            case "instruction" if self._contributor:
                return FromNode(contribution=self._respond(self._contributor, message.instruction))
            case "final" if self._run:
                final = _parameters(message.final.shared)
                log.info("Received the final θ_D of run %s.", self.run_id)
                # Before the receipt, after which the coordinator would not wait for this node.
                self._participant.finish(final)
                return FromNode(received=Signal())
        raise Ended("it sent a message out of turn")

    def _join(self, run: Run) -> None:
        declared = self.hello()
        self._participant = self._refresh()
        if self.hello() != declared:
            raise Ended("this node's policy or labels have changed, and it must declare them again")
        self._participant.join(run)
        self._run = run
        log.info("Joined run %s: %s, %d rounds.", run.id, run.plan.model, run.plan.rounds)

    def _answer_roll(self, roll: Roll) -> Present:
        known = self._membership.members()
        unknown = {
            one.fingerprint: one.name for one in roll.members if one.fingerprint not in known
        }
        for fingerprint in sorted(unknown.keys() - self._unknown)[:MAX_MEMBERS]:
            log.warning(
                "The membership folder %s lacks the certificate of %.80r (%s), so this node joins "
                "no round with it. If it is a member, copy its certificate there.",
                *(self._membership.folder, unknown[fingerprint], fingerprint[:8].hex()),
            )
        self._unknown = set(unknown)
        faulty = [key for key, member in known.items() if member.name in self._faulty]
        return Present(unknown=unknown, faulty=faulty)

    def _respond(self, contributor: Contributor, instruction: Instruction) -> Contribution:
        try:
            contribution = contributor.respond(instruction)
        except RoundAborted as fault:
            if fault.reason is Reason.PEER_WITHOUT_DP:
                raise Refusal(
                    f"This node's policy requires DP of its peers, and {fault}."
                ) from None
            if fault.reason is Reason.BAD_CIPHERTEXT:
                # The coordinator cannot see this, and would blame those who leave.
                self._faulty.add(fault.detail)
            self.note("left a round", reason=fault.reason.name, detail=fault.detail)
            raise
        if contribution.HasField("masked"):
            coordinator = self._membership.coordinator()
            self.note(
                SENT, to=coordinator.name if coordinator else "", bytes=contribution.ByteSize()
            )
        if contributor.done:
            self.rounds_seen_through += 1
            self._contributor = None
        return contribution

    def note(self, event: str, **facts: object) -> None:
        number, attempt = self.position
        self._participant.note(event, run=self.run_id, round=number, attempt=attempt, **facts)

    def _train(self, run: Run, request: Round) -> FromNode:
        """An update lives only in the one contributor made here, so it is never masked twice."""
        self._contributor = None
        previous, position = self.position, (request.number, request.attempt)
        if position <= previous:
            raise Refusal(
                f"The coordinator asked for round {position[0]}, attempt {position[1]}, after "
                f"round {previous[0]}, attempt {previous[1]}. No attempt is made twice."
            )
        self.position = position
        shared = _parameters(request.shared)
        context = RoundContext.of(run.id, *position, run.plan, shared)
        update = self._participant.train(request.number, shared)
        if update is None:
            log.info("This node only receives for the rest of the run.")
            return FromNode(receive_only=Signal())
        if not np.isfinite(update).all():
            # Clamped, it would wreck the mean. Zeros would give the others less to hide in.
            self.note("left a round", reason="NOT_FINITE")
            raise Ended(f"this node's update in round {request.number} is not finite")
        every = max(run.plan.rounds // _LINES_IN_A_RUN, 1)
        if previous == (0, 0) or request.number // every > previous[0] // every:
            log.info("Trained in round %d of %d.", request.number, run.plan.rounds)
        self._contributor = Contributor(
            context,
            update,
            self._identity,
            self._membership.members(),
            min_threshold=self._participant.min_threshold,
            private=self._participant.declare().HasField("guarantee"),
            require_private=self._participant.requires_dp,
        )
        return FromNode(contribution=self._contributor.start())


def _parameters(data: bytes) -> NDArray[np.float32]:
    """θ_D from the wire. Whether its length suits the model is for the participant to say."""
    if not data or len(data) % 4:
        raise Refusal(f"The coordinator's θ_D has {len(data)} bytes, and is no list of float32.")
    shared = np.frombuffer(data, "<f4").astype(np.float32)
    if not (np.abs(shared) <= PARAMETER_BOUND).all():
        raise Refusal(f"The coordinator's θ_D is not finite, or goes beyond ±{PARAMETER_BOUND:g}.")
    return shared
