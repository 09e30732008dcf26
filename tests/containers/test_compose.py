import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from packaging.utils import canonicalize_name
from polars.testing import assert_frame_equal
from safetensors import safe_open

from tests.containers.faults import (
    NODES,
    PARTIES,
    image_health_check,
    lone_node,
    run_through_faults,
)
from tests.containers.stack import DEPLOY, IMAGE, engine


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with run_through_faults(tmp_path_factory.mktemp("volumes")) as finished:
        yield finished


def query(state, sql):
    with closing(sqlite3.connect(state / "runs.sqlite")) as store:
        return store.execute(sql).fetchall()


def sums(run):
    """Whose updates the coordinator says that it added, by round and attempt."""
    rows = query(
        run.copies / "coordinator" / "state",
        "SELECT round, attempt, group_concat(name) FROM participation "
        "JOIN members USING (run, member) WHERE in_sum GROUP BY round, attempt ORDER BY round",
    )
    return {(number, attempt): set(names.split(",")) for number, attempt, names in rows}


def test_the_final_model_is_the_first_plus_the_mean_of_each_rounds_plain_updates(run):
    def recorded(node, number, attempt, kind):
        return np.load(run.copies / node / "state" / "records" / f"{number}-{attempt}-{kind}.npy")

    assert [number for number, _ in sums(run)] == list(range(1, 10))
    expected = recorded("college", 1, 1, "received").astype(float)
    tolerance = 9 * 2.0**-20  # one fixed-point step for each round
    for key, nodes in sums(run).items():
        for node in nodes:
            assert np.abs(recorded(node, *key, "received") - expected).max() < tolerance
        updates = [recorded(node, *key, "update") for node in nodes]
        assert all(np.abs(update).max() > 10 * tolerance for update in updates)
        expected += np.mean(updates, axis=0, dtype=float)
    [path] = (run.copies / "coordinator" / "state" / "models").iterdir()
    with safe_open(path, "numpy") as saved:
        order = json.loads(saved.metadata()["order"])
        final = np.concatenate([saved.get_tensor(name).ravel() for name in order])
    assert np.abs(final - expected).max() < tolerance


@pytest.mark.parametrize(("node", "lost"), [("college", 2), ("institute", 5)], ids=["kill", "cut"])
def test_a_node_that_is_lost_in_mid_round_is_left_out_and_comes_back(run, node, lost):
    assert sums(run)[lost - 1, 1] == sums(run)[lost + 2, 1] == set(NODES)
    assert sums(run)[lost, 1] == set(NODES) - {node}
    assert ("Resuming run" in run.stack.log(node)) == (node == "college")


def test_the_killed_coordinator_resumes_with_a_fresh_attempt(run):
    assert (8, 1) not in sums(run)
    assert sums(run)[8, 2] == set(NODES)
    assert "after round 7" in run.stack.log("coordinator")


@pytest.mark.parametrize("node", NODES)
def test_each_node_is_left_a_risk_list(run, node):
    risks = pl.read_csv(run.copies / node / "lists" / "risks.csv")["risk"]
    assert risks.n_unique() > 50
    assert risks.is_between(0, 1).all()


def test_a_stranger_is_refused_and_told_why(run):
    for code, said in (run.stranger["serve"], run.stranger["doctor"]):
        assert code == 1, said
        assert "does not accept the certificate" in said
    members = query(run.copies / "coordinator" / "state", "SELECT name FROM members ORDER BY name")
    assert members == [(node,) for node in NODES]


def test_no_party_can_read_anothers_volume(run):
    for party, view in run.views.items():
        own = "/data/activity.parquet" if party in NODES else "/state/runs.sqlite"
        assert set(view["private_files"]) == {own, "/state/identity.json"}
        assert sorted(view["federation"]) == sorted(v["certificate"] for v in run.views.values())
    assert len({view["certificate"] for view in run.views.values()}) == len(PARTIES)
    users = {}
    for party in PARTIES:
        for service in (party, f"{party}-setup"):
            for mount in run.stack.inspect(service)["Mounts"]:
                if mount["Destination"] not in ("/federation", "/probe", "/tmp"):
                    users.setdefault(mount["Source"], set()).add(party)
    assert [len(parties) for parties in users.values()] == [1] * (1 + 3 * len(NODES))


@pytest.mark.parametrize("party", PARTIES)
def test_a_party_is_not_root_and_can_write_only_what_is_its_own(run, party):
    status, writing = run.views[party]["status"], run.views[party]["writing"]
    assert "0" not in status["Uid"] + status["Gid"]
    assert int(status["CapBnd"][0], 16) == 0
    assert status["NoNewPrivs"] == ["1"]
    assert writing == {"/": "EROFS", "/federation": "EROFS", "/data": "EROFS", "/state": "allowed"}


def test_the_network_leads_nowhere_else(run):
    [network] = json.loads(engine("network", "inspect", run.stack.network).stdout)
    assert network.get("Internal") or network["internal"]


def test_health_checks_pass_only_while_a_party_serves(run):
    assert set(run.health.values()) == {0}, run.health
    for party in ("coordinator", "college"):
        volumes = f"--volumes-from={run.stack.container(party)}"
        line = ("run", "--rm", "--network=none", volumes, IMAGE, "sh", "-c", image_health_check())
        assert engine(*line, check=False).returncode == 1


def test_the_image_has_the_pinned_versions(run):
    def by_name(pairs):
        return {canonicalize_name(name): version.split("+")[0] for name, version in pairs}

    lines = (DEPLOY.parent / "constraints.txt").read_text().split()
    installed = by_name(run.views["coordinator"]["versions"].items())
    del installed["pip"], installed["flpadpm"]
    assert not installed.items() - by_name(line.split("==") for line in lines).items()


def test_a_lone_node_writes_the_same_list_from_the_same_state(run, tmp_path):
    shutil.copytree(run.copies / "college" / "state", tmp_path / "state")
    run.stack.copy("college", "/data", tmp_path / "data")
    with lone_node(tmp_path) as node:
        code, said = node.once("predict")
    assert code == 0, said
    lists = (folder / "lists" / "risks.csv" for folder in (tmp_path, run.copies / "college"))
    assert_frame_equal(*map(pl.read_csv, lists))


def test_bringing_it_up_again_starts_no_run(run, tmp_path):
    assert "had already finished" in run.stack.compose("up", "--no-build").stdout
    for party in PARTIES:
        run.stack.await_success(party)
    state = run.stack.copy("coordinator", "/state", tmp_path)
    assert query(state, "SELECT status, rounds_done FROM runs") == [("finished", 9)]
