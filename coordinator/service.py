"""The gRPC service: it authorises each message, and passes it between a node and the roster."""

import asyncio
import logging
import socket
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2_grpc

from coordinator.rounds.roster import NOT_A_MEMBER, Link, Roster
from flpadpm_proto import federation_pb2_grpc
from flpadpm_proto.federation_pb2 import PROTOCOL_VERSION, FromNode, Greeting, Notice, ToNode
from presentation.failure import Failure
from privacy.trust import tls
from privacy.trust.certificate import BadCertificate, Certificate
from privacy.trust.identity import Identity

log = logging.getLogger(__name__)

_Context = grpc.aio.ServicerContext[Any, Any]
_OUR_FAULTS = Failure, sqlite3.Error


@asynccontextmanager
async def serving(
    address: tls.Address, identity: Identity, roster: Roster
) -> AsyncIterator[tls.Address]:
    """Serve at `address`. Yields it with the port that was bound, which differs from a port 0."""
    options = (*tls.OPTIONS, ("grpc.so_reuseport", 0), ("grpc.max_concurrent_streams", 4))
    server = grpc.aio.server(options=options)
    federation_pb2_grpc.add_FederationServicer_to_server(_Federation(roster), server)
    pulse = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(pulse, server)
    try:
        # gRPC does not say why a bind failed, and is content with one of a name's addresses.
        for family, *_, where in socket.getaddrinfo(address.host, address.port)[:1]:
            socket.create_server(where, family=family).close()
        credentials = tls.server_credentials(identity, roster.membership)
        port = server.add_secure_port(str(address), credentials)
    except (OSError, RuntimeError, UnicodeError) as error:
        cause = (getattr(error, "strerror", None) or "it cannot be bound").partition(" (")[0]
        raise Failure(
            f"Cannot listen on {address}: {cause.lower()}. If another program has the port, "
            "stop that program. Otherwise choose another address with --listen."
        ) from None
    await server.start()
    try:
        yield replace(address, port=port)
    finally:
        roster.close()
        await pulse.enter_graceful_shutdown()
        await server.stop(grace=1)


class _Federation(federation_pb2_grpc.FederationServicer):
    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    async def Announce(self, request: Greeting, context: _Context) -> Notice:
        async with self._reporting_faults(context):
            member = await self._authorise(context)
            await _check_version(request.protocol_version, member, context)
            return Notice(run_ids=self._roster.runs_for(member))

    async def Attend(self, _: AsyncIterator[FromNode], context: _Context) -> None:  # type: ignore[override]
        async with self._reporting_faults(context):
            member = await self._authorise(context)
            hello = (await _read(context) or FromNode()).hello
            await _check_version(hello.protocol_version, member, context)
            offered = self._roster.runs_for(member)
            if hello.run_id not in offered:
                await context.abort(grpc.StatusCode.NOT_FOUND, "that run is no longer on offer")
            link = Link(member, hello, offered[hello.run_id])
            # In a task of its own, so that the roster can end a link that is blocked on its node.
            talk = asyncio.create_task(self._talk(link, context))
            try:
                self._roster.admit(link)
                await asyncio.wait((talk, link.ending), return_when=asyncio.FIRST_COMPLETED)
                if talk.done():
                    talk.result()
            finally:
                talk.cancel()
                self._roster.end(link, grpc.StatusCode.UNAVAILABLE, "its connection ended")
            code, reason = link.ending.result()
            context.set_code(code)
            context.set_details(reason)

    async def _talk(self, link: Link, context: _Context) -> None:
        while link.is_open:
            message = await link.outbox.get()
            if self._is_still_in(link):
                reply = await _exchange(message, context)
                if reply is None:
                    return
                if self._is_still_in(link):
                    self._roster.hear(link, reply)

    def _is_still_in(self, link: Link) -> bool:
        self._roster.drop_removed()
        return link.is_open

    async def _authorise(self, context: _Context) -> Certificate:
        """By the exact certificate: passing TLS, or bearing a member's name, is not enough."""
        members = self._roster.membership.members()
        try:
            [pem] = context.auth_context()["x509_pem_cert"]
            return members[Certificate.from_pem(pem).fingerprint]
        except (KeyError, BadCertificate):
            await context.abort(*NOT_A_MEMBER)

    @asynccontextmanager
    async def _reporting_faults(self, context: _Context) -> AsyncIterator[None]:
        """A full disk or a damaged membership folder stops the coordinator, and not the node."""
        try:
            yield
        except _OUR_FAULTS as error:
            self._roster.fail(error)
            await context.abort(grpc.StatusCode.UNAVAILABLE, "the coordinator is stopping")


async def _check_version(theirs: int, member: Certificate, context: _Context) -> None:
    if theirs != PROTOCOL_VERSION:
        older = "the node" if theirs < PROTOCOL_VERSION else "the coordinator"
        problem = (
            f"{member.name} speaks protocol version {theirs}, and the coordinator version "
            f"{PROTOCOL_VERSION}. Upgrade flpadpm on {older}."
        )
        log.warning("%s", problem)
        await context.abort(grpc.StatusCode.FAILED_PRECONDITION, problem)


async def _exchange(message: ToNode, context: _Context) -> FromNode | None:
    try:
        await context.write(message)
    except (grpc.aio.BaseError, grpc.aio.InternalError):
        return None
    return await _read(context)


async def _read(context: _Context) -> FromNode | None:
    """The node's next message, or None if it has gone or has sent what cannot be read."""
    try:
        message = await context.read()
    except (DecodeError, grpc.aio.BaseError):
        return None
    return message if isinstance(message, FromNode) else None
