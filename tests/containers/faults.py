"""One run of deploy/compose.yaml through every fault, with what the tests need to examine it."""

import json
import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.containers.stack import DEPLOY, HERE, IMAGE, Stack, engine

NODES = ("college", "institute", "polytechnic", "university")
PARTIES = ("coordinator", *NODES)


@dataclass
class Finished:
    stack: Stack
    copies: Path  # of each party's volumes, as PARTY/state and so on
    views: dict = field(default_factory=dict)  # what each party found inside its container
    health: dict = field(default_factory=dict)  # exit codes of the health checks
    stranger: dict = field(default_factory=dict)  # each command's exit code and words


@contextmanager
def run_through_faults(folder):
    with Stack("flpadpm-test", DEPLOY / "compose.yaml", HERE / "compose.test.yaml") as stack:
        run = Finished(stack, folder)
        stack.compose("up", "--detach", "--no-build")
        await_hold(stack, "polytechnic", 1)
        look_around(run)
        try_a_stranger(run, folder / "stranger")
        release(stack, "polytechnic", 1)
        kill_a_node(stack)
        cut_off_a_node(stack)
        kill_the_coordinator(stack)
        for party in PARTIES:
            stack.await_success(party)
            for volume in ("state", "lists") if party in NODES else ("state",):
                stack.copy(party, f"/{volume}", run.copies / party / volume)
        yield run


def await_hold(stack, node, number):
    """The rounds in which each node holds are in compose.test.yaml. This returns its process id."""
    return stack.await_log(node, rf"Holding round {number} in process (\d+)")


def release(stack, node, number):
    await_hold(stack, node, number)
    stack.inside(node, "touch", f"/tmp/release-{number}")


def kill_a_node(stack):
    """From within, as the kernel would for want of memory. The restart policy brings it back."""
    process = await_hold(stack, "college", 2)
    stack.inside("college", "sh", "-c", f"kill -9 {process}", check=False)
    stack.await_log("college", "Joined run", times=2)
    release(stack, "university", 3)


def cut_off_a_node(stack):
    await_hold(stack, "institute", 5)
    engine("network", "disconnect", stack.network, stack.container("institute"))
    release(stack, "institute", 5)
    await_hold(stack, "university", 6)
    engine("network", "connect", stack.network, stack.container("institute"))
    stack.await_log("institute", "Joined run", times=2)
    release(stack, "university", 6)


def kill_the_coordinator(stack):
    await_hold(stack, "polytechnic", 8)
    engine("kill", "--signal=KILL", stack.container("coordinator"))
    engine("wait", stack.container("coordinator"))
    release(stack, "polytechnic", 8)
    engine("start", stack.container("coordinator"))


def look_around(run):
    script = (HERE / "probe" / "look_around.py").read_text()
    for party in PARTIES:
        run.views[party] = json.loads(run.stack.inside(party, "python", "-", given=script).stdout)
        _, *check = run.stack.inspect(party)["Config"]["Healthcheck"]["Test"]
        run.health[party] = run.stack.inside(party, *check, check=False).returncode
    for party in ("coordinator", "college"):
        run.health[f"image as {party}"] = run.stack.inside(
            party, "sh", "-c", image_health_check(), check=False
        ).returncode


def image_health_check():
    image = json.loads(engine("image", "inspect", IMAGE).stdout)[0]
    # Docker keeps it in the configuration, and Podman beside that.
    _, check = (image.get("Healthcheck") or image["Config"]["Healthcheck"])["Test"]
    return check


def try_a_stranger(run, folder):
    """It has the public certificates, and takes a member's name with a key of its own."""
    run.stack.copy("college", "/data", folder / "data")
    run.stack.copy("college", "/federation", folder / "federation")
    (folder / "federation" / "member-college.pem").unlink()
    with lone_node(folder) as node:
        code, said = node.once("admin", "init", "--name", "college")
        assert code == 0, said
        for command in ("serve", "doctor"):
            run.stranger[command] = node.once("node", "institution_node", command)


def lone_node(folder):
    """deploy/compose.node.yaml, in a folder laid out as docs/deploy.md says."""
    shutil.copy(DEPLOY / "compose.node.yaml", folder / "compose.yaml")
    for name in ("data", "state", "federation", "lists"):
        (folder / name).mkdir(mode=0o700, exist_ok=True)
    user = (os.getuid(), os.getgid()) if os.getuid() else (4321, 4321)
    for path in folder.rglob("*"):
        os.chown(path, *user)
    settings = "FLPADPM_USER={}:{}\nFLPADPM_COORDINATOR=coordinator:50051\n".format(*user)
    (folder / ".env").write_text(settings)
    return Stack("flpadpm-test-node", folder / "compose.yaml", HERE / "compose.node.test.yaml")
