"""Letting the network learn, without noise, what the adjustment on top of it cannot."""

import copy
from dataclasses import replace

import numpy as np
import torch

from institution_node.examples.course_slots import sometimes_hidden
from institution_node.examples.labelled import Examples
from institution_node.scoring.local_model import LocalModel
from institution_node.scoring.metrics import Floats, mean_estimate

_BATCH, _LEARNING_RATE = 256, 3e-3
_STEPS_PER_CHECK, _MAX_CHECKS, _PATIENCE = 30, 20, 2
_MAX_VALIDATION_EXAMPLES = 3_000
_WORTHWHILE = 5e-4  # the least fall in the validation loss that counts


def tune_network(model: LocalModel, training: Examples, validation: Examples) -> LocalModel | None:
    """The copy that did best on the validation learners, if its gain is more than chance."""
    timeline, checked = training.timeline, validation.spread(_MAX_VALIDATION_EXAMPLES)

    def losses(candidate: LocalModel) -> Floats:
        risks = candidate.risks(timeline, checked.enrolments, checked.cutoffs)
        surprise: Floats = -np.log(np.where(checked.labels, risks, 1 - risks).clip(1e-12))
        return surprise

    student = replace(model, network=copy.deepcopy(model.network))
    network, table = student.network, student.slots.table(timeline.logs.courses)
    weights = student.course_weights(timeline)
    optimizer = torch.optim.Adam(network.parameters(), lr=_LEARNING_RATE, fused=True)
    random = np.random.default_rng(0)
    best, strikes = model, 0
    lowest = before = losses(model)
    for _ in range(_MAX_CHECKS):
        network.train()
        for numbers in random.integers(len(training), size=(_STEPS_PER_CHECK, _BATCH)):
            batch = training.at(numbers)
            courses = timeline.course[batch.enrolments]
            slots = sometimes_hidden(table[courses], random.random(_BATCH))
            inputs = timeline.inputs(batch.enrolments, batch.cutoffs, slots)
            logits = network(inputs.to(network.device)).cpu()
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(
                student.adjusted(inputs, logits, weights[courses]), torch.from_numpy(batch.labels)
            ).backward()
            optimizer.step()
        if (now := losses(student)).mean() < lowest.mean() - _WORTHWHILE:
            best, lowest, strikes = replace(student, network=copy.deepcopy(network)), now, 0
        elif (strikes := strikes + 1) == _PATIENCE:
            break
    gain = mean_estimate(before - lowest, timeline.learner[checked.enrolments])
    return best if gain.low > 0 else None
