"""The unit of an experiment's work: one model, trained once and scored once."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from institution_node.arrays import Bools
from institution_node.examples.holdout import hash_ids
from models.catalogue import WINDOW_DAYS

Settings = Mapping[str, float]
# `labels`, `risks` and the CPU `seconds` of training; with maps, `courses` and each `map NAME`.
Outcome = dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class Split:
    """Who is trained on and who is scored. One fifth of the learners serve for validation alone.

    With no `folds`, three fifths train and one tests. Otherwise those four are cross-validated.
    """

    folds: int = 0
    fold: int = 0
    repeat: int = 0
    validating: bool = False

    def masks(self, learners: pl.Series) -> tuple[Bools, Bools]:
        fifth = hash_ids(learners, key=b"experiment") / 2.0**64 * 5
        validation, test = (fifth >= 3) & (fifth < 4), fifth >= 4
        if self.folds:
            fold = hash_ids(learners, key=f"folds {self.repeat}".encode()) % np.uint64(self.folds)
            test = ~validation & (fold == self.fold)
        return ~validation & ~test, validation if self.validating else test


@dataclass(frozen=True)
class Cell:
    """
    Attributes:
        day: The model sees this many first days of each course.
        federated: Whether the courses are dealt out to institutions.
        map_iterations: Of t-SNE on its representations, if they are to be mapped.
    """

    model: str
    split: Split
    epochs: int
    settings: Settings = field(default_factory=dict)
    day: int = WINDOW_DAYS
    seed: int = 0
    federated: bool = False
    map_iterations: int = 0
