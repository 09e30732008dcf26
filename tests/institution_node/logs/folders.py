"""Small synthetic data folders."""

import pytest

from institution_node.logs.folder import load_logs
from presentation.failure import BadInput

HEADER = "learner,course,time,action\n"
ACTIVITY = HEADER + "ann,C1,2024-03-14 10:00:00,video\nbo,C1,2024-03-15 11:00:00,problem\n"
COUNTS = [("ann", "C1", "2024-03-14", "video", 1), ("bo", "C1", "2024-03-15", "problem", 1)]


def load(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_logs(folder)


def refusal(folder, files):
    with pytest.raises(BadInput) as caught:
        load(folder, files)
    return str(caught.value).replace(str(folder), "")


def rows(frame):
    """Give a frame's rows, with dates as text."""
    return [tuple(str(v) if hasattr(v, "year") else v for v in row) for row in frame.rows()]


def counts(logs):
    return rows(logs.daily_counts())


def report(logs, name):
    return next(file for file in logs.files if file.name == name)
