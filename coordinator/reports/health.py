"""Asking a coordinator's gRPC health service, with the coordinator's own key."""

from dataclasses import replace
from pathlib import Path

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from coordinator.enrolment import enrolled_identity
from presentation.failure import Failure
from privacy.trust import tls
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity

_SECONDS = 5
_FROM_INSIDE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def check_health(state: Path, federation: Path | None, listen: str) -> tls.Address:
    """Raise `Failure` unless the coordinator of `state` answers SERVING. Gives where it did."""
    address = tls.Address.parse(listen)
    address = replace(address, host=_FROM_INSIDE.get(address.host, address.host))
    if not Identity.exists(state):
        raise Failure(f"No coordinator has started from {state}. Check --state.")
    identity = (
        enrolled_identity(federation, state)
        if federation
        else Identity.open(state, None, Role.COORDINATOR)
    )
    try:
        with tls.dial(address, identity, identity.certificate) as channel:
            status = HealthStub(channel).Check(HealthCheckRequest(), timeout=_SECONDS).status
    except grpc.RpcError:
        status = HealthCheckResponse.UNKNOWN
    if status != HealthCheckResponse.SERVING:
        raise Failure(
            f"The coordinator of {state} is not serving at {address}. "
            "Start it, or give the --listen and --state that it runs with."
        )
    return address
