"""The model that makes a node's predictions. It is not private, and never leaves the node."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from torch import Tensor

from institution_node.arrays import Ints
from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.labelled import Label
from institution_node.examples.timeline import Timeline
from institution_node.scoring.adjustment import Adjustment
from institution_node.scoring.terms import terms
from institution_node.state.tensor_file import load_tensors, save_tensors
from models.assembly import build
from models.dropout_model import DropoutModel, Inputs
from presentation.failure import BadInput

FILE = "model.safetensors"
FEDERATED = "federated.safetensors"  # as the run left it, to tune again from
_CHUNK = 512


@dataclass(frozen=True)
class LocalModel:
    """A network, and the adjustment that was fitted on top of it where there were enough labels.

    Attributes:
        slots: The network's slots that examples have shaped.
        adjustment: Fitted on every labelled learner.
        held_out_adjustment: Fitted without the test learners, whom the network never saw either.
        run: The id of the run that it came from.
    """

    name: str
    network: DropoutModel
    slots: CourseSlots
    label: Label
    adjustment: Adjustment | None = None
    held_out_adjustment: Adjustment | None = None
    run: str = ""

    def held_out(self) -> "LocalModel":
        """The same model before it learnt from the test learners."""
        return LocalModel(self.name, self.network, self.slots, self.label, self.held_out_adjustment)

    def risks(
        self,
        timeline: Timeline,
        enrolments: Ints,
        cutoffs: Ints,
        *,
        as_new: bool = False,
        windows: Tensor | None = None,
    ) -> NDArray[np.float64]:
        """Probabilities of dropout.

        `as_new` treats each course as one of an unknown family, and `windows` take the place of
        the enrolments' own.
        """
        column = 2 if as_new else 0
        weights, logits = self.course_weights(timeline, column), [torch.empty(0)]
        for rows, own in self.batches(timeline, enrolments, cutoffs, column):
            inputs = own if windows is None else own._replace(windows=windows[rows])
            of_course = weights[timeline.course[enrolments[rows]]]
            logits.append(self.adjusted(inputs, self.logits(inputs), of_course))
        return torch.cat(logits).double().sigmoid().numpy()

    def course_weights(self, timeline: Timeline, column: int = 0) -> Tensor:
        """The adjustment's weights for each of the timeline's courses."""
        courses = timeline.logs.courses
        if self.adjustment is None:
            return torch.zeros(len(courses), 1)
        return self.adjustment.weights[self.adjustment.slots.table(courses)[:, column]]

    def adjusted(self, inputs: Inputs, logits: Tensor, weights: Tensor) -> Tensor:
        return logits + (self.terms(inputs, logits) * weights).sum(1)

    def batches(
        self, timeline: Timeline, enrolments: Ints, cutoffs: Ints, column: int = 0
    ) -> Iterator[tuple[slice, Inputs]]:
        """The network's inputs, a few examples at a time."""
        courses, course = np.unique(timeline.course[enrolments], return_inverse=True)
        slots = self.slots.table(timeline.logs.courses[courses])[course, column]
        self.network.eval()
        for start in range(0, len(enrolments), _CHUNK):
            rows = slice(start, start + _CHUNK)
            yield rows, timeline.inputs(enrolments[rows], cutoffs[rows], slots[rows])

    @torch.no_grad()
    def logits(self, inputs: Inputs) -> Tensor:
        """The network's own, before the adjustment."""
        logits: Tensor = self.network(inputs.to(self.network.device))
        return logits.cpu()

    def terms(self, inputs: Inputs, logits: Tensor) -> Tensor:
        return terms(inputs, logits, behaviour=self.network.has_summary_path)

    def save(self, path: Path) -> None:
        tensors = dict(self.network.state_dict())
        adjustments = {"all": self.adjustment, "held_out": self.held_out_adjustment}
        fitted = {key: adjustment for key, adjustment in adjustments.items() if adjustment}
        tensors |= {f"adjustment.{key}": adjustment.weights for key, adjustment in fitted.items()}
        description = _Description(
            name=self.name,
            run=self.run,
            label=self.label,
            slots=self.slots,
            adjustments={key: adjustment.slots for key, adjustment in fitted.items()},
        )
        save_tensors(path, description, tensors)

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.exists():
            raise BadInput(
                f"There is no model in {path.parent} yet. It appears when institution_node serve "
                "has finished a run."
            )
        stored, tensors = load_tensors(path, _Description)
        fitted = {
            key: Adjustment(slots, tensors.pop(f"adjustment.{key}"))
            for key, slots in stored.adjustments.items()
        }
        network = build(stored.name, course_slots=stored.slots.count, seed=0)
        network.load_state_dict(tensors)
        adjustments = fitted.get("all"), fitted.get("held_out")
        return cls(stored.name, network, stored.slots, stored.label, *adjustments, stored.run)


class _Description(BaseModel):
    name: str
    run: str
    label: Label
    slots: CourseSlots
    adjustments: dict[str, CourseSlots]
