"""What a ledger guarantees, as figures that anyone can recompute."""

from dataclasses import asdict
from typing import Any

from privacy.accounting import epsilon_of
from privacy.ledger import Ledger, RunRecord
from privacy.lifetime import allowance, lifetime_epsilon, reserve
from privacy.spending import histories, lifetime_order, renyi_cost


def guarantees(ledger: Ledger, *, epsilon: float, delta: float, cap: float) -> dict[str, Any]:
    """The JSON report. The arguments are the policy under which the next run would be judged."""
    runs = ledger.runs()
    groups = histories(ledger, runs)
    costs = [renyi_cost(run) for run in runs]
    spent = {history: sum(costs[run] for run in history) for history in groups}
    most = max(spent.values(), default=0.0)
    bounded = not any(runs[run].unbounded for history in groups for run in history)

    order = lifetime_order(runs, lifetime_epsilon=cap, delta=delta)
    limit, next_run = allowance(cap, delta, order), reserve(epsilon, delta, order)
    # A learner whose runs are some of another's has spent no more than that one.
    fullest = [one for one in groups if not any({*one} < {*other} for other in groups)]
    totals = (_joint([runs[run] for run in history], delta) for history in fullest)
    return {
        "epsilon": max(totals, default=0.0) if bounded else None,
        "delta": delta if bounded else None,
        "lifetime": {
            "cap": cap,
            "epsilon": lifetime_epsilon(most, delta, order) if bounded else None,
            "delta": delta,
            "order": order,
            "run_epsilon": epsilon,
            "runs_left": max(int((limit - most) // next_run), 0) if bounded else 0,
            "learners": sum(groups.values()),
            "learners_at_cap": sum(n for one, n in groups.items() if spent[one] + next_run > limit),
            "learners_unbounded": sum(
                n for one, n in groups.items() if any(runs[run].unbounded for run in one)
            ),
        },
        "runs": [_run(run, len(ledger.learners(run.id))) for run in runs],
    }


def _joint(runs: list[RunRecord], delta: float) -> float:
    mechanisms = [mechanism for run in runs for mechanism in run.mechanisms]
    about = max((run.budget.epsilon for run in runs if run.budget), default=0.0)
    return epsilon_of(mechanisms, delta=delta, about=about)


def _run(run: RunRecord, learners: int) -> dict[str, Any]:
    budget = run.budget
    delta = budget.delta if budget else 0.0
    return {
        **run.model_dump(mode="json", exclude={"budget"}),
        "learners": learners,
        "epsilon": None if run.unbounded else _joint([run], delta),
        "delta": None if run.unbounded else delta,
        "policy_epsilon": budget.epsilon if budget else None,
        "allowed_steps": budget.calibration.training.steps if budget else None,
        "mechanisms": [asdict(mechanism) for mechanism in run.mechanisms],
    }
