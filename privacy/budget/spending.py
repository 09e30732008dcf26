"""What each learner has spent, and who can afford another run."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from privacy.budget.accounting import renyi_of
from privacy.budget.ledger import Entry, Hashes, RunRecord
from privacy.budget.lifetime import allowance, best_order, reserve


def lifetime_order(runs: Sequence[RunRecord], *, lifetime_epsilon: float, delta: float) -> float:
    """The first run with DP fixes the order for good, whatever the policy says later."""
    orders = (run.budget.order for run in runs if run.budget)
    return next(orders, None) or best_order(lifetime_epsilon, delta)


def renyi_cost(run: RunRecord) -> float:
    if run.budget is None:
        return np.inf if run.unbounded else 0.0
    return renyi_of(run.mechanisms, order=run.budget.order)


def can_afford(
    entries: Sequence[Entry],
    learners: Hashes,
    *,
    epsilon: float,
    delta: float,
    lifetime_epsilon: float,
) -> NDArray[np.bool_]:
    """Who stays within the cap whatever a run at ε does. No learner affects another's answer."""
    runs = [run for run, _ in entries]
    order = lifetime_order(runs, lifetime_epsilon=lifetime_epsilon, delta=delta)
    spent = np.zeros(len(learners))
    for run, members in entries:
        spent[np.isin(learners, members)] += renyi_cost(run)
    return spent + reserve(epsilon, delta, order) <= allowance(lifetime_epsilon, delta, order)


def histories(members: Sequence[Hashes]) -> dict[tuple[int, ...], int]:
    """How many learners were in each combination of runs, given as positions in `members`."""
    everyone = np.unique(np.concatenate([np.empty(0, np.uint64), *members]))
    # Each run splits every group so far in two.
    group, paths = np.zeros(len(everyone), np.int64), [tuple[int, ...]()]
    for position, learners in enumerate(members):
        halves, group = np.unique(2 * group + np.isin(everyone, learners), return_inverse=True)
        paths = [paths[half // 2] + (position,) * (half % 2) for half in halves.tolist()]
    return dict(zip(paths, np.bincount(group).tolist(), strict=False))
