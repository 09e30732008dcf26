"""A long run under random kills and freezes: `python -m benchmarks.resilience.soak`."""

import json
import os
import random
import signal
import statistics
import time
from collections import Counter, defaultdict

import psutil
import typer

from benchmarks.resilience import witness
from benchmarks.resilience.consortium import COORDINATOR, consortium
from flpadpm.processes import free_address

NAMES = ["a", "b", "c", "d", "e"]
WAITS = "--train-deadline", 5, "--stage-deadline", 3, "--grace", 60
LONG_FREEZE = 40  # seconds, so that the keepalives give the link up
MAX_GROWTH_MB = 5


def schedule(rounds: int, faults: int, seed: int) -> list[tuple[int, str, float | None, float]]:
    """Each fault's round, victim, seconds frozen (None for a kill), and delay after the round.

    A kill would hide a leak, so the coordinator and node a are only frozen in the second half.
    """
    dice = random.Random(seed)
    planned = []
    for index, number in enumerate(sorted(dice.sample(range(1, rounds * 49 // 50), faults))):
        victim = dice.choice([COORDINATOR, COORDINATOR, *NAMES])
        spared = victim in (COORDINATOR, "a") and number > rounds // 2
        frozen = dice.uniform(0.2, 6) if spared or dice.random() < 0.3 else None
        if index in (faults // 4, 3 * faults // 4):
            victim, frozen = COORDINATOR if index == faults // 4 else "a", LONG_FREEZE
        planned.append((number, victim, frozen, dice.uniform(0, 0.3)))
    return planned


def main(rounds: int = 1000, faults: int = 120, seed: int = 0) -> None:
    planned, thaws = schedule(rounds, faults, seed), {}
    dealt, memory, began = Counter(), defaultdict(dict), time.monotonic()
    with consortium(NAMES, free_address(), "--rounds", rounds, *WAITS) as parties:
        parties.prepare()
        for name in COORDINATOR, *NAMES:
            parties.start(name)
        for done in parties.watch(patience=300, limit=4 * 3600):
            for name in [name for name, when in thaws.items() if when < time.monotonic()]:
                os.kill(parties.processes[name].pid, signal.SIGCONT)
                del thaws[name]
            if planned and planned[0][0] <= done:
                _, victim, frozen, delay = planned.pop(0)
                time.sleep(delay)
                process = parties.processes[victim]
                os.kill(process.pid, signal.SIGSTOP if frozen else signal.SIGKILL)
                if frozen:
                    thaws[victim] = max(thaws.get(victim, 0), time.monotonic() + frozen)
                else:
                    process.join(60)
                    parties.start(victim)
                whom = victim if victim == COORDINATOR else "node"
                dealt[f"{whom} {'freezes' if frozen else 'kills'}"] += 1
            if 0.6 * rounds <= done < rounds:
                for name in COORDINATOR, "a":
                    process = psutil.Process(parties.processes[name].pid)
                    memory[name][done] = process.memory_info().rss / 1e6

        figures = {"seconds": round(time.monotonic() - began), **dealt}
        figures |= witness.check_sums(parties, rounds) | witness.check_ledgers(parties)
    growth = []
    for name, samples in memory.items():
        early = statistics.median(mb for done, mb in samples.items() if done < 0.7 * rounds)
        late = statistics.median(mb for done, mb in samples.items() if done >= 0.9 * rounds)
        figures[f"MB at {name}, early and late"] = round(early, 1), round(late, 1)
        growth.append(late - early)
    print(json.dumps(figures, indent=2))
    assert dealt.total() == faults, "the run ended before its faults"
    assert max(growth) < MAX_GROWTH_MB, "memory grows"


if __name__ == "__main__":
    typer.run(main)
