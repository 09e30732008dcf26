"""Dividing a course's enrolments into groups, and describing each without exposing a member."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from institution_node.course_teams.patterns.reading import Values
from institution_node.course_teams.small_groups import MIN_LEARNERS, Rate
from models.catalogue import ACTIONS

Names = NDArray[np.object_]

SILENT = "No activity"
_QUIET_DAYS, _FEW_DAYS, _MANY_DAYS = 10, 4, 12
RHYTHMS = (
    f"Frequent (over {_MANY_DAYS} days)",
    f"Regular ({_FEW_DAYS + 1} to {_MANY_DAYS} days)",
    f"Occasional (1 to {_FEW_DAYS} days)",
    f"Stopped (quiet for {_QUIET_DAYS} days)",
    SILENT,
)
_A_MAIN_KIND = 0.1


@dataclass(frozen=True)
class Group:
    """Some enrolments of one course.

    Attributes:
        takes_in_others: Whether it also holds those whose own group was too small to show.
        rate: Of dropout. None if it is not known yet.
        active_days: The median, and `events` likewise.
        kinds: The share of each main kind of activity, for the average member.
        daily: The share of members who were active on each day of the window.
    """

    name: str
    enrolments: int
    share: float
    takes_in_others: bool
    rate: Rate | None
    active_days: int
    events: int
    kinds: dict[str, float]
    daily: list[float]


def pattern_names(count: int) -> list[str]:
    return [f"Pattern {number + 1}" for number in range(count)]


def by_pattern(windows: Values, attention: Values) -> Names:
    """Empty windows all get one attention, which says nothing about a way of learning."""
    names = np.array([*pattern_names(attention.shape[1]), SILENT], object)
    chosen: Names = names[np.where(windows.any((1, 2)), attention.argmax(1), -1)]
    return chosen


def by_rhythm(windows: Values) -> Names:
    """Fixed rules, with no model in them."""
    days, lately = windows.any(2).sum(1), windows[:, -_QUIET_DAYS:].any((1, 2))
    rhythm = np.select([days == 0, ~lately, days <= _FEW_DAYS, days <= _MANY_DAYS], [4, 3, 2, 1])
    return np.array(RHYTHMS, object).take(rhythm)


def without_small_groups(names: Names) -> Names:
    """They join the largest. Merely left out, they could be had by subtraction from the total."""
    distinct, which, sizes = np.unique(names, return_inverse=True, return_counts=True)
    merged: Names = np.where(sizes[which] < MIN_LEARNERS, distinct[sizes.argmax()], names)
    return merged


def describe(names: Names, windows: Values, labels: Values, order: list[str]) -> list[Group]:
    """`labels` are NaN where dropout is not known."""
    merged, groups = without_small_groups(names), []
    for name in filter(set(merged).__contains__, order):
        members = merged == name
        counts, size = np.expm1(windows[members]), int(members.sum())
        active, by_kind, dropouts = counts.any(2), counts.sum(1), labels[members].sum()
        events = by_kind.sum(1)
        shares = (by_kind / events.clip(1)[:, None]).mean(0)
        main = [n for n in shares.argsort()[::-1] if shares[n] >= _A_MAIN_KIND]
        groups.append(
            Group(
                name,
                enrolments=size,
                share=size / len(names),
                takes_in_others=bool((names[members] != name).any()),
                rate=None if np.isnan(dropouts) else Rate.of(int(dropouts), size),
                active_days=round(float(np.median(active.sum(1)))),
                events=round(float(np.median(events))),
                kinds={ACTIONS[n]: round(float(shares[n]), 2) for n in main},
                daily=active.mean(0).round(2).tolist(),
            )
        )
    return groups
