"""Reaching the coordinator: waiting until it has a run to offer, and saying why it cannot be."""

import logging
import re
import time
from collections.abc import Callable

import grpc

from flpadpm_proto.federation_pb2 import PROTOCOL_VERSION, Greeting
from flpadpm_proto.federation_pb2_grpc import FederationStub
from presentation.failure import Failure
from privacy.trust import tls
from privacy.trust.certificate import Certificate
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.05, 1.0  # between tries; it doubles from one to the other
_REMINDER_SECONDS = 30.0, 3600.0  # likewise
_CALL_SECONDS = 30
# A node can wait for months, and each try costs a TLS set-up. This is well within a run's grace.
_IDLE_AFTER_SECONDS, _IDLE_PAUSE_SECONDS = 120, 5.0
# A coordinator that is starting or stopping can break one handshake, but not several in a row.
_TLS_STRIKES = 5


def await_run(
    is_done: Callable[[str], bool], *, address: str, identity: Identity, membership: Membership
) -> str:
    """Block until the coordinator offers a run whose id `is_done` does not know, and return it."""
    return await_runs(is_done, address=address, identity=identity, membership=membership)[0]


def await_runs(
    is_done: Callable[[str], bool] = lambda _: False,
    *,
    address: str,
    identity: Identity,
    membership: Membership,
) -> list[str]:
    """Likewise, and return all such runs, the oldest first."""
    target = tls.Address.parse(address)
    pause, longest_pause = _PAUSE_SECONDS
    gap, longest_gap = _REMINDER_SECONDS
    said, reminder, strikes = "", 0.0, 0
    idle_from = time.monotonic() + _IDLE_AFTER_SECONDS
    while True:
        _check_enrolled(identity, membership)
        waiting = f"Waiting for the coordinator at {target}."
        coordinator = membership.coordinator()
        if coordinator is None:
            waiting = f"Waiting for the coordinator's certificate to appear in {membership.folder}."
        else:
            try:
                offered = _runs_on_offer(target, identity, coordinator)
                if wanted := [run_id for run_id in offered if not is_done(run_id)]:
                    return wanted
                waiting, strikes = f"Waiting for the coordinator at {target} to start a new run.", 0
            except grpc.RpcError as error:
                check_welcome(error, target, identity)
                problem = _tls_problem(error, target, identity, membership)
                strikes = strikes + 1 if problem else 0
                if problem and strikes == _TLS_STRIKES:
                    raise Failure(problem) from None
        if waiting != said or time.monotonic() >= reminder:
            log.info("%s", waiting)
            said, reminder, gap = waiting, time.monotonic() + gap, min(2 * gap, longest_gap)
        time.sleep(pause if strikes or time.monotonic() < idle_from else _IDLE_PAUSE_SECONDS)
        pause = min(2 * pause, longest_pause)


def check_welcome(error: grpc.RpcError, address: tls.Address, identity: Identity) -> None:
    """Raise `Failure` if the coordinator ended a call for a reason that waiting will not cure."""
    match error.code():
        case grpc.StatusCode.PERMISSION_DENIED:
            raise Failure(_not_a_member(address, identity)) from None
        case grpc.StatusCode.FAILED_PRECONDITION:
            raise Failure(f"The coordinator at {address} says: {error.details()}") from None
        case grpc.StatusCode.UNIMPLEMENTED:
            raise Failure(
                f"The coordinator at {address} does not speak protocol version {PROTOCOL_VERSION}. "
                "Install the same release of flpadpm on both sides."
            ) from None
        case grpc.StatusCode.ALREADY_EXISTS:
            raise Failure(
                f'Another process has connected to {address} as "{identity.certificate.name}", '
                "with this node's key. Stop one of them, and never copy a state folder that is "
                "in use: each copy would spend the same privacy budget."
            ) from None


def _runs_on_offer(address: tls.Address, identity: Identity, coordinator: Certificate) -> list[str]:
    with tls.dial(address, identity, coordinator) as channel:
        greeting = Greeting(protocol_version=PROTOCOL_VERSION)
        run_ids = FederationStub(channel).Announce(greeting, timeout=_CALL_SECONDS).run_ids
    # An id goes into logs and reports, where any other text could pass for their own.
    if not all(re.fullmatch(r"[\w.-]{1,64}", run_id, re.ASCII) for run_id in run_ids):
        raise Failure(
            f"The coordinator at {address} offers a run with a malformed id. Tell its operator."
        )
    return list(run_ids)


def _check_enrolled(identity: Identity, membership: Membership) -> None:
    if identity.certificate.fingerprint not in membership.members():
        raise Failure(
            f"The membership folder {membership.folder} does not hold the certificate of this "
            f'node, "{identity.certificate.name}". Check --federation and --state, or run '
            "institution_node init and pass the certificate round the consortium."
        )


def _tls_problem(
    error: grpc.RpcError, address: tls.Address, identity: Identity, membership: Membership
) -> str | None:
    """gRPC gives every failure to connect one code, so only its text tells them apart."""
    details = (error.details() or "").lower()
    if "certificate_verify_failed" in details or "verification check failed" in details:
        return (
            f"The server at {address} is not the coordinator whose certificate is in "
            f"{membership.folder}. Check --coordinator and --federation, and compare the folder's "
            "fingerprint with the consortium's."
        )
    # In TLS 1.3 the client's handshake ends before the server has judged its certificate. A tunnel
    # with nothing behind it hangs up too, but during the handshake.
    hung_up = any(words in details for words in ("socket closed", "reset by peer", "broken pipe"))
    if hung_up and "failed to connect" in details and "handshake" not in details:
        return _not_a_member(address, identity)
    if "ssl_error" in details:
        return f"The server at {address} does not speak TLS. Check --coordinator."
    return None


def _not_a_member(address: tls.Address, identity: Identity) -> str:
    return (
        f"The coordinator at {address} does not accept the certificate of "
        f'"{identity.certificate.name}". Ask its operator to put this node\'s certificate in the '
        "coordinator's membership folder, then start the node again."
    )
