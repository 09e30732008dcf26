"""From a data folder to findings: the front door of this package."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from institution_node.arrays import Ints, rows_by
from institution_node.course_teams.cohort import cohort, course_days
from institution_node.course_teams.paths import habits
from institution_node.course_teams.paths.contrast import (
    Enrolments,
    Finding,
    Scope,
    contrast,
    corrected,
)
from institution_node.course_teams.paths.tracing import Paths, trace
from institution_node.course_teams.small_groups import MIN_LEARNERS, Rate, learners
from institution_node.examples.labelled import Label, Sample
from institution_node.examples.readiness import own_label
from institution_node.examples.timeline import Timeline
from institution_node.logs.tables import Logs
from institution_node.logs.timed import timed_events
from presentation.failure import BadInput

_ACTIVE_DAYS = (1, 3, 7, 14)  # where each range ends


@dataclass(frozen=True)
class Section:
    """A scope's active, labelled enrolments, and what was tested among them."""

    scope: Scope
    enrolments: int
    rate: Rate
    findings: list[Finding]

    @property
    def clear(self) -> list[Finding]:
        """The findings that are unlikely to be chance, the surest first."""
        return sorted((f for f in self.findings if f.verdict != "unclear"), key=lambda f: f.p)


@dataclass(frozen=True)
class Amount:
    """The enrolments whose number of active days lies in a range."""

    fewest_days: int
    most_days: int | None
    enrolments: int
    rate: Rate


@dataclass(frozen=True)
class Analysis:
    """All that the report says.

    Attributes:
        days: The least and the greatest day of a course up to which activity is used.
        amounts: Dropout by the amount of activity, which the findings hold equal.
        quartiles: The lower and upper of each of P1's indicators that the logs allow.
        limits: What could not be computed and why, in sentences.
        sections: The whole institution, and then each subject and course that is large enough.
    """

    label: Label
    last_day: date
    days: tuple[int, int]
    paths: int
    amounts: list[Amount]
    quartiles: dict[str, tuple[float, float]]
    limits: list[str]
    sections: list[Section]

    @property
    def overall(self) -> Section:
        return self.sections[0]


def analyse(folder: Path, logs: Logs) -> Analysis:
    timeline = Timeline(logs)
    label, size = own_label(timeline), len(timeline.course)
    sample = cohort(timeline, label)
    # Nothing after the cut-off is looked at, since the label is about those days.
    cutoff = np.full(size, -1)
    cutoff[sample.enrolments] = sample.cutoffs
    day = logs.counts["date"].to_physical().to_numpy()
    counts = logs.counts.filter(day <= cutoff[logs.counts["enrolment"].to_numpy()])
    active = counts["enrolment"].unique().to_numpy()
    if learners(timeline.learner, active) < 2 * MIN_LEARNERS:
        raise BadInput(
            f"{folder} has fewer than {2 * MIN_LEARNERS} learners with early activity and a known "
            f"label ({label}), which is too few to compare. Add a longer export, or outcomes.csv."
        )

    paths = trace(events := timed_events(folder, logs, counts))
    has_paths = learners(timeline.learner, paths.enrolment) >= MIN_LEARNERS
    tested, quartiles = [habits.mix(counts, timeline.course, pairs=not has_paths)], {}
    if has_paths:
        tested.append(habits.routes(paths, size))
        table = habits.indicators(paths)
        if len(table) >= 2 * MIN_LEARNERS:
            tested.append(habits.bands(table, size))
            quartiles = {name: habits.quartiles(table[name]) for name in table.columns[1:]}

    everyone = _enrolments(timeline, sample, counts, paths)
    sections = _sections(tested, everyone, active, _scopes(logs.courses))
    days = course_days(timeline, sample)
    return Analysis(
        label,
        logs.last_day,
        days=(int(days.min()), int(days.max())),
        paths=len(paths.enrolment) if has_paths else 0,
        amounts=_amounts(counts, everyone),
        quartiles=quartiles,
        limits=[
            *_missing_measures(paths, timed=len(events) > 0, has_paths=has_paths),
            *_missing_courses(timeline, sections, paths.enrolment if has_paths else active),
        ],
        sections=sections,
    )


def _sections(
    tested: list[habits.Habits], everyone: Enrolments, active: Ints, scopes: list[Scope]
) -> list[Section]:
    findings: dict[Scope, list[Finding]] = {scope: [] for scope in scopes}
    for finding in corrected([f for each in tested for f in contrast(each, everyone, scopes)]):
        findings[finding.scope].append(finding)
    sections, by_course = [], rows_by(everyone.course[active])
    for scope in scopes:
        rows = active[np.concatenate([by_course.get(c, active[:0]) for c in scope.courses])]
        if learners(everyone.learner, rows) >= MIN_LEARNERS:
            rate = Rate.of(int(everyone.dropped[rows].sum()), len(rows))
            sections.append(Section(scope, len(rows), rate, findings[scope]))
    return sections


def _amounts(counts: pl.DataFrame, everyone: Enrolments) -> list[Amount]:
    """A range widens until it holds enough learners, and leaves enough for the next."""
    rows, days = counts.group_by("enrolment").agg(pl.n_unique("date")).to_numpy().T
    amounts, fewest = [], 1
    for most in (*_ACTIVE_DAYS, None):
        within = rows[(days >= fewest) & (days <= (most or np.inf))]
        sides = [within, rows[days > most]] if most else [within]
        if all(learners(everyone.learner, side) >= MIN_LEARNERS for side in sides):
            rate = Rate.of(int(everyone.dropped[within].sum()), len(within))
            amounts.append(Amount(fewest, most, len(within), rate))
            fewest = (most or 0) + 1
    return amounts


def _enrolments(
    timeline: Timeline, sample: Sample, counts: pl.DataFrame, paths: Paths
) -> Enrolments:
    """The amount of activity is its events, its days, its paths, and how long ago it stopped."""
    size = len(timeline.course)
    totals = counts.group_by("enrolment").agg(
        events=pl.col("count").cast(pl.Int64).sum(),
        days=pl.n_unique("date"),
        last=pl.max("date").to_physical(),
    )
    amounts, dropped = np.zeros((size, 4)), np.zeros(size, bool)
    rows = totals["enrolment"].to_numpy()
    amounts[rows, :3] = totals.drop("enrolment").to_numpy()
    amounts[sample.enrolments, 2] = sample.cutoffs - amounts[sample.enrolments, 2]
    amounts[:, 3] = np.bincount(paths.enrolment, minlength=size)
    dropped[sample.enrolments] = sample.labels > 0
    return Enrolments(timeline.learner, timeline.course, dropped, np.log1p(amounts))


def _scopes(courses: pl.DataFrame) -> list[Scope]:
    numbered = courses.with_row_index("number")
    subjects = numbered.drop_nulls("subject").group_by("subject").agg("number").sort("subject")
    return [
        Scope("overall", "All courses", tuple(range(len(courses)))),
        *(Scope("subject", name, tuple(numbers)) for name, numbers in subjects.iter_rows()),
        *(
            Scope("course", name, (n,))
            for n, name in enumerate(courses["course"])
            if len(courses) > 1
        ),
    ]


def _missing_measures(paths: Paths, *, timed: bool, has_paths: bool) -> list[str]:
    rest = "The kinds of activity, and the pairs of them on one day, are compared instead."
    if not timed:
        return [
            "These logs hold daily counts with no times of day, so the order of events is unknown: "
            f"P1's indicators and the routes P2 to P6 cannot be computed. {rest}"
        ]
    if not has_paths:
        return [
            "A path starts at an access to course content, and these logs hold too few, so P1 to "
            f"P6 cannot be computed. {rest} To count other events as `access`, name them under "
            "[actions] in institution.toml."
        ]
    if not paths.closed.any():
        return [
            "These logs hold no page closes, so quick closes and the transition probability cannot "
            "be computed. Every path ends at a pause, and its duration runs to its last event."
        ]
    return []


def _missing_courses(timeline: Timeline, sections: list[Section], traced: Ints) -> list[str]:
    limits, courses = [], len(np.unique(timeline.course))
    with_paths = len(np.unique(timeline.course[traced]))
    shown = sum(section.scope.level == "course" for section in sections)
    if 1 < courses > shown:
        limits.append(
            f"Courses with no section of their own, since fewer than {MIN_LEARNERS} of their "
            f"active learners have a known label: {courses - shown:,} of {courses:,}."
        )
    if with_paths < shown:
        limits.append(f"Only {with_paths:,} of the courses have time-stamped paths.")
    return limits
