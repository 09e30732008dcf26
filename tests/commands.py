"""Running the installed commands as a user would."""

import json
import subprocess
import sys
import time
from pathlib import Path

from typer.testing import CliRunner

BIN = Path(sys.executable).parent
PATIENCE = 180


def run(command, *arguments, cwd=None, env=None):
    line = [BIN / command, *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, text=True, cwd=cwd, env=env, timeout=PATIENCE)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def start(command, *arguments, log, **options):
    with log.open("ab") as file:
        line = [BIN / command, *map(str, arguments)]
        return subprocess.Popen(line, stdout=file, stderr=file, **options)


def await_text(log, text, process):
    deadline = time.monotonic() + PATIENCE
    while text not in log.read_text():
        assert process.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)


def invoke(app, *arguments):
    """Run a command in this process, which spares its imports, and return what it printed."""
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout


def invoke_json(app, *arguments):
    return json.loads(invoke(app, *arguments, "--json"))
