"""Waiting for members, and saying for whom: before a run, before each attempt, and at the end."""

import logging
from collections.abc import Callable, Collection

from coordinator.rounds.progress import duration
from coordinator.rounds.roster import Link, Roster, listing
from coordinator.settings import Settings
from coordinator.store import RunStore, Standing
from presentation.failure import Failure

log = logging.getLogger(__name__)

_UNAVAILABLE = {
    Standing.SCORES: "scores only",
    Standing.SPENT: "has used its allowance",
    Standing.REFUSED: "refused the run",
}


async def await_start(roster: Roster, store: RunStore, settings: Settings) -> None:
    """Before a new run: wait for the minimum, then briefly for the rest."""
    while True:
        await _await_minimum(roster, store, settings, roster.trainers)
        await _await_absent(roster, roster.membership.members, settings, "to arrive")
        if len(roster.trainers()) >= settings.min_nodes:
            return


async def await_return(roster: Roster, store: RunStore, settings: Settings) -> None:
    """Before resuming: likewise, for the members that were in the run."""
    if await await_quorum(roster, store, settings):
        await _await_absent(roster, lambda: _owed_the_result(roster, store), settings, "to return")


async def await_joining(roster: Roster, settings: Settings) -> None:
    """A node may take a while to set itself up, and should not miss the first round for that."""
    await _await_busy(roster, settings, "to join the run")


async def await_quorum(roster: Roster, store: RunStore, settings: Settings) -> list[Link]:
    """The nodes that can train now, once they are enough. None of them if they never will be."""
    minimum = settings.min_nodes

    def exhausted() -> bool:
        listed = roster.membership.members()
        stored = store.members(roster.run_id)
        standings = [member.standing for key, member in stored.items() if key in listed]
        joining = any(link.standing is None for link in roster.links)
        too_few = standings.count(Standing.TRAINS) < minimum
        return Standing.SPENT in standings and too_few and not joining

    while True:
        await _await_minimum(roster, store, settings, roster.idle_trainers, unless=exhausted)
        if len(ready := roster.idle_trainers()) >= minimum:
            return ready
        # A member that has not yet been seen could still take a spent one's place.
        await _await_absent(
            roster,
            lambda: roster.membership.members().keys() - store.members(roster.run_id).keys(),
            settings,
            "to arrive",
        )
        if exhausted():
            return []


async def await_receipts(roster: Roster, store: RunStore, settings: Settings) -> None:
    """The roster hands the final θ_D to each node that is connected, or that connects now."""
    await _await_absent(
        roster, lambda: _owed_the_result(roster, store), settings, "to fetch the final θ_D"
    )
    await _await_busy(roster, settings, "to take the final θ_D")
    if missing := _owed_the_result(roster, store):
        stored = store.members(roster.run_id)
        log.warning(
            "The final θ_D has not reached %s. It is on offer whenever the coordinator runs: "
            "the same command, typed again, offers it for --grace seconds and starts no run.",
            listing(stored[member].name for member in missing),
        )


async def _await_minimum(
    roster: Roster,
    store: RunStore,
    settings: Settings,
    ready: Callable[[], list[Link]],
    unless: Callable[[], bool] = lambda: False,
) -> None:
    def shortfall() -> str:
        stored, present = store.members(roster.run_id), {link.member for link in ready()}
        links = {link.member: link for link in roster.links}
        others = []
        for member in set(roster.membership.members().values()) - present:
            link, before = links.get(member), stored.get(member.fingerprint)
            if link and link.hello.declaration.score_only:
                why = _UNAVAILABLE[Standing.SCORES]
            elif link and link.is_busy:
                why = "busy"
            elif before and before.standing in _UNAVAILABLE:
                why = _UNAVAILABLE[before.standing]
            elif seconds := roster.suspensions.seconds_left(member.fingerprint):
                why = f"sits out for {duration(seconds)} after failed attempts"
            elif link:
                why = f"needs a threshold of {link.hello.min_threshold}"
            else:
                why = "not connected"
            others.append(f"{member.name} ({why})")
        names = f" ({listing(member.name for member in present)})" if present else ""
        return f"{len(present)} of the {settings.min_nodes} needed are ready{names}. " + (
            f"Not ready: {listing(others)}."
            if others
            else f"No other member has a certificate in {roster.membership.folder}."
        )

    def settled() -> bool:
        return len(ready()) >= settings.min_nodes or unless()

    await roster.until(settled, settings.waits.limit, lambda: f"Waiting for nodes: {shortfall()}")
    if not settled():
        raise Failure(
            f"Too few nodes after {settings.waits.limit:g} s: {shortfall()} Start more with "
            "institution_node serve, and run this command again. No finished round is lost."
        )


async def _await_absent(
    roster: Roster, expected: Callable[[], Collection[bytes]], settings: Settings, purpose: str
) -> None:
    def absent() -> list[str]:
        listed = roster.membership.members()
        present = {link.member.fingerprint for link in roster.links}
        return [listed[key].name for key in expected() if key in listed and key not in present]

    grace = settings.waits.grace
    await roster.until(
        lambda: not absent(),
        grace,
        lambda: f"Waiting up to {grace:g} s for {listing(absent())} {purpose}.",
    )


async def _await_busy(roster: Roster, settings: Settings, purpose: str) -> None:
    def busy() -> list[str]:
        return [link.member.name for link in roster.links if link.is_busy]

    await roster.until(
        lambda: not busy(),
        settings.waits.train,
        lambda: f"Waiting for {listing(busy())} {purpose}.",
        after=5,
    )


def _owed_the_result(roster: Roster, store: RunStore) -> list[bytes]:
    listed = roster.membership.members()
    return [
        key
        for key, member in store.members(roster.run_id).items()
        if key in listed and member.standing is not Standing.REFUSED and not member.has_received
    ]
