"""Whether a list's reasons are what moved its scores: `python -m benchmarks.reasons DEMO_FOLDER`.

For each institution of a finished `flpadpm demo --data`, it takes the reachable learners of medium
or high risk who have a reason, and changes the activity behind their first one in two ways. Neither
is the change by which reasons are chosen. Each is set against the same change behind a reason
drawn at random, and against changing one active day drawn at random.
"""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import typer

from institution_node.advice import reasons
from institution_node.advice.aspects import ASPECTS
from institution_node.advice.cohort import Cohort
from institution_node.advice.habits import AGE, FORTNIGHT, window_counts
from institution_node.advice.standing import REACHABLE
from institution_node.advice.wording import MEDIUM
from institution_node.opening import trained_node
from institution_node.scoring.metrics import mean_estimate
from institution_node.scoring.trained_node import TrainedNode
from models.catalogue import ACTIONS
from presentation.terminal import print_table, say

DAYS = (30, 60, 120)
MOST = 1000  # learners, for each institution and day


def behind(counts: np.ndarray, aspect: np.ndarray) -> np.ndarray:
    """How much of each cell of each window its aspect speaks of, from 0 to 1."""
    silent = counts.any(2)[:, ::-1].argmax(1)[:, None, None]
    age = AGE[None, :, None]
    cells = {
        "silence": age <= silent,  # the last visit and the days since
        "few days": age > silent,
        "fall": (age > silent) & (age < FORTNIGHT),
        "brief visits": 0.5 * counts.any(2, keepdims=True),
        **{action: np.array(ACTIONS) == action for action in ACTIONS},
    }
    every = np.stack([np.broadcast_to(cells[one.name], counts.shape) for one in ASPECTS])
    return every[aspect, np.arange(len(counts))]


def trial(node: TrainedNode, day: int, random: np.random.Generator) -> pl.DataFrame:
    model, timeline, cohort = node.model, node.timeline, Cohort(node, None, day)
    reachable = cohort.table.filter(status=REACHABLE)
    at_risk = reachable.filter(pl.col("risk") >= MEDIUM)["case"].to_numpy()
    cases = cohort.cases.take(random.permutation(at_risk)[:MOST])
    first = reasons.strongest(reasons.effects(model, timeline, cases))[:, 0]
    cases, first = cases.take(np.flatnonzero(first >= 0)), first[first >= 0]
    counts = window_counts(timeline, cases.enrolments, cases.cutoffs)

    classes = dict(reachable.group_by("run", maintain_order=True).agg("enrolment").rows())
    mates = np.array(
        [random.choice(classes[run]) for run in timeline.course[cases.enrolments]], int
    )
    theirs = window_counts(timeline, mates, cases.cutoffs)
    short = np.stack([aspect.shortfall(cases.own, cases.usual) > 0 for aspect in ASPECTS], 1)
    one_day = (random.random(counts.shape[:2]) * counts.any(2)).argmax(1)
    parts = {
        "the first reason": behind(counts, first),
        "any shortfall, at random": behind(counts, (random.random(short.shape) * short).argmax(1)),
        "an active day, at random": (np.arange(len(AGE)) == one_day[:, None])[..., None],
    }
    changes = {"Deleting it raises": (0 * counts, -1), "A classmate's lowers": (theirs, 1)}
    return pl.concat(
        pl.DataFrame(
            {
                "learner": timeline.learner[cases.enrolments],
                "move": sign
                * reasons.fall_in_score(model, timeline, cases, counts + part * (other - counts)),
            }
        ).with_columns(change=pl.lit(change), part=pl.lit(name))
        for change, (other, sign) in changes.items()
        for name, part in parts.items()
    )


def agreement(node: TrainedNode, day: int) -> np.ndarray:
    """For those at risk, whether the fit that serves long lists gives the same first reason."""
    cohort = Cohort(node, None, day)
    cases = cohort.cases.take(cohort.table["case"].to_numpy())
    firsts = []
    for measured, sampled in (len(cases.risks), 1), (0, len(cases.risks) // 10):
        with patch.multiple(reasons, MEASURED=measured, SAMPLED=sampled):
            firsts.append(reasons.effects(node.model, node.timeline, cases).argmax(1))
    unasked = np.arange(len(cases.risks)) % 10 > 0
    at_risk = (cohort.table["status"] == REACHABLE).to_numpy() & (cases.risks >= MEDIUM)
    return np.equal(*firsts)[at_risk & unasked]


def main(demo: Path) -> None:
    random, trials, agreed = np.random.default_rng(0), [], []
    for number, state in enumerate(sorted(demo.glob("*/state"))):
        node = trained_node(state.parent / "logs", state)
        own = pl.concat(trial(node, one, random) for one in DAYS)
        trials.append(own.with_columns(pl.col("learner") * 1000 + number))
        agreed.append(agreement(node, DAYS[0]))
    rows = []
    for (change, part), moves in pl.concat(trials).group_by("change", "part", maintain_order=True):
        found = mean_estimate(moves["move"].to_numpy(), moves["learner"].to_numpy())
        rows.append((change, part, len(moves), found.value, found.low, found.high))
    print_table(("Change", "Activity behind", "Cases", "Logit, by", "95% from", "to"), rows)
    say(f"A fit to a tenth gives the same first reason for {np.concatenate(agreed).mean():.0%}.")


if __name__ == "__main__":
    typer.run(main)
