"""How good a set of scores is. Intervals allow for one learner's examples being alike."""

from dataclasses import dataclass

import numpy as np

from institution_node.arrays import Bools, Floats, Ints

TOP_SHARE = 0.1
_BINS = 10
_Z_95 = 1.96


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def standard_error(self) -> float:
        return (self.high - self.low) / (2 * _Z_95)


def auc(labels: Bools, scores: Floats, learners: Ints) -> Estimate:
    estimate = _estimate(*_auc_influence(labels, scores), learners)
    return Estimate(estimate.value, max(estimate.low, 0.0), min(estimate.high, 1.0))


def auc_gain(labels: Bools, scores: Floats, rival: Floats, learners: Ints) -> Estimate:
    """How far the AUC of `scores` lies above that of `rival` on the same examples."""
    (ours, our_influence), (theirs, their_influence) = (
        _auc_influence(labels, each) for each in (scores, rival)
    )
    return _estimate(ours - theirs, our_influence - their_influence, learners)


def _auc_influence(labels: Bools, scores: Floats) -> tuple[float, Floats]:
    """The AUC, and each example's part in its error (DeLong et al., 1988)."""

    def share_below(these: Floats, others: Floats) -> Floats:
        others = np.sort(others)
        ranks = np.searchsorted(others, these, "left") + np.searchsorted(others, these, "right")
        return ranks / (2 * len(others))

    wins = share_below(scores[labels], scores[~labels])
    losses = 1 - share_below(scores[~labels], scores[labels])
    value = float(wins.mean())
    influence = np.empty(len(labels))
    influence[labels], influence[~labels] = (
        (wins - value) / len(wins),
        (losses - value) / len(losses),
    )
    return value, influence


def mean_estimate(values: Floats, learners: Ints) -> Estimate:
    return _estimate(float(values.mean()), (values - values.mean()) / len(values), learners)


def _estimate(value: float, influence: Floats, learners: Ints) -> Estimate:
    margin = _Z_95 * float(np.linalg.norm(np.bincount(learners, influence)))
    return Estimate(value, value - margin, value + margin)


def in_the_top(labels: Bools, scores: Floats) -> tuple[float, float]:
    """Precision and recall among the highest tenth. Those tied at the cut count in proportion."""
    size = max(1, round(TOP_SHARE * len(scores)))
    cut = np.partition(scores, -size)[-size]
    above, tied = scores > cut, scores == cut
    hits = labels[above].sum() + labels[tied].mean() * (size - above.sum())
    return float(hits / size), float(hits / labels.sum())


def reliability(labels: Bools, risks: Floats) -> list[dict[str, float]]:
    """The predicted and the observed rate in each tenth of the range that has examples."""
    bins = np.minimum((risks * _BINS).astype(int), _BINS - 1)
    return [
        {
            "from": int(index) / _BINS,
            "examples": int((bins == index).sum()),
            "predicted": float(risks[bins == index].mean()),
            "observed": float(labels[bins == index].mean()),
        }
        for index in np.unique(bins)
    ]


def calibration_error(labels: Bools, risks: Floats) -> float:
    rows = reliability(labels, risks)
    return sum(abs(r["predicted"] - r["observed"]) * r["examples"] for r in rows) / len(labels)


def measure(
    labels: Bools, scores: Floats, learners: Ints, *, probabilities: bool = True
) -> dict[str, float | None]:
    """Every measure by name. Those that these scores or labels cannot give are None."""
    measures: dict[str, float | None] = dict.fromkeys(
        (
            "auc",
            "auc_low",
            "auc_high",
            "top_precision",
            "top_recall",
            "rmse",
            "mae",
            "calibration_error",
        )
    )
    if labels.any() and not labels.all():
        area, (precision, recall) = auc(labels, scores, learners), in_the_top(labels, scores)
        measures |= {"auc": area.value, "auc_low": area.low, "auc_high": area.high}
        measures |= {"top_precision": precision, "top_recall": recall}
    if probabilities and len(labels):
        errors = np.abs(scores - labels)
        measures |= {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(errors.mean())}
        measures |= {"calibration_error": calibration_error(labels, scores)}
    return measures
