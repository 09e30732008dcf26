"""The convolutional models, from a coordinator's plan to a node's list."""

import polars as pl
import pytest

from coordinator.launch import coordinate
from coordinator.settings import Settings
from flpadpm.folders import write_folder
from flpadpm.processes import free_address
from flpadpm.synthetic import synthetic_logs
from institution_node.cli import app
from models.assembly import build
from presentation.failure import Failure
from tests.commands import PATIENCE, invoke, invoke_json
from tests.coordinator.federation import in_thread


@pytest.mark.parametrize(("model", "shared"), [("mfcn-vib", 946), ("dpm-mts", 1597)])
def test_three_nodes_train_it_under_dp_and_score_with_it(model, shared, tmp_path):
    address, nodes = free_address(), []
    for seed in range(3):
        write_folder(synthetic_logs(150, seed=seed), data := tmp_path / f"node {seed}")
        line = ["serve", "--data", str(data), "--coordinator", address, "--once"]
        nodes.append(in_thread(app, line, standalone_mode=False))
    assert coordinate(Settings(rounds=2, listen=address, model=model)).rounds_done == 2
    for node in nodes:
        node.result(PATIENCE)
    assert len(invoke_json(app, "privacy-report", "--data", data)["runs"][0]["mechanisms"]) == 2
    assert len(build(model, course_slots=1, seed=0).read_shared()) == shared
    invoke(app, "predict", "--data", data, "--out", tmp_path / "risks.csv")
    risks = pl.read_csv(tmp_path / "risks.csv")["risk"]
    assert risks.is_between(0, 1, closed="none").all() and risks.n_unique() > 10
    with pytest.raises(Failure, match=model):
        invoke(app, "patterns", "--data", data)
