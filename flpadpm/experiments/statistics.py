"""The papers' measures of an outcome, and the test of a difference between two models."""

from collections.abc import Sequence

import numpy as np
from scipy import stats
from sklearn.metrics import precision_recall_fscore_support, roc_auc_score

from flpadpm.experiments.cell import Outcome


def measures(outcome: Outcome) -> dict[str, float]:
    """Precision, recall and F1 are of the dropouts, at a risk of one half."""
    labels, risks = outcome["labels"], outcome["risks"]
    precision, recall, f1, _ = precision_recall_fscore_support(
        labels > 0, risks >= 0.5, average="binary", zero_division=0
    )
    return {
        "Precision": float(precision),
        "Recall": float(recall),
        "F1": float(f1),
        "AUC": float(roc_auc_score(labels, risks)),
        "RMSE": float(np.sqrt(np.mean((risks - labels) ** 2))),
        "MAE": float(np.mean(np.abs(risks - labels))),
        "Training seconds": float(outcome["seconds"][0]),
    }


def summary(outcomes: Sequence[Outcome], names: Sequence[str]) -> dict[str, float]:
    """The mean of each named measure, and its standard deviation as `NAME sd`."""
    every = [measures(outcome) for outcome in outcomes]
    row: dict[str, float] = {}
    for name in names:
        values = [one[name] for one in every]
        row |= {name: float(np.mean(values)), f"{name} sd": float(np.std(values, ddof=1))}
    return row


def five_by_two(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float]:
    """t and its two-sided p, from both folds of each of five repeats (Dietterich, 1998)."""
    differences = (np.array(ours) - theirs).reshape(5, 2)
    variance = differences.var(axis=1, ddof=1).mean()
    if not variance:
        return 0.0, 1.0
    t = float(differences[0, 0] / np.sqrt(variance))
    return t, float(2 * stats.t.sf(abs(t), 5))
