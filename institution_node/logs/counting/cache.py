"""What earlier loads made of each file, so that an unchanged file is not parsed again.

An entry is a ZIP file of Arrow tables and JSON, whose checksums show any damage. Its name is a
digest of all that its content depends on, so an entry is never out of date, only unused.
"""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import polars as pl

from institution_node.logs.counting import keys
from institution_node.logs.counting.events import Events
from institution_node.settings import Settings
from presentation.files import replacing

logger = logging.getLogger(__name__)

VERSION = 1
_SUFFIX = ".counts"
_WITHOUT_EFFECT = {"name", "privacy", "last_day", "ignore"}


@dataclass(frozen=True)
class Entry:
    """Tables that have a `key` column, and facts that JSON can hold."""

    tables: list[pl.DataFrame]
    facts: Any = None


class Cache:
    """One load's use of a cache folder. With no folder, nothing is kept."""

    def __init__(self, folder: Path | None) -> None:
        """Call this before any data file is opened."""
        self._folder, self._began = folder, time.time_ns()
        self._stems: dict[Events, str] = {}
        self._used: set[str] = set()

    def expect(self, files: Iterable[Events], settings: Settings, opt_outs: pl.Series) -> None:
        """Remove what was kept of other files, or under other settings or opt-outs."""
        if self._folder is None:
            return
        # The marks of events are Polars's hashes, which may differ between its releases.
        versions = VERSION, version("flpadpm"), pl.__version__
        shared = _digest(versions, settings.model_dump(exclude=_WITHOUT_EFFECT), opt_outs.to_list())
        for events in files:
            found = events.reading
            with suppress(OSError):
                stats = [path.stat() for path in (found.source.path, *found.depends_on)]
                # A file that has changed since may have been opened as it was before.
                if all(stat.st_ctime_ns < self._began for stat in stats):
                    identity = [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]
                    layout = found.source.name, found.format, sorted(found.actions.items())
                    self._stems[events] = _digest(shared, layout, identity)
        stems = set(self._stems.values())
        self._remove(lambda name: name.lstrip(".").partition("-")[0] not in stems)

    def remove_unused(self) -> None:
        """Spare what another process may be writing."""
        self._remove(lambda name: name.endswith(_SUFFIX) and name not in self._used)

    def entry(self, events: Events, part: str, make: Callable[[], Entry]) -> Entry:
        """Give this part of a file's results as it was kept, or else make it and keep it."""
        if self._folder is None or events not in self._stems:
            return make()
        path = self._folder / f"{self._stems[events]}-{part}{_SUFFIX}"
        self._used.add(path.name)
        with suppress(Exception):  # however an entry is missing or damaged, the remedy is the same
            return _read(path, events.directory)
        entry = make()
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _write(path, entry, events.directory)
        except OSError as error:
            logger.warning(
                "%s cannot be written (%s), so the next load will parse every file again.",
                self._folder,
                error.strerror,
            )
            self._folder = None
        return entry

    def _remove(self, unwanted: Callable[[str], bool]) -> None:
        """The pattern also matches what a crash left half written."""
        for path in self._folder.glob(f"*{_SUFFIX}*") if self._folder else ():
            if unwanted(path.name):
                with suppress(OSError):
                    path.unlink()


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def _write(path: Path, entry: Entry, directory: keys.Directory) -> None:
    """The numbers in a key last for one load, so the ids that they stand for go with them."""
    pairs = pl.concat(table.lazy().select(keys.PAIR) for table in entry.tables).unique()
    named = directory.named(pairs.collect(engine="streaming").to_series())
    with replacing(path) as file, ZipFile(file, "w") as archive:
        archive.writestr("facts.json", json.dumps(entry.facts))
        for number, table in enumerate([named, *entry.tables]):
            with archive.open(f"{number}.arrow", "w", force_zip64=True) as member:
                table.write_ipc(member, compression="lz4")


def _read(path: Path, directory: keys.Directory) -> Entry:
    with ZipFile(path) as archive:
        facts, *members = archive.namelist()
        named, *tables = (pl.read_ipc(archive.read(member)) for member in members)
        pair = keys.translated(named["pair"], directory.pairs(named, str(path)))
        tables = [keys.moved(table, pair) for table in tables]
        return Entry(tables, json.loads(archive.read(facts)))
