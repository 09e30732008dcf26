"""A party's private folder: where it lies by default, and the lock that keeps it to one process."""

import fcntl
import logging
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import platformdirs

from presentation.failure import Failure

log = logging.getLogger(__name__)

_LOCK = "lock"
_TRIES, _PAUSE_SECONDS = 10, 0.05


def user_folder() -> Path:
    """The per-user folder under which state and the one-machine membership folder default."""
    return platformdirs.user_state_path("flpadpm")


def make_private(state: Path) -> None:
    """Create `state` for its owner alone, or close an existing one to other users."""
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = state.stat()
    if not found.st_mode & 0o077:
        return
    # To close a folder such as /tmp would break other programs. Each file is still private.
    if found.st_mode & stat.S_ISVTX or found.st_uid != os.geteuid():
        log.warning("Other users share %s. Give --state a folder of this user's own.", state)
    else:
        state.chmod(0o700)


@contextmanager
def locked(
    state: Path, *, remedy: str = "Stop that process, or give this one its own folder with --state."
) -> Iterator[None]:
    """Make `state` private, and hold it. Readers need no lock."""
    make_private(state)
    with open(state / _LOCK, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        # `occupation` takes the lock for an instant, which must not turn a starting party away.
        for _ in range(_TRIES):
            if _took(file, fcntl.LOCK_EX):
                break
            time.sleep(_PAUSE_SECONDS)
        else:
            raise Failure(f"The state folder {state} is in use by another process. {remedy}")
        file.truncate(0)
        yield


def note_occupation(state: Path, what: str) -> None:
    """Say what the holder of the lock is doing. It counts for as long as the lock is held."""
    (state / _LOCK).write_text(what)


def occupation(state: Path) -> str | None:
    """None if no process holds `state`. Otherwise what it has noted, which may be nothing."""
    try:
        with (state / _LOCK).open() as file:
            return None if _took(file, fcntl.LOCK_SH) else file.read()
    except FileNotFoundError:
        return None


def _took(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
