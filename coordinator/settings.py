"""What the coordinator is asked to do. Importing this loads nothing heavy."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from models.catalogue import DEFAULT_HORIZON_DAYS, DEFAULT_MODEL

LabelChoice = Literal["auto", "outcome", "inactivity"]


@dataclass(frozen=True)
class Waits:
    """In seconds."""

    grace: float = 15  # for listed members at the start, and for absent ones at the end
    train: float = 120  # for a node to join a run, or to train in a round
    stage: float = 30  # for each later stage of secure aggregation
    limit: float | None = None  # for enough nodes, before the coordinator gives up


@dataclass(frozen=True)
class Settings:
    """None stands for the model's own schedule, for all nodes, or for the per-user folder."""

    rounds: int = 100
    model: str = DEFAULT_MODEL
    local_steps: int | None = None
    nodes_per_round: int | None = None
    learning_rate: float | None = None
    label: LabelChoice = "auto"
    horizon: int = DEFAULT_HORIZON_DAYS
    seed: int = 0
    min_nodes: int = 3
    listen: str = "127.0.0.1:50051"
    federation: Path | None = None
    state: Path | None = None
    new: bool = False
    waits: Waits = field(default_factory=Waits)
