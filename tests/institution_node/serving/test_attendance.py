"""A real node through full disks, kills, and changes to its folder."""

import json
import os
import signal

import pytest

from flpadpm.folders import write_folder
from flpadpm.synthetic import synthetic_logs
from flpadpm_proto.federation_pb2 import Final, ToNode
from institution_node.cli import app
from institution_node.logs.data_watch import stamps
from institution_node.serving.node import Node
from institution_node.state.enrolment import initialise
from presentation.failure import BadInput, Failure
from privacy.budget.audit import AuditLog
from privacy.budget.ledger import Ledger
from tests.commands import PATIENCE, await_text, invoke, start
from tests.coordinator.federation import Light, eventually
from tests.disks import fill_disk
from tests.institution_node.nodes import SHARED, run_of
from tests.institution_node.scripted import ask

LOGS = synthetic_logs(40)
RUN, FINAL = ToNode(run=run_of("r")), ToNode(final=Final(shared=SHARED.tobytes()))
ROUND = ask(1, 1, SHARED.tobytes())


def command(root, address):
    write_folder(LOGS, root / "data")
    initialise("c", root / "federation", root / "state")
    folders = [
        part for name in ("data", "federation", "state") for part in (f"--{name}", root / name)
    ]
    return "serve", *folders, "--coordinator", address


@pytest.fixture
def serve(coordinator, tmp_path):
    """Serve against scripts, in which a function is called in place of sending a message."""

    def played(script):
        for step in script:
            if callable(step):
                step()
            else:
                yield step

    def serve(*scripts):
        coordinator.scripts = [*map(played, scripts)]
        invoke(app, *line, "--once", "--no-dp")

    initialise("third", tmp_path / "federation", tmp_path / "third")
    line = command(tmp_path, coordinator.listen()["address"])
    return serve


def test_a_full_disk_names_the_file_and_the_same_command_resumes(serve, coordinator, tmp_path):
    state = tmp_path / "state"
    for name, before, room, after in (
        ("ledger.sqlite", [RUN], 0, ROUND),
        ("audit.jsonl", [], 0, RUN),
        ("checkpoint.safetensors", [RUN, ROUND], 30_000, ask(2, 1, SHARED.tobytes())),
        ("federated.safetensors", [RUN], 0, FINAL),
    ):
        with pytest.raises((Failure, OSError), match=str(state / name)), fill_disk() as fill:
            serve([*before, lambda room=room: fill(room), after])
    assert not any("received" in heard for heard in coordinator.heard)

    serve([RUN, ask(2, 2, SHARED.tobytes()), FINAL])
    [run] = Ledger(state).runs()
    assert (run.updates, bool(run.finished), AuditLog(state).first_break()) == (3, True, None)
    assert (state / "model.safetensors").exists()
    assert not [*state.rglob("*.part")]


def test_the_folder_is_read_afresh_for_each_joining(serve, coordinator, tmp_path, monkeypatch):
    """The run that the node waits for gives way to another, which then breaks and is resumed."""
    learners, seen, join = LOGS.enrolments["learner"].unique().to_list(), [], Node.join

    def opt_out(count):
        lines = "\n".join(["learner", *learners[:count]])
        return lambda: (tmp_path / "data" / "excluded.csv").write_text(lines)

    def counting(node, run):
        seen.append(len(learners) - node._timeline.logs.enrolments["learner"].n_unique())
        join(node, run)

    monkeypatch.setattr(Node, "join", counting)
    coordinator.offered = ["old"]
    replace_run = lambda: setattr(coordinator, "offered", ["r"])  # noqa: E731
    serve([replace_run], [opt_out(1), RUN, ROUND, opt_out(2)], [RUN, FINAL])
    assert seen == [1, 2]


def test_a_folder_that_can_no_longer_be_read_stops_the_node(serve, tmp_path):
    damage = lambda: (tmp_path / "data" / "excluded.csv").write_bytes(b"")  # noqa: E731
    with pytest.raises(BadInput, match=r"excluded\.csv"):
        serve([damage, RUN])
    assert Ledger(tmp_path / "state").runs() == []


def test_stamps_follow_links_and_outlast_a_file_that_vanishes(tmp_path):
    data, elsewhere = tmp_path / "data", tmp_path / "elsewhere"
    data.mkdir(), elsewhere.mkdir()
    for name, target in ("lists", elsewhere), ("loop", data), ("gone.csv", tmp_path / "gone"):
        (data / name).symlink_to(target)
    (path := elsewhere / "excluded.csv").write_text("learner\n1")
    before, dated = stamps(data), path.stat().st_mtime_ns
    assert [*before] == [data / "lists" / "excluded.csv"]

    def edit_in_disguise():
        path.write_text("learner\n2")
        os.utime(path, ns=(dated, dated))
        return stamps(data) != before

    eventually(edit_in_disguise)


def test_a_coordinator_and_a_node_resume_after_kill_9(federation, tmp_path):
    node = "institution_node", *command(tmp_path, federation.address)
    hub = "coordinator", "run", "--rounds", 4, "--listen", federation.address, "--grace", PATIENCE
    hub += "--federation", federation.folder, "--state", federation.state, "--json"
    logs, running = {node: tmp_path / "node.log", hub: tmp_path / "hub.log"}, {}

    def launch():
        running.update({line: start(*line, log=log) for line, log in logs.items()})

    def kill():
        for process in running.values():
            process.kill()
            process.wait()

    def kill_in_round_3(number):
        if number == 3 and 3 not in lights["a"].rounds:
            eventually(lambda: Ledger(tmp_path / "state").runs()[0].updates == 3)
            kill()
            launch()

    try:
        lights = federation.serve(a=Light(on_train=kill_in_round_3), b=Light())
        launch()
        federation.nodes["a"].result(3 * PATIENCE)
        await_text(logs[node], "The model is ready", running[node])
        running[node].send_signal(signal.SIGINT)
        assert [running[line].wait(PATIENCE) for line in (node, hub)] == [1, 0]
    finally:
        kill()

    [run], said = Ledger(tmp_path / "state").runs(), logs[hub].read_text()
    assert f"Resuming run {run.id} after round 2." in said
    assert json.loads(said[said.index("{") :])["rounds_done"] == 4
    assert f"Resuming run {run.id} after 3 steps." in logs[node].read_text()
    assert logs[node].read_text().endswith("the same command carries on.\n")
    assert (run.updates, federation.sums()) == (5, ["abc"] * 4)
