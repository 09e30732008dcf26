"""The files that a node has written with learners' ids, for erasure and for later lists to find."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from institution_node.logs.data_watch import stamps
from institution_node.state.location import has_state, state_for
from institution_node.state.record_file import RecordFile
from presentation.failure import BadInput
from presentation.files import check_output, is_page
from privacy.budget.audit import AuditLog

log = logging.getLogger(__name__)


class _Outputs(BaseModel):
    files: list[Path]
    series: dict[str, list[Path]]  # what each `predict --by` last wrote


def outputs(state: Path) -> list[Path]:
    return _record(state).read().files


def check_destination(out: Path | None, data: Path, state: Path | None, *suffixes: str) -> None:
    """Raise unless `out` can be written, and would take the place of no export or table."""
    check_output(out, *suffixes)
    if out is None or is_page(out) or not out.exists():
        return
    if any(map(out.samefile, stamps(data))) and out.resolve() not in outputs(
        state_for(state, data)
    ):
        raise BadInput(
            f"{out} is among the files of {data}, and writing there would replace it. "
            "Choose another name, or delete that file first."
        )


def note_outputs(state: Path, paths: Sequence[Path], *, series: str | None = None) -> None:
    """Call this before writing. The rest of a `series` is removed, lest it pass for new."""
    written = [path.resolve() for path in paths]
    with _record(state).changing() as record:
        record.files = list(dict.fromkeys([*record.files, *written]))
        if series:
            for path in {*record.series.get(series, ())} - {*written}:
                path.unlink(missing_ok=True)
                log.info("Removed an earlier list in %s that has nobody to score now.", path.parent)
            record.series[series] = written
    if has_state(state):
        AuditLog(state).record("wrote an output", file=written[0], files=len(written))


def _record(state: Path) -> RecordFile[_Outputs]:
    """It is apart from the audit log, since `check` can write a file before there is a ledger."""
    remedy = (
        "Restore it from a backup. Failing that, delete it, and also every earlier list and file "
        "of counts, which erase could no longer find."
    )
    return RecordFile(state / "outputs.json", _Outputs(files=[], series={}), remedy=remedy)
