"""Each failed attempt costs every node budget, so a member that keeps causing them sits out."""

import logging
import time
from collections import defaultdict
from pathlib import Path

from coordinator.rounds.progress import duration
from coordinator.store import FILE, AttemptRecord, StoredRun, connected
from privacy.secagg.roster import Members

log = logging.getLogger(__name__)

_FIRST_SECONDS, _GROWTH = 2.0, 8
_FREE_RESTARTS = 2
_FORGIVEN_BY_A_ROUND = 0.1  # as a node's allowance covers one repeat for every ten rounds


def pause_after(failures: float) -> float:
    """None after one. Then 2 s, 16 s, 2 min, 17 min, 2 h and 18 h: a day sees seven in all."""
    return 0.0 if failures <= 1 else float(_FIRST_SECONDS * _GROWTH ** (min(failures, 12) - 2))


def hold_after_restart(state: Path, run: StoredRun) -> float:
    """A restart forgets all strikes, so a loop of restarts is slowed by the round's attempts."""
    with connected(state / FILE, "ro") as (database, _):
        attempts, last = database.execute(
            "SELECT count(*), max(started) FROM attempts WHERE run = ? AND round = ?",
            (run.id, run.rounds_done + 1),
        ).fetchone()
    pause = pause_after(attempts - _FREE_RESTARTS)
    if not pause or (seconds := min(pause, last + pause - time.time())) <= 0:
        return 0
    log.warning(
        "Round %d has had %d attempts, and each cost the members budget. The next is in %s.",
        *(run.rounds_done + 1, attempts, duration(seconds)),
    )
    return float(seconds)


class Suspensions:
    def __init__(self) -> None:
        self._strikes: defaultdict[bytes, float] = defaultdict(float)
        self._ends: dict[bytes, float] = {}

    def seconds_left(self, member: bytes) -> float:
        return max(self._ends.get(member, 0) - time.monotonic(), 0)

    def note(self, attempt: AttemptRecord, sample: Members) -> None:
        if attempt.failure is None:
            for member in attempt.contributors:
                self._strikes[member] = max(self._strikes[member] - _FORGIVEN_BY_A_ROUND, 0)
            return
        # A false share fails the last stage with nobody missing, and cannot be traced.
        for member in attempt.dropouts or sample:
            self._strikes[member] += 1
            if seconds := pause_after(self._strikes[member]):
                self._ends[member] = time.monotonic() + seconds
                log.warning(
                    "%s sits out for %s, lest more failed attempts use up the members' budget. "
                    "Once the fault is mended, restarting the coordinator shortens the wait.",
                    *(sample[member].name, duration(seconds)),
                )
