"""`institution_node doctor`: what would stop `serve`. It joins no run and writes nothing."""

import hashlib
import logging
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import getproxies

import grpc

from flpadpm_proto.federation_pb2 import PROTOCOL_VERSION, Greeting
from flpadpm_proto.federation_pb2_grpc import FederationStub
from institution_node.connection.dialling import check_welcome
from institution_node.examples.readiness import check_trainable
from institution_node.examples.timeline import Timeline
from institution_node.logs.folder import load_logs
from institution_node.state import location
from institution_node.state.enrolment import checked_ledger
from presentation.failure import Failure
from presentation.terminal import say
from privacy.secagg import MIN_MEMBERS
from privacy.trust import tls
from privacy.trust.certificate import COORDINATOR_SAN, Certificate, Role
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership, default_folder

log = logging.getLogger(__name__)

_SECONDS = 10
_OF_VERSIONS = grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.UNIMPLEMENTED


@dataclass(frozen=True, kw_only=True)
class Options:
    """As `serve` takes them. With no data folder, it is the one that was last served."""

    data: Path | None
    coordinator: str
    federation: Path | None
    state: Path
    score_only: bool


class _Skipped(Exception):
    """The check cannot be made, for the reason given."""


def diagnose(options: Options) -> dict[str, Any]:
    node = _Examination(options)
    order = node.data, node.identity, node.reachability, node.trust, node.version
    checks = [{"check": check.__name__} | _outcome(check) for check in order]
    return {
        "wrong": [check["check"] for check in checks if check["result"] == "wrong"],
        "checks": checks,
        "warnings": list(dict.fromkeys(node.warnings)),
        "state": node.state.absolute(),
        "serving": location.is_serving(node.state),
    }


def show(found: dict[str, Any]) -> None:
    for check in found["checks"]:
        result = "WRONG" if check["result"] == "wrong" else check["result"]
        say(f"{check['check']:<13}{result:<9}{check['detail']}")
    say(f"\n{'A' if found['serving'] else 'No'} node is serving from {found['state']}")


def check_sound(found: dict[str, Any]) -> None:
    if found["wrong"]:
        raise Failure(f"The node cannot take part. Put right its {' and '.join(found['wrong'])}.")


def _outcome(check: Callable[[], str]) -> dict[str, str]:
    try:
        return {"result": "ok", "detail": check()}
    except _Skipped as reason:
        return {"result": "skipped", "detail": str(reason)}
    except Failure as failure:
        return {"result": "wrong", "detail": str(failure)}
    except OSError as error:
        return {"result": "wrong", "detail": f"{error}. Check the path and its permissions."}


class _Examination:
    """Each check says what it found, or raises. A later one uses what the earlier ones learnt."""

    def __init__(self, options: Options) -> None:
        self.state = options.state
        self.warnings: list[str] = []
        self._options = options
        self._address = tls.Address.parse(options.coordinator)
        self._membership = Membership(options.federation or default_folder())
        self._identity: Identity | None = None
        self._reached = self._admitted = False
        self._presented: bytes | None = None  # the fingerprint of the server's certificate
        self._objection: grpc.RpcError | None = None

    def data(self) -> str:
        folder = self._options.data or location.last_served(self.state)
        if folder is None:
            raise _Skipped("Give --data to have the exports read.")
        logs = load_logs(folder)  # with no cache, since a serving node has the use of that
        if not self._options.score_only:
            check_trainable(Timeline(logs), folder)
        return f"{folder} has {len(logs.enrolments):,} enrolments, up to {logs.last_day}."

    def identity(self) -> str:
        if not Identity.exists(self.state):
            raise Failure(
                f"There is no node's key in {self.state}. Check --state, or make one: with "
                "institution_node init for a consortium, or institution_node serve on one machine."
            )
        self._identity = Identity.open(self.state, None, Role.MEMBER)
        own, runs = self._identity.certificate, checked_ledger(self.state).runs()
        self._heed(own)
        return (
            f'"{own.name}", with a certificate good until {own.expires:%Y-%m-%d} and a sound '
            f"ledger. Runs joined: {len(runs)}."
        )

    def reachability(self) -> str:
        address = self._address
        try:
            with socket.create_connection((address.host, address.port), _SECONDS) as connection:
                self._presented = _fingerprint_of_server(connection, address)
        except (OSError, UnicodeError) as error:
            if not address.is_loopback and getproxies().keys() & {"grpc", "https", "http"}:
                self._reached = True
                raise _Skipped("There is no direct way, so the proxy is tried next.") from None
            raise Failure(
                f"Cannot reach {address}: {str(getattr(error, 'strerror', None) or error).lower()}."
                " Check --coordinator, that the coordinator is running with a --listen that this "
                "machine can reach, and any firewall between the two."
            ) from None
        self._reached = True
        return f"A server answers at {address}."

    def trust(self) -> str:
        if self._identity is None:
            raise _Skipped("It needs the node's key.")
        own, coordinator = self._identity.certificate, self._listed_coordinator(self._identity)
        folder = f"{self._membership.folder} ({self._membership.fingerprint()})"
        if not self._reached:
            raise _Skipped(f"It needs the coordinator. Both certificates are in {folder}.")
        if self._presented not in (None, coordinator.fingerprint):
            raise Failure(
                f"The server at {self._address} is not the coordinator whose certificate is in "
                f"{folder}. Check --coordinator, and compare that fingerprint with the "
                "consortium's: the coordinator may have a new key."
            )
        try:
            with tls.dial(self._address, self._identity, coordinator) as channel:
                greeting = Greeting(protocol_version=PROTOCOL_VERSION)
                FederationStub(channel).Announce(greeting, timeout=_SECONDS)
        except grpc.RpcError as error:
            if error.code() not in _OF_VERSIONS:
                raise Failure(self._turned_away(error, own)) from None
            self._objection = error
        self._admitted = True
        return f"The node and the coordinator accept each other. The folder is {folder}."

    def version(self) -> str:
        if not self._admitted or self._identity is None:
            raise _Skipped("It needs the coordinator's trust.")
        if self._objection:
            check_welcome(self._objection, self._address, self._identity)
        return f"Both speak protocol version {PROTOCOL_VERSION}."

    def _listed_coordinator(self, identity: Identity) -> Certificate:
        folder, members = self._membership.folder, self._membership.members()
        self._heed(*self._membership.parties())
        if identity.certificate.fingerprint not in members:
            raise Failure(
                f"This node's certificate is not in {folder}. Check --federation, or put it there "
                "with institution_node init."
            )
        coordinator = self._membership.coordinator()
        if coordinator is None or coordinator.has_expired:
            raise Failure(
                f"The coordinator's certificate {'has expired' if coordinator else 'is missing'}. "
                f"Ask its operator for the current one, and put that in {folder}."
            )
        if len(members) < MIN_MEMBERS:
            self.warnings.append(
                f"A run needs {MIN_MEMBERS} members, and {folder} lists {len(members)}."
            )
            log.warning("%s", self.warnings[-1])
        return coordinator

    def _turned_away(self, error: grpc.RpcError, own: Certificate) -> str:
        if self._presented is None:
            return (
                f"The call to {self._address} through the proxy failed: {error.details()}. Check "
                "the proxy, and that each side has the other's certificate."
            )
        if error.code() is grpc.StatusCode.DEADLINE_EXCEEDED:
            return f"The coordinator gave no answer in {_SECONDS} s. Ask its operator to check it."
        return (
            f'The coordinator at {self._address} does not accept the certificate of "{own.name}" '
            f"({own.fingerprint.hex()[:16]}). Ask its operator to put that certificate in the "
            "coordinator's membership folder. If it is there, check both machines' clocks."
        )

    def _heed(self, *parties: Certificate) -> None:
        self.warnings += [text for party in parties if (text := party.expiry_warning)]


def _fingerprint_of_server(connection: socket.socket, address: tls.Address) -> bytes:
    """A handshake that trusts nothing and sends nothing, since gRPC hides why one has failed."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    try:
        with context.wrap_socket(connection, server_hostname=COORDINATOR_SAN) as secured:
            return hashlib.sha256(secured.getpeercert(binary_form=True) or b"").digest()
    except OSError:
        raise Failure(
            f"What answers at {address} does not complete a TLS handshake. Check the port in "
            "--coordinator, and that any tunnel or proxy passes TLS on to a running coordinator."
        ) from None
