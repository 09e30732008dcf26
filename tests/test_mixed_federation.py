"""One synthetic term, as each LMS would export it."""

from importlib import import_module

import polars as pl
import pytest

from coordinator.launch import coordinate
from coordinator.settings import Settings
from flpadpm.processes import free_address
from flpadpm.synthetic import synthetic_logs
from institution_node.cli import app
from institution_node.logs.folder import load_logs
from tests.commands import PATIENCE, invoke
from tests.coordinator.federation import in_thread

FORMATS = ("open_edx", "xapi", "caliper", "moodle_report", "moodle_logstore", "canvas")
ACTIONS = ["problem", "access", "discussion", "navigate", "wiki"]
KEY = ["learner", "course", "date", "action"]


def term(seed, learners):
    """The events of two finished courses, and the courses, with ids that every LMS can hold."""
    logs = synthetic_logs(learners, subjects=1, seed=seed)
    courses = logs.courses.head(2).select(
        "start", "end", name="course", course=pl.Series(["31", "32"])
    )
    events = (
        logs.daily_counts()
        .filter(pl.col("action").is_in(ACTIONS))
        .rename({"course": "name"})
        .join(courses, on="name")
        .with_columns(
            count=pl.int_ranges(pl.col("count").clip(0, 2)),
            learner="1" + pl.col("learner").str.slice(3),
        )
        .explode("count")
        .with_columns(minute=pl.int_range(pl.len()).over("learner", "course", "date"))
        .select(
            "learner",
            "course",
            "action",
            time=pl.col("date").cast(pl.Datetime) + pl.duration(hours=9, minutes="minute"),
        )
    )
    return events.sort("time"), courses.drop("name")


def export(name, events, courses, folder):
    """Write the term, and give its daily counts under the ids that this LMS uses."""
    lms = import_module(f"tests.institution_node.logs.exports.{name}")
    folder.mkdir()
    lms.write(events, folder)
    ids = {"course": pl.col("course").map_elements(lms.course_id, pl.String)}
    courses.with_columns(**ids).write_csv(folder / "courses.csv")
    ids["learner"] = pl.col("learner").map_elements(lms.learner_id, pl.String)
    return events.with_columns(**ids, date=pl.col("time").dt.date()).group_by(KEY).len()


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_daily_counts(name, tmp_path):
    expected = export(name, *term(0, 40), tmp_path / "logs")
    assert len(expected) > 200
    assert sorted(load_logs(tmp_path / "logs").daily_counts().rows()) == sorted(expected.rows())


def test_a_moodle_an_open_edx_and_an_xapi_node_train_together_and_predict(tmp_path):
    address, nodes, counts = free_address(), [], {}
    for seed, name in enumerate(("moodle_report", "open_edx", "xapi")):
        counts[name] = export(name, *term(seed, 120), tmp_path / name)
        line = ["serve", "--data", str(tmp_path / name), "--coordinator", address, "--once"]
        nodes.append(in_thread(app, line, standalone_mode=False))
    result = coordinate(Settings(rounds=5, listen=address))
    assert (result.rounds_done, result.label) == (5, "inactivity")
    for node, (name, expected) in zip(nodes, counts.items(), strict=True):
        node.result(PATIENCE)
        invoke(
            app,
            "predict",
            "--data",
            tmp_path / name,
            "--day",
            30,
            "--out",
            tmp_path / "risks.parquet",
        )
        days = expected.group_by("learner", "course").agg(pl.col("date").n_unique())
        risks = days.join(pl.read_parquet(tmp_path / "risks.parquet"), on=["learner", "course"])
        assert len(risks) == len(days)
        assert risks.select(pl.corr("risk", "date")).item() < -0.5
