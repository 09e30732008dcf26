"""`flpadpm demo`: a real coordinator and real nodes on this machine, from logs to risk lists."""

import logging
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from flpadpm.consortium import run_consortium
from flpadpm.folders import write_events, write_folder
from flpadpm.institutions import split
from flpadpm.processes import Processes
from flpadpm.synthetic import synthetic_logs
from institution_node.logs.folder import load_logs
from institution_node.opening import node_and_people
from presentation.failure import BadInput

log = logging.getLogger(__name__)

_SYNTHETIC = {"college": 800, "institute": 2_000, "polytechnic": 4_000, "university": 9_000}
_MARKER = ".flpadpm-demo"


def run_demo(
    out: Path, *, data: Path | None, institutions: int | None, rounds: int
) -> list[dict[str, Any]]:
    names = _write_institutions(out, data, institutions)
    log.info("Starting a coordinator and %d nodes. Each node's log is in its folder.", len(names))
    run_consortium(out, {name: out / name / "logs" for name in names}, rounds=rounds)
    log.info("Writing each institution's list, and the course teams' pages for %s.", names[-1])
    last = out / names[-1]
    pages = {command: last / f"{command}.html" for command in ("paths", "patterns")}
    with Processes() as processes:
        for command, page in pages.items():
            processes.start(
                "institution_node",
                [command, "--data", last / "logs", "--state", last / "state", "--out", page],
                log=last / f"{command}.log",
            )
        results = [_results(out / name) for name in names]
        processes.wait()
    results[-1] |= pages
    return results


def _write_institutions(out: Path, data: Path | None, institutions: int | None) -> list[str]:
    if data:
        parts = split(load_logs(data), institutions)
        every = {f"institution-{number}": logs for number, logs in enumerate(parts, 1)}
    elif institutions:
        raise BadInput("--institutions divides a data set. Give that with --data.")
    else:
        sizes = enumerate(_SYNTHETIC.items())
        every = {name: synthetic_logs(size, seed=seed) for seed, (name, size) in sizes}
    _make_empty(out)
    log.info(
        "Writing %s logs for %d institutions to %s.",
        "the" if data else "synthetic",
        len(every),
        out,
    )
    for name, logs in every.items():
        (write_folder if data else write_events)(logs, out / name / "logs")
    return list(every)


def _make_empty(out: Path) -> None:
    """Only an earlier demo's folder is ever cleared."""
    if (out / _MARKER).exists():
        shutil.rmtree(out)
    elif out.exists() and any(out.iterdir()):
        raise BadInput(f"{out} holds files that no demo made. Choose another folder with --out.")
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    (out / _MARKER).touch()


def _results(folder: Path) -> dict[str, Any]:
    # These import torch, which the nodes should not have to wait for.
    from institution_node.advice.lists import write_lists
    from institution_node.oversight.report import privacy_report
    from institution_node.scoring import prediction
    from institution_node.scoring.evaluation import held_out_measures

    prediction.log.setLevel(logging.ERROR)  # It would warn, for each file, that the logs are old.
    node, people = node_and_people(folder / "logs", folder / "state")
    write = partial(write_lists, node, people, folder / "state")
    risks, page, day = folder / "risks.csv", folder / "at-risk.html", None
    try:
        write(risks)
    except BadInput:  # No course of this institution is running on its last day.
        write(risks, day=(day := 30))
    write(page, day=day)
    measures = held_out_measures(node.model, node.timeline)
    return {
        "institution": folder.name,
        "enrolments": len(node.timeline.course),
        "held_out_learners": measures["learners"],
        "auc": measures["model"]["auc"],
        "recency_auc": measures["recency"]["auc"],
        "epsilon": privacy_report(folder / "state", None)["epsilon"],
        "predicts": str(node.model.label),
        "risks": risks,
        "page": page,
        "data": folder / "logs",
        "state": folder / "state",
    }
