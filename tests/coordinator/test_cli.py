"""The installed `coordinator` script."""

import json
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from coordinator.plan import requested_plan
from coordinator.settings import Settings, Waits
from flpadpm.processes import free_address
from presentation.failure import BadInput
from privacy.state_folder import locked
from privacy.trust.membership import Membership, default_folder
from tests.coordinator.federation import PATIENCE, Light

SCRIPT = Path(sys.executable).with_name("coordinator")


def command(*arguments):
    done = subprocess.run([SCRIPT, *arguments], capture_output=True, text=True, timeout=PATIENCE)
    assert "Traceback" not in done.stderr
    return done


@pytest.fixture
def launch():
    started = []

    def launch(*arguments):
        pipe = subprocess.PIPE
        started.append(subprocess.Popen([SCRIPT, *arguments], stdout=pipe, stderr=pipe, text=True))
        return started[-1]

    yield launch
    for process in started:
        process.kill()
        process.communicate()


def test_with_no_set_up_a_run_outlasts_every_way_of_stopping_it(federation, launch):
    """The nodes start first, in the default folder, and stay up throughout."""
    reached, go_on = threading.Semaphore(0), threading.Semaphore(0)

    def hold_in_round_3(number):
        if number == 3:
            reached.release()
            go_on.acquire(timeout=PATIENCE)

    federation.membership = Membership(default_folder())
    nodes = federation.serve(a=Light(0.25, on_train=hold_in_round_3), b=Light(0.5), c=Light(0.75))
    arguments = "run", "--rounds", "4", "--listen", federation.address, "--json"
    for stop in signal.SIGINT, signal.SIGTERM, signal.SIGKILL:
        process = launch(*arguments)
        assert reached.acquire(timeout=PATIENCE)
        if stop is signal.SIGINT:
            rival = command("run", "--listen", free_address(), "--state", federation.state)
            assert (rival.returncode, "Another coordinator" in rival.stderr) == (1, True)
        process.send_signal(stop)
        _, said = process.communicate(timeout=PATIENCE)
        go_on.release()
        assert "Traceback" not in said
        if stop is not signal.SIGKILL:
            assert "Stopped with 2 of 4 rounds" in said
    go_on.release()
    done = command(*arguments)
    federation.await_nodes()

    assert done.returncode == 0
    assert "Resuming run" in done.stderr
    assert "Round 4 of 4, 3 nodes" in done.stderr
    assert nodes["a"].rounds == [1, 2, 3, 3, 3, 3, 4]
    np.testing.assert_allclose(nodes["a"].final, nodes["a"].shown[0] + 4 * 0.5, atol=1e-4)
    saved = safetensors.numpy.load_file(json.loads(done.stdout)["path"])
    assert sum(tensor.size for tensor in saved.values()) == nodes["a"].final.size
    assert "had already finished: 4 of 4 rounds" in command(*arguments[:-1]).stdout


def test_a_consortium_s_folder_needs_init_and_too_few_nodes_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("FLPADPM_STATE", str(tmp_path / "state"))
    monkeypatch.setenv("FLPADPM_FEDERATION", str(tmp_path / "folder"))
    refused = command("run")
    assert (refused.returncode, "coordinator init" in refused.stderr) == (2, True)
    assert not (tmp_path / "folder").exists()

    enrolled = json.loads(command("init", "--json").stdout)
    assert enrolled["folder_fingerprint"] == Membership(tmp_path / "folder").fingerprint()
    assert enrolled["certificate_fingerprint"] in command("init").stdout

    lonely = command("run", "--listen", "127.0.0.1:0", "--wait-limit", "1.2")
    assert lonely.returncode == 1
    assert "Waiting for nodes: 0 of the 3 needed" in lonely.stderr
    assert "Too few nodes after 1.2 s" in lonely.stderr


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        done = command("run", "--listen", address)
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: Cannot listen on {address}: address already in use.")
    assert Membership(default_folder()).coordinator() is None


def test_a_state_folder_in_use_is_named(tmp_path):
    with locked(tmp_path / "state"):
        done = command("run", "--state", tmp_path / "state")
    assert (done.returncode, "is in use by another process" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--min-nodes", "2"], "Give 3 or more"),
        (["--listen", "0.0.0.0:0"], "--federation"),
        (["--label", "grades"], "outcome"),
    ],
)
def test_bad_usage_exits_with_2(arguments, words):
    done = command("run", *arguments)
    assert (done.returncode, words in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (Settings(rounds=0), "--rounds"),
        (Settings(model="gpt"), "flpadpm-paper"),
        (Settings(local_steps=0), "--local-steps"),
        (Settings(min_nodes=5, nodes_per_round=4), "--nodes-per-round"),
        (Settings(learning_rate=float("nan")), "--learning-rate"),
        (Settings(seed=-1), "--seed"),
        (Settings(waits=Waits(train=0)), "--train-deadline"),
    ],
)
def test_a_bad_value_names_its_flag(settings, words):
    with pytest.raises(BadInput, match=words):
        requested_plan(settings)


def test_help_imports_nothing_heavy():
    code = "import sys, coordinator.cli; print({'torch', 'grpc', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
