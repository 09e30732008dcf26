"""An evaluation in words and tables, for the person who must decide whether to rely on it."""

from typing import Any

from presentation.terminal import print_table, say

_HARD = 0.7  # an AUC below this
_NEGLIGIBLE = 0.002  # a difference in AUC
_MEASURES = ("top_precision", "top_recall", "rmse", "mae", "calibration_error")
_NAMES = {"model": "This model", "alone": "Trained alone", "recency": "Recency rule"}


def verdict(evaluation: dict[str, Any]) -> str:
    """Did joining help us?"""
    overall, gain = evaluation["overall"], evaluation["gain"]["alone"]
    if max(-gain["low"], gain["high"]) < _NEGLIGIBLE or abs(gain["value"]) < _NEGLIGIBLE / 4:
        answer = "No, joining made no practical difference"
    elif gain["low"] > 0:
        answer = "Yes, joining helped"
    elif gain["high"] < 0:
        answer = "No, training alone did better"
    else:
        answer = "No gain from joining can be told from chance"
    return (
        f"{answer}: the AUC is {overall['model']['auc']:.3f}, "
        f"against {overall['alone']['auc']:.3f} "
        f"alone (a difference of {gain['value']:+z.3f}, 95% interval {gain['low']:+z.3f} to "
        f"{gain['high']:+z.3f})."
    )


def cautions(evaluation: dict[str, Any]) -> list[str]:
    found = []
    for group, who in (("overall", "these learners"), ("reachable", "those active lately")):
        auc = evaluation[group]["model"]["auc"]
        if auc is not None and auc < _HARD:
            found.append(
                f"This is a hard task among {who}: an AUC of {auc:.2f} is not far above the 0.5 of "
                "a coin. Treat the ranking as a weak hint."
            )
            break
    if evaluation["gain"]["recency"]["low"] <= 0:
        found.append("The model is not clearly better than ranking by recent activity.")
    if not evaluation["tuned"]:
        found.append("There were too few labels to tune on, so the risks are not calibrated here.")
    return found


def show(evaluation: dict[str, Any]) -> None:
    overall = evaluation["overall"]
    say(f"Did joining help us? {evaluation['verdict']}")
    for caution in evaluation["cautions"]:
        say(caution)
    say(
        f"\nThe model predicts {evaluation['predicts']}. It is measured on {overall['learners']:,} "
        "held-out learners, on days all through their courses."
    )
    for group, title in (
        ("overall", "Everyone"),
        ("reachable", "Active in the past fortnight"),
        ("new_course", "As if the course were new"),
    ):
        measures = evaluation[group]
        say(f"\n{title} (dropout rate {measures['dropout_rate'] or 0:.0%})")
        print_table(
            (
                "",
                "AUC",
                "95% interval",
                "Precision, top 10%",
                "Recall, top 10%",
                "RMSE",
                "MAE",
                "Calibration error",
            ),
            (
                (name, *_auc(measures[key]), *(measures[key][measure] for measure in _MEASURES))
                for key, name in _NAMES.items()
                if key in measures
            ),
        )
    for key in ("day", "course"):
        say()
        print_table(
            (
                key.capitalize(),
                "Learners",
                "Dropout rate",
                "AUC",
                "95% interval",
                "Alone",
                "Recency",
                "Calibration error",
            ),
            (
                (
                    *(row[key], row["learners"], row["dropout_rate"], *_auc(row["model"])),
                    *(
                        row["alone"]["auc"],
                        row["recency"]["auc"],
                        row["model"]["calibration_error"],
                    ),
                )
                for row in evaluation[f"by_{key}"]
            ),
        )
    say()
    print_table(
        ("Risk from", "Examples", "Predicted", "Observed"),
        (row.values() for row in evaluation["calibration"]),
    )


def flat_rows(evaluation: dict[str, Any]) -> list[dict[str, Any]]:
    """One row for each group of examples and each contender, for a spreadsheet."""
    groups = [(name, "", evaluation[name]) for name in ("overall", "reachable", "new_course")]
    groups += [
        (key, str(row[key]), row) for key in ("day", "course") for row in evaluation[f"by_{key}"]
    ]
    return [
        {"group": group, "value": value, "scores": name}
        | {key: row[key] for key in ("learners", "examples", "dropout_rate")}
        | row[name]
        for group, value, row in groups
        for name in _NAMES
        if name in row
    ]


def _auc(measures: dict[str, Any]) -> tuple[float | None, str | None]:
    if measures["auc"] is None:
        return None, None
    return measures["auc"], f"{measures['auc_low']:.3f} to {measures['auc_high']:.3f}"
