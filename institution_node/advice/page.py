"""One list as a page."""

import polars as pl

from institution_node.advice import change, standing, wording
from institution_node.advice.page_data import packed
from institution_node.advice.track_record import TrackRecord
from institution_node.examples.labelled import Label
from presentation.page import render

_FIRST_SHOWN = 20
_SHOWN = (
    "learner", "course", "risk", "name", "contact", "tutor", "status", "rank", "listed", "band",
    "change", "risk_week_ago", "last_active", "days_silent", "last_30_days", *wording.REASONS,
    "suggested_action",
)  # fmt: skip


def page(
    rows: pl.DataFrame,
    whole: pl.DataFrame,
    owner: str | None,
    top: int | None,
    label: Label,
    record: TrackRecord,
) -> str:
    """`whole` has all the `owner`'s enrolments, and `rows` the advice for those on the page."""
    sizes = dict(whole["status"].value_counts().rows())
    shown = top or _FIRST_SHOWN
    rows = rows.select(_SHOWN).with_columns(pl.col("risk", "risk_week_ago").round(3))
    return render(
        "institution_node.advice",
        "at_risk.html",
        owner=owner,
        dates=whole["as_of"].unique().sort().to_list(),
        label=label,
        hit_rate=record.hit_rate(shown, sizes.get(standing.REACHABLE, 0)),
        sizes=sizes,
        top=top,
        shown=shown,
        first=rows.filter(pl.col("rank") <= shown).sort("rank").to_dicts(),
        rows=packed(rows),
        standing=standing,
        wording=wording,
        change=change,
    )
