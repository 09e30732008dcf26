"""`python -m tests.stored_state.write NUMBER` writes this release's state and its pinned values."""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from coordinator.enrolment import initialise
from flpadpm.folders import write_folder
from flpadpm.synthetic import synthetic_logs
from institution_node.state.enrolment import open_state
from presentation.failure import Failure
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership
from tests.coordinator.federation import Vanished
from tests.stored_state.consortium import (
    FINISHED,
    MEMBERS,
    UNFINISHED,
    hold_run,
    observe,
    participants,
)

LIFETIME = timedelta(days=500 * 365)


def write(root):
    write_folder(synthetic_logs(400, subjects=1), root / "logs")
    open_state(root / "north", "north")
    for name in MEMBERS:
        identity = Identity.generate(name, Role.MEMBER, LIFETIME)
        identity.save(root / name)
        Membership(root / "federation").enrol(identity.certificate)
    Identity.generate("coordinator", Role.COORDINATOR, LIFETIME).save(root / "coordinator")
    initialise(root / "federation", root / "coordinator")

    parties = participants(root)
    hold_run(root, parties, FINISHED)
    parties[0].catch_up()
    for party in parties:
        party.train = _until_round_3(party.train)
    with suppress(Failure):  # The coordinator gives up on its vanished nodes.
        hold_run(root, parties, UNFINISHED, wait_limit=10)

    pinned = observe(root)
    assert [run[1:3] for run in pinned["exact"]["runs"]] == [["finished", 2], ["unfinished", 2]]
    (root / "pinned.json").write_text(json.dumps(pinned, indent=1) + "\n")


def _until_round_3(train):
    def limited(number, shared):
        if number == 3:
            raise Vanished
        return train(number, shared)

    return limited


if __name__ == "__main__":
    target = Path(__file__).with_name(str(int(sys.argv[1])))
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(scratch, target, ignore=shutil.ignore_patterns("*lock", "*-wal", "*-shm"))
