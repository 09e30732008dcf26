"""From the network that a run ends with to the node's local model, with no noise."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.holdout import Holdout, hold_out
from institution_node.examples.labelled import Examples, Label
from institution_node.examples.timeline import Timeline
from institution_node.scoring.adjustment import Adjustment, Evidence, fit_adjustment
from institution_node.scoring.local_model import FEDERATED, FILE, LocalModel
from institution_node.scoring.network_tuning import tune_network
from institution_node.scoring.terms import prior_covariances
from models.dropout_model import DropoutModel

log = logging.getLogger(__name__)

MIN_OF_EACH_CLASS = 10  # enrolments, for any tuning
_MIN_VALIDATION_LEARNERS = 100  # to tell when the network's tuning should stop
_MAX_EXAMPLES = 30_000
_EXAMPLES_PER_OBSERVATION = 15  # More cut-offs around one label teach nothing more.


def federated_model(
    name: str, network: DropoutModel, slots: CourseSlots, examples: Examples
) -> LocalModel:
    """The network as a run on these examples leaves it, before any tuning."""
    timeline = examples.timeline
    seen = timeline.logs.courses[np.unique(timeline.course[examples.enrolments])]
    if seen.is_empty():
        network.forget_local()
    return LocalModel(name, network, slots.trained_on(seen), examples.label)


def build_local_model(state: Path, timeline: Timeline, device: torch.device) -> None:
    """Tune the federated model in a state folder, and save the result beside it."""
    log.info("Building the local model.")
    federated = LocalModel.load(state / FEDERATED)
    federated.network.to(device)
    model = tune(federated, timeline, hold_out(timeline.logs.enrolments["learner"]))
    if model.adjustment is None:
        log.info("There are too few labels to tune on, so the node keeps the federated model.")
    model.save(state / FILE)


def lacks_local_model(state: Path) -> bool:
    """Whether the node stopped after a run had ended, and before its model was built."""
    federated, local = state / FEDERATED, state / FILE
    return federated.exists() and (
        not local.exists() or LocalModel.load(local).run != LocalModel.load(federated).run
    )


def tune(
    federated: LocalModel, timeline: Timeline, holdout: Holdout, *, trained: bool = True
) -> LocalModel:
    """Tune a copy on the node's outcomes, or else on the run's label, if there are enough."""
    known = holdout.training | holdout.validation
    labels = dict.fromkeys([Label("outcome"), federated.label])
    label = next((one for one in labels if _enough(Examples(timeline, one, known))), None)
    if label is None:
        return federated
    model = replace(federated, label=label)
    everyone = Examples(timeline, label, known | holdout.test)
    prior = prior_covariances(
        behaviour=model.network.has_summary_path, trained=trained and label == federated.label
    )
    fitter = _Fitter(model, everyone, prior)
    validation = Examples(timeline, label, holdout.validation)
    if validation.learners >= _MIN_VALIDATION_LEARNERS:
        training = Examples(timeline, label, holdout.training)
        if tuned := tune_network(
            replace(model, adjustment=fitter.fit(holdout.training)), training, validation
        ):
            model, fitter = tuned, _Fitter(tuned, everyone, prior)
    held_out = fitter.fit(known)
    final = fitter.fit(known | holdout.test) if holdout.test.any() else held_out
    return replace(model, adjustment=final, held_out_adjustment=held_out)


def _enough(examples: Examples) -> bool:
    sample = examples.spread(_MAX_EXAMPLES)
    classes = (sample.enrolments[sample.labels == label] for label in (0, 1))
    return all(len(np.unique(members)) >= MIN_OF_EACH_CLASS for members in classes)


class _Fitter:
    """Runs the network over the examples once, to fit adjustments on any part of them."""

    def __init__(self, model: LocalModel, examples: Examples, prior: torch.Tensor) -> None:
        # An enrolment has one outcome, and one new inactivity label in each horizon.
        outcomes = examples.label.kind == "outcome"
        independent = len(examples.enrolments) if outcomes else len(examples) / model.label.horizon
        sample = examples.spread(
            min(_MAX_EXAMPLES, math.ceil(_EXAMPLES_PER_OBSERVATION * independent))
        )
        self._worth = min(1.0, independent / len(sample.labels))
        self._enrolments, timeline = sample.enrolments, examples.timeline
        self._courses = timeline.logs.courses
        self._prior = prior
        self._last: Adjustment | None = None

        terms, logits = [], []
        for _, inputs in model.batches(timeline, sample.enrolments, sample.cutoffs):
            logits.append(model.logits(inputs))
            terms.append(model.terms(inputs, logits[-1]))
        self._evidence = Evidence(
            torch.cat(terms),
            torch.cat(logits),
            torch.from_numpy(sample.labels),
            torch.from_numpy(timeline.course[sample.enrolments]),
        )

    def fit(self, among: NDArray[np.bool_]) -> Adjustment:
        evidence = self._evidence.take(torch.from_numpy(among[self._enrolments]))
        self._last = fit_adjustment(
            evidence, self._courses, worth=self._worth, prior=self._prior, start=self._last
        )
        return self._last
