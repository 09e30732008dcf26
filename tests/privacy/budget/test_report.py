"""Reported ε against Google's dp-accounting, which shares no code with Opacus."""

import dp_accounting
import numpy as np
import pytest

from privacy.budget.accounting import calibrate
from privacy.budget.ledger import Budget, RunRecord, now
from privacy.budget.mechanism import Calibration
from privacy.budget.report import guarantees
from privacy.budget.spending import histories
from privacy.dp_sgd import run_settings

DELTA, ORDER = 1e-6, 4.5


def entry(learners, rate, epsilon, steps):
    count = run_settings.counting(epsilon)
    training = calibrate(
        count,
        sample_rate=rate or run_settings.sample_rate(learners),
        steps=steps,
        epsilon=epsilon,
        delta=DELTA,
        order=ORDER,
    )
    calibration = Calibration(count=count, noised_learners=learners, training=training)
    budget = Budget(
        epsilon=epsilon, delta=DELTA, lifetime_epsilon=8, order=ORDER, calibration=calibration
    )
    run = RunRecord(
        id="r",
        plan={},
        coordinator="",
        inferred=(),
        trains=True,
        budget=budget,
        joined=now(),
        steps=steps,
    )
    return run, np.arange(learners, dtype=np.uint64)


def googles(runs):
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=2e-4)
    for mechanism in (mechanism for run in runs for mechanism in run["mechanisms"]):
        noise = dp_accounting.GaussianDpEvent(mechanism["noise_multiplier"])
        accountant.compose(
            dp_accounting.PoissonSampledDpEvent(mechanism["sample_rate"], noise), mechanism["steps"]
        )
    return accountant.get_epsilon(DELTA)


@pytest.mark.parametrize(
    "runs",
    [
        [(50, None, 3, 110)],
        [(50, 1, 0.2, 110)],
        [(50, 1, 3, 1)],
        [(5000, None, 0.2, 110)],
        [(20_000, None, 1, 440)],
        [(50, 1, 0.2, 20)] * 3,
        [(5000, None, 3, 110)] * 5,
        [(50, 1, 0.2, 110), (800, None, 3, 13), (5000, None, 1, 110)],
    ],
    ids=str,
)
def test_epsilon_is_never_below_googles_and_within_five_percent_of_it(runs):
    entries = {run: entry(*run) for run in set(runs)}
    report = guarantees([entries[run] for run in runs], epsilon=3, delta=DELTA, cap=8)
    total = googles(report["runs"])
    assert total <= report["epsilon"] <= 1.05 * total
    assert total <= report["lifetime"]["epsilon"] <= 8
    for (_, _, allowed, _), run in dict(zip(runs, report["runs"], strict=True)).items():
        alone = total if len(runs) == 1 else googles([run])
        assert alone <= run["epsilon"] <= min(1.05 * alone, allowed)


@pytest.mark.parametrize("seed", range(5))
def test_histories_count_each_learner_once_under_the_runs_they_were_in(seed):
    random = np.random.default_rng(seed)
    members = [
        np.flatnonzero(random.random(40) < random.random()).astype(np.uint64) for _ in range(4)
    ]
    each = [
        tuple(run for run, ids in enumerate(members) if learner in ids) for learner in range(40)
    ]
    assert histories(members) == {history: each.count(history) for history in each if history}
