"""The node's durable record of which learners were in which run, and of the steps charged."""

import hashlib
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from presentation.failure import Failure, check_version
from presentation.files import replacing
from privacy.budget.mechanism import Calibration, Mechanism

Hashes = NDArray[np.uint64]

FILE = "ledger.sqlite"
_VERSION = 1
_SCHEMA = f"""
PRAGMA user_version = {_VERSION};
CREATE TABLE sealed (
    kind TEXT NOT NULL,     -- 'key', 'run' or 'learners'
    name TEXT NOT NULL,     -- the run's id
    content BLOB NOT NULL,
    seal BLOB NOT NULL,     -- SHA-256 of the three, since SQLite notices no changed value
    PRIMARY KEY (kind, name)
);
"""


class Budget(BaseModel, frozen=True):
    """What the owner's policy allowed a run, and the settings that were calibrated to it."""

    epsilon: float
    delta: float
    lifetime_epsilon: float
    order: float  # of the lifetime's Rényi accounting
    calibration: Calibration


class RunRecord(BaseModel, frozen=True):
    id: str
    plan: dict[str, str | int | float]
    coordinator: str  # its certificate's fingerprint
    inferred: tuple[str, ...]  # the parts of the calendar that came from the logs
    trains: bool  # false where the node only receives
    budget: Budget | None  # None where DP-SGD is off
    joined: datetime
    steps: int = 0
    updates: int = 0
    finished: datetime | None = None

    @property
    def unbounded(self) -> bool:
        return self.budget is None and self.steps > 0

    @property
    def mechanisms(self) -> list[Mechanism]:
        if self.budget is None:
            return []
        count, training = self.budget.calibration.count, self.budget.calibration.training
        return [count, replace(training, steps=self.steps)] if self.steps else [count]


Entry = tuple[RunRecord, Hashes]  # a run and its learners


class Ledger:
    """Every change is on disk when its method returns. Learners appear only as keyed hashes."""

    def __init__(self, state: Path) -> None:
        self.path = state / FILE
        if not self.path.is_file():
            raise self._lost("is missing")
        with self._connected() as database:
            version = database.execute("PRAGMA user_version").fetchone()[0]
            check_version(self.path, version, _VERSION)
            if version == 0 or database.execute("PRAGMA integrity_check").fetchone() != ("ok",):
                raise self._lost("is damaged")
        self.key = self._one("key", "")
        if [run.id for run in self.runs()] != list(self._read("learners")):
            raise self._lost("is damaged")

    @classmethod
    def create(cls, state: Path) -> Self:
        with closing(sqlite3.connect(":memory:")) as database, replacing(state / FILE) as file:
            database.executescript(_SCHEMA)
            with database:
                _write(database, "key", "", secrets.token_bytes(32))
            file.write(database.serialize())
        return cls(state)

    def runs(self) -> list[RunRecord]:
        """In the order in which they were joined."""
        try:
            return [RunRecord.model_validate_json(run) for run in self._read("run").values()]
        except ValidationError:
            raise self._lost("is damaged") from None

    def run(self, run_id: str) -> RunRecord | None:
        return next((run for run in self.runs() if run.id == run_id), None)

    def has_finished(self, run_id: str) -> bool:
        run = self.run(run_id)
        return run is not None and run.finished is not None

    def learners(self, run_id: str) -> Hashes:
        return np.frombuffer(self._one("learners", run_id), "<u8")

    def entries(self) -> list[Entry]:
        return [(run, self.learners(run.id)) for run in self.runs()]

    def open_run(self, run: RunRecord, learners: Hashes) -> None:
        """Fix a new run's learners, and charge them for being counted."""
        if self.run(run.id):
            raise ValueError(f"Run {run.id} is in the ledger already.")
        with self._connected() as database:
            _write(database, "learners", run.id, np.unique(learners).astype("<u8").tobytes())
            _write(database, "run", run.id, run.model_dump_json().encode())

    def charge(self, run_id: str, steps: int) -> RunRecord:
        """Pay for one update's steps before they run, or raise `AllowanceSpent`."""
        run = RunRecord.model_validate_json(self._one("run", run_id))
        if run.budget and run.steps + steps > run.budget.calibration.training.steps:
            raise AllowanceSpent
        return self._amend(run, steps=run.steps + steps, updates=run.updates + 1)

    def finish(self, run_id: str) -> None:
        self._amend(RunRecord.model_validate_json(self._one("run", run_id)), finished=now())

    def _amend(self, run: RunRecord, **changes: object) -> RunRecord:
        run = run.model_copy(update=changes)
        with self._connected() as database:
            _write(database, "run", run.id, run.model_dump_json().encode())
        return run

    def _one(self, kind: str, name: str) -> bytes:
        if (content := self._read(kind, name).get(name)) is None:
            raise self._lost("is damaged")
        return content

    def _read(self, kind: str, name: str | None = None) -> dict[str, bytes]:
        with self._connected() as database:
            rows = database.execute(
                "SELECT name, content, seal FROM sealed"
                " WHERE kind = ?1 AND (?2 IS NULL OR name = ?2) ORDER BY rowid",
                (kind, name),
            ).fetchall()
        for name, content, seal in rows:
            if not isinstance(content, bytes) or seal != _seal(kind, name, content):
                raise self._lost("is damaged")
        return {name: content for name, content, _ in rows}

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        """One transaction. `mode=rw` never creates an empty ledger where one has gone missing."""
        try:
            address = f"{self.path.resolve().as_uri()}?mode=rw"
            with closing(sqlite3.connect(address, uri=True, timeout=30)) as database, database:
                database.execute("PRAGMA synchronous = EXTRA")
                yield database
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if getattr(error, "sqlite_errorname", "").startswith(_NOT_DAMAGE):
                raise Failure(
                    f"Cannot use the privacy ledger {self.path}: {error}. "
                    "Check the disk's free space and the file's permissions."
                ) from None
            raise self._lost("is damaged") from None

    def _lost(self, how: str) -> Failure:
        return Failure(
            f"The privacy ledger {self.path} {how}. Without it the node cannot know what its "
            "learners have spent, so it will not go on. Restore the state folder from a backup "
            "made after its last run."
        )


class AllowanceSpent(Exception):
    """The run's noise was calibrated for no more steps than it has taken."""


_NOT_DAMAGE = tuple(
    f"SQLITE_{cause}" for cause in ("FULL", "IOERR", "READONLY", "CANTOPEN", "BUSY")
)


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def _seal(kind: str, name: str, content: bytes) -> bytes:
    return hashlib.sha256(f"{kind}\0{name}\0".encode() + content).digest()


def _write(database: sqlite3.Connection, kind: str, name: str, content: bytes) -> None:
    database.execute(
        "INSERT INTO sealed VALUES (?1, ?2, ?3, ?4)"
        " ON CONFLICT DO UPDATE SET content = ?3, seal = ?4",
        (kind, name, content, _seal(kind, name, content)),
    )
