"""What a ledger guarantees, as figures that anyone can recompute."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from privacy.budget.accounting import epsilon_of
from privacy.budget.ledger import Entry, RunRecord
from privacy.budget.lifetime import allowance, lifetime_epsilon, reserve
from privacy.budget.spending import histories, lifetime_order, renyi_cost
from privacy.dp_sgd.sampling import CLIPPING_NORM

_FALSE_ALARMS = 0.01


def guarantees(
    entries: Sequence[Entry], *, epsilon: float, delta: float, cap: float
) -> dict[str, Any]:
    """The JSON report. The arguments are the policy under which the next run would be judged."""
    runs = [run for run, _ in entries]
    groups = histories([learners for _, learners in entries])
    costs = [renyi_cost(run) for run in runs]
    spent = {history: sum(costs[run] for run in history) for history in groups}
    most = max(spent.values(), default=0.0)
    order = lifetime_order(runs, lifetime_epsilon=cap, delta=delta)
    limit, next_run = allowance(cap, delta, order), reserve(epsilon, delta, order)

    totals = [
        _worst(runs, {tuple(r for r in one if r <= last) for one in groups}, delta)
        for last in range(len(runs))
    ]
    total = totals[-1] if totals else 0.0

    def against_cap(last: int) -> float | None:
        so_far = max((sum(costs[r] for r in one if r <= last) for one in groups), default=0.0)
        return None if math.isinf(so_far) else lifetime_epsilon(so_far, delta, order)

    return {
        "epsilon": total,
        "delta": None if total is None else delta,
        "lifetime": {
            "cap": cap,
            "epsilon": against_cap(len(runs)),
            "delta": delta,
            "order": order,
            "run_epsilon": epsilon,
            "runs_left": int(max(limit - most, 0) // next_run),
            "runs_for_a_new_learner": int(max(limit, 0) // next_run),
            "learners": sum(groups.values()),
            "learners_at_cap": sum(n for one, n in groups.items() if spent[one] + next_run > limit),
            "learners_unbounded": sum(n for one, n in groups.items() if math.isinf(spent[one])),
        },
        "membership_test": None if total is None else _membership_test(total, delta),
        "unit": "learner",
        "clipping_norm": CLIPPING_NORM,
        "accountant": f"PRV accountant of Opacus {version('opacus')}",
        "runs": [
            _run(run, len(learners))
            | {"total_epsilon": totals[last], "lifetime_epsilon": against_cap(last)}
            for last, (run, learners) in enumerate(entries)
        ],
    }


def _worst(runs: list[RunRecord], groups: set[tuple[int, ...]], delta: float) -> float | None:
    """The ε of the learner who has spent most, or None if that is unbounded."""
    if any(runs[run].unbounded for history in groups for run in history):
        return None
    # A learner whose runs are some of another's has spent no more than that one.
    fullest = (one for one in groups if not any({*one} < {*other} for other in groups))
    return max((_joint([runs[run] for run in one], delta) for one in fullest), default=0.0)


def _joint(runs: list[RunRecord], delta: float) -> float:
    mechanisms = tuple(mechanism for run in runs for mechanism in run.mechanisms)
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
        "cap": budget.lifetime_epsilon if budget else None,
        "allowed_steps": budget.calibration.training.steps if budget else None,
        "mechanisms": [asdict(mechanism) for mechanism in run.mechanisms],
    }


def _membership_test(epsilon: float, delta: float) -> dict[str, float]:
    """What (ε, δ) allows any test of whether one learner took part (Kairouz et al., 2015)."""
    odds = math.exp(min(epsilon, 100))
    return {
        "accuracy": (odds + delta) / (1 + odds),
        "false_alarms": _FALSE_ALARMS,
        "detections": min(odds * _FALSE_ALARMS + delta, 1 - (1 - _FALSE_ALARMS - delta) / odds),
    }
