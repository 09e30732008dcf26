"""The files that each `predict --by` last wrote, so that an earlier list never passes for new."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import filelock
from pydantic import BaseModel, ValidationError

from presentation.failure import Failure
from presentation.files import write_text

log = logging.getLogger(__name__)

_FILE = "series.json"


class _Stored(BaseModel):
    version: Literal[1] = 1
    files: dict[str, list[Path]] = {}


def supersede(state: Path, series: str, paths: Sequence[Path]) -> None:
    """Remove the series' earlier files that are not among these, and record these."""
    record, latest = state / _FILE, [path.resolve() for path in paths]
    with filelock.FileLock(state / f"{_FILE}.lock", mode=0o600):
        try:
            stored = _Stored.model_validate_json(record.read_bytes() if record.exists() else "{}")
        except ValidationError:
            raise Failure(
                f"{record} is damaged, or from a later release. Delete it and any earlier lists."
            ) from None
        for path in {*stored.files.get(series, ())} - {*latest}:
            path.unlink(missing_ok=True)
            log.info("Removed an earlier list in %s that has nobody to score now.", path.parent)
        stored.files[series] = latest
        write_text(stored.model_dump_json(), record)
