"""An empirical lower bound on ε, from planted learners: `python -m benchmarks.privacy_audit`.

A hostile coordinator sends a θ_D under which ordinary learners have next to no gradient, and reads
a node's updates unmasked. In half of the trials the node's logs hold one more learner, with 20
enrolments and huge counts. How well the updates tell the two apart bounds ε from below. The
node's own trainer runs every trial, once whole and then with one protection taken out at a time.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import polars as pl
import torch
import typer
from scipy.stats import beta

from flpadpm.institutions import with_enrolments
from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.labelled import Examples, Label
from institution_node.examples.timeline import Timeline
from institution_node.logs.folder import load_logs
from institution_node.logs.tables import Logs
from institution_node.training import trainer as training
from institution_node.training.device import prepare_device
from models.assembly import build
from models.catalogue import ACTIONS
from presentation.terminal import print_table
from privacy.budget.accounting import epsilon_of
from privacy.budget.mechanism import Calibration
from privacy.dp_sgd import per_example, run_settings
from privacy.dp_sgd.randomness import Randomness

DELTA, ROUNDS, LEARNERS, ENROLMENTS = 1e-6, 10, 50, 20
CONFIDENCE = 0.95
VARIANTS = ("as shipped", "no noise", "no clipping", "each enrolment sampled as a learner")


def planted_logs() -> Logs:
    """Ordinary learners all drop out, and the planted one never does."""
    first = date(2025, 1, 1)
    days = [first + timedelta(day) for day in range(30)]
    courses = [f"course {number}" for number in range(ENROLMENTS)]
    ordinary = [(f"learner {n}", courses[n % ENROLMENTS]) for n in range(LEARNERS)]
    rows = [(*who, first, "video", 1) for who in ordinary]
    rows += [("planted", c, day, kind, 10**6) for c in courses for day in days for kind in ACTIONS]
    tables = {
        "activity": (rows, ["learner", "course", "time", "action", "count"]),
        "courses": ([(course, first, days[-1]) for course in courses], ["course", "start", "end"]),
        "outcomes": (
            [(*who, 1) for who in ordinary] + [("planted", course, 0) for course in courses],
            ["learner", "course", "dropout"],
        ),
    }
    with TemporaryDirectory() as folder:
        for name, (table, columns) in tables.items():
            pl.DataFrame(table, columns, orient="row").write_csv(Path(folder, f"{name}.csv"))
        return load_logs(Path(folder))


class World:
    """A node with one set of logs, facing the hostile θ_D."""

    def __init__(self, logs: Logs, calibration: Calibration) -> None:
        timeline, self._slots = Timeline(logs), CourseSlots.of(logs.courses)
        self._examples = Examples(timeline, Label("outcome"), np.ones(len(timeline.course), bool))
        self._calibration = calibration
        self._model = build("flpadpm", course_slots=self._slots.count, seed=0)
        self._start = {name: value.clone() for name, value in self._model.state_dict().items()}
        for parameter in self._model.decision.parameters():
            parameter.data.zero_()
        self._model.get_parameter("decision.output.bias").data.fill_(30)  # "All will drop out."
        # Open hidden units with large weights give a learner who does not a huge gradient.
        self._model.get_parameter("decision.from_activity.bias").data.fill_(0.01)
        self._model.get_parameter("decision.output.weight").data.fill_(10)
        self._shared = self._model.read_shared()

    def trial(self) -> np.ndarray:
        """The sum of the run's gradients, as the coordinator can recover it from the updates."""
        self._model.load_state_dict(self._start)
        trainer = training.Trainer(
            self._model,
            self._examples,
            self._slots,
            calibration=self._calibration,
            randomness=Randomness(),
        )
        updates = [
            trainer.train_round(self._shared, steps=1, learning_rate=1.0) for _ in range(ROUNDS)
        ]
        return np.sum(updates, 0) - training.MOMENTUM * np.sum(updates[:-1], 0)


def without_noise() -> AbstractContextManager[object]:
    return patch.object(Randomness, "noised", lambda self, values, deviation: values)


def lower_bound(present: np.ndarray, absent: np.ndarray) -> float:
    """The threshold is chosen on half of the trials, and the bound comes from the other half."""

    def bound(inside: np.ndarray, outside: np.ndarray, threshold: float) -> float:
        hits, alarms, trials = (inside > threshold).sum(), (outside > threshold).sum(), len(inside)
        error = (1 - CONFIDENCE) / 2  # Clopper-Pearson, for each of the two rates
        least_hits = beta.ppf(error, hits, trials - hits + 1) if hits else 0.0
        most_alarms = beta.isf(error, alarms + 1, trials - alarms) if alarms < trials else 1.0
        return math.log(max((least_hits - DELTA) / most_alarms, 1))

    ordered = np.sort(np.concatenate([present[::2], absent[::2]]))
    cuts = (ordered[1:] + ordered[:-1]) / 2
    threshold = max(cuts, key=lambda cut: bound(present[::2], absent[::2], cut))
    return bound(present[1::2], absent[1::2], threshold)


def audit(variant: str, logs: Logs, calibration: Calibration, trials: int) -> float:
    planted = logs.enrolments["learner"] == "planted"
    absent = World(with_enrolments(logs, ~planted), calibration)
    with without_noise():
        known = World(with_enrolments(logs, planted), calibration)
        direction = np.mean([known.trial() for _ in range(20)], 0)
    # The coordinator knows how much faster the summary path moves, and weighs by the noise there.
    rates = {p: rate for rate, group in known._model.rate_groups() for p in group}
    direction /= np.concatenate(
        [[rates[p] ** 2] * p.numel() for p in known._model.decision.parameters()]
    )

    change: AbstractContextManager[object] = nullcontext()
    if variant == "no noise":
        change = without_noise()
    elif variant == "no clipping":
        clip = per_example.clip_and_sum
        change = patch.object(
            per_example,
            "clip_and_sum",
            lambda *batch, bound, size: clip(*batch, bound=1e9, size=size),
        )
    elif variant != "as shipped":
        each = pl.when(planted).then(pl.col("learner") + pl.col("course")).otherwise("learner")
        logs = replace(logs, enrolments=logs.enrolments.with_columns(learner=each))
    with change:
        worlds = World(logs, calibration), absent
        scores = [np.array([world.trial() @ direction for _ in range(trials)]) for world in worlds]
    return lower_bound(*scores)


def main(epsilon: float = 1.0, trials: int = 200) -> None:
    prepare_device("cpu")
    torch.set_flush_denormal(True)
    calibration = run_settings.calibrate_run(
        LEARNERS, steps=ROUNDS, epsilon=epsilon, delta=DELTA, order=4.5
    )
    claimed = epsilon_of((calibration.count, calibration.training), delta=DELTA, about=epsilon)
    logs = planted_logs()
    bounds = [audit(variant, logs, calibration, trials) for variant in VARIANTS]
    rows = [(variant, claimed, bound) for variant, bound in zip(VARIANTS, bounds, strict=True)]
    print_table(("Trainer", "Claimed ε", "Lower bound"), rows)
    if not bounds[0] < claimed < min(bounds[1:]):
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
