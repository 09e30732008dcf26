"""Entering a run in the ledger: its learners, and the noise that the owner's policy asks for."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from flpadpm_proto.federation_pb2 import LABEL_OUTCOME, Plan
from institution_node.examples.labelled import Label
from institution_node.policy import LIMITS, Policy, Refusal, is_weaker
from privacy.budget.ledger import Budget, Entry, Hashes, Ledger, RunRecord
from privacy.budget.spending import can_afford, lifetime_order
from privacy.dp_sgd import run_settings
from privacy.dp_sgd.randomness import Randomness

log = logging.getLogger(__name__)


def label_of(plan: Plan) -> Label:
    return (
        Label("outcome") if plan.label == LABEL_OUTCOME else Label("inactivity", plan.horizon_days)
    )


def within_cap(earlier: Sequence[Entry], policy: Policy, learners: Hashes) -> NDArray[np.bool_]:
    if not policy.dp:
        return np.ones(len(learners), bool)
    return can_afford(
        earlier,
        learners,
        epsilon=policy.epsilon,
        delta=policy.delta,
        lifetime_epsilon=policy.lifetime_epsilon,
    )


def budget_for(earlier: Sequence[Entry], policy: Policy, plan: Plan, learners: float) -> Budget:
    """The plan sets the number of steps, and the noise follows from that and the policy alone."""
    runs = [run for run, _ in earlier]
    order = lifetime_order(runs, lifetime_epsilon=policy.lifetime_epsilon, delta=policy.delta)
    calibration = run_settings.calibrate_run(
        learners,
        steps=run_settings.allowed_steps(plan.rounds, plan.local_steps),
        epsilon=policy.epsilon,
        delta=policy.delta,
        order=order,
    )
    return Budget(
        epsilon=policy.epsilon,
        delta=policy.delta,
        lifetime_epsilon=policy.lifetime_epsilon,
        order=order,
        calibration=calibration,
    )


def admit(
    ledger: Ledger, policy: Policy, record: RunRecord, plan: Plan, candidates: Hashes
) -> RunRecord:
    """Who sits out is settled first, since the count, and so the noise, depends on it."""
    earlier, candidates = ledger.entries(), np.unique(candidates)
    learners = candidates[within_cap(earlier, policy, candidates)]
    if sitting_out := len(candidates) - len(learners):
        log.warning(
            "%d of %d learners have used up their lifetime budget and sit this run out. "
            "They are still scored.",
            sitting_out,
            len(candidates),
        )
    if policy.dp and record.trains:
        noised = run_settings.noised_count(len(learners), policy.epsilon, Randomness())
        record = record.model_copy(update={"budget": budget_for(earlier, policy, plan, noised)})
    ledger.open_run(record, learners)
    return record


def readmit(ledger: Ledger, policy: Policy, stored: RunRecord, offered: RunRecord) -> None:
    """Raise `Refusal` unless a run in the ledger may go on as it began."""
    if stored.finished:
        raise Refusal(f"This node has finished run {stored.id}.")
    if stored.plan != offered.plan:
        raise Refusal(f"The plan of run {stored.id} has changed since this node joined it.")
    # A later run's learners were chosen on what the earlier ones had spent by then.
    if stored.id != ledger.runs()[-1].id:
        raise Refusal(f"This node has joined another run since {stored.id}.")
    limits = stored.budget.model_dump(include=LIMITS) if stored.budget else None
    if is_weaker(limits, than=policy.limits) and stored.trains and offered.trains:
        raise Refusal(
            f"Run {stored.id} began under a weaker privacy policy than this node has now. "
            "Start a new run, or restore the policy."
        )
