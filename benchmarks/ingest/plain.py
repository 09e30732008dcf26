"""Time `load_logs` on synthetic plain events, beside pandas doing the same job.

    python -m benchmarks.ingest.plain [--events 8000000] [--repeats 3] [--no-pandas]

Each contender runs in a process of its own, and imports are not timed.
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from institution_node.logs.folder import load_logs
from institution_node.memory import reuse_buffers
from models.catalogue import ACTIONS
from presentation.terminal import print_table

# The proportions of KDD Cup 2015's training log.
EVENTS_PER_ENROLMENT, EVENTS_PER_VISIT, COURSES = 68, 20, 39
MIX = (0.10, 0.155, 0.38, 0.01, 0.08, 0.125, 0.15, 0)
DAYS = 100


def generate(path: Path, events: int) -> None:
    """Write visits in order of time, as a platform's log has them."""
    random = np.random.default_rng(0)
    enrolments, daily = max(1, events // EVENTS_PER_ENROLMENT), events // DAYS
    with path.open("wb") as file:
        for day in range(DAYS):
            visits = daily // EVENTS_PER_VISIT + 1
            visit = random.integers(visits, size=daily)
            enrolment = random.integers(enrolments, size=visits)[visit]
            second = random.integers(84_000, size=visits)[visit] + random.integers(2400, size=daily)
            rows = pl.select(
                learner=pl.format("u{}", pl.Series(10_000_000 + enrolment * 2 // 3)),
                course=pl.format("course-{}", pl.Series(enrolment % COURSES)),
                time=pl.from_epoch(pl.Series((19_730 + day) * 86_400 + second)),
                action=pl.Series(ACTIONS).gather(random.choice(len(MIX), daily, p=MIX)),
            )
            rows.sort("time").write_csv(file, include_header=not day, datetime_format="%FT%T")


def ours(folder: Path, cache: Path | None = None) -> Callable[[], tuple[int, int]]:
    def load() -> tuple[int, int]:
        counts = load_logs(folder, cache=cache).counts
        return counts.height, int(counts["count"].sum())

    return load


def with_pandas(folder: Path) -> Callable[[], tuple[int, int]]:
    """Categories and a stated time format, and none of the checks that `load_logs` makes."""
    import pandas as pd

    def load() -> tuple[int, int]:
        ids = ["learner", "course", "action"]
        events = pd.read_csv(folder / "events.csv", dtype=dict.fromkeys(ids, "category"))
        events["date"] = pd.to_datetime(events["time"], format="ISO8601").dt.normalize()
        counts = events.groupby([*ids, "date"], observed=True).size()
        return len(counts), int(counts.sum())

    return load


def measure(contender: Callable[..., Callable[[], object]], *arguments: Path) -> tuple[Any, ...]:
    reuse_buffers()  # for the peer too
    load = contender(*arguments)
    wall, cpu = time.perf_counter(), time.process_time()
    result = load()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return time.perf_counter() - wall, time.process_time() - cpu, peak, result


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=8_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="the quickest is reported")
    parser.add_argument("--no-pandas", action="store_true", help="it needs much memory")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder, cache = Path(scratch, "data"), Path(scratch, "cache")
        folder.mkdir()
        apart(generate, folder / "events.csv", options.events)
        contenders: dict[str, tuple[object, ...]] = {"load_logs": (ours, folder)}
        if not options.no_pandas:
            contenders["pandas"] = (with_pandas, folder)
        turns = [[apart(measure, *c) for c in contenders.values()] for _ in range(options.repeats)]
        best = dict(zip(contenders, map(min, zip(*turns, strict=True)), strict=True))
        for name in ("load_logs, filling a cache", "load_logs, from the cache"):
            best[name] = apart(measure, ours, folder, cache)
    if len({result for *_, result in best.values()}) > 1:
        raise SystemExit(f"The daily counts differ: {best}")
    print_table(
        ("", "Seconds", "CPU seconds", "Peak MB", "Times as long"),
        ((name, *row[:3], row[0] / best["load_logs"][0]) for name, row in best.items()),
    )


if __name__ == "__main__":
    main()
