import pytest
from opacus.accountants import PRVAccountant
from opacus.accountants.analysis.rdp import get_privacy_spent

from privacy.budget import lifetime
from privacy.budget.accounting import epsilon_of, renyi_of
from privacy.budget.mechanism import Mechanism
from privacy.dp_sgd import run_settings
from privacy.dp_sgd.randomness import Randomness


@pytest.mark.parametrize(
    ("rate", "noise", "steps", "expected"),
    [(0.01, 1.1, 1000, 1.5255), (0.05, 2, 2000, 5.482), (0.2, 5, 300, 2.9656)],
)
def test_known_values_of_epsilon(rate, noise, steps, expected):
    mechanism = Mechanism(noise_multiplier=noise, sample_rate=rate, steps=steps)
    assert epsilon_of((mechanism,), delta=1e-5, about=expected) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("learners", "epsilon"), [(50, 0.2), (400, 3), (8000, 3)])
def test_calibration_nearly_uses_up_epsilon_and_stays_within_the_reserve(learners, epsilon):
    run = run_settings.calibrate_run(learners, steps=110, epsilon=epsilon, delta=1e-6, order=4.5)
    both = (run.count, run.training)
    assert 0.9 * epsilon < epsilon_of(both, delta=1e-6, about=epsilon) <= epsilon
    assert renyi_of(both, order=4.5) <= lifetime.reserve(epsilon, 1e-6, 4.5)


def test_the_default_lifetime_allows_five_default_runs():
    order = lifetime.best_order(8, 1e-6)
    assert order == 4.5
    assert lifetime.allowance(8, 1e-6, order) // lifetime.reserve(3, 1e-6, order) == 5


@pytest.mark.filterwarnings("ignore:Optimal order")
def test_the_lifetime_figure_is_that_of_opacus_at_the_same_order():
    expected, _ = get_privacy_spent(orders=4.5, rdp=2.0, delta=1e-6)
    assert lifetime.lifetime_epsilon(2.0, 1e-6, 4.5) == pytest.approx(expected)


def test_the_count_is_noised_and_floored():
    randomness = Randomness.for_simulation("count")
    counts = [run_settings.noised_count(1000, 3, randomness) for _ in range(500)]
    deviation = (sum((count - 1000) ** 2 for count in counts) / len(counts)) ** 0.5
    assert deviation == pytest.approx(run_settings.counting(3).noise_multiplier, rel=0.1)
    assert run_settings.noised_count(0, 3, randomness) == 50


def test_a_run_far_below_its_epsilon_is_accounted_for_on_a_bounded_grid(monkeypatch):
    """With a million learners the Rényi reserve sets the noise, and the true ε is tiny."""
    errors, exact = [], PRVAccountant.get_epsilon

    def noting(self, delta, *, eps_error):
        errors.append(eps_error)
        return exact(self, delta, eps_error=eps_error)

    monkeypatch.setattr(PRVAccountant, "get_epsilon", noting)
    run = run_settings.calibrate_run(10**6, steps=1100, epsilon=0.1, delta=1e-3, order=31.5)
    assert errors == [0.002]
    assert 0 <= epsilon_of((run.count, run.training), delta=1e-3, about=0.1) < 0.01
    assert min(errors) > 3e-4
