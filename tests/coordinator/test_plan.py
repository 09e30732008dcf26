"""A restart policy repeats a command, and only a person may repeat a run."""

import os
import pty
import sys

import pytest

from coordinator.plan import run_to_take_up
from coordinator.store import Status, StoredRun
from flpadpm_proto.federation_pb2 import Plan
from tests.coordinator.federation import Light


def test_the_command_that_started_a_run_with_new_starts_no_second_one(federation, caplog):
    federation.serve(a=Light(), b=Light(), c=Light())
    first, again = (federation.run(rounds=1, new=True) for _ in range(2))
    assert (again.run, again.already_finished) == (first.run, True)
    assert "at a terminal, or give another --seed" in caplog.text


@pytest.mark.parametrize(("typed", "repeats"), [(b"y\n", True), (b"\n", False), (b"\x04", False)])
def test_at_a_terminal_it_takes_a_yes(monkeypatch, typed, repeats):
    plan = Plan(rounds=1)
    finished = StoredRun("r", Status.FINISHED, plan, plan, True, {}, 1)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    with os.fdopen(keyboard), os.fdopen(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert run_to_take_up(finished, plan, new=True) == (None if repeats else finished)
