"""Who is connected, what each was last asked, and the steps of joining and leaving a run."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import grpc

from coordinator.rounds.suspensions import Suspensions
from coordinator.store import RunStore, Standing, Status, StoredRun
from flpadpm_proto.federation_pb2 import Final, FromNode, Hello, Run, ToNode
from privacy.secagg import MAX_MEMBERS, MIN_MEMBERS
from privacy.trust.certificate import Certificate
from privacy.trust.membership import Membership

log = logging.getLogger(__name__)

NOT_A_MEMBER = grpc.StatusCode.PERMISSION_DENIED, "not in the membership folder"

_REPLIES = {
    "run": ("joined",),
    "roll": ("present",),
    "round": ("contribution", "receive_only"),
    "instruction": ("contribution",),
    "final": ("received",),
}
_MAX_REASON_CHARACTERS = 500
_MOST_NAMED = 8
_TICK_SECONDS = 1.0
_REMINDER_SECONDS = 15.0, 600.0  # the gap between reminders doubles from one to the other


class Link:
    """One node's connection. It has one question open at most, so nothing piles up."""

    def __init__(self, member: Certificate, hello: Hello, run: StoredRun | None) -> None:
        self.member = member
        self.hello = hello
        self.run = run  # None until the run that it came for has started
        self.standing: Standing | None = None  # None until it has joined
        self.asked: str | None = None  # the kind of the open question
        self.reply: FromNode | None = None
        self.outbox: asyncio.Queue[ToNode] = asyncio.Queue(1)
        self.ending: asyncio.Future[tuple[grpc.StatusCode, str]] = asyncio.Future()

    @property
    def is_open(self) -> bool:
        return not self.ending.done()

    @property
    def is_busy(self) -> bool:
        return self.is_open and self.asked is not None

    def ask(self, message: ToNode) -> None:
        self.asked, self.reply = message.WhichOneof("kind"), None
        self.outbox.put_nowait(message)


class Roster:
    """The service tells it what nodes do, and the round loop waits on it."""

    def __init__(
        self, store: RunStore, membership: Membership, run_id: str, run: StoredRun | None
    ) -> None:
        self.run_id = run_id
        self.membership = membership
        self.suspensions = Suspensions()
        self._run = run
        self._store = store
        self._links: dict[bytes, Link] = {}
        self._changed = asyncio.Event()
        self._fault: Exception | None = None
        self._dropped_in_this_pass = False

    @property
    def links(self) -> list[Link]:
        """The open links that came for the current run."""
        return [link for link in self._links.values() if link.hello.run_id == self.run_id]

    def trainers(self) -> list[Link]:
        return [link for link in self.links if not link.hello.declaration.score_only]

    def idle_trainers(self) -> list[Link]:
        """Those who could train now."""
        return self.within_thresholds(
            link
            for link in self.links
            if link.standing is Standing.TRAINS
            and not link.is_busy
            and not self.suspensions.seconds_left(link.member.fingerprint)
        )

    def within_thresholds(self, links: Iterable[Link]) -> list[Link]:
        """These, less any whose policy asks for a larger round than they would make."""
        kept = sorted(links, key=lambda link: link.hello.min_threshold)
        while kept and kept[-1].hello.min_threshold > max(MIN_MEMBERS, self.sample_size(len(kept))):
            kept.pop()
        return kept

    def sample_size(self, available: int) -> int:
        assert self._run
        return min(available, self._run.plan.nodes_per_round or MAX_MEMBERS)

    def runs_for(self, member: Certificate) -> dict[str, StoredRun | None]:
        """A member may have missed the end of its last run, and only it knows whether it did."""
        last = self._store.last_joined(member.fingerprint)
        offered: dict[str, StoredRun | None] = {}
        if last and last.status is Status.FINISHED:
            offered[last.id] = last
        return offered | {self.run_id: self._run}

    def announce(self, run: StoredRun) -> None:
        """The current run has started, or has finished."""
        self._run = run
        for link in self.links:
            link.run = run
            self._prompt(link)

    def admit(self, link: Link) -> None:
        # After a break in the network, the old connection may not yet have been found dead.
        if old := self._links.get(link.member.fingerprint):
            self.end(old, grpc.StatusCode.ALREADY_EXISTS, "connected a second time")
        self._links[link.member.fingerprint] = link
        self._dropped_in_this_pass = False
        role = ", to score only" if link.hello.declaration.score_only else ""
        log.info("%s connected%s.", link.member.name, role)
        self._prompt(link)
        self._changed.set()

    def end(self, link: Link, code: grpc.StatusCode, reason: str = "") -> None:
        if link.is_open:
            link.ending.set_result((code, reason))
            del self._links[link.member.fingerprint]
            self._changed.set()
            if reason:
                log.warning("%s is out: %s.", link.member.name, reason)

    def close(self) -> None:
        for link in list(self._links.values()):
            self.end(link, grpc.StatusCode.UNAVAILABLE)

    def hear(self, link: Link, reply: FromNode) -> None:
        """Take the reply to a link's open question."""
        assert link.run and link.asked
        kind, name = reply.WhichOneof("kind"), link.member.name
        if kind != "refusal" and kind not in _REPLIES[link.asked]:
            self.end(link, grpc.StatusCode.INVALID_ARGUMENT, "it sent a message out of turn")
            return
        link.asked, link.reply = None, reply
        if kind == "refusal":
            reason = " ".join(reply.refusal[:_MAX_REASON_CHARACTERS].split())
            log.warning("%s refuses run %s: %s", name, link.run.id, reason)
            self._record(link, Standing.REFUSED, reason)
            self.end(link, grpc.StatusCode.OK)
        elif kind == "received":
            self._store.record_receipt(link.run.id, link.member.fingerprint)
            self.end(link, grpc.StatusCode.OK)
        elif kind == "receive_only":
            log.warning("%s has used its allowance, and only receives from now on.", name)
            self._record(link, Standing.SPENT)
        elif kind == "joined":
            before = self._store.members(link.run.id).get(link.member.fingerprint)
            if before and before.standing is Standing.SPENT:
                self._record(link, Standing.SPENT)
            else:
                scores = link.hello.declaration.score_only
                self._record(link, Standing.SCORES if scores else Standing.TRAINS)
        self._prompt(link)
        self._changed.set()

    def fail(self, error: Exception) -> None:
        """Hand the round loop a fault of our own that was met while serving a node."""
        self._fault = error
        self._changed.set()

    async def until(
        self,
        done: Callable[[], bool],
        seconds: float | None,
        saying: Callable[[], str] | None = None,
        *,
        after: float = _TICK_SECONDS,
    ) -> None:
        """Wait until `done()` or for `seconds`, and log `saying()` now and then meanwhile."""
        now = time.monotonic()
        deadline = math.inf if seconds is None else now + seconds
        reminder, (gap, longest_gap) = now + after, _REMINDER_SECONDS
        self.drop_removed()
        while not self._fault and not done() and (now := time.monotonic()) < deadline:
            if saying and now >= reminder:
                log.info("%s", saying())
                reminder, gap = now + gap, min(2 * gap, longest_gap)
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_TICK_SECONDS, deadline - now)):
                    await self._changed.wait()
                continue
            self.drop_removed()
        if self._fault:
            raise self._fault

    def drop_removed(self) -> None:
        """End the links of those who have left the membership folder.

        The messages of one pass of the event loop share one look at it. A look for each would make
        a round's cost grow with the square of its members.
        """
        if self._dropped_in_this_pass:
            return
        for fingerprint in self._links.keys() - self.membership.members().keys():
            self.end(self._links[fingerprint], *NOT_A_MEMBER)
        self._dropped_in_this_pass = True
        asyncio.get_running_loop().call_soon(setattr, self, "_dropped_in_this_pass", False)

    def _record(self, link: Link, standing: Standing, refusal: str | None = None) -> None:
        assert link.run
        link.standing = standing
        self._store.record_member(
            link.run.id, link.member, standing, link.hello.declaration, refusal
        )

    def _prompt(self, link: Link) -> None:
        """Invite a node or give it the result, when either is due. Rounds lie between the two."""
        run = link.run
        if run is None or link.is_busy or not link.is_open:
            return
        if link.standing is None:
            link.ask(ToNode(run=Run(id=run.id, plan=run.plan)))
        elif run.status is Status.FINISHED:
            link.ask(ToNode(final=Final(shared=self._store.shared(run.id))))


def listing(names: Iterable[str]) -> str:
    ordered = sorted(names)
    rest = f" and {len(ordered) - _MOST_NAMED} more" if len(ordered) > _MOST_NAMED else ""
    return ", ".join(ordered[:_MOST_NAMED]) + rest
