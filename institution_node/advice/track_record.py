"""How often the top of such a list was right, on past days and for held-out learners."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from institution_node.advice.change import WEEK
from institution_node.arrays import Floats
from institution_node.examples.holdout import hold_out
from institution_node.examples.labelled import Examples
from institution_node.examples.timeline import GONE_DAYS, Timeline
from institution_node.scoring.local_model import LocalModel

_MOST_LISTED, _MOST_DAYS, _WEEKS_AROUND = 4000, 9, 26
_FEWEST_JUDGED = 40


@dataclass(frozen=True)
class HitRate:
    """Of the first `top`, about `hits` dropped out, and `by_chance` of as many taken at random."""

    top: int
    hits: int
    by_chance: int
    judged: int  # the past entries that `hits` rests on


@dataclass(frozen=True)
class TrackRecord:
    """The labels of the past lists' entries, ordered by how far down its list each stood."""

    labels: Floats

    def hit_rate(self, top: int, among: int) -> HitRate | None:
        """The past lists are of other lengths, so the same share of each is judged."""
        if not among or len(self.labels) < _FEWEST_JUDGED:
            return None
        top = min(top, among)
        judged = max(round(len(self.labels) * top / among), _FEWEST_JUDGED)
        hits, by_chance = (
            round(top * labels.mean()) for labels in (self.labels[:judged], self.labels)
        )
        return HitRate(top, hits, by_chance, judged)


def track_record(model: LocalModel, timeline: Timeline, day: int) -> TrackRecord:
    """Draw up the lists for the weeks nearest to this day of a course that have labels."""
    examples = Examples(timeline, model.label, hold_out(timeline.logs.enrolments["learner"]).test)
    weeks = sorted(range(-min(day // WEEK, _WEEKS_AROUND), _WEEKS_AROUND + 1), key=abs)
    lists: list[pl.DataFrame] = []
    for sample in (examples.on_day(day + WEEK * week) for week in weeks):
        sample = sample.take(~timeline.silent_before(sample.enrolments, sample.cutoffs, GONE_DAYS))
        if size := len(sample.labels):
            sample = sample.take(np.arange(0, size, -(-size // _MOST_LISTED)))
            risks = model.held_out().risks(timeline, sample.enrolments, sample.cutoffs)
            past = pl.DataFrame({"date": sample.cutoffs, "risk": risks, "label": sample.labels})
            depth = (pl.col("risk").rank("ordinal", descending=True) - 0.5) / pl.len()
            lists.append(past.with_columns(depth=depth.over("date")))
        if len(lists) == _MOST_DAYS or sum(map(len, lists)) >= _MOST_LISTED:
            break
    if not lists:
        return TrackRecord(np.empty(0))
    entries = pl.concat(lists).sort("depth", -pl.col("risk"), maintain_order=True)
    return TrackRecord(entries["label"].cast(pl.Float64).to_numpy())
