"""A study from card to guarantee, with the real library and real coordinator and node processes."""

import shlex
from contextlib import ExitStack, contextmanager

import polars as pl
import pytest
from syft_job import get_client
from syft_perms import SyftPermContext

from coordinator.enrolment import initialise
from flpadpm.processes import free_address
from institution_node.oversight.report import privacy_report
from presentation.failure import BadInput, Failure
from privacy.budget.ledger import Ledger
from tests.commands import PATIENCE, await_text, start
from tests.flpadpm.studies.parties import PRIVATE, Member, Party


@contextmanager
def running(log, *line):
    log.unlink(missing_ok=True)
    process = start(*line, log=log)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(PATIENCE)


def test_only_the_approved_plan_is_joined_and_only_once(tmp_path):
    names = "north", "east", "west", "south"
    members = [Member(tmp_path, name, 101 + number) for number, name in enumerate(names)]
    *willing, south = members
    hub, address, log = Party(tmp_path, "hub"), free_address(), tmp_path / "coordinator.log"
    folder = "--federation", tmp_path / "federation"
    initialise(tmp_path / "federation", tmp_path / "hub")

    plan = "--label", "inactivity", "--rounds", 3, "--seed", 7, "--learning-rate", 0.00001
    asked = hub.json("request", *plan)
    digest = asked["digest"]
    assert asked["to"] == sorted(member.email for member in members)
    cost = willing[0].json("show", digest)["cost"]["run"]
    for member in willing:
        assert [study["digest"] for study in member.json("list")] == [digest]
    *prompt, late = willing
    for member in prompt:
        member.text("approve", digest)
    south.text("reject", digest, "--reason", "Not in term time")

    def coordinating(*changes):
        where = "--state", tmp_path / "hub", "--listen", address, "--grace", PATIENCE, *folder
        return running(log, *shlex.split(asked["command"]), *where, "--new", *changes)

    def await_refusals(coordinator, refusing, reason):
        for member in refusing:
            await_text(log, f"{member.name} refuses run", coordinator)
        assert log.read_text().count(reason) == len(refusing)

    with ExitStack() as stack:
        for member in members:
            serve = "institution_node", "serve", *member.node, "--coordinator", address, *folder
            stack.enter_context(running(member.state.parent / "node.log", *serve))

        with coordinating("--seed", 8) as coordinator:
            await_refusals(coordinator, members, "has not approved plan")
        assert not any(Ledger(member.state).runs() for member in members)
        with pytest.raises(Failure, match="No approved run has ended"):
            willing[0].text("deposit")

        with coordinating() as coordinator:
            await_refusals(coordinator, [late], "has not approved plan")
            late.text("approve", digest)
            assert coordinator.wait(PATIENCE) == 0, log.read_text()
        assert "3 of 3 rounds" in log.read_text()
        assert f"steward has rejected plan {digest}" in log.read_text()

        with coordinating() as coordinator:
            await_refusals(coordinator, [*willing], "was for one run")
    assert [len(Ledger(member.state).runs()) for member in members] == [1, 1, 1, 0]
    assert [member.statuses() for member in members] == [["finished"]] * 3 + [["rejected"]]
    with pytest.raises(BadInput, match="needs a new request"):
        willing[0].text("approve", digest)

    for member in willing:
        assert "Deposited the guarantee" in member.text("deposit")
    answers = {answer["datasite"]: answer for answer in hub.json("status")}
    assert answers[south.email]["reason"] == "Not in term time"
    for member in willing:
        [run] = privacy_report(member.state, None)["runs"]
        assert run["updates"] == 3 and 0 < run["epsilon"] <= 3
        assert answers[member.email]["guarantee"] == {
            **{key: run[key] for key in ("epsilon", "delta", "mechanisms")},
            **{"version": 1, "digest": digest, "run": run["id"], "finished": True},
            "accountant": privacy_report(member.state, None)["accountant"],
        }
    [run] = privacy_report(willing[0].state, None)["runs"]
    assert cost["learners"] == run["learners"] and run["epsilon"] <= cost["epsilon"] <= 3

    # PySyft's own client sees the same, and its permissions let the coordinator read the result.
    jobs = {job.datasite_owner_email: job for job in get_client(hub.syft, hub.email).jobs}
    assert [jobs[member.email].status for member in members] == ["done"] * 3 + ["rejected"]
    [result] = jobs[willing[0].email].output_paths
    datasite = hub.syft / willing[0].email
    shared = SyftPermContext(datasite).open(result.relative_to(datasite))
    assert shared.has_read_access(hub.email) and not shared.has_read_access(south.email)

    for path in filter(lambda path: path.is_file(), hub.syft.rglob("*")):
        text = pl.read_parquet(path).write_csv() if path.suffix == ".parquet" else path.read_text()
        assert PRIVATE not in text
