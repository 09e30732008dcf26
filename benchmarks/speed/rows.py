"""The comparisons: who takes part in each, what is measured, and the check that the work agrees."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.ingest import plain
from benchmarks.ingest.comparison import check_agreement, with_load_logs
from benchmarks.speed.aggregation import PARAMETERS
from benchmarks.speed.figures import OURS, Row
from benchmarks.timing import ROOT, Contender, Turn, interleaved
from flpadpm.folders import write_folder
from flpadpm.institutions import split
from flpadpm.synthetic import synthetic_logs
from institution_node.logs.folder import load_logs

KDD = ROOT.parent / "shared" / "data" / "kddcup2015" / "daily"
FLOWER_PYTHON = ROOT / "build" / "flower" / "bin" / "python"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
HIDDEN, BATCH = 32, 256

_FLOWER = ONE_THREAD | {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
_OPACUS = {
    "Opacus, ghost clipping": "ghost",
    "Opacus, hooks": "hooks",
    "Opacus, expanded weights": "ew",
}
_SYNTHETIC_LEARNERS, _INSTITUTIONS = 50_000, 5
_LEAST_AUC, _MOST_AUC_BEHIND = 0.7, 0.03

Taken = Mapping[str, list[Turn]]


@dataclass(frozen=True)
class Bench:
    scratch: Path
    repeats: int | None = None  # by default, as many as suit each row
    scale: float = 1.0  # of the rounds, steps, parameters and events

    @cached_property
    def data(self) -> Path:
        if KDD.is_dir():
            return KDD
        write_folder(synthetic_logs(_SYNTHETIC_LEARNERS, subjects=5), self.scratch / "synthetic")
        return self.scratch / "synthetic"

    def dp_step(self, hidden: int = HIDDEN, batch: int = BATCH) -> Taken:
        return self._steps(_OPACUS, hidden, batch, dp=True)

    def plain_step(self, hidden: int = HIDDEN) -> Taken:
        return self._steps({"torch": None}, hidden, BATCH, dp=False)

    def _steps(self, peers: Mapping[str, str | None], hidden: int, batch: int, dp: bool) -> Taken:
        def contender(side: str, examples: int, **settings: object) -> Contender:
            steps = self._scaled(examples / batch)
            shape = {"folder": self.data, "hidden": hidden, "batch": batch, "steps": steps}
            return Contender(f"benchmarks.speed.steps:{side}", shape | settings, ONE_THREAD)

        contenders = {OURS: contender("ours", 5120, dp=dp)} | {
            name: contender("peer", 512 if dp else 5120, clipping=clipping)
            for name, clipping in peers.items()
        }
        turns = interleaved(contenders, self.repeats or 7, warm=True)
        _check_same(turns, "parameters")
        _check_aucs(turns)
        for name, own in turns.items():
            drawn, expected = (sum(t.facts[key] for t in own) for key in ("examples", "expected"))
            if abs(drawn - expected) > 6 * math.sqrt(expected):
                raise SystemExit(f"{name} drew {drawn} examples, and {expected} were expected.")
        return turns

    def secagg(self, nodes: int, dropouts: int, repeats: int, *, warm: bool = True) -> Taken:
        """Each side checks its own mean against the plain one."""
        shape = {"nodes": nodes, "dropouts": dropouts, "parameters": self._scaled(PARAMETERS)}
        flower = Contender("benchmarks.speed.flower_secagg:rounds", shape, _FLOWER, FLOWER_PYTHON)
        ours = Contender("benchmarks.speed.our_secagg:rounds", shape, ONE_THREAD)
        return interleaved({OURS: ours, "Flower": flower}, self.repeats or repeats, warm=warm)

    def ingest(self) -> Taken:
        (folder := self.scratch / "events").mkdir()
        plain.generate(folder / "events.csv", self._scaled(plain.EVENTS))
        turns = interleaved({OURS: with_load_logs(folder)} | plain.peers(folder), self.repeats or 3)
        check_agreement(turns)
        return turns

    def federation(self) -> Taken:
        folders = [self.scratch / f"institution-{number}" for number in range(_INSTITUTIONS)]
        for logs, folder in zip(split(load_logs(self.data), len(folders)), folders, strict=True):
            write_folder(logs, folder / "logs")
        job = {"folders": folders, "rounds": self._scaled(100)}
        flower = job | {"python": FLOWER_PYTHON}
        contenders = {
            OURS: Contender("benchmarks.speed.federation:ours", job, ONE_THREAD),
            "Flower, Opacus, pandas": Contender(
                "benchmarks.speed.federation:peer", flower, _FLOWER
            ),
        }
        turns = interleaved(contenders, self.repeats or 2)
        _check_same(turns, "read")
        _check_aucs(turns)
        return turns

    def _scaled(self, size: float) -> int:
        return max(1, round(size * self.scale))


@dataclass(frozen=True)
class Comparison:
    run: Callable[[Bench], Taken]
    unit: str
    value: Callable[[Turn], float]
    more_is_better: bool = False

    def row(self, name: str, turns: Taken) -> Row:
        values = {side: [self.value(turn) for turn in own] for side, own in turns.items()}
        return Row(name, self.unit, values, self.more_is_better)


def throughput(run: Callable[[Bench], Taken]) -> Comparison:
    return Comparison(run, "examples/s", lambda turn: turn.facts["examples"] / turn.cpu, True)


COMPARISONS = {
    "dp_step": throughput(Bench.dp_step),
    "plain_step": throughput(Bench.plain_step),
    "secagg_10": Comparison(lambda bench: bench.secagg(10, 0, 7), "CPU s", lambda turn: turn.cpu),
    "secagg_50": Comparison(
        lambda bench: bench.secagg(50, 10, 3, warm=False), "CPU s", lambda turn: turn.cpu
    ),
    "upload": Comparison(
        lambda bench: bench.secagg(10, 0, 1, warm=False), "bytes", lambda turn: turn.facts["upload"]
    ),
    "ingest": Comparison(Bench.ingest, "s", lambda turn: turn.wall),
    "federation": Comparison(Bench.federation, "s", lambda turn: turn.facts["seconds"]),
}


def _check_same(turns: Taken, fact: str) -> None:
    found = {side: own[-1].facts[fact] for side, own in turns.items()}
    if any(value != found[OURS] for value in found.values()):
        raise SystemExit(f"The sides did different work. Their {fact!r}: {found}")


def _check_aucs(turns: Taken) -> None:
    aucs = {side: own[-1].facts["auc"] for side, own in turns.items()}
    if min(aucs.values()) < _LEAST_AUC or aucs[OURS] < max(aucs.values()) - _MOST_AUC_BEHIND:
        raise SystemExit(f"The sides did not all learn a sound model. Their AUCs: {aucs}")
