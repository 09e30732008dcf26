import json
import re

import polars as pl
import pytest
from distributed import Client, LocalCluster

from flpadpm.cli import app
from flpadpm.experiments.federated import BASELINES
from flpadpm.folders import write_folder
from flpadpm.synthetic import synthetic_logs
from presentation.failure import BadInput
from tests.commands import invoke, invoke_json, run


def quickly(name, data, out, *flags):
    return invoke_json(app, "experiment", name, "--data", data, "--quick", "--out", out, *flags)


def check_report(out, tables, figures):
    report = (out / "report.md").read_text()
    assert set(re.findall(r"\((\S+)\.png\)", report)) == figures
    assert all((out / f"{name}.png").read_bytes().startswith(b"\x89PNG") for name in figures)
    for name, rows in tables.items():
        assert pl.read_csv(out / f"{name}.csv").height == len(rows)
    assert f"{tables['results'][-1]['AUC']:.4f} ± " in report


def test_flpadpm_is_set_against_every_baseline_and_mapped(data, tmp_path):
    tables = quickly("flpadpm", data, tmp_path, "--jobs", 1)
    check_report(tmp_path, tables, {"tsne-baselines", "tsne-flpadpm"})
    models = [row["Model"].removesuffix(" + FedAvg") for row in tables["results"]]
    assert models == [*BASELINES, "FLPADPM", "FLPADPM, central"]
    assert all(0 < row["MAE"] < row["RMSE"] < 1 and row["AUC sd"] for row in tables["results"])
    assert len(tables["representations"]) == len(BASELINES) + 2


def test_mfcn_vib_has_its_tests_ablations_sweep_and_early_prediction(data, tmp_path):
    tables = quickly("mfcn-vib", data, tmp_path, "--jobs", 1)
    check_report(tmp_path, tables, {"roc-results", "roc-ablations", "beta", "roc-early"})
    assert [row["Model"] for row in tables["ablations"]] == ["FCN", "MFCN", "MFCN-VIB"]
    assert len(tables["t-tests"]) == 2 * 7
    assert len({row["AUC"] for row in tables["beta"]}) > 2
    assert tables["early"][-1]["AUC"] == tables["results"][-1]["AUC"] != tables["early"][0]["AUC"]


def test_cells_from_local_cores_are_kept_and_a_dask_cluster_makes_up_the_rest_alike(data, tmp_path):
    done = run(
        "flpadpm", "experiment", "dpm-mts", "--data", data, "--quick", "--json", cwd=tmp_path
    )
    out, first = tmp_path / "flpadpm-experiments" / "dpm-mts", json.loads(done.stdout)
    check_report(out, first, {"roc-results", "roc-early"})
    assert "Cross-validation: 18 cells, of which 18 are left" in done.stderr
    cells = sorted((out / "cells").iterdir())
    for path in cells[::2]:
        path.unlink()
    kept = [path.stat().st_mtime_ns for path in cells[1::2]]

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **local) as cluster,
        Client(cluster, set_as_default=False) as watcher,
    ):
        again = quickly("dpm-mts", data, out, "--dask", cluster.scheduler_address)
        ran = watcher.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(ran.values()) >= len(cells[::2])
    assert [path.stat().st_mtime_ns for path in cells[1::2]] == kept
    assert [row["AUC"] for row in again["results"]] == pytest.approx(
        [row["AUC"] for row in first["results"]], abs=1e-3
    )


def test_a_wrong_name_or_too_few_labels_are_refused(data, tmp_path):
    with pytest.raises(BadInput, match="Choose from: flpadpm, mfcn-vib, dpm-mts"):
        invoke(app, "experiment", "vib", "--data", data)
    write_folder(synthetic_logs(60), tmp_path / "few")
    with pytest.raises(BadInput, match="This experiment needs 100"):
        invoke(app, "experiment", "dpm-mts", "--data", tmp_path / "few")
