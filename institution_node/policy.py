"""The owner's privacy policy, and what it allows a coordinator to ask for."""

from typing import TYPE_CHECKING, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from models.catalogue import SCHEDULES
from presentation.failure import BadInput
from privacy.budget.lifetime import allowance, best_order, reserve

if TYPE_CHECKING:
    from flpadpm_proto.federation_pb2 import Plan

MAX_STEPS = 100_000
MAX_HORIZON_DAYS = 365
MAX_LEARNING_RATE = 100.0

LIMITS = {"epsilon", "delta", "lifetime_epsilon"}
Limits = dict[str, float] | None  # None where DP-SGD is off


def is_weaker(limits: Limits, *, than: Limits) -> bool:
    return than is not None and (limits is None or any(limits[key] > than[key] for key in LIMITS))


class Refusal(Exception):
    """The node's policy does not allow this run. The message goes to the coordinator too."""


class Policy(BaseModel):
    """The `[privacy]` table of `institution.toml`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    dp: bool = True
    epsilon: float = Field(default=3.0, ge=0.1, le=50)
    lifetime_epsilon: float = Field(default=8.0, gt=0, le=1000)
    delta: float = Field(default=1e-6, ge=1e-9, le=1e-3)
    min_threshold: int = Field(default=3, ge=3)
    require_peer_dp: bool = False
    require_approval: bool = False
    models: tuple[str, ...] = tuple(SCHEDULES)

    @property
    def limits(self) -> Limits:
        return self.model_dump(include=LIMITS) if self.dp else None

    @field_validator("models")
    @classmethod
    def _known_models(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not names or not {*names} <= {*SCHEDULES}:
            raise ValueError(f"list one or more of {', '.join(SCHEDULES)}")
        return names

    @model_validator(mode="after")
    def _one_run_fits(self) -> Self:
        order = best_order(self.lifetime_epsilon, self.delta)
        left = allowance(self.lifetime_epsilon, self.delta, order)
        if self.dp and reserve(self.epsilon, self.delta, order) > left:
            raise ValueError(
                f"a lifetime ε of {self.lifetime_epsilon:g} does not cover one run at ε = "
                f"{self.epsilon:g}. Lower epsilon, or raise lifetime_epsilon under [privacy]"
            )
        return self

    def overridden(self, *, epsilon: float | None, no_dp: bool) -> Self:
        """This policy as the flags change it."""
        changes: dict[str, float] = {} if epsilon is None else {"dp": True, "epsilon": epsilon}
        try:
            return self.model_validate(self.model_dump() | ({"dp": False} if no_dp else changes))
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise BadInput(f"ε cannot be {epsilon}: {cause}.") from None

    def check(self, plan: "Plan") -> None:
        """Raise `Refusal` unless the plan is within this policy. No data has a say in it."""
        if plan.model not in self.models:
            raise Refusal(f"This node accepts only the models {', '.join(self.models)}.")
        if 0 < plan.nodes_per_round < self.min_threshold:
            raise Refusal(
                f"The plan sums {plan.nodes_per_round} nodes in a round, and this node's policy "
                f"asks for at least {self.min_threshold}."
            )
        for what, value, lowest, highest in (
            ("number of steps", plan.rounds * plan.local_steps, 1, MAX_STEPS),
            ("horizon", plan.horizon_days, 1, MAX_HORIZON_DAYS),
            ("learning rate", plan.learning_rate, 0, MAX_LEARNING_RATE),
            ("final share of the learning rate", plan.final_rate, 0, 1),
            ("kind of label", plan.label, 1, 2),
        ):
            if not lowest <= value <= highest:
                raise Refusal(
                    f"The plan's {what} is {value:,}, and a node accepts {lowest} to {highest:,}."
                )

    def check_ahead(self, plan: "Plan") -> None:
        """The same check, for a command that is asked about a run before there is one."""
        try:
            self.check(plan)
        except Refusal as refusal:
            raise BadInput(f"The node would refuse this run. {refusal}") from None
