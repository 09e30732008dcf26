"""What raised a score. The model is asked how far it would fall if one aspect were usual.

Nothing here looks inside the network, so it holds for any model.
"""

from dataclasses import dataclass

import numpy as np
import torch

from institution_node.advice.aspects import ASPECTS
from institution_node.advice.habits import Counts, Habits, window_counts
from institution_node.arrays import Floats, Ints
from institution_node.examples.timeline import Timeline
from institution_node.scoring.local_model import LocalModel

MOST_REASONS = 3
MEASURED, SAMPLED = 2000, 1000
_LEAST_EFFECT = 0.02  # on the logit


@dataclass(frozen=True)
class Cases:
    """Scored enrolments, each once, with their habits and their classes'."""

    enrolments: Ints
    cutoffs: Ints
    risks: Floats
    own: Habits
    usual: Habits

    def take(self, rows: Ints) -> "Cases":
        arrays = self.enrolments[rows], self.cutoffs[rows], self.risks[rows]
        return Cases(*arrays, self.own.take(rows), self.usual.take(rows))


def fall_in_score(model: LocalModel, timeline: Timeline, cases: Cases, counts: Counts) -> Floats:
    """How much lower each logit would be with these counts for a window."""
    windows = torch.from_numpy(counts).float().log1p()
    risks = model.risks(timeline, cases.enrolments, cases.cutoffs, windows=windows)
    return _logit(cases.risks) - _logit(risks)


def _logit(risks: Floats) -> Floats:
    risks = risks.clip(1e-6, 1 - 1e-6)
    return np.log(risks / (1 - risks))


def effects(model: LocalModel, timeline: Timeline, cases: Cases) -> Floats:
    """How far each aspect raises each logit. (B, aspects)

    The model is asked about the first `MEASURED` cases and an even sample of the rest. The others'
    effects are fitted to that sample, which spares several passes over a whole institution.
    """
    position, logits = np.arange(len(cases.risks)), _logit(cases.risks)
    stride = max(1, (len(position) - MEASURED) // SAMPLED)
    asked = (position < MEASURED) | (position % stride == 0)
    found = np.zeros((len(position), len(ASPECTS)))
    for effect, aspect in zip(found.T, ASPECTS, strict=True):
        gap = aspect.shortfall(cases.own, cases.usual)
        rows, rest = np.flatnonzero((gap > 0) & asked), np.flatnonzero((gap > 0) & ~asked)
        if not len(rows):
            continue
        some = cases.take(rows)
        counts = window_counts(timeline, some.enrolments, some.cutoffs)
        counts = aspect.made_usual(some.own, some.usual, counts)
        effect[rows] = fall_in_score(model, timeline, some, counts)
        if len(rest):
            known = (logits, np.log1p(cases.own.silent), np.log1p(cases.own.days), gap)
            terms = gap[:, None] * np.stack([np.ones_like(gap), *known], 1)
            sample = rows[rows % stride == 0]
            effect[rest] = terms[rest] @ np.linalg.lstsq(terms[sample], effect[sample])[0]
    return found


def strongest(found: Floats) -> Ints:
    """The numbers of the aspects that raise each score most, with -1 for none. (B, 3)"""
    order = (-found).argsort(1, kind="stable")[:, :MOST_REASONS]
    return np.where(np.take_along_axis(found, order, 1) >= _LEAST_EFFECT, order, -1)
