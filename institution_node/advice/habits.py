"""What each learner did in the window that the model sees, and what is usual in their class."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

from institution_node.arrays import Ints, rows_by
from institution_node.examples.timeline import Timeline
from models.catalogue import WINDOW_DAYS

Counts = NDArray[np.float32]

FORTNIGHT = 14
AGE = np.arange(WINDOW_DAYS)[::-1]  # of each day of a window
SMALLEST_CLASS = 5  # A smaller one's median could show a tutor another tutor's learner.
_CHUNK = 4096


@dataclass(frozen=True)
class Habits:
    """Each array has a row for each learner. A class's habits are medians, but for `attendance`."""

    silent: Counts  # days since the last activity
    days: Counts  # active ones
    recent: Counts  # active days in the last fortnight
    earlier: Counts  # and in the one before
    per_day: Counts  # events on an active day
    by_action: Counts  # (B, actions): events
    one_day: Counts  # (B, actions): events on an active day
    attendance: Counts  # (B, days): 1 if active; for a class, the share who were

    def take(self, rows: Ints) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def window_counts(timeline: Timeline, enrolments: Ints, cutoffs: Ints) -> Counts:
    """(B, days, actions)"""
    windows = timeline.inputs(enrolments, cutoffs, np.zeros_like(enrolments)).windows
    return windows.expm1().round().numpy()


def totals(timeline: Timeline, enrolments: Ints, cutoffs: Ints) -> tuple[Counts, Counts]:
    """Events by day and by action, without holding every window at once."""
    chunks = (slice(at, at + _CHUNK) for at in range(0, len(enrolments), _CHUNK))
    windows = (window_counts(timeline, enrolments[rows], cutoffs[rows]) for rows in chunks)
    sums = [(np.einsum("bda->bd", w), np.einsum("bda->ba", w)) for w in windows]
    by_day, by_action = map(np.concatenate, zip(*sums, strict=True))
    return by_day, by_action


def habits(by_day: Counts, by_action: Counts, silent: Ints) -> Habits:
    active = np.sign(by_day)
    days = active.sum(1)
    one_day = by_action / days.clip(1)[:, None]
    return Habits(
        silent=silent.astype(np.float32),
        days=days,
        recent=active[:, -FORTNIGHT:].sum(1),
        earlier=active[:, -2 * FORTNIGHT : -FORTNIGHT].sum(1),
        per_day=one_day.sum(1).round(),
        by_action=by_action,
        one_day=one_day,
        attendance=active,
    )


def usual(own: Habits, course: Ints, counted: NDArray[np.bool_]) -> Habits:
    """The habits of the `counted` classmates of each learner, or NaN where there are too few.

    Those who have left are not counted, or in many a course it would be usual to do nothing.
    """
    _, class_of = np.unique(course, return_inverse=True)
    classes = [rows[counted[rows]] for rows in rows_by(course).values()]

    def summary(name: str) -> Counts:
        values = getattr(own, name)
        found = np.full((len(classes), *values.shape[1:]), np.nan, np.float32)
        for number, rows in enumerate(classes):
            if len(rows) < SMALLEST_CLASS:
                continue
            if name == "attendance":
                found[number] = values[rows].mean(0)
            else:
                found[number] = np.median(values[rows], 0).round()
        return found[class_of]

    return Habits(*(summary(field.name) for field in fields(Habits)))
