"""Before anyone spends budget on an attempt: who is there, and who will sum with whom."""

import logging
import math
import random
import time
from collections import Counter

from coordinator.rounds.roster import Link, Roster, listing
from coordinator.rounds.waiting import await_quorum
from coordinator.settings import Settings
from coordinator.store import RunStore
from flpadpm_proto.federation_pb2 import Member, Roll, ToNode
from presentation.failure import Failure

log = logging.getLogger(__name__)

_AGAIN_SECONDS = 1.0


class RollCall:
    def __init__(self, roster: Roster, store: RunStore, settings: Settings) -> None:
        self._roster, self._store, self._settings = roster, store, settings
        self._said: set[str] = set()

    async def sample(self, round_number: int) -> list[Link]:
        """The nodes for an attempt, once they are enough. None of them if they never will be."""
        roster, minimum = self._roster, self._settings.min_nodes
        deadline = time.monotonic() + (self._settings.waits.limit or math.inf)
        while ready := await await_quorum(roster, self._store, self._settings):
            present = await self._call(ready, round_number)
            group = roster.within_thresholds(_compatible(present))
            complaints = [complaint for link in present for complaint in _complaints(link, present)]
            if len(group) >= minimum:
                self._say_once(complaints)
                return random.SystemRandom().sample(group, roster.sample_size(len(group)))
            if complaints:
                shortfall = f"Fewer than {minimum} nodes accept one another."
                self._say_once([*complaints, f"{shortfall} Waiting, which costs no budget."])
                if time.monotonic() > deadline:
                    raise Failure(" ".join([shortfall, *complaints, "No finished round is lost."]))
                await roster.until(lambda: False, _AGAIN_SECONDS)
        return []

    async def _call(self, links: list[Link], round_number: int) -> list[Link]:
        members = [
            Member(fingerprint=one.member.fingerprint, name=one.member.name) for one in links
        ]
        message = ToNode(roll=Roll(members=members))
        for link in links:
            link.ask(message)
        await self._roster.until(
            lambda: not any(link.is_busy for link in links), self._settings.waits.stage
        )
        present = [link for link in links if link.is_open and link.reply]
        for link in (link for link in links if link not in present):
            how = "was late" if link.is_open else "left"
            log.warning(
                "Round %d loses %s: it %s at the roll.", round_number, link.member.name, how
            )
        return present

    def _say_once(self, lines: list[str]) -> None:
        for line in lines:
            if line not in self._said:
                log.warning("%s", line)
        self._said = set(lines)


def _compatible(links: list[Link]) -> list[Link]:
    """Leave out whoever is in most conflicts, until there are none.

    Of two who tie, the one that objects goes, so that a false objection puts out only its maker.
    """
    group = {link.member.fingerprint: link for link in links}
    objections = {
        (key, other)
        for key, link in group.items()
        if link.reply
        for other in (*link.reply.present.unknown, *link.reply.present.faulty)
        if other in group
    }
    while objections:
        made, met = (Counter(side) for side in zip(*objections, strict=True))
        out = max(group, key=lambda key: (made[key] + met[key], made[key]))
        del group[out]
        objections = {pair for pair in objections if out not in pair}
    return list(group.values())


def _complaints(link: Link, present: list[Link]) -> list[str]:
    assert link.reply
    name, answer = link.member.name, link.reply.present
    unknown, faulty = (
        listing(other.member.name for other in present if other.member.fingerprint in keys)
        for keys in (set(answer.unknown), set(answer.faulty))
    )
    complaints = []
    if unknown:
        complaints.append(
            f"The membership folder at {name} lacks the certificate of {unknown}, so they cannot "
            "be in one round. Copy it there: no restart is needed."
        )
    if faulty:
        complaints.append(f"{name} has had a false share from {faulty}, and will not sum with it.")
    return complaints
