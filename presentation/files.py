"""Writing a file so that a crash leaves the old one or the new one, whole."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from presentation.failure import BadInput

PAGE, TABLE = (".html", ".htm"), (".csv", ".parquet")
_SUFFIX = ".flpadpm.part"

_drafts: set[Path] = set()  # those that this process is writing
_swept: set[Path] = set()  # the folders in which it has looked for abandoned ones


def is_page(path: Path) -> bool:
    return path.suffix.lower() in PAGE


def check_output(path: Path | None, *suffixes: str) -> None:
    """For a command to call before its work, so that a mistyped name wastes none."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        choices = " or ".join(", ".join(suffixes).rsplit(", ", 1))
        raise BadInput(f"{path}: the name must end in {choices}.")
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    for fault, cause in (
        (path.is_dir(), "it is a folder"),
        (not nearest.is_dir(), f"{nearest} is not a folder"),
        (not os.access(nearest, os.W_OK | os.X_OK), f"{nearest} is not writable"),
    ):
        if fault:
            raise BadInput(f"{path} cannot be written: {cause}. Choose another place.")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, for its owner only, that takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming(path), _writing_in(path.parent):
        descriptor, name = tempfile.mkstemp(_SUFFIX, f".{path.name}.", path.parent)
        _drafts.add(draft := Path(name))
        try:
            with os.fdopen(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
            _drafts.discard(draft)


def write_text(text: str, path: Path) -> None:
    with replacing(path) as file:
        file.write(text.encode())


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """The system's error for a full disk names no file, and a draft's name would mean nothing."""
    try:
        yield
    except OSError as error:
        if error.filename is None or str(error.filename).endswith(_SUFFIX):
            raise OSError(error.errno, error.strerror or str(error), str(path)) from None
        raise


def discard_drafts() -> None:
    """For a process that is about to exit without unwinding."""
    for draft in list(_drafts):
        draft.unlink(missing_ok=True)


@contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    """Writers share a lock on the folder. With none at work, any draft is a killed one's."""
    with ExitStack() as stack:
        with suppress(OSError):  # Not every file system can lock a folder.
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            if folder not in _swept:
                with suppress(OSError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _swept.add(folder)
                    for draft in folder.glob(f".*{_SUFFIX}"):
                        draft.unlink()
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
