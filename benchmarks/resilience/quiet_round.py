"""The protocol's own time in a round on loopback: `python -m benchmarks.resilience.quiet_round`.

Each node is the real client and secure aggregation in its own process, and does no training.
"""

import statistics
from itertools import pairwise
from pathlib import Path

import typer

from benchmarks.resilience.consortium import COORDINATOR, consortium
from flpadpm.processes import free_address
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership
from tests.coordinator.federation import Light, finish_a_run


def serve(root: Path, name: str, address: str) -> None:
    identity, membership = (
        Identity.open(root / name, name, Role.MEMBER),
        Membership(root / "federation"),
    )
    finish_a_run(Light(), address=address, identity=identity, membership=membership)


def main(nodes: int = 5, rounds: int = 100) -> None:
    names = [f"n{number}" for number in range(nodes)]
    with consortium(names, free_address(), "--rounds", rounds, "--min-nodes", nodes) as parties:
        parties.prepare(data=False)
        parties.start(COORDINATOR)
        for name in names:
            parties.fork(name, serve, parties.root, name, parties.address)
        for _ in parties.watch(patience=60, limit=600):
            pass
        starts = [start for (start,) in parties.query("SELECT started FROM attempts ORDER BY 1")]
    median = statistics.median(later - start for start, later in pairwise(starts))
    print(f"A round of {nodes} nodes takes a median of {1000 * median:.0f} ms.")


if __name__ == "__main__":
    typer.run(main)
