"""Letting the network learn, without noise, what the adjustment on top of it cannot."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from institution_node.arrays import Floats
from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.labelled import Examples
from institution_node.examples.timeline import Timeline
from institution_node.scoring.local_model import LocalModel
from institution_node.scoring.metrics import mean_estimate
from institution_node.training.trainer import Recipe, Trainer
from models.dropout_model import DropoutModel, Inputs
from privacy.dp_sgd.randomness import Randomness

_RECIPE, _LEARNING_RATE = Recipe(batch=256), 3e-3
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
    adjusted = _Adjusted(student, timeline)
    trainer = Trainer(
        adjusted,
        training,
        adjusted.slots,
        calibration=None,
        randomness=Randomness.for_simulation("tuning"),
        recipe=_RECIPE,
    )
    best, strikes, learners = None, 0, timeline.learner[checked.enrolments]
    lowest = before = losses(model)
    for _ in range(_MAX_CHECKS):
        trainer.train(steps=_STEPS_PER_CHECK, learning_rate=_LEARNING_RATE)
        gain = mean_estimate(before - (now := losses(student)), learners)
        # The summaries leave little to learn, so beside them a faint gain is no reason to go on.
        faint = model.network.has_summary_path and gain.value < gain.standard_error
        if now.mean() < lowest.mean() - _WORTHWHILE and not faint:
            lowest, strikes = now, 0
            best = (
                replace(student, network=copy.deepcopy(student.network)) if gain.low > 0 else None
            )
        elif (strikes := strikes + 1) == _PATIENCE:
            break
    return best


class _Adjusted(DropoutModel):
    """A network under its adjustment. A course that is hidden from one is hidden from both.

    Its `slots` are its own, since a course may have weights in the adjustment and no K and V.
    """

    def __init__(self, model: LocalModel, timeline: Timeline) -> None:
        super().__init__()
        courses = timeline.logs.courses
        self.network, self.slots, self._adjusted = (
            model.network,
            CourseSlots.of(courses),
            model.adjusted,
        )
        own = self.slots.table(courses).T.ravel()
        first = torch.from_numpy(np.unique(own, return_index=True)[1])
        inner = torch.from_numpy(model.slots.table(courses).T.ravel())
        weights = torch.cat([model.course_weights(timeline, column) for column in range(3)])
        self._inner, self._weights = (one[first].to(self.device) for one in (inner, weights))

    def forward(self, inputs: Inputs) -> Tensor:
        logits = self.network(inputs._replace(slots=self._inner[inputs.slots]))
        return self._adjusted(inputs, logits, self._weights[inputs.slots])
