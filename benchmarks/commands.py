"""Time every command of a node, and the Python API, on synthetic institutions of several sizes.

    python -m benchmarks.commands [--learners 300 33000 330000] [--courses 500] [--keep DIR]

A real run of 100 rounds, with two small nodes beside the one that is measured, makes the model.
"""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from flpadpm.folders import write_folder
from flpadpm.processes import Processes, free_address
from flpadpm.synthetic import synthetic_logs, synthetic_people
from presentation.terminal import print_table

_LEARNERS_A_COURSE = 40  # at least, on average
_API = "import flpadpm; flpadpm.{}"
COMMANDS = {
    "check, first reading": "institution_node check --data logs --state empty",
    "check": "institution_node check --data logs",
    "predict, a page": "institution_node predict --data logs --out list.html",
    "predict --day 30, CSV": "institution_node predict --data logs --day 30 --out list.csv",
    "evaluate": "institution_node evaluate --data logs",
    "paths": "institution_node paths --data logs --out paths.html",
    "patterns": "institution_node patterns --data logs --out patterns.html",
    "privacy-report": "institution_node privacy-report --data logs",
    "privacy-report --preview": "institution_node privacy-report --data logs --preview",
    "coordinator status": "coordinator status",
    "--help": "institution_node --help",
    "flpadpm.load_logs": _API.format("load_logs('logs')"),
    "flpadpm.predict": _API.format("predict('logs')"),
    "simulate --epsilon 3": "flpadpm simulate --data logs --epsilon 3",
    "erase": "institution_node erase --data logs --learner s000001",
}


def write_institution(folder: Path, learners: int, courses: int, seed: int) -> int:
    """Each synthetic course is divided into sections, to make about so many courses."""
    logs = synthetic_logs(learners, subjects=6, seed=seed)
    sections = max(1, round(min(courses, learners / _LEARNERS_A_COURSE) / len(logs.courses)))
    section = pl.col("learner").str.slice(1).cast(pl.Int64) % sections
    every = logs.courses.join(pl.select(section=pl.int_range(sections)), how="cross")
    logs = replace(
        logs,
        enrolments=logs.enrolments.with_columns(course=pl.format("{}-{}", "course", section)),
        courses=every.with_columns(course=pl.format("{}-{}", "course", "section")).drop("section"),
    )
    write_folder(logs, folder)
    synthetic_people(logs).write_csv(folder / "people.csv")
    return len(logs.enrolments)


def measure(command: str, folder: Path) -> str:
    line = ["-c", command] if command.startswith("import") else ["-m", *command.split()]
    began = time.perf_counter()
    with (folder / "errors.log").open("w") as errors:
        process = subprocess.Popen(
            [sys.executable, *line], cwd=folder, stdout=subprocess.DEVNULL, stderr=errors
        )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed: {(folder / 'errors.log').read_text()}")
    cpu = usage.ru_utime + usage.ru_stime
    figures = f"{time.perf_counter() - began:.1f} s, {cpu:.1f} CPU s, {usage.ru_maxrss >> 10:,} MB"
    print(f"{command}: {figures}", file=sys.stderr)
    return figures


def time_all(folder: Path, learners: int, courses: int) -> tuple[int, dict[str, str]]:
    os.environ["XDG_STATE_HOME"] = str(folder / "state")
    # A child's peak memory starts from its parent's, so this process must stay small.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        sizes = {"logs": learners, "second": 300, "third": 300}
        enrolments, *_ = (
            pool.submit(write_institution, folder / name, size, courses, seed).result()
            for seed, (name, size) in enumerate(sizes.items())
        )
    address = free_address()
    with Processes() as others:
        others.start("coordinator", ["run", "--listen", address], log=folder / "coordinator.log")
        for name in ("second", "third"):
            line = ["serve", "--data", folder / name, "--coordinator", address, "--once"]
            others.start("institution_node", line, log=folder / f"{name}.log")
        serve = f"institution_node serve --data logs --coordinator {address} --once"
        figures = {"serve, logs to model": measure(serve, folder)}
        others.wait()
    return enrolments, figures | {name: measure(line, folder) for name, line in COMMANDS.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", type=int, nargs="+", default=[300, 33_000, 330_000])
    parser.add_argument("--courses", type=int, default=500)
    parser.add_argument("--keep", type=Path, help="a new folder to leave everything in")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).resolve()
        columns = dict(time_all(root / str(n), n, options.courses) for n in options.learners)
    names = next(iter(columns.values()))
    print_table(
        ("", *(f"{enrolments:,} enrolments" for enrolments in columns)),
        ((name, *(column[name] for column in columns.values())) for name in names),
    )


if __name__ == "__main__":
    main()
