"""Synthetic classes with time-stamped paths, whose courses start on 1 March 2025."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from institution_node.course_teams.paths.analysis import analyse
from institution_node.course_teams.paths.tracing import STEPS
from institution_node.logs.folder import load_logs

START = datetime(2025, 3, 1, 9, 1)


def visit(learner, day, *steps, course="C", seconds=20):
    """A step is an action, or a number of seconds to wait before the next."""
    time, events = START + timedelta(days=day), []
    for step in steps:
        if isinstance(step, str):
            events.append((learner, course, time, step))
        time += timedelta(seconds=seconds if isinstance(step, str) else step - seconds)
    return events


def write(folder, events, outcomes=None, subjects=None):
    folder.mkdir(exist_ok=True)
    log = pl.DataFrame(events, ["learner", "course", "time", "action"], orient="row")
    log.sort("time", maintain_order=True).write_csv(folder / "log.csv")
    subject = pl.col("course").replace_strict(subjects) if subjects else pl.lit(None)
    courses = log.select(pl.col("course").unique()).with_columns(
        start=START.date(), subject=subject
    )
    courses.write_csv(folder / "courses.csv")
    if outcomes:
        table = pl.DataFrame(outcomes, ["learner", "course", "dropout"], orient="row")
        table.write_csv(folder / "outcomes.csv")
    return folder


def analysed(folder):
    return analyse(folder, load_logs(folder))


def simulate(learners, *, planted, courses=("A", "B"), seed=0):
    """Keen learners take more and longer paths, and drop out less. Routes are random, except that
    a third of the first course once go from video to problem, and drop out `planted` less."""
    random, events, outcomes = np.random.default_rng(seed), [], []
    for number in range(learners):
        learner, course = f"s{number}", courses[number % len(courses)]
        days = random.choice(30, 1 + min(int(random.exponential(5)), 25), replace=False)
        has_habit = planted and course == courses[0] and random.random() < 1 / 3
        for n, day in enumerate(days.tolist()):
            steps = random.choice(STEPS, random.integers(4)).tolist()
            steps = ["video", "problem"] if has_habit and not n else steps
            path = ("access", *steps, int(random.integers(20, 600)), "page_close")
            more = ["navigate"] * int(random.integers(2))
            events += visit(learner, day, *path, *more, course=course)
        chance = 0.45 + 0.5 * np.exp(-len(days) / 3) - planted * has_habit
        outcomes.append((learner, course, int(random.random() < chance)))
    return events, outcomes
