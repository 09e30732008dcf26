"""The real commands as processes on tiny synthetic data, with a witness inside each node."""

import ctypes
import multiprocessing
import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.resilience import witness

COORDINATOR = "coordinator"
_LEARNERS = 60

# Importing torch takes seconds, so parties are forked from a process that has, and no more.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["torch", "torch._dynamo", "opacus", "pandas", "models.assembly"])


class Consortium:
    def __init__(self, root: Path, names: list[str], address: str, *flags: object) -> None:
        self.root, self.names, self.address, self._flags = root, names, address, flags
        self.processes: dict[str, BaseProcess] = {}

    def fork(self, name: str, work: Callable[..., None], *arguments: object) -> BaseProcess:
        """Run `work` in a process that appends its output to `name`.log."""
        log = self.root / f"{name}.log"
        self.processes[name] = _forks.Process(target=_logged, args=(log, work, *arguments))
        self.processes[name].start()
        return self.processes[name]

    def prepare(self, *, data: bool = True) -> None:
        process = self.fork("preparation", _prepare, self.root, self.names, data)
        process.join(300)
        assert self.processes.pop("preparation").exitcode == 0, f"see {self.root}"

    def start(self, name: str, namespace: str | None = None) -> None:
        """Type a party's command, which is the same every time."""
        line = ["--federation", self.root / "federation", "--state", self.root / name]
        if name == COORDINATOR:
            line = ["run", *line, "--listen", self.address, *self._flags]
        else:
            data = self.root / "data" / name
            line = ["serve", *line, "--data", data, "--coordinator", self.address, "--once"]
        self.fork(name, _command, self.root, name, [*map(str, line)], namespace)

    def query(self, sql: str) -> list[tuple]:
        address = f"file:{self.root / COORDINATOR / 'runs.sqlite'}?mode=ro"
        with closing(sqlite3.connect(address, uri=True, timeout=60)) as database:
            return database.execute(sql).fetchall()

    def watch(self, *, patience: float, limit: float) -> Iterator[int]:
        """Yield the rounds done, often, until every party has succeeded. Raise on a hang."""
        done, began = 0, time.monotonic()
        moved = began
        while any(process.exitcode != 0 for process in self.processes.values()):
            for name, process in self.processes.items():
                assert not process.exitcode, f"{name} exited with {process.exitcode}"
            with suppress(sqlite3.OperationalError, IndexError):  # until the run has started
                if done != (done := self.query("SELECT rounds_done FROM runs")[0][0]):
                    moved = time.monotonic()
            assert time.monotonic() - moved < patience, f"a hang after round {done}"
            assert time.monotonic() - began < limit, f"out of time after round {done}"
            yield done
            time.sleep(0.05)


@contextmanager
def consortium(names: list[str], address: str, *flags: object) -> Iterator[Consortium]:
    parties = Consortium(Path(mkdtemp(prefix="flpadpm-resilience-")), names, address, *flags)
    print(f"Logs and state are in {parties.root}", flush=True)
    try:
        yield parties
    finally:
        for process in parties.processes.values():
            process.kill()
            process.join()


def _logged(log: Path, work: Callable[..., None], *arguments: object) -> None:
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    work(*arguments)


def _prepare(root: Path, names: list[str], data: bool) -> None:
    from coordinator import enrolment
    from flpadpm.folders import write_folder
    from flpadpm.synthetic import synthetic_logs
    from institution_node.state.enrolment import initialise

    enrolment.initialise(root / "federation", root / COORDINATOR)
    for seed, name in enumerate(names):
        initialise(name, root / "federation", root / name)
        if data:
            write_folder(synthetic_logs(_LEARNERS, seed=seed), root / "data" / name)


def _command(root: Path, name: str, line: list[str], namespace: str | None) -> None:
    if namespace:
        with Path("/run/netns", namespace).open() as file:
            if ctypes.CDLL(None).setns(file.fileno(), 0):
                raise OSError(f"cannot enter the network namespace {namespace}")
    if name != COORDINATOR:
        witness.install(root, name)
    sys.argv[1:] = line
    import_module("coordinator.cli" if name == COORDINATOR else "institution_node.cli").main()
