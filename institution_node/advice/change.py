"""Who is new or worse since a week earlier. That week is scored afresh, so nothing is stored."""

import numpy as np
import polars as pl

from institution_node.advice.standing import REACHABLE
from institution_node.advice.wording import band
from institution_node.examples.timeline import Timeline
from institution_node.scoring.local_model import LocalModel

WEEK = 7
WORSE_BY = 0.1


def with_change(model: LocalModel, timeline: Timeline, table: pl.DataFrame) -> pl.DataFrame:
    """Add `risk_week_ago` and `change`, for the reachable of medium or high risk."""
    enrolments, days = table["enrolment"].to_numpy(), timeline.working_days
    then = days.covered_until(timeline.calendar[enrolments], table["cutoff"].to_numpy() - WEEK)
    began = (then >= timeline.start[enrolments]) | ~timeline.dated[enrolments]
    at_risk = ((table["status"] == REACHABLE) & (table["band"] != "low")).to_numpy()
    known = at_risk & began & (then >= days.first)
    enrolled = then >= timeline.joined[enrolments]
    rows = np.flatnonzero(known & enrolled)
    risks = np.full(len(table), np.nan)
    risks[rows] = model.risks(timeline, enrolments[rows], then[rows])

    now, before = pl.col("risk"), pl.col("risk_week_ago")
    risen = (band(before) != band(now)) & (before < now)
    return table.with_columns(risk_week_ago=pl.Series(risks).fill_nan(None).round(6)).with_columns(
        change=pl.when(risen | pl.Series(known & ~enrolled))
        .then(pl.lit("new"))
        .when(now - before >= WORSE_BY)
        .then(pl.lit("worse"))
    )
