"""How much more or less often those with a habit drop out, with the amount of activity held equal.

Within each course, the habit and the dropout are both regressed on how much each learner did.
What is left of one is then set against what is left of the other. A link through the amount can
survive only as the product of the two regressions' errors, which is far smaller than either.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr

from institution_node.arrays import Bools, Floats, Ints, rows_by
from institution_node.course_teams.paths.habits import Habit, Habits
from institution_node.course_teams.small_groups import MIN_LEARNERS, Rate

FALSE_DISCOVERY_RATE = 0.05
_ROWS_PER_KNOT, _MAX_KNOTS = 40, 8
_SUREST = 0.95  # no fitted chance of dropout, or of staying, is trusted beyond this
_LEAST_CONTRAST = 2.0  # in learners; with less, course and amount all but decide the habit


@dataclass(frozen=True)
class Enrolments:
    """Arrays over all enrolments. `amounts` has a column for each measure that is held equal."""

    learner: Ints
    course: Ints
    dropped: Bools
    amounts: Floats


@dataclass(frozen=True)
class Scope:
    """The courses that a finding is about."""

    level: Literal["overall", "subject", "course"]
    name: str
    courses: tuple[int, ...]


@dataclass(frozen=True)
class Finding:
    """One habit in one scope.

    Attributes:
        enrolments: Those with the habit. `others` could have had it and do not.
        effect: The difference in the chance of dropout, at an equal amount of activity.
        margin: Half of its 95% interval, not corrected for the number of tests.
        q: The p-value once it is corrected.
    """

    scope: Scope
    habit: Habit
    enrolments: int
    others: int
    rate: Rate
    others_rate: Rate
    effect: float
    margin: float
    p: float
    q: float = 1.0

    @property
    def verdict(self) -> Literal["positive", "negative", "unclear"]:
        """In the paper's words, a positive route is one with less dropout."""
        if self.q >= FALSE_DISCOVERY_RATE:
            return "unclear"
        return "positive" if self.effect < 0 else "negative"


def contrast(habits: Habits, everyone: Enrolments, scopes: Sequence[Scope]) -> Iterator[Finding]:
    """Test each habit in each scope where enough learners have it and enough do not."""
    rows = np.flatnonzero(habits.among)
    held = np.stack([members[rows] for members in habits.held.values()], 1)
    dropped, learner, names = everyone.dropped[rows], everyone.learner[rows], list(habits.held)
    by_course = rows_by(everyone.course[rows])
    scores, sums = np.zeros(held.shape, np.float32), {}
    for course, own in by_course.items():
        scores[own], sums[course] = _adjusted(held[own], dropped[own], everyone.amounts[rows[own]])

    for scope in scopes:
        courses = [course for course in scope.courses if course in by_course]
        if not courses:
            continue
        own = np.concatenate([by_course[course] for course in courses])
        own = own[learner[own].argsort()]
        firsts = np.flatnonzero(np.diff(learner[own], prepend=-1))
        has = held[own]
        fewest = np.minimum(*(np.logical_or.reduceat(m, firsts).sum(0) for m in (has, ~has)))
        product, spread, expected = np.sum([sums[course] for course in courses], 0)
        # One learner's courses are not independent. And in a small group either estimate of the
        # variance can be far too low, but not both at once.
        observed = np.square(np.add.reduceat(scores[own], firsts)).sum(0, dtype=np.float64)
        deviation = np.sqrt(np.maximum(expected, observed))
        sizes, dropouts, total = has.sum(0), has[dropped[own]].sum(0), int(dropped[own].sum())
        for n in np.flatnonzero((fewest >= MIN_LEARNERS) & (spread >= _LEAST_CONTRAST)):
            size, gone = int(sizes[n]), int(dropouts[n])
            yield Finding(
                scope,
                names[n],
                enrolments=size,
                others=len(own) - size,
                rate=Rate.of(gone, size),
                others_rate=Rate.of(total - gone, len(own) - size),
                effect=float(product[n] / spread[n]),
                margin=float(1.96 * deviation[n] / spread[n]),
                p=float(2 * ndtr(-abs(product[n]) / deviation[n])),
            )


def _adjusted(held: Bools, dropped: Bools, amounts: Floats) -> tuple[Floats, Floats]:
    """For one course: each enrolment's term of each test, and the three sums that a test needs."""
    basis = _basis(amounts)
    both = np.column_stack([dropped, held]).astype(np.float64)
    both -= basis @ (basis.T @ both)
    surprise, habit = both[:, 0], both[:, 1:]
    chance = (dropped - surprise).clip(1 - _SUREST, _SUREST)
    # Residuals are smaller than the errors that they stand for.
    stretch = len(basis) / max(len(basis) - basis.shape[1], 1)
    scores, squares = habit * surprise[:, None], np.square(habit)
    sums = scores.sum(0), squares.sum(0), stretch * (chance * (1 - chance)) @ squares
    return scores * stretch**0.5, np.stack(sums)


def _basis(amounts: Floats) -> Floats:
    """Orthonormal columns that span a constant and a broken line in each amount."""
    knots = min(len(amounts) // _ROWS_PER_KNOT, _MAX_KNOTS)
    bends = np.quantile(amounts, np.arange(knots + 1) / (knots + 1), axis=0)
    design = np.column_stack([np.ones(len(amounts)), *((amounts - at).clip(0) for at in bends)])
    columns, sizes, _ = np.linalg.svd(design, full_matrices=False)
    return columns[:, sizes > 1e-8 * sizes[0]]


def corrected(findings: Sequence[Finding]) -> list[Finding]:
    """Benjamini and Hochberg's correction. The levels share the false discovery rate equally, so
    that hundreds of small courses do not drown the few tests over all of them."""
    levels = np.array([finding.scope.level for finding in findings])
    p, q = np.array([finding.p for finding in findings]), np.ones(len(findings))
    for level in set(levels):
        rows = np.flatnonzero(levels == level)
        rows = rows[p[rows].argsort()[::-1]]
        scaled = p[rows] * len(set(levels)) * len(rows) / np.arange(len(rows), 0, -1)
        q[rows] = np.minimum.accumulate(scaled).clip(max=1)
    return [replace(finding, q=float(value)) for finding, value in zip(findings, q, strict=True)]
