"""The owner's privacy policy, and what it allows a coordinator to ask for."""

from pydantic import BaseModel, ConfigDict, Field


class Policy(BaseModel):
    """The `[privacy]` table of `institution.toml`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    dp: bool = True
    epsilon: float = Field(3.0, ge=0.1, le=50)
    lifetime_epsilon: float = Field(8.0, gt=0, le=1000)
    delta: float = Field(1e-6, ge=1e-9, le=1e-3)
    min_threshold: int = Field(3, ge=3)
