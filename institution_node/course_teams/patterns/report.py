"""Each course's patterns as a page, as a table, as JSON and in the terminal."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from institution_node.course_teams.patterns import tsne
from institution_node.course_teams.patterns.analysis import (
    LEAST_SPREAD,
    Analysis,
    Course,
    course_maps,
)
from institution_node.course_teams.patterns.groups import RHYTHMS, SILENT, Group
from institution_node.course_teams.small_groups import MIN_LEARNERS
from presentation.page import render
from presentation.terminal import print_table, say


def table(analysis: Analysis) -> pl.DataFrame:
    """A row for each group of each course."""
    rows = [
        {"course": course.name, "day": course.day, "tells_apart": course.tells_apart}
        | row
        | {"kinds": ", ".join(row["kinds"])}
        for course in analysis.courses
        for row in _rows(course)
    ]
    types = {"attention": pl.Float64, "dropout_rate": pl.Float64, "dropout_rate_is": pl.String}
    return pl.from_dicts(rows, schema_overrides=types).drop("daily")


def _rows(course: Course) -> Iterator[dict[str, Any]]:
    for by, groups in (("pattern", course.patterns), ("rhythm", course.rhythms)):
        for group in groups:
            yield {
                "by": by,
                "group": group.name,
                "attention": course.weights.get(group.name),
                "enrolments": group.enrolments,
                "share": group.share,
                "takes_in_others": group.takes_in_others,
                "dropout_rate": group.rate and group.rate.value,
                "dropout_rate_is": group.rate and group.rate.bound,
                "active_days": group.active_days,
                "events": group.events,
                "kinds": group.kinds,
                "daily": group.daily,
            }


def facts(analysis: Analysis) -> dict[str, Any]:
    fields = ("day", "enrolments", "keys", "weights", "spread", "tells_apart")
    return {
        "model": analysis.model,
        "label": str(analysis.label),
        "last_day": analysis.last_day,
        "verdict": _verdict(analysis),
        "courses_left_out": analysis.left_out,
        "courses": [
            {"course": course.name}
            | {field: getattr(course, field) for field in fields}
            | {"groups": list(_rows(course))}
            for course in analysis.courses
        ],
    }


def page(analysis: Analysis) -> str:
    points = course_maps(analysis)
    maps = {
        course.name: tsne.draw(
            points[course.name],
            course.mapped_groups,
            title=f"Map of learners in {course.name}",
            order=[*course.weights, SILENT] if course.tells_apart else RHYTHMS,
        )
        for course in analysis.courses
        if course.name in points
    }
    names = [name for name, own in points.items() for _ in own]
    whole = len(points) > 1 and tsne.draw(
        np.concatenate([*points.values()]), names, title="Map of learners, by course"
    )
    return render(
        "institution_node.course_teams.patterns",
        "patterns.html",
        analysis=analysis,
        verdict=_verdict(analysis),
        maps=maps,
        whole_map=whole,
        least_spread=LEAST_SPREAD,
        min_learners=MIN_LEARNERS,
    )


def show(analysis: Analysis) -> None:
    say(_verdict(analysis))
    say(f"What counts as leaving: {analysis.label}.\n")
    print_table(
        ("Course", "Group", "Enrolments", "Share", "Active days", "Events", "Dropout"),
        (
            (
                *(course.name, g.name + ", and a few others" * g.takes_in_others, g.enrolments),
                *(f"{g.share:.0%}", g.active_days, g.events, g.rate),
            )
            for course in analysis.courses
            for g in _telling(course)
        ),
    )


def _telling(course: Course) -> list[Group]:
    return course.patterns if course.tells_apart else course.rhythms


def _verdict(analysis: Analysis) -> str:
    telling, courses = sum(c.tells_apart for c in analysis.courses), len(analysis.courses)
    instead = "grouped by how often they were active instead, which needs no model."
    if not telling:
        return (
            "The model's patterns do not tell learners apart in any course: it gives every learner "
            f"much the same mix of them. Learners are {instead}"
        )
    if telling == courses:
        return "The model's patterns tell learners apart in every course."
    return (
        f"The model's patterns tell learners apart in {telling:,} of {courses:,} courses. In the "
        f"others nearly everyone gets the same mix or the same strongest one, so they are {instead}"
    )
