"""Timing contenders turn by turn, each in a process of its own.

A contender is a generator function. It is given a stopwatch and its arguments, runs the stopwatch
around its work, and after each turn yields facts about what it did. This module is also the
process that runs one, so it needs no library: a peer may have an environment of its own.
"""

import importlib
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from institution_node.memory import reuse_buffers

ROOT = Path(__file__).parents[1]

Turns = Iterator[dict[str, Any]]


@dataclass(frozen=True)
class Contender:
    function: str  # module:name
    arguments: Mapping[str, object] = field(default_factory=dict)  # as JSON; a path becomes text
    environment: Mapping[str, str] = field(default_factory=dict)
    python: Path = Path(sys.executable)


@dataclass(frozen=True)
class Turn:
    wall: float
    cpu: float  # with that of the child processes that ended meanwhile
    peak_mb: int  # of the contender's own process, so far
    facts: dict[str, Any]


class Stopwatch:
    """It adds up the time that is spent in its `with` blocks."""

    def __init__(self) -> None:
        self.wall = self.cpu = 0.0

    def __enter__(self) -> None:
        self._add(-1)

    def __exit__(self, *_: object) -> None:
        self._add(1)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._add(1)
        yield
        self._add(-1)

    def _add(self, sign: int) -> None:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        self.wall += sign * time.perf_counter()
        self.cpu += sign * (time.process_time() + children.ru_utime + children.ru_stime)


def interleaved(
    contenders: Mapping[str, Contender], repeats: int, *, warm: bool = False
) -> dict[str, list[Turn]]:
    """Each one's turns, taken in rotation so that a change in the machine's load touches all.

    Every turn has a new process. With `warm`, one process takes them all, after one for practice.
    """
    turns: dict[str, list[Turn]] = {name: [] for name in contenders}
    with ExitStack() as processes:
        kept = {n: processes.enter_context(_process(c)) for n, c in contenders.items() if warm}
        for take_turn in kept.values():
            take_turn()
        for name in list(contenders) * repeats:
            turns[name].append(kept[name]() if warm else alone(contenders[name]))
    return turns


def alone(contender: Contender) -> Turn:
    with _process(contender) as take_turn:
        return take_turn()


@contextmanager
def _process(contender: Contender) -> Iterator[Callable[[], Turn]]:
    arguments = json.dumps(contender.arguments, default=str)
    with subprocess.Popen(
        [contender.python, "-m", __name__, contender.function, arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        # An installed package has its bytecode, and so should a checkout.
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "", **contender.environment},
    ) as process:

        def take_turn() -> Turn:
            print(file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise SystemExit(f"{contender.function} stopped, for the reason above.")
            return Turn(**json.loads(answer))

        yield take_turn


def _peak_mb() -> int:
    """`getrusage` would count the memory of the process that started this one."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) >> 10


def _serve(function: str, arguments: str) -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # A library may print.
    reuse_buffers()  # for a peer too
    module, _, name = function.partition(":")
    watch = Stopwatch()
    turns = None
    for _ in sys.stdin:  # Not even imports come sooner, when another contender may be at work.
        turns = turns or getattr(importlib.import_module(module), name)(
            watch, **json.loads(arguments)
        )
        watch.wall = watch.cpu = 0.0
        facts = next(turns)
        turn = Turn(watch.wall, watch.cpu, _peak_mb(), facts)
        print(json.dumps(asdict(turn)), file=answers, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
