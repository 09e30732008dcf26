"""From settings to a plan, and from a plan to the run that the command is about."""

import math
from collections.abc import Iterable

from coordinator.settings import Settings
from coordinator.store import Status, StoredRun
from flpadpm_proto.federation_pb2 import (
    LABEL_INACTIVITY,
    LABEL_OUTCOME,
    LABEL_UNSPECIFIED,
    Declaration,
    Plan,
)
from models.catalogue import SCHEDULES
from presentation.failure import BadInput
from privacy.secagg import MAX_MEMBERS, MIN_MEMBERS

LABELS = {"auto": LABEL_UNSPECIFIED, "outcome": LABEL_OUTCOME, "inactivity": LABEL_INACTIVITY}
LABEL_NAMES = {label: name for name, label in LABELS.items()}

_MAX_WAIT_SECONDS = 366 * 86_400


def requested_plan(settings: Settings) -> Plan:
    """Check the settings, and make the plan that they ask for. Its label may still be open."""
    if settings.model not in SCHEDULES:
        raise BadInput(
            f"There is no model called '{settings.model}'. "
            f"Give --model one of: {', '.join(SCHEDULES)}."
        )
    if settings.min_nodes < MIN_MEMBERS:
        raise BadInput(
            f"--min-nodes is {settings.min_nodes}, and a sum over so few nodes would expose their "
            f"updates. Give {MIN_MEMBERS} or more."
        )
    waits = settings.waits
    for flag, value, lowest, highest in (
        ("--rounds", settings.rounds, 1, 100_000),
        ("--local-steps", settings.local_steps, 1, 10_000),
        ("--min-nodes", settings.min_nodes, MIN_MEMBERS, MAX_MEMBERS),
        ("--nodes-per-round", settings.nodes_per_round, settings.min_nodes, MAX_MEMBERS),
        ("--learning-rate", settings.learning_rate, 1e-9, 100),
        ("--horizon", settings.horizon, 1, 365),
        ("--seed", settings.seed, 0, 2**32 - 1),
        ("--grace", waits.grace, 0, _MAX_WAIT_SECONDS),
        ("--train-deadline", waits.train, 0.1, _MAX_WAIT_SECONDS),
        ("--stage-deadline", waits.stage, 0.1, _MAX_WAIT_SECONDS),
        ("--wait-limit", waits.limit, 0.1, math.inf),
    ):
        if value is not None and not lowest <= value <= highest:
            raise BadInput(f"{flag} is {value}. Give a value from {lowest} to {highest}.")
    schedule = SCHEDULES[settings.model]
    return Plan(
        model=settings.model,
        rounds=settings.rounds,
        local_steps=settings.local_steps or schedule.local_steps,
        nodes_per_round=settings.nodes_per_round or 0,
        learning_rate=settings.learning_rate or schedule.learning_rate,
        final_rate=schedule.final_rate,
        label=LABELS[settings.label],
        horizon_days=settings.horizon,
        seed=settings.seed,
    )


def with_label(request: Plan, trainers: Iterable[Declaration]) -> Plan:
    """Settle an open label: outcomes if every member that trains has them, else inactivity."""
    plan = Plan()
    plan.CopyFrom(request)
    if plan.label == LABEL_UNSPECIFIED:
        all_have = all(declaration.has_outcomes for declaration in trainers)
        plan.label = LABEL_OUTCOME if all_have else LABEL_INACTIVITY
    return plan


def run_to_take_up(latest: StoredRun | None, request: Plan, *, new: bool) -> StoredRun | None:
    """The stored run that this command stands for, or None if it starts one. Runs cost budget."""
    if latest is None:
        return None
    unfinished = latest.status is Status.UNFINISHED
    if latest.request == request:
        # After a crash, the very command that started a run with --new resumes it.
        return latest if not new or (unfinished and latest.forced) else None
    if unfinished and not new:
        changes = "; ".join(
            f"{name} {_shown(latest.request, name)}, not {_shown(request, name)}"
            for name in Plan.DESCRIPTOR.fields_by_name
            if getattr(latest.request, name) != getattr(request, name)
        )
        raise BadInput(
            f"Run {latest.id} is unfinished, after {latest.rounds_done} of {latest.plan.rounds} "
            f"rounds, and has another plan ({changes}). Give its settings to resume it, "
            "or add --new to abandon it and start this one."
        )
    return None


def _shown(plan: Plan, name: str) -> object:
    return LABEL_NAMES[plan.label] if name == "label" else getattr(plan, name)
