"""A node's model beside its data: what `predict` and `evaluate` start from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from institution_node.examples.timeline import Timeline
from institution_node.logs.tables import Logs
from institution_node.scoring import evaluation, prediction, verdict
from institution_node.scoring.local_model import FILE, LocalModel
from institution_node.training.device import prepare_device


@dataclass(frozen=True)
class TrainedNode:
    model: LocalModel
    timeline: Timeline

    @classmethod
    def open(cls, logs: Logs, state: Path) -> Self:
        prepare_device("cpu")
        return cls(LocalModel.load(state / FILE), Timeline(logs))

    def export_age(self) -> int:
        return prediction.export_age(self.timeline.logs)

    def evaluate(self) -> dict[str, Any]:
        found = evaluation.evaluate(self.model, self.timeline)
        return {"verdict": verdict.verdict(found), "cautions": verdict.cautions(found)} | found
