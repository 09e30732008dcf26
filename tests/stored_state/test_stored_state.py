"""What an earlier release stored opens whole, means the same, and can be carried on with."""

import json
import logging
import shutil
from pathlib import Path

import pytest

from institution_node.scoring.local_model import FILE, LocalModel
from institution_node.state.enrolment import checked_ledger
from privacy.budget.audit import AuditLog
from tests.stored_state.consortium import UNFINISHED, hold_run, observe, participants


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda p: p.name
)
def test_it_opens_whole_and_its_unfinished_run_is_taken_up(stored, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    root = shutil.copytree(stored, tmp_path / "stored")
    pinned, found = json.loads((root / "pinned.json").read_text()), observe(root)
    for name, value in pinned["exact"].items():
        assert found["exact"][name] == value, name
    for name, values in pinned["close"].items():
        assert found["close"][name] == pytest.approx(values, abs=2e-4), name

    parties = participants(root)
    result = hold_run(root, parties, UNFINISHED)
    parties[0].catch_up()

    state, run = root / "north", pinned["exact"]["runs"][-1][0]
    assert (result.run, result.rounds_done, parties[1].rounds) == (run, 4, [3, 4])
    assert f"Resuming run {run} after 4 steps" in caplog.text  # from the checkpoint
    assert [record.steps for record in checked_ledger(state).runs()] == [4, 8]
    assert LocalModel.load(state / FILE).run == run
    assert AuditLog(state).first_break() is None
