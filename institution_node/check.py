"""What was read from a data folder, what was left out, and why."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import polars as pl

from institution_node.logs.calendar.drafts import draft_tables
from institution_node.logs.tables import Logs
from institution_node.settings import FILE_NAME
from presentation.terminal import print_table, say

_SHOWN_ACTIONS, _SHOWN_STRETCHES = 15, 20


def summarise(logs: Logs) -> dict[str, Any]:
    """Describe a folder in values that JSON can hold. No learner's id is among them."""
    labels = logs.enrolments["dropout"].drop_nulls()
    events = pl.col("count").cast(pl.Int64).sum()
    actions = dict(logs.counts.group_by("action").agg(events).sort("action").iter_rows())
    unmapped = sum((Counter(file.unmapped) for file in logs.files), Counter[str]())
    return {
        "files": [asdict(file) for file in logs.files],
        "first_day": logs.first_day.isoformat(),
        "last_day": logs.last_day.isoformat(),
        "events": sum(actions.values()),
        "actions": actions,
        "unmapped_actions": dict(unmapped.most_common()),
        "learners": logs.enrolments["learner"].n_unique(),
        "enrolments": logs.enrolments.height,
        "label": "outcome" if logs.has_outcomes else "inactivity",
        "labelled": len(labels),
        "unlabelled": logs.enrolments.height - len(labels),
        "dropout_rate": labels.mean(),
        "courses": _records(logs.with_own_ids(_courses(logs))),
        "breaks": _records(logs.with_own_ids(logs.breaks).unique(maintain_order=True)),
        "gaps": _records(logs.with_own_ids(logs.gaps)),
        "drafts": {name: _records(table) for name, table in draft_tables(logs).items()},
        "inferred": list(logs.inferred),
    }


def _courses(logs: Logs) -> pl.DataFrame:
    activity = logs.counts.group_by("enrolment").agg(
        events=pl.col("count").cast(pl.Int64).sum(), last_event=pl.col("date").max()
    )
    enrolments = logs.enrolments.with_row_index("enrolment")
    totals = (
        enrolments.join(activity, on="enrolment", how="left")
        .group_by("course")
        .agg(
            pl.col("events").sum(),
            pl.col("last_event").max(),
            enrolments=pl.len(),
            labelled=pl.col("dropout").count(),
            dropout_rate=pl.col("dropout").mean(),
        )
    )
    courses = logs.courses.join(totals, on="course", how="left", maintain_order="left")
    return courses.with_columns(pl.col("events", "enrolments", "labelled").fill_null(0))


def _records(frame: pl.DataFrame) -> list[dict[str, Any]]:
    return frame.cast({pl.Date: pl.String}).to_dicts()


def show(summary: dict[str, Any]) -> None:
    """Print a summary for the folder's owner."""
    print_table(("File", "Format", "Rows kept", "Left out"), map(_file_row, summary["files"]))
    if unmapped := list(summary["unmapped_actions"].items()):
        say(f"\nThese actions count as `other`. Give them types under [actions] in {FILE_NAME}.")
        print_table(("Action", "Rows"), unmapped[:_SHOWN_ACTIONS])
        if len(unmapped) > _SHOWN_ACTIONS:
            say(f"... and {len(unmapped) - _SHOWN_ACTIONS:,} more, which --json lists.")
    say()
    _show_courses(summary["courses"])
    say(
        f"\nActivity: {summary['events']:,} events from {summary['first_day']} to "
        f"{summary['last_day']} ({_listed(summary['actions'])})."
    )
    say(f"Enrolments: {summary['enrolments']:,}, of {summary['learners']:,} learners.")
    if summary["label"] == "inactivity":
        say("Labels: there is no table of outcomes, so dropout means inactivity.")
    else:
        rate = summary["dropout_rate"]
        say(
            f"Labels: {summary['labelled']:,} enrolments have an outcome and "
            f"{summary['unlabelled']:,} have none."
            + ("" if rate is None else f" The dropout rate is {rate:.1%}.")
        )
    say(f"Breaks: {_stretches(summary['breaks'])}.")
    say(f"Gaps in the export: {_stretches(summary['gaps'], by_course=True)}.")
    say(f"Inferred from activity: {', '.join(summary['inferred'])}.")
    for name, rows in summary["drafts"].items():
        say(f"\nThe activity suggests these rows for {name}.csv. They are not in use.")
        print_table([column.capitalize() for column in rows[0]], (row.values() for row in rows))
    if summary["drafts"]:
        say(
            "To confirm a draft from `check --draft DIR`, correct it, take `.draft` out of its "
            "name and put it in the data folder."
        )


def _show_courses(courses: list[dict[str, Any]]) -> None:
    columns = (
        "course",
        "start",
        "end",
        "last_event",
        "enrolments",
        "events",
        "labelled",
        "dropout_rate",
    )
    taken = [course for course in courses if course["enrolments"]]
    print_table(
        [column.replace("_", " ").capitalize() for column in columns],
        ([course[column] for column in columns] for course in taken),
    )
    if len(taken) < len(courses):
        say(f"Listed courses with no enrolment: {len(courses) - len(taken):,}.")
    if undated := sum(course["start"] is None for course in taken):
        say(f"Courses with no dates: {undated:,}. Give their start and end in courses.csv.")


def _file_row(file: dict[str, Any]) -> tuple[object, ...]:
    return file["name"], file["format"], file["kept"] or None, _listed(file["left_out"]) or None


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items())


def _stretches(rows: list[dict[str, Any]], *, by_course: bool = False) -> str:
    spans = list(
        dict.fromkeys(
            f"{row['start']} to {row['end']}"
            + (f" in {row['course']}" if by_course and row["course"] else "")
            for row in rows
        )
    )
    if len(spans) > _SHOWN_STRETCHES:
        spans[_SHOWN_STRETCHES:] = [
            f"and {len(spans) - _SHOWN_STRETCHES:,} more, which --json lists"
        ]
    return ", ".join(spans) or "none"
