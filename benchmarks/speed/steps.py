"""The contenders in the training step, with DP and without."""

import time
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from benchmarks.speed.stock_node import logits_of
from benchmarks.speed.stock_training import StockTrainer
from benchmarks.timing import Stopwatch, Turns
from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.labelled import Examples, Label
from institution_node.examples.timeline import Timeline
from institution_node.logs.folder import load_logs
from institution_node.training.device import prepare_device
from institution_node.training.trainer import Trainer
from models.catalogue import DEFAULT_MODEL, SCHEDULES
from models.dropout_model import Inputs
from models.flpadpm import Flpadpm, Sizes
from privacy.budget.mechanism import Calibration, Mechanism
from privacy.dp_sgd.randomness import Randomness
from privacy.dp_sgd.run_settings import counting

_NOISE, _LEARNING_RATE = 1.1, SCHEDULES[DEFAULT_MODEL].learning_rate
_SCORED = 1024  # examples, to see that the model still ranks them


class _Data:
    def __init__(self, folder: str) -> None:
        prepare_device("cpu")
        torch.manual_seed(0)
        timeline = Timeline(load_logs(Path(folder)))
        self.examples = Examples(timeline, Label("outcome"), np.ones(len(timeline.course), bool))
        self.slots = CourseSlots.of(timeline.logs.courses)

    def one_each(self, count: int) -> tuple[Inputs, Tensor]:
        """An example of each of so many learners, ready made."""
        random, timeline = np.random.default_rng(0), self.examples.timeline
        learners = random.permutation(self.examples.learners)[:count]
        enrolments, cutoffs, labels = self.examples.one_each(learners, random.random(len(learners)))
        slots = self.slots.table(timeline.logs.courses)[timeline.course[enrolments], 0]
        return timeline.inputs(enrolments, cutoffs, slots), torch.from_numpy(labels)

    def describe(self, model: nn.Module) -> dict[str, float]:
        inputs, labels = self.one_each(_SCORED)
        return {
            "parameters": sum(p.numel() for p in model.parameters() if p.requires_grad),
            "auc": roc_auc_score(labels, logits_of(model.eval(), inputs)),
        }


class _CountingTrainer(Trainer):
    drawn = 0

    def draw_batch(self) -> tuple[Inputs, Tensor]:
        inputs, labels = super().draw_batch()
        self.drawn += len(labels)
        return inputs, labels


def ours(watch: Stopwatch, folder: str, hidden: int, batch: int, steps: int, dp: bool) -> Turns:
    data = _Data(folder)
    learners = data.examples.learners
    training = Mechanism(noise_multiplier=_NOISE, sample_rate=batch / learners, steps=110)
    calibration = Calibration(count=counting(3), noised_learners=learners, training=training)
    model = Flpadpm(data.slots.count, summary_path=True, sizes=Sizes(hidden=hidden))
    trainer = _CountingTrainer(
        model,
        data.examples,
        data.slots,
        calibration=calibration if dp else None,
        randomness=Randomness(),
    )
    while True:
        trainer.drawn = 0
        with watch:
            trainer.train(steps=steps, learning_rate=_LEARNING_RATE)
        yield {"examples": trainer.drawn, "expected": steps * batch} | data.describe(model)


def peer(
    watch: Stopwatch, folder: str, hidden: int, batch: int, steps: int, clipping: str | None
) -> Turns:
    """Its examples are cut before the clock starts, where ours are cut as they are drawn."""
    data = _Data(folder)
    inputs, labels = data.one_each(learners := data.examples.learners)
    sizes = Sizes(hidden=hidden)
    trainer = StockTrainer(data.slots.count, sizes, clipping, noise=_NOISE, batch=batch)
    while True:
        drawn = 0
        with watch:
            trainer.model.train()
            for _ in range(steps):
                rows = (torch.rand(learners) < batch / learners).nonzero()[:, 0]
                trainer.step(inputs.take(rows), labels[rows], _LEARNING_RATE)
                drawn += len(rows)
        yield {"examples": drawn, "expected": steps * batch} | data.describe(trainer.model)


def arithmetic(watch: Stopwatch, hidden: int) -> Turns:
    """The core's best rate at multiplying float32 matrices, and the operations in an example."""
    sizes = Sizes(hidden=hidden)
    lstm = sizes.activity_width * 4 * (8 * sizes.channels + hidden)
    dense = sizes.activity_width * (sizes.patterns + 2 * hidden)
    # Each is a multiplication and an addition, in the forward pass and in each of two gradients.
    operations = 2 * 3 * (lstm + dense)
    prepare_device("cpu")
    matrix, rates = torch.rand(1024, 1024), []
    for factor in (matrix, matrix.numpy()) * 5:  # torch and numpy each bring their own BLAS.
        began = time.process_time()
        factor @ factor
        rates.append(2 * len(matrix) ** 3 / (time.process_time() - began))
    yield {"peak": max(rates), "operations": operations}
