"""Writing logs as a data folder in the plain layout."""

import tempfile
from dataclasses import replace
from pathlib import Path

import polars as pl

from flpadpm.synthetic import synthetic_events, synthetic_logs, synthetic_people
from institution_node.logs.tables import Logs
from presentation.failure import BadInput


def write_folder(logs: Logs, folder: Path, events: pl.DataFrame | None = None) -> None:
    """Each run gets an id of its own. Without `events`, the activity is the daily counts."""
    folder.mkdir(parents=True)
    logs = replace(logs, later_runs={})
    activity = logs.daily_counts().rename({"date": "time"}) if events is None else events
    activity.write_parquet(folder / "activity.parquet")
    tables = {
        "courses": logs.courses,
        "breaks": logs.breaks,
        "roster": logs.enrolments.filter("listed").drop("dropout", "listed"),
        "outcomes": logs.enrolments.select(
            "learner", "course", pl.col("dropout").cast(pl.Int8)
        ).drop_nulls(),
    }
    for name, table in tables.items():
        if len(table):
            table.write_csv(folder / f"{name}.csv")


def write_events(logs: Logs, folder: Path) -> None:
    """Save synthetic `logs` with times of day and names."""
    write_folder(logs, folder, synthetic_events(logs))
    synthetic_people(logs).write_csv(folder / "people.csv")


def write_synthetic(out: Path, *, learners: int, seed: int) -> None:
    """`out` may be an empty volume. Synthetic rows never join a folder that has real ones."""
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(out.iterdir()):
        raise BadInput(f"{out} is not empty. Choose a new or empty folder with --out.")
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as scratch:
        draft = Path(scratch, "logs")
        write_events(synthetic_logs(learners, seed=seed), draft)
        for path in list(draft.iterdir()):
            path.rename(out / path.name)
