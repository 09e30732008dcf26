"""What may be said of a group without saying it of one learner."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from institution_node.arrays import Ints

MIN_LEARNERS = 10  # in any group that is described
_MARGIN = 3


def learners(learner: Ints, enrolments: Ints) -> int:
    """A group's size, in which someone who takes several courses counts once."""
    return len(np.unique(learner[enrolments]))


@dataclass(frozen=True)
class Rate:
    """A group's rate of dropout. Near none or all it would tell each member's, so is a bound."""

    value: float
    bound: Literal["at most", "at least"] | None = None

    @classmethod
    def of(cls, dropouts: int, size: int) -> Self:
        if dropouts < _MARGIN:
            return cls(_MARGIN / size, "at most")
        if size - dropouts < _MARGIN:
            return cls(1 - _MARGIN / size, "at least")
        return cls(dropouts / size)

    def __str__(self) -> str:
        return {"at most": "≤", "at least": "≥", None: ""}[self.bound] + f"{self.value:.0%}"
