"""What the gRPC client needs from the side of the node that holds the data."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from flpadpm_proto.federation_pb2 import Declaration, Run


class Participant(Protocol):
    """All that crosses this line, outwards, is a declaration, a refusal and an update of θ_D."""

    @property
    def min_threshold(self) -> int:
        """The lowest secure-aggregation threshold that the node's owner accepts."""

    @property
    def requires_dp(self) -> bool:
        """Whether the node's owner accepts only rounds in which every member declares DP."""

    def note(self, event: str, **facts: object) -> None:
        """Put an entry in the node's audit log."""

    def declare(self) -> Declaration:
        """The node's policy and kind of labels. It reflects no learner's rows."""

    def join(self, run: Run) -> None:
        """Start this run or take it up again, or raise `Refusal`. Safe to repeat."""

    def train(self, round_number: int, shared: NDArray[np.float32]) -> NDArray[np.float32] | None:
        """Train from θ_D in a round counted from 1, and return the change to θ_D.

        Every call spends budget and returns a new update. None means that the node only
        receives for the rest of this run. An unusable θ_D or round raises `Refusal`.
        """

    def finish(self, shared: NDArray[np.float32]) -> None:
        """Take the final θ_D of the run that was joined. It is on disk when this returns."""

    def has_finished(self, run_id: str) -> bool:
        """Whether `finish` has completed for this run, in this process or an earlier one."""
