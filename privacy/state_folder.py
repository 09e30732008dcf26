"""A party's private folder: where it lies by default, and the lock that keeps it to one process."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import platformdirs

from presentation.failure import Failure


def user_folder() -> Path:
    """The per-user folder under which state and the one-machine membership folder default."""
    return platformdirs.user_state_path("flpadpm")


@contextmanager
def locked(state: Path) -> Iterator[None]:
    """Create `state` for its owner alone, and hold it. Readers need no lock."""
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = filelock.FileLock(state / "lock", blocking=False, mode=0o600)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise Failure(
            f"The state folder {state} is in use by another process. "
            "Stop that process, or give this one its own folder with --state."
        ) from None
    try:
        yield
    finally:
        lock.release()
