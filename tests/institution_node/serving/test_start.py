"""What `serve` refuses before it connects, and what a real node puts on the wire."""

import numpy as np
import pytest
import torch

from coordinator.launch import coordinate
from coordinator.settings import Settings
from flpadpm.folders import write_folder
from flpadpm.processes import free_address
from flpadpm.synthetic import synthetic_logs
from flpadpm_proto import federation_pb2
from institution_node.cli import app
from institution_node.training.trainer import Trainer
from presentation.failure import BadInput
from privacy.secagg import STEP
from tests.commands import PATIENCE, invoke, run
from tests.coordinator.federation import in_thread
from tests.institution_node.folders import on, visits, write

ACTIVITY = visits("a", "c", [0, 3, 40]) + visits("b", "c", [1])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "holds no"),
        ({"log.csv": "learner,course,action\na,c,video\n"}, "`time`"),
    ],
)
def test_a_folder_that_cannot_be_read_stops_the_command(tmp_path, files, message):
    (tmp_path / "logs").mkdir()
    for name, text in files.items():
        (tmp_path / "logs" / name).write_text(text)
    done = run("institution_node", "serve", "--data", tmp_path / "logs")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize(
    ("tables", "flags", "message"),
    [
        ({"outcomes": [("a", "c", 1), ("b", "c", 1)]}, [], "all of one class: everyone"),
        ({"courses": [("c", on(0), on(5), None)]}, [], "cover no enrolment.*--score-only"),
        ({}, ["--epsilon", 0], "ε cannot be 0"),
        ({}, ["--epsilon", 20], "does not cover one run"),
        ({}, ["--epsilon", 1, "--no-dp"], "not both"),
        ({}, ["--score-only", "--device", "gpu"], "no device 'gpu'"),
        ({}, ["--score-only", "--device", "cuda:99"], "finds no device"),
        ({}, ["--coordinator", "far.invalid:1"], "--federation"),
        ({}, ["--federation", "members"], "institution_node init"),
    ],
)
def test_data_or_flags_that_cannot_train_are_refused(tmp_path, tables, flags, message):
    write(tmp_path / "logs", activity=ACTIVITY, **tables)
    with pytest.raises(BadInput, match=message):
        invoke(app, "serve", "--data", tmp_path / "logs", *flags)


@pytest.mark.parametrize("command", ["coordinator", "institution_node", "flpadpm"])
def test_help_imports_nothing_heavy(command, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = run(command, "--help")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "typer" in imported) == (0, True)
    assert not imported & {"torch", "polars", "pandas", "grpc"}


def windows_of(data, width=12):
    return {data[start : start + width] for start in range(len(data) - width + 1)}


def test_what_a_node_sends_holds_no_id_no_local_parameter_and_no_unmasked_update(
    tmp_path, monkeypatch
):
    sent, updates, parameters = [], [], []
    parse, train_round = federation_pb2.FromNode.FromString, Trainer.train_round

    def overhear(data):
        sent.append(data)
        return parse(data)

    def watch(trainer, *arguments, **options):
        updates.append(train_round(trainer, *arguments, **options))
        parameters.append(
            torch.nn.utils.parameters_to_vector(trainer.model.parameters()).detach().numpy()
        )
        return updates[-1]

    monkeypatch.setattr(federation_pb2.FromNode, "FromString", overhear)
    monkeypatch.setattr(Trainer, "train_round", watch)
    address, ids, nodes = free_address(), set(), []
    for seed in range(3):
        logs, data = synthetic_logs(120, seed=seed), tmp_path / str(seed)
        ids |= {*logs.enrolments["learner"], *logs.courses["course"], *logs.courses["family"]}
        write_folder(logs, data)
        line = ["serve", "--data", str(data), "--coordinator", address, "--once"]
        nodes.append(in_thread(app, line, standalone_mode=False))
    coordinate(Settings(rounds=2, listen=address))
    for node in nodes:
        node.result(PATIENCE)

    wire = b"".join(sent)
    assert len(updates) == 6
    # One 4-byte word for each shared parameter, and too little else to carry a local layer.
    assert 0 < len(wire) / 6 - 4 * len(updates[0]) < 1500
    assert not [name for name in ids if name.encode() in wire]
    heard = windows_of(wire)
    fixed_point = [np.round(update / STEP).astype("<i4") for update in updates]
    for secret in (*parameters, *updates, *fixed_point):
        assert heard.isdisjoint(windows_of(secret.tobytes()))
    for message in (data for data in sent if len(data) > 4 * len(updates[0])):
        counts = np.bincount(np.frombuffer(message, np.uint8))
        assert counts.max() < 1.3 * counts.mean()  # as even as random bytes
