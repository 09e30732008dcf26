"""Child processes that stand and fall together, and never outlive their parent's `with` block."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from presentation.failure import Failure

_POLL_SECONDS, _STOP_SECONDS = 0.05, 5
_LAST_LINES = 3


def free_address() -> str:
    """Somewhere on loopback for a coordinator to listen."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


class Processes:
    def __init__(self) -> None:
        self._logs: dict[subprocess.Popen[bytes], Path | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            for process in self._logs:
                process.terminate()
            deadline = time.monotonic() + _STOP_SECONDS
            while self._running() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        finally:
            for process in self._running():
                process.kill()
                process.wait()

    def start(self, command: str, *arguments: Sequence[object], log: Path | None = None) -> None:
        """Run one of our commands. With no `log`, its progress shows on this terminal."""
        # -P keeps a folder named like one of our packages, in the working directory, out of it.
        line = [sys.executable, "-P", "-m", command, *(str(a) for part in arguments for a in part)]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("FLPADPM_")}
        with ExitStack() as files:
            errors = files.enter_context(log.open("wb")) if log else None
            quiet = subprocess.DEVNULL
            process = subprocess.Popen(
                line, stdin=quiet, stdout=quiet, stderr=errors, env=environment
            )
        self._logs[process] = log

    def wait(self) -> None:
        """Return when all have succeeded, or raise `Failure` as soon as one has not."""
        while True:
            running = self._running()
            for process, log in self._logs.items():
                if process.returncode and log:
                    lines = log.read_text(errors="replace").splitlines()[-_LAST_LINES:]
                    raise Failure("\n".join([f"A node stopped. The end of {log} says:", *lines]))
                if process.returncode:
                    raise Failure("The coordinator stopped, for the reason above.")
            if not running:
                return
            time.sleep(_POLL_SECONDS)

    def _running(self) -> list[subprocess.Popen[bytes]]:
        return [process for process in self._logs if process.poll() is None]
