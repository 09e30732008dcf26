"""Measuring a local model on held-out learners, beside the recency rule and training alone."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from institution_node.arrays import Bools, Floats, Ints
from institution_node.examples.holdout import hold_out
from institution_node.examples.labelled import Examples, Sample
from institution_node.examples.timeline import GONE_DAYS, Timeline
from institution_node.scoring import metrics
from institution_node.scoring.alone import trained_alone
from institution_node.scoring.local_model import LocalModel
from models.summaries import recency_rule
from presentation.failure import BadInput

DAYS = (7, 10, 14, 20, 30, 60, 90, 120, 180, 240)
_MAX_EXAMPLES = 30_000


@dataclass(frozen=True)
class Scored:
    """Examples, with each contender's scores by name."""

    labels: Bools
    learners: Ints
    scores: dict[str, Floats]

    def take(self, rows: Bools) -> "Scored":
        scores = {name: scores[rows] for name, scores in self.scores.items()}
        return Scored(self.labels[rows], self.learners[rows], scores)

    def measures(self) -> dict[str, Any]:
        return {
            "examples": len(self.labels),
            "learners": len(np.unique(self.learners)),
            "dropout_rate": float(self.labels.mean()) if len(self.labels) else None,
        } | {
            name: metrics.measure(
                self.labels, scores, self.learners, probabilities=name != "recency"
            )
            for name, scores in self.scores.items()
        }


def score(models: dict[str, LocalModel], timeline: Timeline, sample: Sample) -> Scored:
    enrolments, cutoffs, labels = sample
    scores = {name: model.risks(timeline, enrolments, cutoffs) for name, model in models.items()}
    windows = timeline.inputs(enrolments, cutoffs, np.zeros_like(enrolments)).windows
    scores["recency"] = recency_rule(windows).double().numpy()
    return Scored(labels.astype(bool), timeline.learner[enrolments], scores)


def held_out_measures(model: LocalModel, timeline: Timeline) -> dict[str, Any]:
    """The overall measures of the model and of the recency rule, with nothing to train."""
    test = hold_out(timeline.logs.enrolments["learner"]).test
    sample = Examples(timeline, model.label, test).spread(_MAX_EXAMPLES)
    return score({"model": model.held_out()}, timeline, sample).measures()


def evaluate(model: LocalModel, timeline: Timeline) -> dict[str, Any]:
    holdout = hold_out(timeline.logs.enrolments["learner"])
    examples = Examples(timeline, model.label, holdout.test)
    sample = examples.spread(_MAX_EXAMPLES)
    if len(np.unique(sample.labels)) < 2:
        raise BadInput(
            f"The held-out learners do not have both kinds of label yet ({model.label}), so there "
            "is nothing to measure against. Evaluate when the export holds more history."
        )
    alone = trained_alone(model.name, timeline, model.label, holdout)
    models = {"model": model.held_out(), "alone": alone.held_out()}
    scored = score(models, timeline, sample)
    risks = scored.scores["model"]
    enrolments, cutoffs = sample.enrolments, sample.cutoffs
    as_new = {"model": models["model"].risks(timeline, enrolments, cutoffs, as_new=True)}
    courses, names = timeline.course[enrolments], timeline.logs.courses["course"]
    days = {day: examples.on_day(day) for day in DAYS}
    return {
        "run": model.run,
        "predicts": str(model.label),
        "tuned": model.adjustment is not None,
        "gain": {
            rival: asdict(
                metrics.auc_gain(scored.labels, risks, scored.scores[rival], scored.learners)
            )
            for rival in ("alone", "recency")
        },
        "overall": scored.measures(),
        "reachable": scored.take(
            ~timeline.silent_before(enrolments, cutoffs, GONE_DAYS)
        ).measures(),
        "new_course": Scored(scored.labels, scored.learners, as_new).measures(),
        "calibration": metrics.reliability(scored.labels, risks),
        "by_day": [
            {"day": day} | score(models, timeline, on_day).measures()
            for day, on_day in days.items()
            if len(on_day.labels)
        ],
        "by_course": [
            {"course": names[int(course)]} | scored.take(courses == course).measures()
            for course in np.unique(courses)
        ],
    }
