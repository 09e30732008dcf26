"""One attempt at a round: the sampled nodes train, and secure aggregation gives their mean."""

import logging
import time

import numpy as np
from numpy.typing import NDArray

from coordinator.rounds.roster import Link, Roster, listing
from coordinator.settings import Settings
from coordinator.store import AttemptRecord, Standing, StoredRun
from flpadpm_proto.federation_pb2 import Round, ToNode
from privacy.secagg import Aggregator, BadContribution, RoundAborted, RoundContext

log = logging.getLogger(__name__)

_QUIET_SECONDS = 10  # before saying who is still training


class Attempt:
    def __init__(
        self, roster: Roster, settings: Settings, run: StoredRun, request: Round, sample: list[Link]
    ) -> None:
        self._roster = roster
        self._minimum = settings.min_nodes
        self._waits = settings.waits
        self._request = request
        self._sample = {link.member.fingerprint: link for link in sample}
        self._dropouts: dict[bytes, str] = {}
        shared = np.frombuffer(request.shared, "<f4")
        self._aggregator = Aggregator(
            RoundContext.of(run.id, request.number, request.attempt, run.plan, shared),
            {link.member.fingerprint: link.member for link in sample},
            min_threshold=self._minimum,
        )

    async def make(self) -> tuple[AttemptRecord, NDArray[np.float32] | None]:
        """What happened, and the mean update unless the attempt failed."""
        began = time.monotonic()
        mean, failure, contributors = None, None, frozenset[bytes]()
        try:
            await self._train()
            while instructions := self._aggregator.advance():
                # The others are those whose policy rules out so small a round.
                links = [self._sample[member] for member in self._aggregator.awaited]
                for link in links:
                    if link.is_open:
                        link.ask(ToNode(instruction=instructions[link.member.fingerprint]))
                await self._await_replies(links, self._waits.stage)
                self._collect(links)
            assert self._aggregator.result
            mean, contributors = self._aggregator.result.mean, self._aggregator.result.contributors
        except RoundAborted as reason:
            failure = str(reason)
        record = AttemptRecord(
            round=self._request.number,
            attempt=self._request.attempt,
            seconds=time.monotonic() - began,
            sampled=frozenset(self._sample),
            contributors=contributors,
            dropouts=self._dropouts,
            # Not np.linalg.norm, whose BLAS threads would spin on the nodes' cores.
            update_norm=None if mean is None else float(np.sqrt(np.square(mean).sum())),
            failure=failure,
        )
        return record, mean

    async def _train(self) -> None:
        links, message = list(self._sample.values()), ToNode(round=self._request)
        for link in links:
            link.ask(message)
        await self._await_replies(links, self._waits.train)
        # To give up on slow nodes would waste the others' updates, unless someone can stand in.
        await self._roster.until(
            lambda: len(self._roster.idle_trainers()) >= self._minimum or not _busy(links),
            self._waits.limit,
            lambda: self._waiting_for(links),
        )
        for link in links:
            # The key of a node that has already gone would only raise the threshold.
            if not link.is_open:
                link.reply = None
        self._collect(links)

    async def _await_replies(self, links: list[Link], seconds: float) -> None:
        await self._roster.until(
            lambda: not _busy(links),
            seconds,
            lambda: self._waiting_for(links),
            after=_QUIET_SECONDS,
        )

    def _waiting_for(self, links: list[Link]) -> str:
        names = listing(link.member.name for link in _busy(links))
        return f"Round {self._request.number} is waiting for {names}."

    def _collect(self, links: list[Link]) -> None:
        assert self._aggregator.stage
        stage = self._aggregator.stage.value
        for link in links:
            if link.standing is Standing.SPENT:
                self._dropouts[link.member.fingerprint] = "it has used its allowance"
            elif link.standing is Standing.REFUSED:
                self._dropouts[link.member.fingerprint] = "it refused"
            elif link.reply is None:
                self._drop(
                    link, f"it {'was late' if link.is_open else 'left'} at the {stage} stage"
                )
            else:
                try:
                    self._aggregator.receive(link.member.fingerprint, link.reply.contribution)
                except BadContribution as error:
                    self._drop(link, f"its message was refused ({error})")
                link.reply = None

    def _drop(self, link: Link, reason: str) -> None:
        log.warning("Round %d loses %s: %s.", self._request.number, link.member.name, reason)
        self._dropouts[link.member.fingerprint] = reason


def _busy(links: list[Link]) -> list[Link]:
    return [link for link in links if link.is_busy]
