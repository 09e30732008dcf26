"""A coordinator and its nodes, each in its own directory, with no set-up."""

import os
import shutil
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pytest
from opacus.accountants import PRVAccountant

import flpadpm
from flpadpm.folders import write_folder
from flpadpm.institutions import with_courses
from flpadpm.processes import free_address
from flpadpm.synthetic import synthetic_logs
from institution_node.cli import app
from presentation.failure import BadInput
from tests.commands import PATIENCE, await_text, invoke, invoke_json, run, start

NODES = {"north": [], "south": ["--epsilon", 1], "east": ["--no-dp"], "new": ["--score-only"]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("machine")
    address = free_address()
    env = {name: value for name, value in os.environ.items() if not name.startswith("FLPADPM_")}
    env |= {"XDG_STATE_HOME": str(root / "home"), "HOME": str(root / "home")}
    env |= {"FLPADPM_LISTEN": address, "FLPADPM_COORDINATOR": address}
    processes = {}
    try:
        for seed, (name, flags) in enumerate(NODES.items()):
            logs = synthetic_logs(900, seed=seed)
            if name == "new":  # Only the term that is running, which has no outcomes yet.
                logs = with_courses(logs, logs.courses.filter(pl.col("end") > logs.last_day))
            write_folder(logs, root / name / "logs")
            once = [] if name == "north" else ["--once"]
            processes[name] = start(
                "institution_node",
                *("serve", "--data", "./logs", *flags, *once),
                log=root / f"{name}.log",
                cwd=root / name,
                env=env,
            )
        for name, process in processes.items():
            await_text(root / f"{name}.log", "Waiting for the coordinator", process)
        coordinator = run("coordinator", "run", "--rounds", 20, cwd=root, env=env)
        assert coordinator.returncode == 0, coordinator.stderr
        await_text(root / "north.log", "The model is ready", processes["north"])
        assert [processes[name].wait(PATIENCE) for name in ("south", "east", "new")] == [0, 0, 0]
        yield SimpleNamespace(root=root, env=env, coordinator=coordinator, north=processes["north"])
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


@pytest.fixture
def root(finished, private_home, monkeypatch):
    for name in ("XDG_STATE_HOME", "HOME"):
        monkeypatch.setenv(name, finished.env[name])
    return finished.root


def test_the_run_finishes_and_a_node_stays_up_for_the_next(finished):
    assert "20 of 20 rounds" in finished.coordinator.stdout
    assert "Round 20 of 20, 3 nodes" in finished.coordinator.stderr
    assert finished.north.poll() is None
    logs = "".join(path.read_text() for path in finished.root.glob("*.log"))
    assert logs.count("Started a new privacy ledger") == len(NODES)
    assert "s000" not in logs + finished.coordinator.stderr


def test_a_state_folder_in_use_is_refused_and_can_still_be_read(finished):
    place = {"cwd": finished.root / "north", "env": finished.env}
    second = run("institution_node", "serve", "--data", "logs", **place)
    assert (second.returncode, "is in use by another process" in second.stderr) == (1, True)
    predicted = run("institution_node", "predict", "--data", "logs", "--out", "risks.csv", **place)
    assert predicted.returncode == 0, predicted.stderr
    risks = pl.read_csv(finished.root / "north" / "risks.csv")
    assert risks.columns[:3] == ["learner", "course", "risk"]
    assert set(risks["course"].str.slice(-7)) == {"2025-05"}
    assert risks["risk"].is_between(0, 1).all()
    assert risks["risk"].is_sorted(descending=True)


def test_risks_are_calibrated_and_rank_well(root, tmp_path):
    data = root / "north" / "logs"
    invoke(app, "predict", "--data", data, "--day", 20, "--out", tmp_path / "day.parquet")
    risks = pl.read_parquet(tmp_path / "day.parquet")
    assert len(risks) == len(flpadpm.load_logs(data).enrolments)
    weeks = pl.concat(pl.from_pandas(flpadpm.predict(data, day=day)) for day in range(4, 57, 7))
    known = weeks.join(pl.read_csv(data / "outcomes.csv"), on=["learner", "course"])
    assert known["risk"].mean() == pytest.approx(known["dropout"].mean(), abs=0.03)
    assert known.select(pl.corr("risk", "dropout")).item() > 0.35


def test_nothing_after_the_cut_off_reaches_a_score(root, tmp_path):
    data, cut = root / "north" / "logs", tmp_path / "logs"
    state = next(p.parent for p in root.rglob("data-folder") if p.read_text() == str(data))
    shutil.copytree(data, cut)
    activity = pl.read_parquet(data / "activity.parquet")
    activity.filter(pl.col("time") <= pl.date(2025, 5, 30)).write_parquet(cut / "activity.parquet")
    whole = flpadpm.predict(data, as_of="2025-05-30")
    assert set(whole["day"]) == {12}
    pd.testing.assert_frame_equal(whole, flpadpm.predict(cut, state=state))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"as_of": "2030-01-01"}, "cannot tell who was silent"),
        ({"as_of": "2025-03-12"}, "No course with learners is running"),
        ({"as_of": "30/05/2025"}, "YYYY-MM-DD"),
        ({"day": 0}, "must be from 1"),
        ({"day": 3, "as_of": "2025-05-30"}, "not both"),
    ],
)
def test_a_day_that_cannot_be_scored_is_refused(root, options, message):
    with pytest.raises(BadInput, match=message):
        flpadpm.predict(root / "north" / "logs", **options)


def test_a_newcomer_scores_with_the_shared_model_and_spends_nothing(root):
    data = root / "new" / "logs"
    risks = flpadpm.predict(data).set_index(["learner", "course"])["risk"]
    days = flpadpm.load_logs(data).counts.groupby(["learner", "course"])["date"].nunique()
    assert risks[days[days >= 6].index].mean() < risks[days[days == 1].index].mean() - 0.3
    report = invoke_json(app, "privacy-report", "--data", data)
    assert (report["epsilon"], report["runs"][0]["steps"]) == (0, 0)


def test_evaluate_says_whether_joining_helped(root, tmp_path):
    data = root / "south" / "logs"
    found = invoke_json(app, "evaluate", "--data", data, "--out", tmp_path / "measures.csv")
    overall = found["overall"]
    assert overall["model"]["auc_low"] < overall["model"]["auc"] < overall["model"]["auc_high"]
    assert overall["model"]["auc"] > max(0.7, overall["recency"]["auc"] - 0.01)
    assert f"{overall['alone']['auc']:.3f} alone" in found["verdict"]
    assert found["reachable"]["examples"] < overall["examples"]
    assert sum(row["examples"] for row in found["by_course"]) == overall["examples"]
    assert [row["day"] for row in found["by_day"]] == [7, 10, 14, 20, 30]
    assert pl.read_csv(tmp_path / "measures.csv")["auc"][0] == overall["model"]["auc"]
    assert invoke(app, "evaluate", "--data", data).startswith("Did joining help us? ")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "allowed"), [("north", 3), ("south", 1)])
def test_anyone_can_recompute_the_reported_epsilon(root, name, allowed):
    report = invoke_json(app, "privacy-report", "--data", root / name / "logs")
    (only,) = report["runs"]
    accountant = PRVAccountant()
    accountant.history = [tuple(mechanism.values()) for mechanism in only["mechanisms"]]
    assert [steps for _, _, steps in accountant.history] == [1, 20]
    assert only["epsilon"] == report["epsilon"] == pytest.approx(accountant.get_epsilon(1e-6))
    assert 0.8 * allowed < report["epsilon"] <= allowed


def test_a_run_without_dp_is_reported_as_unbounded(root):
    data = root / "east" / "logs"
    report = invoke_json(app, "privacy-report", "--data", data)
    assert report["epsilon"] is report["delta"] is report["runs"][0]["epsilon"] is None
    assert "unbounded" in invoke(app, "privacy-report", "--data", data)
