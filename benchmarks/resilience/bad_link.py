"""A run over a slow, lossy link: `python -m benchmarks.resilience.bad_link`, as root.

It needs iproute2, iputils-ping, nftables, vde-switch and vde-wirefilter. The coordinator and the
nodes are in two new network namespaces, which are joined to each other and to nothing else.
"""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from benchmarks.resilience import witness
from benchmarks.resilience.consortium import COORDINATOR, consortium

NAMES = ["a", "b", "c", "d"]
NEAR, FAR = f"flpadpm-{os.getpid()}-coordinator", f"flpadpm-{os.getpid()}-nodes"
HOSTS = {NEAR: "192.0.2.1", FAR: "192.0.2.2"}
LOSS = """table ip loss {{ chain in {{
    type filter hook input priority 0; counter; numgen random mod 1000 < {} counter drop; }}; }}"""


def inside(namespace: str, *line: object) -> list[str]:
    return ["ip", "netns", "exec", namespace, *map(str, line)]


def run(line: list[str]) -> str:
    return subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True, timeout=60).stdout


@contextmanager
def link(delay_ms: int, loss: float) -> Iterator[None]:
    """A tap device at each end, and a wire between them that delays both directions."""
    with ExitStack() as stack:

        def keep_running(*line: object) -> None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
            stack.callback(stack.enter_context(subprocess.Popen([*line], **pipes)).kill)

        switch = Path(stack.enter_context(TemporaryDirectory()), "switch")
        for namespace, host in HOSTS.items():
            run(["ip", "netns", "add", namespace])
            stack.callback(run, ["ip", "netns", "delete", namespace])
            run(inside(namespace, "ip", "tuntap", "add", "wire", "mode", "tap"))
            run(inside(namespace, "ip", "address", "add", f"{host}/30", "dev", "wire"))
            run(inside(namespace, "ip", "link", "set", "wire", "up"))
            run(inside(namespace, "nft", LOSS.format(round(1000 * loss))))
        keep_running(*inside(NEAR, "vde_switch", "--hub", "--tap", "wire", "--sock", switch))
        for _ in range(300):
            if (switch / "ctl").exists():
                break
            time.sleep(0.1)
        keep_running(*inside(FAR, "wirefilter", "-v", f"{switch}:tap://wire", "-d", delay_ms))
        yield


def main(rounds: int = 50, delay_ms: int = 150, loss: float = 0.02) -> None:
    """The deadlines are the defaults. The kernel draws the losses, so no seed repeats them."""
    address = f"{HOSTS[NEAR]}:50051"
    with link(delay_ms, loss), consortium(NAMES, address, "--rounds", rounds) as parties:
        parties.prepare()
        pings = run(inside(FAR, "ping", "-c", 20, "-i", 0.2, HOSTS[NEAR]))
        round_trip = float(re.search(r"= ([\d.]+)/", pings)[1])
        began = time.monotonic()
        for name in COORDINATOR, *NAMES:
            parties.start(name, NEAR if name == COORDINATOR else FAR)
        for _ in parties.watch(patience=300, limit=3600):
            pass
        figures = {"seconds": round(time.monotonic() - began), "least round trip, ms": round_trip}
        for namespace, side in (NEAR, "upstream"), (FAR, "downstream"):
            rules = run(inside(namespace, "nft", "list", "ruleset"))
            packets, lost = map(int, re.findall(r"packets (\d+)", rules))
            figures[f"packets lost {side}"] = f"{lost} of {packets}"
            assert lost >= loss * packets / 2, "the link lost too few packets"
        [(figures["dropouts"],)] = parties.query("SELECT count(dropout) FROM participation")
        figures |= witness.check_sums(parties, rounds) | witness.check_ledgers(parties)
    print(json.dumps(figures, indent=2))
    assert round_trip >= 1.9 * delay_ms, "the link is too quick"


if __name__ == "__main__":
    typer.run(main)
