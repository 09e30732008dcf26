"""Fitting a node's adjustment: logistic regression on top of the network's logit.

Each course has its own weights, drawn towards its family's, those towards the institution's, and
those towards zero, which is the federated model. So few labels change little and many change
what they can support, with no setting to choose. The fit is Newton's method on that tree.
"""

from dataclasses import dataclass, replace

import polars as pl
import torch
from torch import Tensor

from institution_node.examples.course_slots import CourseSlots

_MAX_ITERATIONS, _SETTLED, _MAX_MOVE = 25, 0.01, 3.0


@dataclass(frozen=True)
class Adjustment:
    slots: CourseSlots
    weights: Tensor  # (slots, K)


@dataclass(frozen=True)
class Evidence:
    """N examples that a network has scored."""

    terms: Tensor  # (N, K)
    logits: Tensor
    labels: Tensor
    course: Tensor  # a row number of the table of courses

    def take(self, rows: Tensor) -> "Evidence":
        return Evidence(self.terms[rows], self.logits[rows], self.labels[rows], self.course[rows])


def fit_adjustment(
    evidence: Evidence,
    courses: pl.DataFrame,
    *,
    worth: float,
    prior: Tensor,
    start: Adjustment | None = None,
) -> Adjustment:
    """`worth` is the share of an independent observation that one example amounts to.

    `prior` has a covariance matrix for each level: institution, family and course. A fit
    to much the same evidence, as `start`, saves iterations.
    """
    # Short courses leave most days' terms unused. Their weights follow from the prior alone.
    used = evidence.terms.any(0)
    evidence = replace(evidence, terms=evidence.terms[:, used])
    precisions = prior[:, used][..., used].inverse()
    to_root, to_family, to_course = precisions @ prior[:, used]

    present, sizes = evidence.course.unique(return_counts=True)
    parts = [evidence.take(rows) for rows in evidence.course.argsort().split(sizes.tolist())]
    courses = courses[present.numpy()]
    names = courses["family"].unique(maintain_order=True).to_list()
    family = torch.tensor([names.index(name) for name in courses["family"]])
    at_root, at_family, at_course = precisions

    by_course = torch.zeros(len(parts), len(at_root), dtype=torch.float64)
    if start:
        by_course += start.weights[start.slots.table(courses)[:, 0]][:, used]
    for _ in range(_MAX_ITERATIONS):
        expansions = [_expand(*pair, worth) for pair in zip(parts, by_course, strict=True)]
        hessians, pulls = map(torch.stack, zip(*expansions, strict=True))
        leaves = _Level(hessians, pulls, at_course)
        families = leaves.parents(family, at_family)
        root = families.parents(torch.zeros(len(names), dtype=torch.long), at_root)
        overall = root.best(torch.zeros_like(at_root[0]))
        by_family = families.best(overall)
        step = leaves.best(by_family[family]) - by_course
        moves = [(part.terms @ row.float()).abs() for part, row in zip(parts, step, strict=True)]
        # Far from the answer a full Newton step can overshoot.
        move = float(torch.cat(moves).max())
        by_course += step * _MAX_MOVE / max(move, _MAX_MOVE)
        if move < _SETTLED:
            break

    of_root = overall @ to_root
    of_family = of_root + (by_family - overall) @ to_family
    of_course = of_family[family] + (by_course - by_family[family]) @ to_course
    slots = CourseSlots.of(courses)
    shared = of_family[[names.index(name) for name in slots.families]]
    return Adjustment(slots, torch.cat([of_root, of_course, shared]).float())


def _expand(part: Evidence, weights: Tensor, worth: float) -> tuple[Tensor, Tensor]:
    """H and g such that w'Hw / 2 - g'w matches a course's loss near `weights`."""
    shift = part.terms @ weights.float()
    risk = (part.logits + shift).sigmoid()
    curvature = risk * (1 - risk)
    hessian = (part.terms.T * curvature) @ part.terms
    pull = part.terms.T @ (part.labels - risk + curvature * shift)
    return worth * hessian.double(), worth * pull.double()


class _Level:
    """The quadratic losses at one depth of the tree, each tied to its parent by `precision`."""

    def __init__(self, hessians: Tensor, pulls: Tensor, precision: Tensor) -> None:
        self._pulls, self._precision = pulls, precision
        self._covariances = torch.cholesky_inverse(torch.linalg.cholesky(hessians + precision))

    def best(self, parents: Tensor) -> Tensor:
        """The weights here, given each one's parent's."""
        target = self._pulls + parents @ self._precision
        return (self._covariances @ target[..., None])[..., 0]

    def parents(self, parent: Tensor, precision: Tensor) -> "_Level":
        """The level above, once the weights here have been minimised out."""
        tie, children = self._precision, parent.bincount()

        def summed(each: Tensor) -> Tensor:
            return each.new_zeros(len(children), *each.shape[1:]).index_add_(0, parent, each)

        hessians = children[:, None, None] * tie - tie @ summed(self._covariances.mT) @ tie
        return _Level(hessians, summed(self.best(torch.zeros_like(tie[0]))) @ tie, precision)
