"""The node's side of a run. It dials out, and sends one reply to each message."""

import logging
import time
from contextlib import suppress
from queue import SimpleQueue

import grpc
import numpy as np
from numpy.typing import NDArray

from flpadpm_proto.federation_pb2 import (
    PROTOCOL_VERSION,
    FromNode,
    Hello,
    Round,
    Run,
    Signal,
    ToNode,
)
from flpadpm_proto.federation_pb2_grpc import FederationStub
from flpadpm_proto.secagg_pb2 import Contribution, Instruction
from institution_node.dialling import await_run, check_welcome
from institution_node.participant import Participant
from institution_node.policy import Refusal
from models.catalogue import PARAMETER_BOUND
from privacy import tls
from privacy.audit import SENT
from privacy.identity import Identity
from privacy.membership import Membership
from privacy.secagg import MAX_MEMBERS, Contributor, Reason, RoundAborted, RoundContext

__all__ = ["await_run", "take_part"]

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.1, 5.0  # before reconnecting; it doubles from one to the other
_LAST_WORD_SECONDS = 5
_LINES_IN_A_RUN = 4


def take_part(
    participant: Participant, *, address: str, identity: Identity, membership: Membership
) -> None:
    """Serve one run that `participant` has not finished, through any breaks, and finish it.

    Raises `Refusal` once the coordinator has been told, and `Failure` if the node is turned away.
    """
    target = tls.Address.parse(address)
    conversation = _Conversation(participant, identity, membership)
    pause, longest_pause = _PAUSE_SECONDS
    while conversation.final is None:
        run_id = await_run(
            participant.has_finished, address=address, identity=identity, membership=membership
        )
        began = time.monotonic()
        try:
            _attend(conversation, run_id, target, identity, membership)
            continue
        except RoundAborted as reason:
            # Hanging up tells the coordinator at once, and adds no message to the attempt.
            log.warning("Left round %d: %s", conversation.position[0], reason)
        except grpc.RpcError as error:
            check_welcome(error, target, identity)
            log.warning("Lost the connection to the coordinator at %s.", target)
        except _Ended as reason:
            log.warning("Hung up on the coordinator at %s: %s.", target, reason)
        steady = time.monotonic() - began > longest_pause
        pause = _PAUSE_SECONDS[0] if steady else min(2 * pause, longest_pause)
        time.sleep(pause)
    participant.finish(conversation.final)


class _Ended(Exception):
    """This connection is of no more use, though the next may be."""


def _attend(
    conversation: "_Conversation",
    run_id: str,
    address: tls.Address,
    identity: Identity,
    membership: Membership,
) -> None:
    """One connection. It returns only when the final θ_D has come."""
    coordinator = membership.coordinator()
    if coordinator is None:
        raise _Ended("its certificate has left the membership folder")
    outbox: SimpleQueue[FromNode | None] = SimpleQueue()
    outbox.put(FromNode(hello=conversation.hello(run_id)))
    with tls.dial(address, identity, coordinator) as channel:
        call = FederationStub(channel).Attend(iter(outbox.get, None))

        def last_word(message: FromNode) -> None:
            outbox.put(message)
            with suppress(grpc.FutureTimeoutError):
                call.exception(timeout=_LAST_WORD_SECONDS)  # type: ignore[attr-defined]

        try:
            log.info("Connected to the coordinator at %s.", address)
            for message in call:
                if membership.coordinator() != coordinator:
                    raise _Ended("its certificate has left the membership folder")
                reply = conversation.answer(message)
                if conversation.final is not None:
                    last_word(reply)
                    return
                outbox.put(reply)
            raise _Ended("it stopped before the end of the run")
        except Refusal as refusal:
            log.warning("Refused run %s: %s", run_id, refusal)
            conversation.note("refused a run", reason=str(refusal))
            last_word(FromNode(refusal=str(refusal)))
            raise
        finally:
            outbox.put(None)


class _Conversation:
    """Answers the coordinator, with no socket. It outlives a connection, to remember rounds."""

    def __init__(
        self, participant: Participant, identity: Identity, membership: Membership
    ) -> None:
        self.position = 0, 0  # the latest round and attempt that were asked for
        self.final: NDArray[np.float32] | None = None
        self._participant = participant
        self._identity = identity
        self._membership = membership
        self._run_id = ""
        self._run: Run | None = None
        self._contributor: Contributor | None = None

    def hello(self, run_id: str) -> Hello:
        if run_id != self._run_id:
            self.position = 0, 0
        self._run_id, self._run, self._contributor = run_id, None, None
        return Hello(
            protocol_version=PROTOCOL_VERSION,
            run_id=run_id,
            declaration=self._participant.declare(),
            min_threshold=min(self._participant.min_threshold, MAX_MEMBERS + 1),
        )

    def answer(self, message: ToNode) -> FromNode:
        match message.WhichOneof("kind"):
            case "run" if self._run is None and message.run.id == self._run_id:
                self._participant.join(message.run)
                self._run = message.run
                plan = self._run.plan
                log.info("Joined run %s: %s, %d rounds.", self._run_id, plan.model, plan.rounds)
                return FromNode(joined=Signal())
            case "round" if self._run:
                return self._train(self._run, message.round)
            case "instruction" if self._contributor:
                return FromNode(contribution=self._respond(self._contributor, message.instruction))
            case "final" if self._run:
                self.final = _parameters(message.final.shared)
                log.info("Received the final θ_D of run %s.", self._run_id)
                return FromNode(received=Signal())
        raise _Ended("it sent a message out of turn")

    def _respond(self, contributor: Contributor, instruction: Instruction) -> Contribution:
        try:
            contribution = contributor.respond(instruction)
        except RoundAborted as fault:
            if fault.reason is Reason.PEER_WITHOUT_DP:
                raise Refusal(
                    f"This node's policy requires DP of its peers, and {fault}."
                ) from None
            self.note("left a round", reason=fault.reason.name, detail=fault.detail)
            raise
        if contribution.HasField("masked"):
            coordinator = self._membership.coordinator()
            self.note(
                SENT, to=coordinator.name if coordinator else "", bytes=contribution.ByteSize()
            )
        if contributor.done:
            self._contributor = None
        return contribution

    def note(self, event: str, **facts: object) -> None:
        number, attempt = self.position
        self._participant.note(event, run=self._run_id, round=number, attempt=attempt, **facts)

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
