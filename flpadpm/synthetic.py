"""Synthetic learners who behave like real ones: mostly absent, in a weekly rhythm, fading away."""

from datetime import date

import numpy as np
import polars as pl

from institution_node.logs.tables import ACTION, Logs
from models.catalogue import ACTIONS

COURSE_DAYS = 56
_TERM_STARTS = (date(2025, 1, 13), date(2025, 3, 17), date(2025, 5, 19))
_RUNNING_DAYS = 25  # how far the export reaches into the last term
_FINAL_DAYS = 14  # a dropout is someone with no activity in these
_SUBJECTS = ("algebra", "biology", "chemistry", "economics", "history", "statistics")
_MIX = np.array([3.0, 3.0, 6.0, 0.3, 1.5, 3.5, 2.5, 0.2])  # of the actions, on average
_LEARNERS_A_TUTOR = 400
_LONGEST_DAY_SECONDS = 9 * 3600


def synthetic_logs(learners: int, *, subjects: int = 3, seed: int = 0) -> Logs:
    """An institution with two finished terms, which have outcomes, and a third that is running."""
    random = np.random.default_rng(seed)
    last_day = np.datetime64(_TERM_STARTS[-1]) + _RUNNING_DAYS - 1
    names = random.permutation(_SUBJECTS)[:subjects]
    ids = np.array([f"s{number:06}" for number in range(learners)])
    home = random.integers(len(names) * len(_TERM_STARTS), size=learners)
    keenness = random.normal(size=learners)
    courses, enrolments, events = [], [], []
    for number, subject in enumerate(names):
        style = _Style(random)
        for term, start in enumerate(_TERM_STARTS):
            course, first = f"{subject}-{start:%Y-%m}", np.datetime64(start)
            courses.append((course, start, (first + COURSE_DAYS - 1).item(), str(subject)))
            # Everyone has one course, and some take others too.
            taking = (home == number * len(_TERM_STARTS) + term) | (random.random(learners) < 0.03)
            counts = style.counts(keenness[taking], random)
            finished = first + COURSE_DAYS - 1 <= last_day
            dropout = ~counts[:, -_FINAL_DAYS:].any((1, 2))
            enrolments.append(
                pl.DataFrame({"learner": ids[taking], "dropout": dropout}).with_columns(
                    course=pl.lit(course), dropout=pl.when(bool(finished)).then("dropout")
                )
            )
            row, day, action = np.nonzero(counts)
            events.append(
                pl.DataFrame(
                    {
                        "learner": ids[taking][row],
                        "date": first + day,
                        "action": pl.Series(ACTIONS, dtype=ACTION).gather(action),
                        "count": counts[row, day, action].astype(np.uint32),
                    }
                ).with_columns(course=pl.lit(course))
            )
    table = pl.DataFrame(courses, ["course", "start", "end", "family"], orient="row")
    activity = pl.concat(events).filter(pl.col("date") <= last_day.item())
    return _assemble(pl.concat(enrolments), activity, table, last_day.item())


def synthetic_people(logs: Logs) -> pl.DataFrame:
    """A `people.csv` whose names nobody could take for real ones."""
    learners = logs.enrolments.select(pl.col("learner").unique().sort())
    number = pl.col("learner").str.strip_prefix("s").cast(pl.Int64)
    digits = number.cast(pl.String).str.zfill(4)
    return learners.with_columns(
        name="Learner " + digits,
        contact=pl.format("learner{}@example.org", digits),
        tutor=pl.format("Tutor {}", number % max(2, len(learners) // _LEARNERS_A_TUTOR) + 1),
    )


def synthetic_events(logs: Logs, *, seed: int = 0) -> pl.DataFrame:
    """The daily counts as single events with times. Those who come more often also linger."""
    random = np.random.default_rng(seed)
    counts = logs.counts.with_columns(visits=pl.col("date").n_unique().over("enrolment"))
    events = counts[np.repeat(np.arange(len(counts)), counts["count"].to_numpy())]
    events = events.with_columns(order=random.random(len(events))).sort(
        "enrolment", "date", "order"
    )
    day, pause = ("enrolment", "date"), pl.col("pause")
    longest = _LONGEST_DAY_SECONDS / pl.len().over(day)
    events = events.with_columns(
        pause=(pl.col("visits").sqrt() * random.exponential(50, len(events))).clip(None, longest)
    )
    seconds = (8 + 6 * pl.col("order").last()) * 3600 + pause.ceil().cum_sum()
    time = pl.col("date").cast(pl.Datetime) + pl.duration(seconds=seconds.over(day).cast(pl.Int64))
    whose = logs.enrolments.select("learner", "course")[events["enrolment"]]
    return whose.hstack(events.select(time.alias("time"), pl.col("action").cast(pl.String)))


class _Style:
    """How one subject is taught, in every term."""

    def __init__(self, random: np.random.Generator) -> None:
        days = np.arange(COURSE_DAYS)
        weekly = 1 + 0.6 * np.cos(2 * np.pi * (days - random.integers(7)) / 7)
        self._rhythm = weekly * np.where(days % 7 >= 5, 0.75, 1.0)
        self._mix = random.dirichlet(_MIX)
        self._grip = random.normal(0, 0.35)

    def counts(self, keenness: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """(learners, days, actions)"""
        size, days = len(keenness), np.arange(COURSE_DAYS)
        commitment = 0.7 * keenness + 0.7 * random.normal(size=size) + self._grip
        arrives = np.minimum(random.exponential(np.exp(1.7 - 0.3 * commitment)), 28).astype(int)
        stays = random.exponential(np.exp(2.6 + 1.2 * commitment))
        appetite = np.exp(-2.0 + 0.5 * commitment + 0.5 * random.normal(size=size))
        since = days - arrives[:, None]
        # Interest fades before it ends, and a few who have gone look in again.
        interest = 0.04 + 1 / (1 + np.exp(np.clip((since - stays[:, None]) / 3, -30, 30)))
        chance = 1 - np.exp(-appetite[:, None] * interest * self._rhythm)
        active = (since == 0) | ((since > 0) & (random.random(chance.shape) < chance))
        active &= random.random((size, 1)) > 0.04  # Some never show up.

        mix = self._mix * random.gamma(2.0, 0.5, (size, len(ACTIONS)))
        mix[:, ACTIONS.index("problem")] *= np.exp(0.5 * commitment)
        effort = np.exp(2.3 + 0.25 * commitment[:, None] + 0.9 * random.normal(size=active.shape))
        counts = np.zeros((*active.shape, len(ACTIONS)), np.int32)
        counts[active] = random.poisson(effort[active, None] * mix[np.nonzero(active)[0]])
        counts[..., ACTIONS.index("navigate")] += active
        return counts


def _assemble(
    enrolments: pl.DataFrame, activity: pl.DataFrame, courses: pl.DataFrame, last_day: date
) -> Logs:
    no_date = pl.lit(None, pl.Date)
    enrolments = enrolments.sort("course", "learner").select(
        "learner", "course", "dropout", enrolled=no_date, withdrawn=no_date, listed=True
    )
    counts = activity.join(enrolments.with_row_index("enrolment"), on=["learner", "course"])
    stretches = pl.DataFrame(schema={"start": pl.Date, "end": pl.Date, "course": pl.String})
    return Logs(
        enrolments=enrolments,
        counts=counts.select("enrolment", "date", "action", "count").sort(pl.exclude("count")),
        courses=courses.with_columns(subject="family").sort("course"),
        breaks=stretches,
        gaps=stretches,
        first_day=_TERM_STARTS[0],
        last_day=last_day,
        has_outcomes=True,
        inferred=(),
    )
