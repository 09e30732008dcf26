"""Mutual TLS between the coordinator and its nodes, from the membership folder alone."""

import ipaddress
import os
from dataclasses import dataclass
from typing import Self

import grpc

from presentation.failure import BadInput, Failure
from privacy.trust.certificate import COORDINATOR_SAN, Certificate
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership

# gRPC reads this when its first channel or server is made. We explain failures in our own words.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

MAX_MESSAGE_BYTES = 32 * 2**20  # eight million parameters

# Both sides ping, so each notices a dead link or a frozen peer within half a minute.
OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
)


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        host, _, port = text.strip().rpartition(":")
        if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
            raise BadInput(f"'{text}' is not an address. Write HOST:PORT, as in 127.0.0.1:50051.")
        return cls(host.strip("[]"), int(port))

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def server_credentials(identity: Identity, membership: Membership) -> grpc.ServerCredentials:
    """Admit to TLS those in the folder at each handshake. Each call still needs authorising."""
    own = identity.certificate.pem

    def trusting(roots: bytes) -> grpc.ServerCertificateConfiguration:
        # gRPC needs at least one root, and there may be no member yet.
        return grpc.ssl_server_certificate_configuration([(identity.key_pem, own)], own + roots)

    loaded = b""

    def reload() -> grpc.ServerCertificateConfiguration | None:
        nonlocal loaded
        try:
            roots = b"".join(member.pem for member in membership.members().values())
        except Failure:
            return None  # Authorising meets the same failure, and can report it.
        if roots == loaded:
            return None
        loaded = roots
        return trusting(roots)

    return grpc.dynamic_ssl_server_credentials(
        trusting(loaded),
        reload,  # type: ignore[arg-type]  # None keeps the last, which the stubs leave out
        require_client_authentication=True,
    )


def dial(address: Address, identity: Identity, coordinator: Certificate) -> grpc.Channel:
    """A channel that trusts this one certificate, whatever the host is called."""
    credentials = grpc.ssl_channel_credentials(
        coordinator.pem, identity.key_pem, identity.certificate.pem
    )
    options = (
        *OPTIONS,
        ("grpc.ssl_target_name_override", COORDINATOR_SAN),
        ("grpc.enable_http_proxy", int(not address.is_loopback)),
        # A new channel must not inherit the failures, and so the back-off, of the last.
        ("grpc.use_local_subchannel_pool", 1),
    )
    return grpc.secure_channel(f"dns:///{address}", credentials, options)
