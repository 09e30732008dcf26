"""Driving a Compose project, and its containers through the engine. See with-engine.sh."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).parent
DEPLOY = HERE.parents[1] / "deploy"
IMAGE = os.environ["FLPADPM_IMAGE"]
PATIENCE = 400
# The engine's own settings lie in the real home folder, which each test is kept away from.
_ENVIRONMENT = dict(os.environ)


def _run(*line, check=True, given=""):
    options = {"capture_output": True, "text": True, "timeout": PATIENCE, "env": _ENVIRONMENT}
    done = subprocess.run([*map(str, line)], input=given, **options)
    assert not (check and done.returncode), f"{line}\n{done.stdout}{done.stderr}"
    return done


def engine(*arguments, **options):
    return _run(_ENVIRONMENT["FLPADPM_TEST_ENGINE"], *arguments, **options)


class Stack:
    def __init__(self, name, *files):
        self.name, self.network = name, f"{name}_default"
        self._line = [*_ENVIRONMENT["FLPADPM_TEST_COMPOSE"].split(), f"--project-name={name}"]
        self._line += [f"--file={file}" for file in files]

    def __enter__(self):
        self._remove()
        return self

    def __exit__(self, *_):
        self._remove()

    def _remove(self):
        self.compose("down", "--volumes", "--remove-orphans", "--timeout=1")
        label = f"label=com.docker.compose.project={self.name}"
        assert not engine("ps", "--all", "--quiet", "--filter", label).stdout

    def compose(self, *arguments, **options):
        return _run(*self._line, *arguments, **options)

    def once(self, service, *command):
        """The exit code and words of `compose run`. Podman loses the code under `--rm`."""
        name = self.container("once")
        self.compose("run", "--detach", f"--name={name}", service, *command)
        outcome = int(engine("wait", name).stdout), " ".join(self.log("once").split())
        engine("rm", name)
        return outcome

    def container(self, service):
        return f"{self.name}-{service}-1"

    def inspect(self, service):
        return json.loads(engine("container", "inspect", self.container(service)).stdout)[0]

    def inside(self, service, *command, **options):
        return engine("exec", "--interactive", self.container(service), *command, **options)

    def copy(self, service, folder, target):
        target.mkdir(parents=True, exist_ok=True)
        engine("cp", f"{self.container(service)}:{folder}/.", target)
        return target

    def log(self, service):
        done = engine("logs", self.container(service))
        return done.stdout + done.stderr

    def await_log(self, service, pattern, times=1):
        deadline, stopped = time.monotonic() + PATIENCE, 0
        while len(found := re.findall(pattern, self.log(service))) < times:
            # A container that is being restarted is stopped for a moment.
            stopped = 0 if self.inspect(service)["State"]["Running"] else stopped + 1
            assert stopped < 20 and time.monotonic() < deadline, self.compose("logs").stdout
            time.sleep(0.5)
        return found[-1]

    def await_success(self, service):
        assert engine("wait", self.container(service)).stdout.strip() == "0", self.log(service)
