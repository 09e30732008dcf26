"""The one trainer: any model, with or without noise, in a node or in a simulation."""

import numpy as np
import torch
from numpy.typing import NDArray

from institution_node.examples.course_slots import CourseSlots, sometimes_hidden
from institution_node.examples.labelled import Examples
from models.dropout_model import DropoutModel, Inputs
from privacy.dp_sgd import CLIPPING_NORM, NoisyOptimizer, sample_rate
from privacy.mechanism import Calibration
from privacy.per_example import clip_and_sum, pass_size
from privacy.randomness import Randomness

MOMENTUM = 0.9
# A node with this ratio of signal to noise takes steps of half the plan's size. The mean of the
# updates is unweighted, so a small node at full size would add more noise than it does signal.
_HALF_STEP_SIGNAL = 1000.0


class Trainer:
    """SGD with momentum on Poisson samples of learners. With a calibration it is DP-SGD."""

    def __init__(
        self,
        model: DropoutModel,
        examples: Examples,
        slots: CourseSlots,
        *,
        calibration: Calibration | None,
        randomness: Randomness,
    ) -> None:
        self.model, self.examples, self._randomness = model, examples, randomness
        self.slots = slots
        self._slot_table = slots.table(examples.timeline.logs.courses)
        self._pass_size = pass_size(calibration.expected_batch) if calibration else None
        groups = [{"params": group, "multiple": rate} for rate, group in model.rate_groups()]
        self._optimizer: torch.optim.Optimizer = torch.optim.SGD(groups, momentum=MOMENTUM)
        if calibration is None:
            self._sample_rate = sample_rate(examples.learners)
            self._damping = 1.0
        else:
            self._sample_rate = calibration.training.sample_rate
            self._damping = 1 / (1 + _HALF_STEP_SIGNAL / calibration.signal_to_noise)
            self._optimizer = NoisyOptimizer(
                self._optimizer, calibration=calibration, randomness=randomness
            )

    def train_round(
        self, shared: NDArray[np.float32], *, steps: int, learning_rate: float
    ) -> NDArray[np.float32]:
        """Algorithm 1's client update. It returns the change to θ_D."""
        self.model.write_shared(shared)
        self.train(steps=steps, learning_rate=learning_rate)
        return self.model.read_shared() - shared

    def train(self, *, steps: int, learning_rate: float) -> None:
        self.model.train()
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate * group["multiple"] * self._damping
        for _ in range(steps):
            inputs, labels = self.draw_batch()
            self._optimizer.zero_grad(set_to_none=True)
            if self._pass_size:
                clip_and_sum(self.model, inputs, labels, bound=CLIPPING_NORM, size=self._pass_size)
            elif len(labels):
                self.model.losses(inputs, labels).mean().backward()
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), CLIPPING_NORM)
            self._optimizer.step()

    def draw_batch(self) -> tuple[Inputs, torch.Tensor]:
        """At most one example of each learner, so that clipping an example bounds a learner."""
        examples, uniform = self.examples, self._randomness.uniform
        learners = np.flatnonzero(uniform(examples.learners) < self._sample_rate)
        sample = examples.one_each(learners, uniform(len(learners)))
        courses = examples.timeline.course[sample.enrolments]
        slots = sometimes_hidden(self._slot_table[courses], uniform(len(learners)))
        inputs = examples.timeline.inputs(sample.enrolments, sample.cutoffs, slots)
        return inputs.to(self.model.device), torch.from_numpy(sample.labels).to(self.model.device)

    def snapshot(self) -> dict[str, torch.Tensor]:
        """The parameters and their momentum."""
        tensors = dict(self.model.state_dict())
        for name, parameter in self.model.named_parameters():
            if (momentum := self._optimizer.state[parameter].get("momentum_buffer")) is not None:
                tensors[f"momentum.{name}"] = momentum
        return tensors

    def restore(self, tensors: dict[str, torch.Tensor]) -> None:
        self.model.load_state_dict({name: tensors[name] for name in self.model.state_dict()})
        for name, parameter in self.model.named_parameters():
            if (momentum := tensors.get(f"momentum.{name}")) is not None:
                self._optimizer.state[parameter]["momentum_buffer"] = momentum.to(parameter.device)
