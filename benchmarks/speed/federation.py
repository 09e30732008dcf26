"""The contenders from logs to final models. Each starts its processes, and then checks the models.

The clock stops when the last model has been written.
"""

import statistics
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from benchmarks.speed import stock_node
from benchmarks.speed.stock_model import StockModel
from benchmarks.timing import Stopwatch, Turns
from coordinator.reports.history import open_history
from flpadpm.consortium import run_consortium
from institution_node.opening import trained_node
from institution_node.scoring import local_model
from institution_node.scoring.evaluation import held_out_measures
from models.flpadpm import Sizes

_SCORED = 10_000  # examples of each institution's held-out learners


def ours(watch: Stopwatch, folders: list[str], rounds: int) -> Turns:
    with TemporaryDirectory() as scratch:
        root, members = Path(scratch), {Path(one).name: Path(one, "logs") for one in folders}
        states = {logs: root / name / "state" for name, logs in members.items()}
        began = time.time()
        with watch:
            run_consortium(root, members, rounds=rounds, log=root / "coordinator.log")
        seconds = _last_written([state / local_model.FILE for state in states.values()]) - began

        with open_history(root / "coordinator") as history:
            sums = [member.in_sums for member in history.members(history.run(None).id)]
        if sums != [rounds] * len(folders):
            raise SystemExit(f"Of {rounds} rounds, our nodes were in {sums}.")
        found = [_our_result(logs, state) for logs, state in states.items()]
    yield _facts(seconds, found)


def peer(watch: Stopwatch, folders: list[str], rounds: int, python: str) -> Turns:
    began = time.time()
    with watch:
        server = [python, "-m", "benchmarks.speed.flower_federation", str(rounds), *folders]
        subprocess.run(server, check=True)
    seconds = _last_written([Path(one, stock_node.MODEL) for one in folders]) - began
    yield _facts(seconds, [_peer_result(Path(one)) for one in folders])


def _last_written(paths: list[Path]) -> float:
    return max(path.stat().st_mtime for path in paths)


def _our_result(logs: Path, state: Path) -> tuple[int, int, float]:
    node = trained_node(logs, state)
    tables = node.timeline.logs
    labelled = tables.enrolments["dropout"].is_not_null()
    events = tables.counts["count"].filter(labelled.gather(tables.counts["enrolment"])).sum()
    auc = held_out_measures(node.model, node.timeline)["model"]["auc"]
    return int(labelled.sum()), int(events), auc


def _peer_result(folder: Path) -> tuple[int, int, float]:
    data = stock_node.Enrolments(folder / "logs")
    model = StockModel(data.slot_count, Sizes(), torch.nn.LSTM)
    with np.load(folder / stock_node.MODEL) as saved:
        model.load_state_dict({name: torch.from_numpy(saved[name]) for name in model.state_dict()})
    inputs, labels = data.spread(data.test, _SCORED)
    return len(data.labels), data.events, roc_auc_score(labels, stock_node.logits_of(model, inputs))


def _facts(seconds: float, results: list[tuple[int, int, float]]) -> dict[str, Any]:
    enrolments, events, aucs = zip(*results, strict=True)
    read = {"enrolments": enrolments, "events": events}
    return {"seconds": seconds, "read": read, "auc": statistics.mean(aucs)}
