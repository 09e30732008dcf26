"""Mounted in the nodes under test: it records their plain updates, and holds chosen rounds."""

import os
import time
from pathlib import Path

import numpy as np

from privacy.secagg import Contributor, RoundContext

RECORDS = Path("/state/records")
HOLDS = {int(number) for number in os.environ["HOLD_ROUNDS"].split()}
_of, _init, _respond = RoundContext.of, Contributor.__init__, Contributor.respond


def save(context, kind, values):
    RECORDS.mkdir(exist_ok=True)
    with (RECORDS / f"{context.round}-{context.attempt}-{kind}.npy").open("xb") as file:
        np.save(file, values)


def of(run_id, number, attempt, plan, shared):
    context = _of(run_id, number, attempt, plan, shared)
    save(context, "received", shared)
    return context


def init(self, context, update, *arguments, **options):
    save(context, "update", update)
    self.round = context.round
    _init(self, context, update, *arguments, **options)


def respond(self, instruction):
    """The worst moment to lose a node: the others have masked with it, and its update is unsent."""
    contribution = _respond(self, instruction)
    if contribution.HasField("masked") and self.round in HOLDS:
        HOLDS.remove(self.round)
        print(f"Holding round {self.round} in process {os.getpid()}", flush=True)
        while not Path(f"/tmp/release-{self.round}").exists():
            time.sleep(0.05)
    return contribution


RoundContext.of, Contributor.__init__, Contributor.respond = of, init, respond
