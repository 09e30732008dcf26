"""The Python API. Tables come out as pandas frames."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas as pd
import polars as pl

from institution_node import check
from institution_node.logs import folder, tables
from institution_node.state.location import existing_state
from models.catalogue import DEFAULT_MODEL
from presentation.failure import BadInput

if TYPE_CHECKING:  # Reading logs needs no torch, which takes seconds to import.
    from institution_node.scoring.trained_node import TrainedNode

Place = str | os.PathLike[str]


class Logs:
    """What a data folder holds, once read."""

    def __init__(self, read: tables.Logs, source: Path | None) -> None:
        self._read, self._source = read, source

    @property
    def counts(self) -> pd.DataFrame:
        """`learner`, `course`, `date`, `action` and `count`: what the model sees."""
        return self._read.daily_counts().to_pandas()

    @property
    def enrolments(self) -> pd.DataFrame:
        """`learner`, `course`, `enrolled`, `withdrawn` and `dropout`."""
        table = self._read.with_own_ids(self._read.enrolments).drop("listed").to_pandas()
        return table.astype({"dropout": "boolean"})

    @property
    def courses(self) -> pd.DataFrame:
        """`course`, `start`, `end`, `family` and `subject`, with a row for each run."""
        return self._read.with_own_ids(self._read.courses).to_pandas()

    def summary(self) -> dict[str, Any]:
        """What `institution_node check --json` prints."""
        return check.summarise(self._read)


@contextmanager
def _keeping_logging() -> Iterator[None]:
    """Importing Opacus sets up the root logger, which would void the caller's own set-up."""
    handlers = logging.root.handlers[:]
    try:
        yield
    finally:
        logging.root.handlers[:] = handlers


def load_logs(data: Place) -> Logs:
    """Read a data folder, as `institution_node` does."""
    return Logs(folder.load_logs(Path(data)), Path(data))


def logs_from_frames(
    activity: pd.DataFrame,
    *,
    courses: pd.DataFrame | None = None,
    outcomes: pd.DataFrame | None = None,
    roster: pd.DataFrame | None = None,
    breaks: pd.DataFrame | None = None,
    excluded: pd.DataFrame | None = None,
) -> Logs:
    """Read frames that have the columns of the plain layout's files, with the same checks."""
    frames = {
        "activity": activity,
        "courses": courses,
        "outcomes": outcomes,
        "roster": roster,
        "breaks": breaks,
        "excluded": excluded,
    }
    with TemporaryDirectory(prefix="flpadpm-frames-") as scratch:
        for name, frame in frames.items():
            if frame is not None:
                mixed = dict.fromkeys(frame.columns[frame.dtypes == "object"], "string")
                frame.astype(mixed).to_parquet(Path(scratch, f"{name}.parquet"), index=False)
        return Logs(folder.load_logs(Path(scratch)), None)


@_keeping_logging()
def simulate(
    logs: Logs | Place,
    *,
    institutions: int | None = None,
    epsilons: Sequence[float | None] = (1, 3, None),
    rounds: int = 100,
    model: str = DEFAULT_MODEL,
    day: int | None = None,
    seed: int = 0,
    device: str = "cpu",
) -> pd.DataFrame:
    """Compare training alone, federating and pooling. An ε of None turns DP off."""
    from flpadpm.simulation import compare

    rows = compare(
        _logs(logs)._read,
        institutions=institutions,
        epsilons=epsilons,
        rounds=rounds,
        model=model,
        day=day,
        seed=seed,
        device=device,
    )
    return pd.DataFrame(rows)


def predict(
    logs: Logs | Place,
    *,
    state: Place | None = None,
    as_of: date | str | None = None,
    day: int | None = None,
    top: int | None = None,
) -> pd.DataFrame:
    """Each enrolment's risk and reasons, by the model in a node's state, the highest first."""
    from institution_node.advice.lists import advice_table

    cutoff = as_of.date() if isinstance(as_of, datetime) else as_of
    return advice_table(_node(logs, state), as_of=cutoff, day=day, top=top).to_pandas()


def evaluate(logs: Logs | Place, *, state: Place | None = None) -> pd.DataFrame:
    """A node's measures on held-out learners. `attrs["verdict"]` says whether joining helped."""
    from institution_node.scoring.verdict import flat_rows

    evaluation = _node(logs, state).evaluate()
    frame = pl.from_dicts(flat_rows(evaluation), infer_schema_length=None).to_pandas()
    frame.attrs = {key: evaluation[key] for key in ("verdict", "cautions", "predicts")}
    return frame


def _logs(logs: Logs | Place) -> Logs:
    return logs if isinstance(logs, Logs) else load_logs(logs)


def _node(logs: Logs | Place, state: Place | None) -> "TrainedNode":
    from institution_node.scoring.trained_node import TrainedNode

    logs = _logs(logs)
    if state is None and logs._source is None:
        raise BadInput("These logs came from frames, so give the node's state folder as `state`.")
    return TrainedNode.open(
        logs._read, existing_state(Path(state) if state else None, logs._source)
    )
