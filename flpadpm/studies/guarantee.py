"""The result of a study. It has no field for a count of learners."""

from pydantic import BaseModel, ConfigDict, Field

from privacy.budget.mechanism import Mechanism


class Guarantee(BaseModel):
    """It follows from the policy, the steps taken and the noised count, which ε covers."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    version: int = 1
    digest: str
    run: str
    finished: bool
    epsilon: float | None = Field(ge=0, le=1000)  # None where DP-SGD was off
    delta: float | None
    mechanisms: list[Mechanism]
    accountant: str
