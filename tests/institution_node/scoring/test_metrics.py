import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from institution_node.scoring import metrics
from institution_node.scoring.verdict import verdict


def draw(random, size):
    scores = random.normal(size=size).round(1)  # with ties
    return scores + random.logistic(size=size) > 0, scores


@pytest.mark.parametrize("seed", range(5))
def test_auc_is_that_of_scikit_learn(seed):
    labels, scores = draw(np.random.default_rng(seed), 200)
    assert metrics.auc(labels, scores, np.arange(200)).value == pytest.approx(
        roc_auc_score(labels, scores)
    )


def test_the_interval_covers_the_truth_even_when_each_learner_has_many_examples():
    random = np.random.default_rng(0)
    truth, learners = roc_auc_score(*draw(random, 300_000)), np.repeat(np.arange(300), 10)
    samples = (draw(random, 300) for _ in range(400))
    intervals = [
        metrics.auc(labels[learners], scores[learners], learners) for labels, scores in samples
    ]
    assert 0.92 < np.mean([one.low <= truth <= one.high for one in intervals]) < 0.98


def test_the_other_measures_on_a_case_worked_by_hand():
    risks = np.array([0.95, 0.85, 0.85, *[0.05] * 17])
    labels = np.array([1, 1, 0, 1, 1, *[0] * 15], bool)
    found = metrics.measure(labels, risks, np.arange(20))
    assert found["top_precision"] == 1.5 / 2
    assert found["top_recall"] == 1.5 / 4
    assert found["mae"] == pytest.approx((0.05 + 0.15 + 0.85 + 2 * 0.95 + 15 * 0.05) / 20)
    assert found["calibration_error"] == pytest.approx((0.05 + 0.7 + (2 - 17 * 0.05)) / 20)
    assert metrics.measure(labels[5:], risks[5:], np.arange(15))["auc"] is None


@pytest.mark.parametrize(
    ("low", "high", "answer"),
    [
        (0.004, 0.02, "Yes"),
        (-0.02, -0.004, "No, training alone did better"),
        (-0.01, 0.02, "No gain from joining can be told from chance"),
        (0.0001, 0.001, "No, joining made no practical difference"),
    ],
)
def test_the_verdict_follows_the_interval(low, high, answer):
    gain = {"value": (low + high) / 2, "low": low, "high": high}
    overall = {"model": {"auc": 0.8}, "alone": {"auc": 0.8 - gain["value"]}}
    assert verdict({"overall": overall, "gain": {"alone": gain}}).startswith(answer)
