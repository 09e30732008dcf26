"""The options that make a plan, for every command that takes one."""

from typing import Annotated

from models.catalogue import SCHEDULES
from presentation.command import option

Rounds = Annotated[int, option("rounds", "T", "Rounds of training.")]
Model = Annotated[str, option("model", "NAME", f"{', '.join(SCHEDULES)}.")]
LocalSteps = Annotated[
    int | None, option("local-steps", "R", "Steps in a round. By default, the model's own.")
]
NodesPerRound = Annotated[
    int | None, option("nodes-per-round", "C", "Nodes sampled for a round. By default, all.")
]
LearningRate = Annotated[
    float | None, option("learning-rate", "RATE", "In round 1. By default, the model's own.")
]
Horizon = Annotated[int, option("horizon", "DAYS", "Silent days that make an inactivity label.")]
Seed = Annotated[int, option("seed", "N", "For the first weights.")]
