"""Who can still be reached, who never started, and who has long been gone."""

import numpy as np
import polars as pl

from institution_node.arrays import Ints
from institution_node.examples.timeline import GONE_DAYS, Timeline

REACHABLE, NEVER_STARTED, LONG_GONE, WITHDRAWN = (
    "reachable",
    "never started",
    "long gone",
    "withdrawn",
)
_UNSEEN_DAYS = 7  # An export that lacks more of a course's start cannot tell who never came.


def standing(timeline: Timeline, enrolments: Ints, cutoffs: Ints) -> pl.DataFrame:
    """`status`, `last_active` and `days_silent`, which leaves out breaks and the export's gaps."""
    counts, days = timeline.logs.counts, timeline.working_days
    keys = counts["enrolment"].to_numpy().astype(np.int64) << 32
    keys += counts["date"].to_physical().to_numpy()
    own = enrolments.astype(np.int64) << 32
    first, end = np.searchsorted(keys, [own, own + cutoffs], "right")
    seen, last_active = end > first, keys[end - 1] - own

    calendars, start = timeline.calendar[enrolments], timeline.start[enrolments]
    since = np.where(seen, last_active, np.maximum(start, timeline.joined[enrolments]) - 1)
    silent = (days.position(calendars, cutoffs) - days.position(calendars, since)).clip(0)
    unseen = days.covered_from(calendars, start) - np.maximum(start, since) > _UNSEEN_DAYS
    statuses = {
        WITHDRAWN: timeline.withdrawn[enrolments] <= cutoffs,
        NEVER_STARTED: ~seen & ~unseen,
        LONG_GONE: silent >= GONE_DAYS,
    }
    status = np.select([*statuses.values()], range(len(statuses)), len(statuses))
    return pl.select(
        status=pl.Series([*statuses, REACHABLE]).gather(status),
        last_active=pl.when(pl.Series(seen)).then(pl.Series(last_active * seen).cast(pl.Date)),
        days_silent=pl.Series(silent),
    )
