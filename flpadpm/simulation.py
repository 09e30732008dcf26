"""Comparing training alone, federating and pooling on one data set."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from flpadpm.federating import Site, federate
from flpadpm.institutions import split
from institution_node.commands.options import known_model
from institution_node.examples.holdout import hold_out
from institution_node.examples.labelled import Examples, Label, Sample
from institution_node.examples.readiness import check_trainable, own_label
from institution_node.examples.timeline import Timeline
from institution_node.logs.tables import Logs
from institution_node.policy import MAX_STEPS, Policy
from institution_node.scoring.alone import trained_alone
from institution_node.scoring.evaluation import Scored, score
from institution_node.scoring.local_model import LocalModel
from institution_node.scoring.tuning import tune
from institution_node.training.device import prepare_device
from models.catalogue import SCHEDULES
from presentation.failure import BadInput

log = logging.getLogger(__name__)

_MAX_EXAMPLES = 20_000  # that each institution is measured on


def compare(
    logs: Logs,
    *,
    institutions: int | None,
    epsilons: Sequence[float | None],
    rounds: int,
    model: str,
    day: int | None,
    seed: int,
    device: str,
) -> list[dict[str, Any]]:
    """A row for each method, over all held-out learners and then at each institution."""
    _check(model, rounds, epsilons, seed)
    chosen, pooled = prepare_device(device), _site(logs, seed)
    check_trainable(pooled.timeline, "the data set")
    label = own_label(pooled.timeline)
    sites = [_site(part, seed) for part in split(logs, institutions, seed=seed)]
    samples = [_held_out(site, label, day) for site in sites]
    if not any(len(sample.labels) for sample in samples):
        raise BadInput(
            f"No held-out learner has a label ({label}) on day {day}. Try an earlier day."
        )

    def alone(site: Site) -> LocalModel:
        return trained_alone(model, site.timeline, label, site.holdout, rounds=rounds)

    log.info("Training %d institutions alone, and on their pooled logs.", len(sites))
    methods: dict[tuple[str, float | None], list[LocalModel]] = {
        ("alone", None): [alone(site) for site in sites],
        ("pooled", None): [alone(pooled)] * len(sites),
    }
    for epsilon in epsilons:
        log.info("Federating %s.", "without DP" if epsilon is None else f"at ε = {epsilon:g}")
        federated = federate(
            sites, label, model=model, epsilon=epsilon, rounds=rounds, seed=seed, device=chosen
        )
        methods["federated, untuned", epsilon] = federated
        methods["federated", epsilon] = [
            tune(one, site.timeline, site.holdout)
            for one, site in zip(federated, sites, strict=True)
        ]
    names = {f"{method} {epsilon}": (method, epsilon) for method, epsilon in methods}
    scored = [
        score(
            {name: methods[key][n].held_out() for name, key in names.items()}, site.timeline, sample
        )
        for n, (site, sample) in enumerate(zip(sites, samples, strict=True))
    ]
    return list(_rows(scored, {"recency": ("recency rule", None)} | names))


def _check(model: str, rounds: int, epsilons: Sequence[float | None], seed: int) -> None:
    most = MAX_STEPS // SCHEDULES[known_model(model)].local_steps
    if not 1 <= rounds <= most:
        raise BadInput(f"There cannot be {rounds} rounds. Choose 1 to {most:,}.")
    if not 0 <= seed < 2**32:
        raise BadInput(f"The seed is {seed}, and must be from 0 to {2**32 - 1:,}.")
    for epsilon in epsilons:
        Policy(lifetime_epsilon=1000).overridden(epsilon=epsilon, no_dp=False)


def _site(logs: Logs, seed: int) -> Site:
    return Site(Timeline(logs), hold_out(logs.enrolments["learner"], seed=seed))


def _held_out(site: Site, label: Label, day: int | None) -> Sample:
    examples = Examples(site.timeline, label, site.holdout.test)
    return examples.spread(_MAX_EXAMPLES) if day is None else examples.on_day(day)


def joined(parts: Sequence[Scored]) -> Scored:
    """Several institutions' examples as one set. A learner at two counts as two."""
    firsts = np.cumsum([0, *(part.learners.max(initial=0) + 1 for part in parts)])
    return replace(
        parts[0],
        labels=np.concatenate([part.labels for part in parts]),
        learners=np.concatenate(
            [part.learners + first for part, first in zip(parts, firsts, strict=False)]
        ),
        scores={
            name: np.concatenate([part.scores[name] for part in parts]) for name in parts[0].scores
        },
    )


def _rows(
    scored: list[Scored], names: dict[str, tuple[str, float | None]]
) -> Iterator[dict[str, Any]]:
    groups = {"all": joined(scored)} | {str(n): part for n, part in enumerate(scored, 1)}
    for institution, part in groups.items():
        measures = part.measures()
        for name, (method, epsilon) in names.items():
            row = {"institution": institution, "method": method, "epsilon": epsilon}
            yield row | {"learners": measures["learners"]} | measures[name]
