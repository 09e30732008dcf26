"""The card, and what the commands do with a folder that anyone may have written to."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from syft_datasets.dataset_manager import SyftDatasetManager
from syft_job import create_runner, get_client

from flpadpm.cli import app
from institution_node.logs.folder import load_logs
from institution_node.state.approvals import Approvals
from presentation.failure import BadInput
from tests.commands import invoke_json
from tests.flpadpm.studies.parties import Member, Party
from tests.institution_node.nodes import SHARED, node_of, run_of

REQUEST = "request", "--label", "outcome", "--rounds", 4


@pytest.fixture
def north(tmp_path):
    return Member(tmp_path, "Northfield")


@pytest.fixture
def hub(tmp_path):
    return Party(tmp_path, "hub")


@pytest.fixture
def digest(north, hub):
    return hub.json(*REQUEST)["digest"]


@pytest.fixture
def script(north, digest):
    [path] = north.syft.rglob("run.sh")
    return path


def review_of(script):
    return Path(str(script.parent).replace("/inbox/", "/review/"))


def join(member, name):
    """A node that has joined a run of the plan that was approved last."""
    node = node_of(member.state, load_logs(member.data), require_approval=True)
    run = run_of(name, **Approvals(member.state).decisions()[-1].plan)
    node.join(run)
    return node


def test_the_card_gives_the_schema_of_a_mock_on_which_simulate_runs(north, hub, tmp_path):
    assert Party(tmp_path, north.name).json("publish")["mock"] == north.mock
    dataset = SyftDatasetManager(hub.syft, hub.email).get("flpadpm", north.email)
    assert len(dataset.mock_files) >= 4
    for path in dataset.mock_files:
        if read := {".csv": pl.read_csv, ".parquet": pl.read_parquet}.get(path.suffix):
            assert f"`{', '.join(read(path).columns)}`" in dataset.get_readme()
    other = Member(tmp_path, "south", 200)
    assert load_logs(Path(other.mock)).counts.equals(load_logs(dataset.mock_dir).counts)
    rows = invoke_json(app, "simulate", "--data", dataset.mock_dir, "--rounds", 2, "--epsilon", 3)
    [federated] = [r for r in rows if (r["method"], r["institution"]) == ("federated", "all")]
    assert federated["auc"] > 0.7


def test_a_plan_changed_after_it_was_listed_is_not_approved(north, digest, script):
    script.write_text(script.read_text().replace('"rounds": 4', '"rounds": 400'))
    with pytest.raises(BadInput, match="changed or removed"):
        north.text("approve", digest)
    with pytest.raises(BadInput, match="whole digest"):
        north.text("approve", north.json("list")[0]["digest"][:12])
    assert Approvals(north.state).decisions() == []


def test_an_approval_written_into_the_folder_counts_for_nothing(north, digest):
    get_client(north.syft, north.email).jobs[0].approve()
    assert north.statuses() == ["pending"]
    assert Approvals(north.state).decisions() == []


def test_code_is_run_neither_by_us_nor_by_pysyft_s_runner(north, hub, digest, script, tmp_path):
    north.text("approve", digest)
    assert hub.json("status")[0]["status"] == "approved"
    script.write_text(f"#!/bin/sh\ntouch {tmp_path / 'ran'}\n")
    assert north.statuses() == ["approved"]
    runner = create_runner(str(north.syft), north.email)
    runner.process_approved_jobs()
    assert not (tmp_path / "ran").exists()
    assert get_client(north.syft, north.email).jobs[0].status == "pending"


def linked(script):
    script.rename(outside := script.parents[8] / "elsewhere")
    script.symlink_to(outside)


def piped(script):
    script.unlink()
    os.mkfifo(script)


def edited(old, new):
    return lambda script: script.write_text(script.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (linked, "is a link"),
        (piped, "special file"),
        (lambda script: os.truncate(script, 1 << 32), "larger than 64 KiB"),
        (lambda script: script.write_bytes(b"\xff"), "malformed"),
        (edited("exit 1", "echo hello"), "not a plan"),
        (edited('"flpadpm"', '"\\u001b[2J"'), "not a plan"),
        (edited("0.008", '"NaN"'), "not a plan"),
        (edited("{", "[" * 30_000), "cannot be used"),
        (edited("#!/bin/sh", ""), "not a plan"),
        (edited('"rounds": 4', '"rounds": "4"'), "not as flpadpm study request writes it"),
    ],
)
def test_a_bad_request_is_named_and_hides_no_other(north, hub, script, spoil, cause, caplog):
    spoil(script)
    good = hub.json(*REQUEST, "--seed", 1)["digest"]
    assert [study["digest"] for study in north.json("list")] == [good]
    assert str(script) in caplog.text and cause in caplog.text


def test_withdrawal_needs_nothing_of_the_folder_and_writes_through_no_link(north, digest, script):
    north.text("approve", digest)
    ledger = (north.state / "ledger.sqlite").read_bytes()
    (answer := review_of(script) / "state.yaml").unlink()
    answer.symlink_to(north.state / "ledger.sqlite")
    north.text("reject", digest)
    assert (north.state / "ledger.sqlite").read_bytes() == ledger
    north.text("approve", digest)
    shutil.rmtree(north.syft)
    north.text("reject", digest)
    assert [decision.approved for decision in Approvals(north.state).decisions()] == [False]


def test_a_run_cut_short_deposits_what_it_spent(north, hub, digest, script):
    north.text("approve", digest)
    join(north, "one").train(1, SHARED)
    assert north.statuses() == ["running"]
    assert "no further round of one" in north.text("reject", digest)

    (permissions := script.parent / "syft.pub.yaml").write_text("a: &a [1]\nb: [*a, *a]")
    with pytest.raises(BadInput, match="YAML aliases"):
        north.text("deposit")
    permissions.unlink()
    assert north.json("deposit") == north.json("deposit")
    guarantee = hub.json("status")[0]["guarantee"]
    assert not guarantee["finished"] and guarantee["mechanisms"][-1]["steps"] == 1


def test_a_steward_s_words_stay_text(north, hub, digest):
    north.text("reject", digest, "--reason", "[red]No\x1b[2J\nsouth@example.org approved")
    [row] = [line for line in hub.text("status").splitlines() if "example.org" in line]
    assert "[red]No\ufffd[2J south@example.org approved" in row


def test_mistakes_in_setting_up_are_refused(north, hub, digest, tmp_path):
    with pytest.raises(BadInput, match=r"nrth@example\.org has no dataset card"):
        hub.text(*REQUEST, "--to", "nrth@example.org")
    with pytest.raises(BadInput, match="not a datasite's address"):
        Party(tmp_path, "../north").text("publish")
    (north.data / "institution.toml").unlink()
    with pytest.raises(BadInput, match="Set require_approval = true"):
        north.text("approve", digest)
    north.flags += "--data", north.data.rename(north.syft / "logs")
    with pytest.raises(BadInput, match="one inside the other"):
        north.text("list")


WATCHED = """
import sys
seen = []
sys.addaudithook(
    lambda event, _: event.startswith(("socket.", "subprocess.", "os.system", "os.exec"))
    and seen.append(event)
)
from pathlib import Path
from coordinator.settings import Settings
from flpadpm.studies import card, requesting
from flpadpm.studies.guarantee import Guarantee
from flpadpm.studies.syft_folder import SyftFolder

folder = SyftFolder(Path(sys.argv[1]), "north@example.org")
card.publish(folder)
requesting.request(folder, Settings(label="outcome"), None)
[request] = folder.requests(folder.email)
folder.approve(request.id)
folder.reject(request.id, None)
facts = dict(digest="", run="", finished=True, epsilon=1, delta=0, mechanisms=[], accountant="")
folder.deposit(request.id, Guarantee(**facts))
assert folder.answer(request).guarantee
assert not seen and not {"syft", "syft_rds", "googleapiclient"} & {*sys.modules}, seen
"""


def test_the_library_opens_no_socket_and_starts_no_process(tmp_path):
    subprocess.run([sys.executable, "-c", WATCHED, tmp_path], check=True, timeout=120)
