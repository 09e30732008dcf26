"""Time `load_logs` on synthetic plain events, beside pandas doing the same job.

    python -m benchmarks.ingest.plain [--events 8000000] [--repeats 3] [--no-pandas]

Each contender runs in a process of its own, and imports are not timed.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.ingest.comparison import show_quickest, with_load_logs
from benchmarks.timing import Contender, Stopwatch, Turns, alone, interleaved
from models.catalogue import ACTIONS

EVENTS = 8_000_000
# The proportions of KDD Cup 2015's training log.
EVENTS_PER_ENROLMENT, EVENTS_PER_VISIT, COURSES = 68, 20, 39
MIX = (0.10, 0.155, 0.38, 0.01, 0.08, 0.125, 0.15, 0)
DAYS = 100


def generate(path: Path, events: int) -> None:
    """Write visits in order of time, as a platform's log has them."""
    import polars as pl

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


def with_pandas(watch: Stopwatch, folder: str, engine: str) -> Turns:
    """Categories and a stated time format, and none of the checks that `load_logs` makes."""
    import pandas as pd

    ids = ["learner", "course", "action"]
    with watch:
        path, types = Path(folder, "events.csv"), dict.fromkeys(ids, "category")
        events = pd.read_csv(path, dtype=types, engine=engine)
        if engine == "c":  # pyarrow has parsed the times already.
            events["time"] = pd.to_datetime(events["time"], format="ISO8601")
        events["date"] = events["time"].dt.normalize()
        counts = events.groupby([*ids, "date"], observed=True, sort=False).size()
    yield {"counts": len(counts), "events": int(counts.sum())}


def peers(folder: Path) -> dict[str, Contender]:
    """pyarrow would otherwise obey a limit on threads that Polars ignores."""
    import polars as pl

    threads = {"OMP_NUM_THREADS": str(pl.thread_pool_size())}
    return {
        f"pandas, {engine} engine": Contender(
            "benchmarks.ingest.plain:with_pandas", {"folder": folder, "engine": engine}, threads
        )
        for engine in ("c", "pyarrow")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=EVENTS)
    parser.add_argument("--repeats", type=int, default=3, help="the quickest is reported")
    parser.add_argument("--no-pandas", action="store_true", help="it needs much memory")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder, cache = Path(scratch, "data"), Path(scratch, "cache")
        folder.mkdir()
        generate(folder / "events.csv", options.events)
        others = {} if options.no_pandas else peers(folder)
        turns = interleaved({"load_logs": with_load_logs(folder)} | others, options.repeats)
        for name in ("load_logs, filling a cache", "load_logs, from the cache"):
            turns[name] = [alone(with_load_logs(folder, cache))]
    show_quickest(turns)


if __name__ == "__main__":
    main()
