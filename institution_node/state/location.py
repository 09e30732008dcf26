"""A node's state folder: where it is, which data it serves, and whether it is serving."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from presentation.failure import BadInput, Failure
from presentation.files import replacing
from privacy.budget import audit, ledger
from privacy.budget.audit import AuditLog
from privacy.state_folder import make_private, note_occupation, occupation, user_folder
from privacy.trust.identity import Identity

CACHE = "cache"
OPT_OUTS = "excluded-on-request.csv"  # in the data folder
_SERVED = "data-folder"
_SERVING = "serving as a node"


def consortium_state() -> Path:
    """What `init` makes by default. It does not depend on where the data lies."""
    return user_folder() / "node"


def one_machine_state(data: Path) -> Path:
    return user_folder() / "nodes" / digest(data)


def digest(folder: Path) -> str:
    return hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]


def has_state(state: Path) -> bool:
    """Whether a node has ever lived here, so that a missing ledger would be a lost one."""
    return Identity.exists(state) or any(
        (state / name).exists() for name in (ledger.FILE, audit.FILE)
    )


def state_for(state: Path | None, data: Path | None, federation: Path | None = None) -> Path:
    """The state that a command other than `serve` is about. It need not exist yet."""
    if state:
        return state
    joined = consortium_state()
    if federation:
        return joined
    if data is None:
        if not has_state(joined):
            raise BadInput("Say which node is meant, with --data DIR or --state DIR.")
        return joined
    for last in (_noted_path(_server_note(data)), joined):
        if last and has_state(last) and last_served(last) == data.resolve():
            return last
    own = one_machine_state(data)
    return joined if has_state(joined) and not has_state(own) else own


def existing_state(state: Path | None, data: Path | None) -> Path:
    state = state_for(state, data)
    if not has_state(state):
        raise BadInput(
            f"There is no node's state in {state}. Run institution_node serve first or, if it ran "
            "with --state, give the same folder here."
        )
    if data:
        check_erasures(state, data)
    return state


def cache_in(state: Path) -> Path:
    """The cache names learners, and may be the first thing in a state folder."""
    with suppress(OSError):  # Logs can be read with no cache, which then says what is wrong.
        make_private(state)
    return state / CACHE


def check_erasures(state: Path, data: Path) -> None:
    """A fresh data folder must not bring back those who were erased."""
    if data.is_dir() and not (data / OPT_OUTS).exists():
        erasures = [entry for entry in AuditLog(state).entries() if entry["event"] == audit.ERASED]
        if erasures:
            raise BadInput(
                f"Learners have been erased from this node, and {data} lacks the list of them. "
                f"Copy {erasures[-1]['listed_in']} into it."
            )


def note_served(state: Path, data: Path) -> None:
    """Call this with the state locked."""
    check_erasures(state, data)
    _note_path(state / _SERVED, data)
    # So that a command without --state finds this node. A service may have no home to write in.
    with suppress(OSError):
        _note_path(_server_note(data), state)
    note_occupation(state, _SERVING)


def is_serving(state: Path) -> bool:
    return occupation(state) == _SERVING


def check_serving(state: Path) -> None:
    if not is_serving(state):
        raise Failure(f"No node is serving from {state}. Start one, or check --state.")


def last_served(state: Path) -> Path | None:
    return _noted_path(state / _SERVED)


def _server_note(data: Path) -> Path:
    return user_folder() / "served" / digest(data)


def _note_path(note: Path, path: Path) -> None:
    with replacing(note) as file:
        file.write(os.fsencode(path.resolve()))


def _noted_path(note: Path) -> Path | None:
    return Path(os.fsdecode(note.read_bytes())) if note.exists() else None
