"""The node's side of a run. It dials out, and sends one reply to each message."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

import grpc

from flpadpm_proto.federation_pb2 import FromNode
from flpadpm_proto.federation_pb2_grpc import FederationStub
from institution_node.connection.conversation import Conversation, Ended
from institution_node.connection.dialling import await_run, await_runs, check_welcome
from institution_node.connection.participant import Participant
from institution_node.policy import Refusal
from privacy.secagg import RoundAborted
from privacy.trust import tls
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.1, 5.0  # before reconnecting; it doubles from one to the other
_LAST_WORD_SECONDS = 5


def take_part(
    participant: Participant,
    *,
    address: str,
    identity: Identity,
    membership: Membership,
    run_id: str | None = None,
    refresh: Callable[[], Participant] | None = None,
) -> None:
    """Serve one run, through any breaks, until it is finished or is no longer on offer.

    By default it is the first that `participant` has not finished. A run can start days after it
    is offered, so at each joining `refresh` gives the participant as it is by then.
    Raises `Refusal` once the coordinator has been told, and `Failure` if the node is turned away.
    """
    target = tls.Address.parse(address)
    run_id = run_id or await_run(
        participant.has_finished, address=address, identity=identity, membership=membership
    )
    conversation = Conversation(run_id, participant, identity, membership, refresh)
    pause, longest_pause = _PAUSE_SECONDS
    while True:
        began, rounds = time.monotonic(), conversation.rounds_seen_through
        try:
            _attend(conversation, target, identity, membership)
            return
        except RoundAborted as reason:
            # Hanging up tells the coordinator at once, and adds no message to the attempt.
            log.warning("Left round %d: %s", conversation.position[0], reason)
        except grpc.RpcError as error:
            check_welcome(error, target, identity)
            log.warning("Lost the connection to the coordinator at %s.", target)
        except Ended as reason:
            log.warning("Hung up on the coordinator at %s: %s.", target, reason)
        steady = (
            conversation.rounds_seen_through > rounds or time.monotonic() - began > longest_pause
        )
        pause = _PAUSE_SECONDS[0] if steady else min(2 * pause, longest_pause)
        time.sleep(pause)
        if run_id not in await_runs(address=address, identity=identity, membership=membership):
            log.info("Run %s is no longer on offer.", run_id)
            return


def _attend(
    conversation: Conversation, address: tls.Address, identity: Identity, membership: Membership
) -> None:
    """One connection. It returns only when the run is finished."""
    coordinator = membership.coordinator()
    if coordinator is None:
        raise Ended("its certificate has left the membership folder")
    outbox: SimpleQueue[FromNode | None] = SimpleQueue()
    outbox.put(FromNode(hello=conversation.hello()))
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
                    raise Ended("its certificate has left the membership folder")
                reply = conversation.answer(message)
                if reply.HasField("received"):
                    last_word(reply)
                    return
                outbox.put(reply)
            raise Ended("it stopped before the end of the run")
        except Refusal as refusal:
            log.warning("Refused run %s: %s", conversation.run_id, refusal)
            conversation.note("refused a run", reason=str(refusal))
            last_word(FromNode(refusal=str(refusal)))
            raise
        finally:
            outbox.put(None)
