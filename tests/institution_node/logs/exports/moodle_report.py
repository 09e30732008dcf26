"""Synthetic activity as Moodle's Logs report, one file for each course."""

import csv
from io import StringIO

from tests.institution_node.logs.exports.moodle_logstore import (
    EVENTS,
    course_id,
    history,
    learner_id,
)

__all__ = ["course_id", "learner_id", "table", "text", "write"]

HEADINGS = (
    "Time,User full name,Affected user,Event context,Component,Event name,Description,Origin,"
    "IP address"
)


def table(logged, headings=HEADINGS, spelling="%-d/%m/%y, %H:%M:%S", word="as"):
    """Give the header and the rows, newest first."""
    rows = [headings.split(",")]
    for event in reversed(logged):
        facts = event._asdict() | {"module": event.module}
        description = f"The user with id '{event.user}' " + EVENTS[event.kind][1].format(**facts)
        name = f"Tess Tutor {word} " * bool(event.real_user) + f"Zoë Number{event.user}"
        context = 'Page: Week 1, "Start"'
        time = event.time.strftime(spelling)
        rows.append([time, name, "-", context, "-", "-", description, event.origin, "192.0.2.7"])
    return rows


def text(rows, separator=","):
    buffer = StringIO()
    csv.writer(buffer, delimiter=separator).writerows(rows)
    return buffer.getvalue()


def write(events, folder):
    """A course needs a day above 12 among its dates, or else `date_order` in the settings."""
    folder.mkdir(parents=True, exist_ok=True)
    logged = history(events)
    for course in {event.course for event in logged}:
        rows = table([event for event in logged if event.course == course])
        (folder / f"logs_{course}.csv").write_bytes(text(rows).encode("utf-8-sig"))
