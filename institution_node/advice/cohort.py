"""The enrolments that are scored together, and the full row of advice for any of them."""

from datetime import date

import polars as pl

from institution_node.advice import reasons, wording
from institution_node.advice.change import with_change
from institution_node.advice.habits import SMALLEST_CLASS, habits, totals, usual
from institution_node.advice.standing import NEVER_STARTED, REACHABLE, WITHDRAWN, standing
from institution_node.scoring.prediction import HIGHEST_FIRST, risk_table, to_score
from institution_node.scoring.trained_node import TrainedNode

COLUMNS = (
    "learner", "course", "risk", "as_of", "day", "predicts", "name", "contact", "tutor", "status",
    "rank", "band", "change", "risk_week_ago", "last_active", "days_silent", "last_30_days",
    *wording.REASONS, "suggested_action",
)  # fmt: skip


class Cohort:
    """`table` has the columns that cost one pass of the model, the highest risk first."""

    def __init__(self, node: TrainedNode, as_of: date | str | None, day: int | None) -> None:
        timeline, enrolments, cutoffs = to_score(node.timeline, as_of, day)
        model = self._model = node.model
        self._timeline = timeline
        table = risk_table(model, timeline, enrolments, cutoffs)
        table = table.hstack(standing(timeline, enrolments, cutoffs))
        by_day, by_action = totals(timeline, enrolments, cutoffs)
        own = habits(by_day, by_action, table["days_silent"].to_numpy())
        course, status = timeline.course[enrolments], pl.col("status")
        theirs = usual(own, course, (table["status"] == REACHABLE).to_numpy())
        self.cases = reasons.Cases(enrolments, cutoffs, table["risk"].to_numpy(), own, theirs)
        begun = (status != NEVER_STARTED).filter((status != WITHDRAWN) & pl.col("joined"))
        started = pl.when(begun.len() >= SMALLEST_CLASS).then(begun.mean())
        self.table = (
            table.with_columns(enrolment=enrolments, cutoff=cutoffs, run=course)
            .with_columns(joined=timeline.joined[enrolments] <= cutoffs)
            .with_columns(
                band=wording.band(pl.col("risk")),
                last_30_days=wording.picture(by_day),
                started=started.over("run"),
            )
            .with_row_index("case")
            .sort(HIGHEST_FIRST)
        )

    def advised(self, ranked: pl.DataFrame) -> pl.DataFrame:
        """Complete these rows of `table`, which have gained a `rank`."""
        table = ranked.sort("rank", nulls_last=True, maintain_order=True)
        cases = self.cases.take(table["case"].cast(pl.Int64).to_numpy())
        chosen = reasons.strongest(reasons.effects(self._model, self._timeline, cases))
        table = wording.explained(table, cases.own, cases.usual, chosen)
        return with_change(self._model, self._timeline, table).sort(HIGHEST_FIRST)
