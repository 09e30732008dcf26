"""Reading the run store for reports, without disturbing a coordinator that is writing it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from google.protobuf import json_format

from coordinator.store import FILE, RunStore, Standing, StoredRun, connected
from flpadpm_proto.federation_pb2 import Declaration
from presentation.failure import BadInput


@dataclass(frozen=True)
class MemberHistory:
    """All that is known of one member in one run."""

    fingerprint: bytes
    name: str
    standing: Standing
    has_received: bool
    declarations: list[Declaration]
    refusals: list[str]
    asked: int  # attempts in which it was asked to train
    in_sums: int
    dropouts: int


@dataclass(frozen=True)
class RoundHistory:
    number: int
    seconds: float  # of all its attempts
    nodes: int  # in its sum
    update_norm: float


class NoRuns(BadInput):
    def __init__(self, state: Path) -> None:
        super().__init__(f"There is no run in {state}. Check --state, or start a run first.")


@contextmanager
def open_history(state: Path) -> Iterator["History"]:
    """Every answer is about one instant, however many rounds are committed meanwhile."""
    if not (state / FILE).exists():
        raise NoRuns(state)
    with connected(state / FILE, "ro") as (database, version):
        database.execute("BEGIN")
        history = History(database)
        if version == 0 or not history.runs():
            raise NoRuns(state)
        yield history


class History:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._store, self._sql = RunStore(database), database.execute
        self.shared = self._store.shared

    def runs(self) -> list[StoredRun]:
        ids = self._sql("SELECT id FROM runs ORDER BY number").fetchall()
        return [self._store.run(run_id) for (run_id,) in ids]

    def run(self, run_id: str | None) -> StoredRun:
        """None stands for the latest."""
        runs = {run.id: run for run in self.runs()}
        try:
            return runs[run_id or list(runs)[-1]]
        except KeyError:
            raise BadInput(
                f"There is no run '{run_id}'. Give --run an id that coordinator status lists."
            ) from None

    def times(self, run_id: str) -> list[datetime | None]:
        """When the run started, when its latest attempt did, and when it ended."""
        row = self._sql(
            "SELECT started, (SELECT max(started) FROM attempts WHERE run = id), ended "
            "FROM runs WHERE id = ?",
            (run_id,),
        ).fetchone()
        return [datetime.fromtimestamp(int(time), UTC) if time else None for time in row]

    def members(self, run_id: str) -> list[MemberHistory]:
        def column(name: str, table: str, member: bytes) -> list[str]:
            query = f"SELECT {name} FROM {table} WHERE run = ? AND member = ? ORDER BY time"
            return [value for (value,) in self._sql(query, (run_id, member))]

        tallies = self._sql(
            "SELECT member, count(*), sum(in_sum), count(dropout) FROM participation "
            "WHERE run = ? GROUP BY member",
            (run_id,),
        )
        counts = {member: numbers for member, *numbers in tallies}
        members = sorted(self._store.members(run_id).items(), key=lambda item: item[1].name)
        return [
            MemberHistory(
                key,
                member.name,
                member.standing,
                member.has_received,
                [
                    json_format.Parse(one, Declaration())
                    for one in column("declaration", "declarations", key)
                ],
                column("reason", "refusals", key),
                *counts.get(key, (0, 0, 0)),
            )
            for key, member in members
        ]

    def rounds(self, run_id: str) -> list[RoundHistory]:
        """The complete ones."""
        rows = self._sql(
            "SELECT round, sum(seconds), (SELECT sum(in_sum) FROM participation AS p "
            "WHERE p.run = a.run AND p.round = a.round), max(update_norm) AS norm "
            "FROM attempts AS a WHERE run = ? GROUP BY round HAVING norm NOT NULL ORDER BY round",
            (run_id,),
        )
        return [RoundHistory(*row) for row in rows]

    def failures(self, run_id: str) -> list[tuple[int, int, str]]:
        """The round, number and reason of each attempt that failed or was cut short."""
        return self._sql(
            "SELECT round, attempt, coalesce(failure, 'the coordinator stopped') FROM attempts "
            "WHERE run = ?1 AND update_norm IS NULL AND (failure NOT NULL "
            # The latest attempt may still be going on.
            "OR started < (SELECT max(started) FROM attempts WHERE run = ?1)) ORDER BY 1, 2",
            (run_id,),
        ).fetchall()

    def dropouts(self, run_id: str) -> list[tuple[str, int, int]]:
        """Each reason, with how often it was given and for how many members."""
        return self._sql(
            "SELECT dropout, count(*), count(DISTINCT member) FROM participation "
            "WHERE run = ? AND dropout NOT NULL GROUP BY dropout ORDER BY 2 DESC, 1",
            (run_id,),
        ).fetchall()

    def attendance(self, run_id: str, span: int) -> list[tuple[bytes, int, int, int]]:
        """For each member and each `span` rounds, from 0: the sums it was in, and its dropouts."""
        return self._sql(
            "SELECT member, (round - 1) / ?, sum(in_sum), count(dropout) FROM participation "
            "WHERE run = ? GROUP BY 1, 2",
            (span, run_id),
        ).fetchall()
