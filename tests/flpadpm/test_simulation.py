import subprocess
import sys

import pandas as pd
import pytest

import flpadpm
from flpadpm.cli import app
from flpadpm.folders import write_folder
from flpadpm.synthetic import synthetic_logs
from tests.commands import invoke_json


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulation") / "logs"
    write_folder(synthetic_logs(500), folder)
    return folder


def test_the_command_and_frames_through_the_api_give_one_repeatable_result(data):
    rows = invoke_json(
        app, "simulate", "--data", data, "--rounds", 8, "--epsilon", 2, "--epsilon", "inf"
    )
    read = flpadpm.load_logs(data)
    logs = flpadpm.logs_from_frames(
        read.counts.rename(columns={"date": "time"}),
        courses=read.courses,
        roster=read.enrolments[["learner", "course"]],
        outcomes=read.enrolments[["learner", "course", "dropout"]].dropna(),
    )
    table = flpadpm.simulate(logs, rounds=8, epsilons=[2.0, None])
    pd.testing.assert_frame_equal(table, pd.DataFrame(rows))

    overall = table[table["institution"] == "all"]
    federated = ["federated, untuned", "federated"]
    assert list(overall["method"]) == ["recency rule", "alone", "pooled", *federated, *federated]
    assert overall["auc"].between(0.7, 0.95).all()
    assert overall["auc"].is_unique
    assert set(table["institution"]) == {"all", "1", "2", "3"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gpt"}, "no model called"),
        ({"epsilons": [-1]}, "ε cannot be -1"),
        ({"rounds": 0}, "cannot be 0 rounds"),
        ({"day": 400}, "No held-out learner has a label"),
    ],
)
def test_bad_arguments_are_refused(data, options, message):
    with pytest.raises(flpadpm.BadInput, match=message):
        flpadpm.simulate(data, **options)


def test_the_api_leaves_the_callers_logging_alone():
    script = """
import contextlib, logging, sys, flpadpm
with contextlib.suppress(flpadpm.BadInput):
    flpadpm.simulate("nowhere")
sys.exit("opacus" not in sys.modules or bool(logging.root.handlers))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
