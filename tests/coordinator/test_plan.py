"""Which run a command stands for. Runs cost budget, so only the flag --new repeats one."""

import pytest

from coordinator.cli import app
from coordinator.plan import run_to_take_up
from coordinator.store import Status, StoredRun
from flpadpm_proto.federation_pb2 import Plan
from tests.commands import invoke


@pytest.mark.parametrize(
    ("status", "started_with_new", "new", "starts_another"),
    [
        (Status.FINISHED, False, False, False),
        (Status.FINISHED, True, False, False),
        (Status.FINISHED, True, True, True),
        (Status.UNFINISHED, False, False, False),
        (Status.UNFINISHED, False, True, True),
        (Status.UNFINISHED, True, True, False),
    ],
)
def test_the_same_plan_again(status, started_with_new, new, starts_another):
    plan = Plan(rounds=1)
    last = StoredRun("r", status, plan, plan, started_with_new, {}, 1)
    assert run_to_take_up(last, plan, new=new) == (None if starts_another else last)


def test_no_variable_can_stand_in_for_the_flag(monkeypatch):
    def coordinate(settings):
        raise LookupError(settings.new)

    monkeypatch.setattr("coordinator.launch.coordinate", coordinate)
    monkeypatch.setenv("FLPADPM_NEW", "1")
    for flags, new in ([], False), (["--new"], True):
        with pytest.raises(LookupError, match=str(new)):
            invoke(app, "run", *flags)
