"""One run's training at a node: charged before it happens, and saved after each round."""

import logging

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel

from flpadpm_proto.federation_pb2 import Plan
from institution_node.examples.course_slots import CourseSlots
from institution_node.examples.labelled import Examples
from institution_node.policy import Refusal
from institution_node.state.tensor_file import load_tensors, save_tensors
from institution_node.training.trainer import Trainer
from models.assembly import build
from models.catalogue import Schedule
from presentation.failure import Failure
from privacy.budget.ledger import AllowanceSpent, Ledger, RunRecord
from privacy.dp_sgd.randomness import Randomness

log = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.safetensors"


class _Checkpoint(BaseModel):
    run: str
    steps: int
    slots: CourseSlots


class RunTraining:
    """Local parameters start fresh in each run, and only this run's checkpoint is ever loaded."""

    def __init__(
        self,
        record: RunRecord,
        plan: Plan,
        examples: Examples,
        ledger: Ledger,
        device: torch.device,
    ) -> None:
        self.record, self.plan, self.examples, self._ledger = record, plan, examples, ledger
        self._path = ledger.path.with_name(CHECKPOINT)
        self.slots, saved = CourseSlots.of(examples.timeline.logs.courses), None
        if self._path.exists():
            checkpoint, tensors = load_tensors(self._path, _Checkpoint)
            if checkpoint.run == record.id:
                if checkpoint.steps > record.steps:
                    raise Failure(
                        f"The privacy ledger {ledger.path} lacks steps that {self._path} holds, so "
                        "the node will not go on. Restore the latest ledger."
                    )
                self.slots, saved = checkpoint.slots, tensors
        self.model = build(plan.model, course_slots=self.slots.count, seed=plan.seed).to(device)
        self._size = len(self.model.read_shared())
        self._trainer = Trainer(
            self.model,
            examples,
            self.slots,
            calibration=record.budget.calibration if record.budget else None,
            randomness=Randomness(),
        )
        if saved:
            self._trainer.restore(saved)
            log.info("Resuming run %s after %d steps.", record.id, record.steps)

    def train(self, round_number: int, shared: NDArray[np.float32]) -> NDArray[np.float32] | None:
        plan = self.plan
        self.check_size(shared)
        if not 1 <= round_number <= plan.rounds:
            raise Refusal(f"The plan has {plan.rounds} rounds, and no round {round_number}.")
        try:
            self.record = self._ledger.charge(self.record.id, plan.local_steps)
        except AllowanceSpent:
            return None
        schedule = Schedule(plan.local_steps, plan.learning_rate, plan.final_rate)
        update = self._trainer.train_round(
            shared, steps=plan.local_steps, learning_rate=schedule.rate(round_number, plan.rounds)
        )
        checkpoint = _Checkpoint(run=self.record.id, steps=self.record.steps, slots=self.slots)
        save_tensors(self._path, checkpoint, self._trainer.snapshot())
        return update

    def discard_checkpoint(self) -> None:
        self._path.unlink(missing_ok=True)

    def check_size(self, shared: NDArray[np.float32]) -> None:
        if len(shared) != self._size:
            raise Refusal(
                f"The coordinator's θ_D has {len(shared):,} parameters, and that of "
                f"{self.plan.model} has {self._size:,}. Install the same release on both sides."
            )
