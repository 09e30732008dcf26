"""Small data folders, with dates given as days from 1 March 2025."""

from datetime import date, timedelta

from institution_node.examples.timeline import Timeline
from institution_node.logs.folder import load_logs

HEADERS = {
    "activity": "learner,course,time,action,count",
    "courses": "course,start,end,family",
    "breaks": "start,end,course",
    "roster": "learner,course,enrolled,withdrawn",
    "outcomes": "learner,course,dropout",
}


def on(day):
    return date(2025, 3, 1) + timedelta(days=day)


def write(folder, **tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        lines = [",".join("" if cell is None else str(cell) for cell in row) for row in rows]
        (folder / f"{name}.csv").write_text("\n".join([HEADERS[name], *lines]))
    return folder


def timeline_of(folder, **tables):
    return Timeline(load_logs(write(folder, **tables)))


def visits(learner, course, days, count=1):
    return [(learner, course, on(day), "video", count) for day in days]
