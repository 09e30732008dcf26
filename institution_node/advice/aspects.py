"""The ways in which a learner can fall short of their class, each of which may become a reason."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from institution_node.advice.habits import AGE, FORTNIGHT, Counts, Habits
from institution_node.arrays import Bools
from models.catalogue import ACTIONS, WINDOW_DAYS

_WELL_BELOW = 0.6  # of the class's median, for amounts, which vary much more than days do


@dataclass(frozen=True)
class Aspect:
    """Each function takes the learners' habits and their classes'.

    Attributes:
        shortfall: How far each learner is behind. It is above zero only for those who are.
        made_usual: Their windows of counts, had they been like the class in this alone.
        words: The reason.
        advice: What a tutor might do about it.
    """

    name: str
    shortfall: Callable[[Habits, Habits], Counts]
    made_usual: Callable[[Habits, Habits, Counts], Counts]
    words: Callable[[Habits, Habits], pl.Expr]
    advice: str


def number(values: Counts) -> pl.Expr:
    return pl.lit(pl.Series(values).cast(pl.Int64, strict=False))


def counted(values: pl.Expr, noun: str) -> pl.Expr:
    return (
        pl.when(values == 1).then(pl.lit(f"1 {noun}")).otherwise(pl.format(f"{{}} {noun}s", values))
    )


def against(fact: pl.Expr, median: Counts) -> pl.Expr:
    return fact + pl.format("; the class median is {}", number(median)).fill_null("")


def _behind(own: Counts, usual: Counts, below: float = 1) -> Counts:
    return np.where(own < below * usual, np.log1p(usual) - np.log1p(own), np.float32(0))


def _with_visits(counts: Counts, usual: Habits, visits: Counts, among: Bools) -> Counts:
    """Add usual days, on those of these empty days that the class attended best."""
    appeal = usual.attendance * (among & ~counts.any(2))
    place = (-appeal).argsort(1, kind="stable").argsort(1)
    added = (place < visits[:, None]) & (appeal > 0)
    day = usual.one_day.copy()
    day[~day.any(1), ACTIONS.index("navigate")] = 1
    return counts + added[..., None].astype(np.float32) * day[:, None]


def _without_silence(own: Habits, usual: Habits, counts: Counts) -> Counts:
    last = usual.silent[:, None]
    missed = (own.silent[:, None] > AGE) & (last <= AGE)
    counts = _with_visits(counts, usual, np.ones_like(own.silent), last == AGE)
    return _with_visits(counts, usual, (usual.attendance * missed).sum(1).round() - 1, missed)


def _silence_in_words(own: Habits, usual: Habits) -> pl.Expr:
    silent = number(own.silent)
    lapse = against("Nothing for " + counted(silent, "day"), usual.silent)
    return pl.when(silent > 1).then(lapse).otherwise(pl.lit("Active in the last two days"))


def _before_silence(own: Habits) -> Bools:
    """More visits must not also end a silence, which is a reason of its own."""
    return own.silent.clip(max=FORTNIGHT - 1)[:, None] < AGE


def _expected_lately(own: Habits, usual: Habits) -> Counts:
    """The learner's active days in the last fortnight, had they changed as the class's did."""
    kept: Counts = (usual.recent / usual.earlier.clip(1)).clip(max=1)
    return np.round(own.earlier * kept)


def _fall(own: Habits, usual: Habits) -> Counts:
    expected = _expected_lately(own, usual)
    return _behind(own.recent, expected, _WELL_BELOW) * (expected - own.recent >= 2)


def _with_fuller_visits(own: Habits, usual: Habits, counts: Counts) -> Counts:
    """The events that each visit lacks are of the kinds that the class does more of."""
    kinds = (usual.one_day - own.one_day).clip(0)
    lacking = kinds * ((usual.per_day - own.per_day) / kinds.sum(1).clip(1))[:, None]
    fuller: Counts = counts + own.attendance[..., None] * lacking[:, None]
    return fuller


def _kind(action: str, noun: str, advice: str) -> Aspect:
    column = ACTIONS.index(action)

    def shortfall(own: Habits, usual: Habits) -> Counts:
        gap = _behind(own.by_action[:, column], usual.by_action[:, column], _WELL_BELOW)
        return gap * (own.days > 0)

    def made_usual(own: Habits, usual: Habits, counts: Counts) -> Counts:
        missing = (usual.by_action - own.by_action)[:, column] / own.days
        counts = counts.copy()
        counts[..., column] += own.attendance * missing[:, None]
        return counts

    def words(own: Habits, usual: Habits) -> pl.Expr:
        done = number(own.by_action[:, column])
        amount = pl.when(done == 0).then(pl.lit("No clicks")).otherwise(counted(done, "click"))
        return against(amount + f" on {noun}", usual.by_action[:, column])

    return Aspect(action, shortfall, made_usual, words, advice)


SILENCE = Aspect(
    "silence",
    lambda own, usual: _behind(usual.silent, own.silent) * (own.silent > 1),
    _without_silence,
    _silence_in_words,
    "Ask what has kept them away.",
)
FEW_DAYS = Aspect(
    "few days",
    lambda own, usual: _behind(own.days, usual.days),
    lambda own, usual, x: _with_visits(x, usual, usual.days - own.days, _before_silence(own)),
    lambda own, usual: against(
        pl.format(f"Active on {{}} of the last {WINDOW_DAYS} days", number(own.days)), usual.days
    ),
    "Help them plan regular study times.",
)
_FALL = Aspect(
    "fall",
    _fall,
    lambda own, usual, x: _with_visits(
        x,
        usual,
        _expected_lately(own, usual) - own.recent,
        _before_silence(own) & (AGE < FORTNIGHT),
    ),
    lambda own, usual: pl.format(
        "Down from {} active days a fortnight to {}; the class went from {} to {}",
        *map(number, (own.earlier, own.recent, usual.earlier, usual.recent)),
    ),
    "Ask what has changed lately.",
)
_BRIEF = Aspect(
    "brief visits",
    lambda own, usual: _behind(own.per_day, usual.per_day, _WELL_BELOW) * (own.days > 0),
    _with_fuller_visits,
    lambda own, usual: against(counted(number(own.per_day), "click") + " a visit", usual.per_day),
    "Point them to one clear next task.",
)
ASPECTS = (
    SILENCE,
    FEW_DAYS,
    _FALL,
    _kind("problem", "exercises", "Offer help with the current exercise."),
    _kind("video", "videos", "Send a link to this week's video."),
    _kind("access", "course materials", "Show them where this week's material is."),
    _kind("discussion", "the forum", "Invite them into a forum thread."),
    _kind("wiki", "the wiki", "Show them what the class does on the wiki."),
    _BRIEF,
)
