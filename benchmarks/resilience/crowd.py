"""100 light nodes, a fifth of which leave each round: `python -m benchmarks.resilience.crowd`.

A light node is the real client and secure aggregation, with random updates in place of training.
"""

import json
import math
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import typer

from benchmarks.resilience import witness
from benchmarks.resilience.consortium import COORDINATOR, consortium
from flpadpm.processes import free_address
from institution_node.connection import conversation
from privacy.secagg import Contributor
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership
from tests.coordinator.federation import Light, finish_a_run

PROCESSES = 4
STAGES = "roster", "shares", "survivors", "unmasking"


def host(root: Path, names: list[str], address: str, seed: int) -> None:
    """Serve as each of `names`, in a thread apiece."""

    class Random(Light):
        def __init__(self, name):
            super().__init__()
            self.dice = np.random.default_rng([seed, *name.encode()])

        def train(self, round_number, shared):
            self.shared = shared
            return self.dice.normal(0, 0.05, shared.size).astype(np.float32)

    class Fickle(Contributor):
        def __init__(self, context, update, identity, *arguments, **options):
            name = identity.certificate.name
            witness.record(root, name, context, nodes[name].shared, update)
            super().__init__(context, update, identity, *arguments, **options)

        def respond(self, instruction):
            if keys := instruction.roster.keys:
                # Every node makes the same draw, of who leaves and at which stage.
                dice = random.Random(f"{seed} {self._context.round}")
                leaving = dice.sample([one.member for one in keys], math.ceil(len(keys) / 5))
                self.last_stage = {member: dice.choice(STAGES) for member in leaving}.get(self._me)
            if instruction.WhichOneof("stage") == self.last_stage:
                raise conversation.Ended("it was drawn to drop out")
            return super().respond(instruction)

    def serve(name: str) -> None:
        identity = Identity.open(root / name, name, Role.MEMBER)
        finish_a_run(nodes[name], address=address, identity=identity, membership=membership)

    conversation.Contributor = Fickle
    nodes, membership = {name: Random(name) for name in names}, Membership(root / "federation")
    with ThreadPoolExecutor(len(names)) as threads:
        list(threads.map(serve, names))


def main(nodes: int = 100, rounds: int = 10, seed: int = 0) -> None:
    names, peak = [f"n{number:03}" for number in range(nodes)], 0
    with consortium(names, free_address(), "--rounds", rounds, "--grace", 120) as parties:
        parties.prepare(data=False)
        began = time.monotonic()
        parties.start(COORDINATOR)
        for index in range(PROCESSES):
            some = names[index::PROCESSES]
            parties.fork(f"host-{index}", host, parties.root, some, parties.address, seed)
        coordinator = psutil.Process(parties.processes[COORDINATOR].pid)
        for done in parties.watch(patience=600, limit=3600):
            if done < rounds:
                peak, cpu = max(peak, coordinator.memory_info().rss), coordinator.cpu_times()
        sampled, dropouts, summed = zip(
            *parties.query(
                "SELECT count(*), count(dropout), sum(in_sum) FROM participation "
                "GROUP BY round, attempt"
            ),
            strict=True,
        )
        figures = {"seconds": round(time.monotonic() - began)} | witness.check_sums(parties, rounds)
    for what, counts in ("sampled", sampled), ("dropouts", dropouts), ("in the sum", summed):
        figures[what] = " ".join(map(str, counts))
    figures["coordinator's CPU seconds"] = round(cpu.user + cpu.system, 1)
    figures["coordinator's peak MB"] = round(peak / 1e6)
    print(json.dumps(figures, indent=2))
    assert max(sampled) == nodes, "no round had every node"
    assert all(5 * left >= of for left, of in zip(dropouts, sampled, strict=True))


if __name__ == "__main__":
    typer.run(main)
