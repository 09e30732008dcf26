"""From a trained node to each course's patterns: the front door of this package."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from institution_node.arrays import rows_by
from institution_node.course_teams.cohort import cohort, course_days, joined
from institution_node.course_teams.patterns import groups, tsne
from institution_node.course_teams.patterns.groups import RHYTHMS, SILENT, Group
from institution_node.course_teams.patterns.reading import Reader, Reading, Values
from institution_node.course_teams.small_groups import MIN_LEARNERS
from institution_node.examples.labelled import Label, Sample
from institution_node.examples.timeline import Timeline
from institution_node.scoring.local_model import LocalModel
from models.catalogue import WINDOW_DAYS
from presentation.failure import BadInput

Keys = Literal["own", "family", "default"]

# On OULAD, keys still near their random start give under 0.02, and trained ones over 0.1.
LEAST_SPREAD = 0.05
_MAP_POINTS, _MAP_COURSES, _MOST_OF_A_COURSE, _MAP_ITERATIONS = 1500, 35, 300, 500


@dataclass(frozen=True)
class Course:
    """One course on one day.

    Attributes:
        keys: Whose K and V the model uses for it.
        weights: The mean attention to each pattern, among the active.
        spread: How much of the average active learner's attention lies elsewhere than that.
        patterns: The enrolments by the pattern that they attend to most.
        rhythms: The same enrolments by how often they were active.
        mapped: P for a few active enrolments, each in the group that `mapped_groups` names.
    """

    name: str
    day: int
    enrolments: int
    keys: Keys
    weights: dict[str, float]
    spread: float
    tells_apart: bool
    patterns: list[Group]
    rhythms: list[Group]
    mapped: Values
    mapped_groups: list[str]


@dataclass(frozen=True)
class Analysis:
    """`left_out` counts the courses that are too small to describe."""

    model: str
    label: Label
    last_day: date
    courses: list[Course]
    left_out: int


def analyse(model: LocalModel, timeline: Timeline) -> Analysis:
    reader, logs = Reader(model, timeline), timeline.logs
    sample = _with_unlabelled_courses(timeline, cohort(timeline, model.label))
    by_course = rows_by(timeline.course[sample.enrolments])
    by_course = {course: rows for course, rows in by_course.items() if len(rows) >= MIN_LEARNERS}
    if not by_course:
        raise BadInput(
            f"No course has {MIN_LEARNERS} learners yet, and a smaller group would expose them. "
            "Add a longer export, or larger courses."
        )
    largest = sorted(by_course, key=lambda course: -len(by_course[course]))[:_MAP_COURSES]
    points = min(_MAP_POINTS // len(largest), _MOST_OF_A_COURSE)
    courses = []
    for course, rows in by_course.items():
        name, own = logs.courses["course"][course], sample.take(rows)
        fallback: Keys = "family" if reader.slots[course] else "default"
        keys = "own" if name in model.slots.courses else fallback
        day = int(course_days(timeline, own).max())
        reading = reader.read(own)
        courses.append(_course(name, day, keys, reading, own.labels, points * (course in largest)))
    left_out = len(np.unique(timeline.course)) - len(courses)
    return Analysis(model.name, model.label, logs.last_day, courses, left_out)


def course_maps(analysis: Analysis) -> dict[str, NDArray[np.float64]]:
    """Each mapped course's part of one t-SNE map of P, as in the paper's Figure 5."""
    courses = [course for course in analysis.courses if len(course.mapped)]
    if not courses:
        return {}
    vectors = np.concatenate([course.mapped for course in courses])
    points = tsne.embed(vectors, seed=0, iterations=_MAP_ITERATIONS)
    parts = np.split(points, np.cumsum([len(course.mapped) for course in courses[:-1]], dtype=int))
    return {course.name: part for course, part in zip(courses, parts, strict=True)}


def _with_unlabelled_courses(timeline: Timeline, labelled: Sample) -> Sample:
    """A course that is running has patterns before it has labels, which are then NaN."""
    export = timeline.working_days
    cutoffs = np.minimum(timeline.start + WINDOW_DAYS - 1, export.last)
    since = np.maximum(timeline.start, timeline.joined).clip(export.first)
    lacking = ~np.isin(timeline.course, timeline.course[labelled.enrolments])
    rows = np.flatnonzero(lacking & (since <= cutoffs) & (cutoffs < timeline.withdrawn))
    return joined([labelled, Sample(rows, cutoffs[rows], np.full(len(rows), np.nan, np.float32))])


def _course(
    name: str,
    day: int,
    keys: Keys,
    reading: Reading,
    labels: Values,
    points: int,
) -> Course:
    windows, names = reading.windows, groups.pattern_names(reading.attention.shape[1])
    active = np.flatnonzero(windows.any((1, 2)))
    if len(active) < MIN_LEARNERS:  # so few would be exposed by their mean, and on a map
        active, points = np.arange(len(windows)), 0
    attention = reading.attention[active]
    mean = attention.mean(0, dtype=np.float64)
    spread = float(np.abs(attention - mean).sum(1).mean() / 2)
    strongest, rhythms = groups.by_pattern(windows, reading.attention), groups.by_rhythm(windows)
    patterns = groups.describe(strongest, windows, labels, [*names, SILENT])
    tells_apart = spread >= LEAST_SPREAD and sum(g.name != SILENT for g in patterns) > 1
    mapped = np.random.default_rng(0).permutation(active)[:points]
    shown = groups.without_small_groups(strongest if tells_apart else rhythms)
    return Course(
        name,
        day,
        len(windows),
        keys,
        weights=dict(zip(names, mean.tolist(), strict=True)),
        spread=spread,
        tells_apart=tells_apart,
        patterns=patterns,
        rhythms=groups.describe(rhythms, windows, labels, list(RHYTHMS)),
        mapped=reading.pattern[mapped],
        mapped_groups=shown[mapped].tolist(),
    )
