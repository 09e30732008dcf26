"""One cell of the benchmark: a family of methods on one case with one seed."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from benchmarks.accuracy.boosting import Booster
from benchmarks.accuracy.cases import Case
from flpadpm.federating import federate
from flpadpm.simulation import joined
from institution_node.arrays import Floats
from institution_node.examples.labelled import Sample
from institution_node.examples.timeline import Timeline
from institution_node.scoring.evaluation import score
from institution_node.scoring.local_model import LocalModel
from institution_node.scoring.tuning import tune

Scorer = Callable[[Timeline, Sample], Floats]
# A method's name, the day it is meant for (None for any), and its scorer at each site.
Method = tuple[str, int | None, list[Scorer]]


def run_cell(case: Case, family: str, seed: int) -> list[dict[str, Any]]:
    """`family` is `peers`, or a model and its ε, such as `flpadpm@3` or `flpadpm@inf`."""
    methods = _peers(case, seed) if family == "peers" else _federated(case, family, seed)
    return [
        {"method": name, "day": day} | _measures(case, scorers, day)
        for name, meant_for, scorers in methods
        for day in case.scored[0]
        if meant_for in (None, day)
    ]


def _peers(case: Case, seed: int) -> Iterator[Method]:
    for day in (None, *case.scored[0]):
        cut = "any day" if day is None else "that day"
        pooled = Booster(case.pooled, case.label, day, seed)
        yield f"LightGBM pooled, {cut}", day, [pooled.risks] * len(case.sites)
        alone = [Booster(site, case.label, day, seed).risks for site in case.sites]
        yield f"LightGBM alone, {cut}", day, alone


def _federated(case: Case, family: str, seed: int) -> Iterator[Method]:
    model, epsilon = family.split("@")
    federated = federate(
        case.sites,
        case.label,
        model=model,
        epsilon=None if epsilon == "inf" else float(epsilon),
        rounds=100,
        seed=seed,
        device=torch.device("cpu"),
    )
    yield f"{family}, untuned", None, [*map(_scorer, federated)]
    tuned = [tune(m, s.timeline, s.holdout) for m, s in zip(federated, case.sites, strict=True)]
    yield family, None, [*map(_scorer, tuned)]
    if family == "flpadpm@3":
        yield f"{family}, untuned, summary path", None, [_scorer(_shallow(m)) for m in federated]
        yield f"{family}, summary path", None, [_scorer(_shallow(m)) for m in tuned]


def _shallow(model: LocalModel) -> LocalModel:
    network = copy.deepcopy(model.network)
    network.forget_local()
    return replace(model, network=network)


def _scorer(model: LocalModel) -> Scorer:
    return lambda timeline, sample: model.risks(timeline, sample.enrolments, sample.cutoffs)


def _measures(case: Case, scorers: list[Scorer], day: int) -> dict[str, Any]:
    parts = []
    for site, samples, scorer in zip(case.sites, case.scored, scorers, strict=True):
        part = score({}, site.timeline, samples[day])
        part.scores["method"] = scorer(site.timeline, samples[day])
        parts.append(part)
    overall = joined(parts).measures()
    by_site = [part.measures() for part in parts if len(np.unique(part.labels)) == 2]
    return {
        "examples": overall["examples"],
        "auc": overall["method"]["auc"],
        "calibration_error": overall["method"]["calibration_error"],
        "recency_auc": overall["recency"]["auc"],
        "over_recency": [site["method"]["auc"] - site["recency"]["auc"] for site in by_site],
    }
