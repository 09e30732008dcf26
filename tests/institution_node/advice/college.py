"""A small college whose learners' stories are known, and models whose rules are."""

import numpy as np
import polars as pl

from institution_node.advice.lists import write_lists
from institution_node.examples.labelled import Label
from institution_node.examples.timeline import Timeline
from institution_node.logs.folder import load_logs
from institution_node.logs.people import load_people
from institution_node.scoring.trained_node import TrainedNode
from models.catalogue import ACTIONS
from models.summaries import recency_rule
from tests.institution_node.folders import on, write

TODAY = 59
SCRIPT, FORMULA = "</script><script>alert(1)</script>", "=1+1"
PEOPLE = {
    "quiet": ("Zoë Quiet", "zoe@example.org", "Dr Ames"),
    "watcher": ("Adam Watcher", "555 0100", "Dr Ames"),
    "gone": ("Gail Gone", None, "Dr Brook"),
    "absent": ("Abe Absent", None, "Dr Brook"),
    "left": ("Lee Left", None, "Dr Brook"),
    SCRIPT: ("<img src=x onerror=alert(1)>", "javascript:alert(1)", "../<b>"),
    FORMULA: ("@SUM(1)", "+44 20", "../<b>"),
}


class Rule:
    """A model whose logit is a given function of the windows."""

    label = Label("inactivity")

    def __init__(self, logits):
        self._logits = logits

    def held_out(self):
        return self

    def risks(self, timeline, enrolments, cutoffs, windows=None):
        if windows is None:
            windows = timeline.inputs(enrolments, cutoffs, np.zeros_like(enrolments)).windows
        return self._logits(windows).double().sigmoid().numpy()


RECENCY = Rule(lambda windows: 2 + recency_rule(windows))


def minding(action):
    return Rule(lambda windows: 2 - 0.2 * windows[..., ACTIONS.index(action)].sum(1))


def study(learner, course, days, actions=("video", "problem")):
    return [(learner, course, on(day), action, 4) for day in days for action in actions]


def write_college(folder):
    """The class comes every other day, and was last there yesterday."""
    usual = range(0, TODAY, 2)
    activity = [
        *(row for n in range(30) for row in study(f"s{n}", "maths", usual)),
        *(row for n in range(5) for row in study(f"s{n}", "art", range(TODAY + 1))),
        *study("s29", "maths", [TODAY]),
        *study("quiet", "maths", range(0, TODAY - 8, 2), ["video"]),
        *study("quiet", "art", range(TODAY + 1)),
        *study("watcher", "maths", usual, ["video"]),
        *study("gone", "maths", range(20)),
        *study("left", "maths", range(50)),
        *study(SCRIPT, "maths", [10, TODAY - 12]),
        *study(FORMULA, "art", [10, TODAY - 11]),
    ]
    write(
        folder,
        activity=activity,
        courses=[(course, on(0), on(99), None) for course in ("maths", "art")],
        roster=[("absent", "maths", None, None), ("left", "maths", None, on(55))],
    )
    rows = [(learner, *details) for learner, details in PEOPLE.items()]
    people = pl.DataFrame(rows, ["learner", "name", "contact", "tutor"], orient="row")
    people.write_csv(folder / "people.csv")
    return folder


def predict(data, out, model=RECENCY, **options):
    logs = load_logs(data)
    node = TrainedNode(model, Timeline(logs))
    return write_lists(node, load_people(data, logs), out.parent, out, **options)
