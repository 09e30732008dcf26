"""The one trainer: any model, with or without noise, in a run, in tuning or in a simulation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray

from institution_node.examples.course_slots import CourseSlots, sometimes_hidden
from institution_node.examples.labelled import Examples
from models.catalogue import Schedule
from models.dropout_model import DropoutModel, Inputs
from privacy.budget.mechanism import Calibration
from privacy.dp_sgd.randomness import Randomness
from privacy.dp_sgd.sampling import CLIPPING_NORM, sample_rate

MOMENTUM = 0.9
# A node with this ratio of signal to noise takes steps of half the plan's size. The mean of the
# updates is unweighted, so a small node at full size would add more noise than it does signal.
_HALF_STEP_SIGNAL = 1000.0
# What an optimiser keeps for each parameter, by its name in a snapshot.
_STATE = {"momentum": "momentum_buffer"} | {key: key for key in ("step", "exp_avg", "exp_avg_sq")}


@dataclass(frozen=True)
class Recipe:
    """What tuning or an experiment sets in place of a run's choices. It trains with Adam."""

    batch: int
    weight_decay: float = 0.0


class Trainer:
    """Gradient descent on Poisson samples of learners. With a calibration it is DP-SGD."""

    def __init__(
        self,
        model: DropoutModel,
        examples: Examples,
        slots: CourseSlots,
        *,
        calibration: Calibration | None,
        randomness: Randomness,
        recipe: Recipe | None = None,
    ) -> None:
        self.model, self.examples, self._randomness = model, examples, randomness
        self.slots = slots
        self._slot_table = slots.table(examples.timeline.logs.courses)
        groups = [{"params": group, "multiple": rate} for rate, group in model.rate_groups()]
        self._optimizer: torch.optim.Optimizer
        if recipe or model.trains_with_adam:
            decay = recipe.weight_decay if recipe else 0.0
            self._optimizer = torch.optim.AdamW(groups, weight_decay=decay, fused=True)
        else:
            self._optimizer = torch.optim.SGD(groups, momentum=MOMENTUM, fused=True)
        if calibration is None:
            learners = examples.learners
            self._sample_rate = recipe.batch / max(learners, 1) if recipe else sample_rate(learners)
            self._damping = 1.0
            self._find_gradient: Callable[[Inputs, torch.Tensor], object] = self._mean_gradient
        else:
            # These import Opacus, which takes seconds.
            from privacy.dp_sgd.optimizer import NoisyOptimizer
            from privacy.dp_sgd.per_example import clip_and_sum, pass_size

            size = pass_size(calibration.expected_batch)
            self._find_gradient = partial(clip_and_sum, model, bound=CLIPPING_NORM, size=size)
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

    def train_alone(self, schedule: Schedule, rounds: int) -> None:
        for number in range(1, rounds + 1):
            self.train(steps=schedule.local_steps, learning_rate=schedule.rate(number, rounds))

    def train(self, *, steps: int, learning_rate: float) -> None:
        self.model.train()
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate * group["multiple"] * self._damping
        for _ in range(steps):
            self._optimizer.zero_grad(set_to_none=True)
            self._find_gradient(*self.draw_batch())
            self._optimizer.step()

    def _mean_gradient(self, inputs: Inputs, labels: torch.Tensor) -> None:
        if len(labels):
            self.model.losses(inputs, labels).mean().backward()
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), CLIPPING_NORM)

    def draw_batch(self) -> tuple[Inputs, torch.Tensor]:
        """At most one example of each learner, so that clipping an example bounds a learner."""
        examples, uniform = self.examples, self._randomness.uniform
        learners = np.flatnonzero(uniform(examples.learners) < self._sample_rate)
        sample = examples.one_each(learners, uniform(len(learners)))
        courses = examples.timeline.course[sample.enrolments]
        slots = sometimes_hidden(self._slot_table[courses], uniform(len(learners)))
        inputs = examples.timeline.inputs(sample.enrolments, sample.cutoffs, slots)
        if width := self.model.noise_width:
            # Were these draws predictable, one more learner would shift every other learner's.
            noise = self._randomness.normal(len(learners) * width).float().view(-1, width)
            inputs = inputs._replace(noise=noise)
        return inputs.to(self.model.device), torch.from_numpy(sample.labels).to(self.model.device)

    def snapshot(self) -> dict[str, torch.Tensor]:
        """The parameters and the optimiser's state."""
        tensors = dict(self.model.state_dict())
        for name, parameter in self.model.named_parameters():
            for kind, key in _STATE.items():
                if (kept := self._optimizer.state[parameter].get(key)) is not None:
                    tensors[f"{kind}.{name}"] = kept
        return tensors

    def restore(self, tensors: dict[str, torch.Tensor]) -> None:
        self.model.load_state_dict({name: tensors[name] for name in self.model.state_dict()})
        for name, parameter in self.model.named_parameters():
            for kind, key in _STATE.items():
                if (kept := tensors.get(f"{kind}.{name}")) is not None:
                    self._optimizer.state[parameter][key] = kept.to(parameter.device)
