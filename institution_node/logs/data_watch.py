"""Which files a data folder holds and whether they have changed, without reading any."""

import os
from contextlib import suppress
from pathlib import Path

Stamps = dict[Path, tuple[int, ...]]


def stamps(folder: Path) -> Stamps:
    """Of the files that a reading would meet, through links too. Any may vanish meanwhile."""
    found: Stamps = {}
    walked = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in walked:
            folders.clear()
            continue
        walked.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in files if not name.startswith(".")):
            with suppress(OSError):
                stat = path.stat()
                # A copy can keep a file's size and date, but not its time of change.
                found[path] = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return found
