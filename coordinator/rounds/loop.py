"""The round loop, Algorithm 1 of the FLPADPM paper."""

import logging

import numpy as np

from coordinator.rounds.attempt import Attempt
from coordinator.rounds.progress import showing_progress
from coordinator.rounds.roll_call import RollCall
from coordinator.rounds.roster import Roster
from coordinator.settings import Settings
from coordinator.store import RunStore, StoredRun
from flpadpm_proto.federation_pb2 import Round
from models.catalogue import advanced

log = logging.getLogger(__name__)


async def train(roster: Roster, store: RunStore, settings: Settings, run: StoredRun) -> None:
    """Make the run's remaining rounds, or as many as the members' allowances permit."""
    plan, shared, number = run.plan, store.shared(run.id), run.rounds_done + 1
    roll_call = RollCall(roster, store, settings)
    with showing_progress(run.rounds_done, plan.rounds) as advance:
        while number <= plan.rounds and (sample := await roll_call.sample(number)):
            request = Round(
                number=number, attempt=store.begin_attempt(run.id, number), shared=shared
            )
            record, mean = await Attempt(roster, settings, run, request, sample).make()
            if mean is None:
                store.end_attempt(run.id, record)
                log.warning(
                    "Round %d, attempt %d failed: %s", number, record.attempt, record.failure
                )
            else:
                shared = advanced(np.frombuffer(shared, "<f4"), mean).astype("<f4").tobytes()
                store.end_attempt(run.id, record, shared)
                advance(number, len(record.contributors), record.seconds)
                number += 1
            roster.suspensions.note(record, {one.member.fingerprint: one.member for one in sample})
