"""A node's append-only record of what it did and sent. It names no learner."""

import fcntl
import hashlib
import json
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from presentation.failure import Failure, check_version
from presentation.files import naming
from privacy.budget.ledger import Ledger, now
from privacy.trust.identity import Identity

FILE = "audit.jsonl"
SENT = "sent a masked update"
JOINED = "joined a run"
ERASED = "erased a learner"

_VERSION = 1
_MAX_TEXT = 1000  # of a fact, which the coordinator may have chosen
_TAIL_BYTES = 1 << 16  # more than any line


class AuditLog:
    """JSON lines. Each holds the SHA-256 of the line before, so that an edit shows."""

    def __init__(self, state: Path) -> None:
        self.path = state / FILE

    def record(self, event: str, **facts: object) -> None:
        """The entry is on disk when this returns. Several processes may record at once."""
        with (
            naming(self.path),
            open(self.path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file,
        ):
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            tail = file.read()
            previous = _digest(tail.splitlines()[-1] if tail else b"")
            facts = {k: v[:_MAX_TEXT] if isinstance(v, str) else v for k, v in facts.items()}
            entry = {"version": _VERSION, "time": now().isoformat(), "event": event, **facts}
            line = json.dumps(entry | {"previous": previous}, default=str).encode()
            # A crash can leave half a line, which stays as it is.
            torn = tail and not tail.endswith(b"\n")
            file.write(b"\n" * bool(torn) + line + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def entries(self) -> list[dict[str, Any]]:
        return [entry for _, entry in self._lines() if entry]

    def first_break(self) -> int | None:
        """The first line that does not follow from the one before it, if any."""
        previous = b""
        for number, (line, entry) in enumerate(self._lines(), 1):
            if entry and entry.get("previous") != _digest(previous):
                return number
            previous = line
        return None

    def check_ledger(self, ledger: Ledger) -> None:
        """Raise if the ledger knows less than this log, as one from an old backup would."""
        if not self.path.exists() and Identity.exists(self.path.parent):
            raise Failure(
                f"The audit log {self.path} is missing. Without it the node cannot tell that its "
                "ledger is the latest, so it will not go on. Restore it from a backup."
            )
        entries = self.entries()
        paid = {run.id: run.updates for run in ledger.runs()}
        sent = Counter(entry.get("run") for entry in entries if entry["event"] == SENT)
        for run in (entry.get("run") for entry in entries if entry["event"] == JOINED):
            if run not in paid or paid[run] < sent[run]:
                raise Failure(
                    f"The privacy ledger {ledger.path} lacks spending in run {run} that "
                    f"{self.path} records, so the node will not go on. Restore the latest ledger."
                )

    def _lines(self) -> list[tuple[bytes, dict[str, Any] | None]]:
        lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        parsed = [(line, _parse(line)) for line in lines]
        for _, entry in parsed:
            if entry and isinstance(version := entry.get("version"), int):
                check_version(self.path, version, _VERSION)
        return parsed


def _parse(line: bytes) -> dict[str, Any] | None:
    with suppress(ValueError):
        entry = json.loads(line)
        if isinstance(entry, dict) and {"time", "event"} <= entry.keys():
            return entry
    return None


def _digest(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()
