import json
import signal

import polars as pl
import psutil
import pytest

from flpadpm.cli import app
from flpadpm.demo import run_demo
from flpadpm.folders import write_folder
from flpadpm.synthetic import synthetic_logs
from institution_node.advice.page_data import learners_in
from institution_node.logs.folder import load_logs
from presentation.failure import BadInput
from tests.commands import PATIENCE, await_text, invoke, run, start


def test_a_data_set_is_divided_trained_on_and_scored(tmp_path):
    write_folder(synthetic_logs(1200), tmp_path / "data")
    done = run("flpadpm", "demo", "--data", "data", "--rounds", 10, "--json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert len(results) == 3
    for result in results:
        assert result["auc"] > 0.7
        assert 2 < result["epsilon"] <= 3
        assert len(pl.read_csv(tmp_path / result["risks"])) > 50
        assert len(learners_in(tmp_path / result["page"])) > 50
    for name in "paths", "patterns":
        assert name in (tmp_path / results[-1][name]).read_text().lower()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_behind(tmp_path, stop):
    log = tmp_path / "log"
    demo = start("flpadpm", "demo", log=log, cwd=tmp_path)
    await_text(log, "Listening on", demo)
    children = psutil.Process(demo.pid).children(recursive=True)
    demo.send_signal(stop)
    assert demo.wait(PATIENCE) != 0
    assert len(children) == 5
    assert not [child for child in children if child.is_running()]
    assert "Traceback" not in log.read_text()


def test_a_folder_that_no_demo_made_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(BadInput, match="no demo made"):
        run_demo(tmp_path, data=None, institutions=None, rounds=1)
    assert (tmp_path / "thesis.txt").read_text() == "years of work"


def test_synthesise_fills_an_empty_folder_and_no_other(tmp_path):
    invoke(app, "synthesise", "--out", tmp_path, "--learners", 150, "--seed", 4)
    with pytest.raises(BadInput, match="not empty"):
        invoke(app, "synthesise", "--out", tmp_path)
    assert load_logs(tmp_path).counts.equals(synthetic_logs(150, seed=4).counts)
    assert pl.read_csv(tmp_path / "people.csv")["name"][42] == "Learner 0042"
