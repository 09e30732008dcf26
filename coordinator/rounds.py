"""The round loop, Algorithm 1 of the FLPADPM paper."""

import logging
import random

import numpy as np

from coordinator.attempt import Attempt
from coordinator.progress import showing_progress
from coordinator.roster import Roster
from coordinator.settings import Settings
from coordinator.store import RunStore, StoredRun
from coordinator.waiting import await_quorum
from flpadpm_proto.federation_pb2 import Round
from models.catalogue import PARAMETER_BOUND

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.25, 30.0  # after a failed attempt; it doubles from one to the other


async def train(roster: Roster, store: RunStore, settings: Settings, run: StoredRun) -> None:
    """Make the run's remaining rounds, or as many as the members' allowances permit."""
    plan, shared, number = run.plan, store.shared(run.id), run.rounds_done + 1
    pause, longest_pause = _PAUSE_SECONDS
    with showing_progress(run.rounds_done, plan.rounds) as advance:
        while number <= plan.rounds and (ready := await await_quorum(roster, store, settings)):
            sample = random.SystemRandom().sample(ready, roster.sample_size(len(ready)))
            request = Round(
                number=number, attempt=store.begin_attempt(run.id, number), shared=shared
            )
            record, mean = await Attempt(roster, settings, run, request, sample).make()
            if mean is None:
                store.end_attempt(run.id, record)
                log.warning(
                    "Round %d, attempt %d failed: %s", number, record.attempt, record.failure
                )
                # Each attempt costs the nodes budget, so let a passing fault pass.
                await roster.until(lambda: False, pause)
                pause = min(2 * pause, longest_pause)
                continue
            # The mean of the nodes' θ_D is the θ_D that they were sent plus their mean update.
            moved = np.frombuffer(shared, "<f4") + mean
            shared = moved.clip(-PARAMETER_BOUND, PARAMETER_BOUND).astype("<f4").tobytes()
            store.end_attempt(run.id, record, shared)
            advance(number, len(record.contributors), record.seconds)
            number, pause = number + 1, _PAUSE_SECONDS[0]
