"""The models that a run can name, and their default schedules. Importing this loads no torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

ACTIONS = ("video", "problem", "access", "wiki", "discussion", "navigate", "page_close", "other")
WINDOW_DAYS = 30
DEFAULT_HORIZON_DAYS = 10

# No coordinate of θ_D lies beyond this: the coordinator clamps to it, and a node checks it.
PARAMETER_BOUND = 100.0


@dataclass(frozen=True)
class Schedule:
    """How a run trains. The learning rate falls linearly to `final_rate` times its first value."""

    local_steps: int
    learning_rate: float
    final_rate: float

    def rate(self, round_number: int, rounds: int) -> float:
        """The learning rate in a round counted from 1."""
        progress = (round_number - 1) / max(rounds - 1, 1)
        return self.learning_rate * (1 - (1 - self.final_rate) * progress)


DEFAULT_MODEL = "flpadpm"
SCHEDULES = {
    "flpadpm": Schedule(local_steps=1, learning_rate=0.008, final_rate=0.05),
    "flpadpm-paper": Schedule(local_steps=8, learning_rate=0.4, final_rate=0.05),
    "mfcn-vib": Schedule(local_steps=8, learning_rate=0.03, final_rate=0.05),
    "dpm-mts": Schedule(local_steps=8, learning_rate=0.03, final_rate=0.05),
}
# These can score with θ_D alone, at a node that has not trained.
WITH_SUMMARY_PATH = ("flpadpm",)


def initial_shared(name: str, seed: int) -> "dict[str, NDArray[np.float32]]":
    """A run's first θ_D by parameter name. On the wire it is these, flattened in this order."""
    from models.assembly import build

    shared = build(name, course_slots=1, seed=seed).shared_parameters()
    return {key: parameter.detach().numpy() for key, parameter in shared.items()}


def advanced(shared: "NDArray[np.float32]", mean: "NDArray[np.float32]") -> "NDArray[np.float32]":
    """The mean of the nodes' θ_D, from the θ_D that they were sent and their mean update."""
    return (shared + mean).clip(-PARAMETER_BOUND, PARAMETER_BOUND)
