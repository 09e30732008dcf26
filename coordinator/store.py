"""The run store: each run's plan, θ_D, members and attempts, in one SQLite file."""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal

from google.protobuf import json_format
from google.protobuf.message import Message

from flpadpm_proto.federation_pb2 import Declaration, Plan
from presentation.failure import Failure, check_version
from privacy.trust.certificate import Certificate

FILE = "runs.sqlite"
FORMAT_VERSION = 1

# Members are certificate fingerprints, times are Unix seconds, and messages are protobuf's JSON.
_SCHEMA = f"""
BEGIN;
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, status TEXT NOT NULL,
    request TEXT NOT NULL, plan TEXT NOT NULL, forced INTEGER NOT NULL, shapes TEXT NOT NULL,
    rounds_done INTEGER NOT NULL DEFAULT 0, started REAL NOT NULL, ended REAL);
CREATE TABLE models (run TEXT PRIMARY KEY, shared BLOB NOT NULL);
CREATE TABLE members (
    run TEXT, member BLOB, name TEXT NOT NULL, standing TEXT NOT NULL, received REAL,
    PRIMARY KEY (run, member));
CREATE TABLE declarations (
    run TEXT, member BLOB, declaration TEXT, time REAL NOT NULL,
    PRIMARY KEY (run, member, declaration));
CREATE TABLE refusals (
    run TEXT, member BLOB, reason TEXT, time REAL NOT NULL, PRIMARY KEY (run, member, reason));
CREATE TABLE attempts (
    run TEXT, round INTEGER, attempt INTEGER, started REAL NOT NULL,
    seconds REAL, update_norm REAL, failure TEXT,
    PRIMARY KEY (run, round, attempt)) WITHOUT ROWID;
CREATE TABLE participation (
    run TEXT, round INTEGER, attempt INTEGER, member BLOB, in_sum INTEGER NOT NULL, dropout TEXT,
    PRIMARY KEY (run, round, attempt, member)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Status(StrEnum):
    UNFINISHED = "unfinished"
    FINISHED = "finished"
    ABANDONED = "abandoned"


class Standing(StrEnum):
    """A member's part in a run."""

    TRAINS = "trains"
    SCORES = "scores"
    SPENT = "spent"  # It has used its allowance, and only receives.
    REFUSED = "refused"


@dataclass(frozen=True)
class StoredRun:
    id: str
    status: Status
    request: Plan  # as the command gave it, perhaps with the label left open
    plan: Plan
    forced: bool  # whether the command had --new
    shapes: dict[str, list[int]]  # of θ_D's parameters, in the order in which they are flattened
    rounds_done: int


@dataclass(frozen=True)
class StoredMember:
    name: str
    standing: Standing
    has_received: bool


@dataclass(frozen=True)
class AttemptRecord:
    round: int
    attempt: int
    seconds: float
    contributors: frozenset[bytes]  # whose updates are in the sum
    dropouts: Mapping[bytes, str]  # why each of these was not there at the end
    sampled: frozenset[bytes]
    update_norm: float | None = None
    failure: str | None = None


@contextmanager
def open_store(state: Path) -> Iterator["RunStore"]:
    """Open the store in a state folder. Other processes may read it meanwhile."""
    (state / FILE).touch(mode=0o600)  # SQLite gives its side files the same mode.
    with connected(state / FILE, "rw") as (database, version):
        database.execute("PRAGMA journal_mode = WAL")
        # Even a power cut must not bring back an attempt number.
        database.execute("PRAGMA synchronous = FULL")
        if version == 0:
            database.executescript(_SCHEMA)
        yield RunStore(database)


@contextmanager
def connected(path: Path, mode: Literal["ro", "rw"]) -> Iterator[tuple[sqlite3.Connection, int]]:
    """A connection and the version of the store's format, which is 0 until it has tables."""
    try:
        address = f"{path.absolute().as_uri()}?mode={mode}"
        with closing(sqlite3.connect(address, uri=True)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            check_version(path, version, FORMAT_VERSION)
            yield database, version
    except sqlite3.DatabaseError as error:
        raise Failure(
            f"Cannot use the run store {path}: {error}. Free some space if the disk is full, "
            "or restore the file from a backup if it is damaged, and run the command again."
        ) from error


class RunStore:
    """Each method that writes is one transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._sql = database.execute

    def latest_run(self) -> StoredRun | None:
        row = self._sql("SELECT id FROM runs ORDER BY number DESC").fetchone()
        return self.run(row[0]) if row else None

    def last_joined(self, member: bytes) -> StoredRun | None:
        row = self._sql(
            "SELECT id FROM runs JOIN members ON run = id WHERE member = ? AND standing != ? "
            "ORDER BY number DESC",
            (member, Standing.REFUSED),
        ).fetchone()
        return self.run(row[0]) if row else None

    def run(self, run_id: str) -> StoredRun:
        status, request, plan, forced, shapes, rounds_done = self._sql(
            "SELECT status, request, plan, forced, shapes, rounds_done FROM runs WHERE id = ?",
            (run_id,),
        ).fetchone()
        plans = json_format.Parse(request, Plan()), json_format.Parse(plan, Plan())
        return StoredRun(
            run_id, Status(status), *plans, bool(forced), json.loads(shapes), rounds_done
        )

    def shared(self, run_id: str) -> bytes:
        """θ_D after the run's last complete round, as it is sent."""
        return bytes(self._sql("SELECT shared FROM models WHERE run = ?", (run_id,)).fetchone()[0])

    def members(self, run_id: str) -> dict[bytes, StoredMember]:
        rows = self._sql(
            "SELECT member, name, standing, received FROM members WHERE run = ?", (run_id,)
        )
        return {
            member: StoredMember(name, Standing(standing), received is not None)
            for member, name, standing, received in rows
        }

    def start_run(self, run: StoredRun, shared: bytes) -> None:
        """Add a run, which takes the place of any that is unfinished."""
        now = time.time()
        plans = _json(run.request), _json(run.plan)
        with self._database:
            self._sql(
                "UPDATE runs SET status = ?, ended = ? WHERE status = ?",
                (Status.ABANDONED, now, Status.UNFINISHED),
            )
            self._sql(
                "INSERT INTO runs (id, status, request, plan, forced, shapes, started) "
                "VALUES (?, ?, ?, ?, ?, ?, ?)",
                (run.id, run.status, *plans, run.forced, json.dumps(run.shapes), now),
            )
            self._sql("INSERT INTO models VALUES (?, ?)", (run.id, shared))

    def finish_run(self, run_id: str) -> StoredRun:
        with self._database:
            self._sql(
                "UPDATE runs SET status = ?, ended = ? WHERE id = ?",
                (Status.FINISHED, time.time(), run_id),
            )
        return self.run(run_id)

    def record_member(
        self,
        run_id: str,
        member: Certificate,
        standing: Standing,
        declaration: Declaration,
        refusal: str | None = None,
    ) -> None:
        """Every declaration is kept, since a member may come back with a weaker one."""
        key, now = (run_id, member.fingerprint), time.time()
        with self._database:
            self._sql(
                "INSERT INTO members VALUES (?, ?, ?, ?, NULL) "
                "ON CONFLICT DO UPDATE SET standing = excluded.standing",
                (*key, member.name, standing),
            )
            self._sql(
                "INSERT OR IGNORE INTO declarations VALUES (?, ?, ?, ?)",
                (*key, _json(declaration), now),
            )
            if refusal is not None:
                self._sql("REPLACE INTO refusals VALUES (?, ?, ?, ?)", (*key, refusal, now))

    def record_receipt(self, run_id: str, member: bytes) -> None:
        with self._database:
            self._sql(
                "UPDATE members SET received = ? WHERE run = ? AND member = ?",
                (time.time(), run_id, member),
            )

    def begin_attempt(self, run_id: str, round_number: int) -> int:
        """Use up the round's next attempt number, before any node hears of it."""
        with self._database:
            [(attempt,)] = self._sql(
                "INSERT INTO attempts (run, round, attempt, started) "
                "SELECT :run, :round, coalesce(max(attempt), 0) + 1, :now FROM attempts "
                "WHERE run = :run AND round = :round RETURNING attempt",
                {"run": run_id, "round": round_number, "now": time.time()},
            )
        return int(attempt)

    def end_attempt(self, run_id: str, record: AttemptRecord, shared: bytes | None = None) -> None:
        """With a new θ_D, this completes the round."""
        key = (run_id, record.round, record.attempt)
        with self._database:
            self._sql(
                "UPDATE attempts SET seconds = ?, update_norm = ?, failure = ? "
                "WHERE run = ? AND round = ? AND attempt = ?",
                (record.seconds, record.update_norm, record.failure, *key),
            )
            self._database.executemany(
                "INSERT INTO participation VALUES (?, ?, ?, ?, ?, ?)",
                [
                    (*key, member, member in record.contributors, record.dropouts.get(member))
                    for member in record.sampled
                ],
            )
            if shared is not None:
                self._sql("UPDATE models SET shared = ? WHERE run = ?", (shared, run_id))
                self._sql("UPDATE runs SET rounds_done = ? WHERE id = ?", (record.round, run_id))


def _json(message: Message) -> str:
    return json_format.MessageToJson(
        message, preserving_proto_field_name=True, indent=None, sort_keys=True
    )
