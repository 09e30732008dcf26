"""What a run would cost, worked out without spending or storing anything."""

from pathlib import Path
from typing import Any

import numpy as np

from flpadpm_proto.federation_pb2 import LABEL_INACTIVITY, LABEL_OUTCOME, Plan
from institution_node.examples.holdout import hash_ids, hold_out
from institution_node.examples.labelled import Examples
from institution_node.examples.timeline import Timeline
from institution_node.logs.folder import load_logs
from institution_node.policy import Policy
from institution_node.settings import load_settings
from institution_node.state.location import has_state
from institution_node.training.admission import budget_for, label_of, within_cap
from models.catalogue import DEFAULT_HORIZON_DAYS, SCHEDULES
from privacy.budget.ledger import Ledger, RunRecord, now
from privacy.budget.report import guarantees
from privacy.dp_sgd.run_settings import MIN_LEARNERS


def preview(
    data: Path,
    state: Path,
    *,
    model: str,
    rounds: int,
    local_steps: int | None,
    epsilon: float | None,
) -> dict[str, Any]:
    """The cost of a run on the node's own kind of label."""
    policy = load_settings(data).privacy.overridden(epsilon=epsilon, no_dp=False)
    steps = local_steps or SCHEDULES[model].local_steps
    plan = Plan(
        model=model,
        rounds=rounds,
        local_steps=steps,
        label=LABEL_OUTCOME,
        horizon_days=DEFAULT_HORIZON_DAYS,
    )
    policy.check_ahead(plan)
    timeline = Timeline(load_logs(data))
    if not timeline.logs.has_outcomes:
        plan.label = LABEL_INACTIVITY
    return cost(plan, policy, timeline, state)


def cost(plan: Plan, policy: Policy, timeline: Timeline, state: Path) -> dict[str, Any]:
    """The most that the run could cost, with every repeated round that it is allowed."""
    ledger = Ledger(state) if has_state(state) else None
    earlier = ledger.entries() if ledger else []
    ids = timeline.logs.enrolments["learner"]
    trained = Examples(timeline, label_of(plan), hold_out(ids).training).enrolments
    candidates = np.unique(hash_ids(ids.gather(trained), key=ledger.key if ledger else b""))
    learners = candidates[within_cap(earlier, policy, candidates)]
    trains = timeline.logs.has_outcomes or plan.label == LABEL_INACTIVITY
    budget, steps = None, plan.rounds * plan.local_steps * trains
    if policy.dp and trains:
        budget = budget_for(earlier, policy, plan, max(len(learners), MIN_LEARNERS))
        steps = budget.calibration.training.steps
    run = RunRecord(
        id="planned",
        plan={"model": plan.model, "rounds": plan.rounds, "local_steps": plan.local_steps},
        coordinator="",
        inferred=timeline.logs.inferred,
        trains=trains,
        budget=budget,
        joined=now(),
        steps=steps,
    )
    after = guarantees(
        [*earlier, (run, learners)],
        epsilon=policy.epsilon,
        delta=policy.delta,
        cap=policy.lifetime_epsilon,
    )
    return {
        "run": {
            key: after["runs"][-1][key]
            for key in ("plan", "learners", "epsilon", "delta", "mechanisms")
        },
        "earlier_runs": len(earlier),
        "state": state,
        "sitting_out": len(candidates) - len(learners),
        "after": {key: after[key] for key in ("epsilon", "delta", "lifetime")},
    }
