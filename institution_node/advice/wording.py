"""The columns that a tutor reads: the band, the picture, the reasons and the suggested action."""

import numpy as np
import polars as pl

from institution_node.advice.aspects import ASPECTS, FEW_DAYS, SILENCE, counted
from institution_node.advice.habits import Counts, Habits
from institution_node.advice.standing import LONG_GONE, NEVER_STARTED, WITHDRAWN
from institution_node.arrays import Ints

HIGH, MEDIUM = 0.5, 0.2
REASONS = ("reason_1", "reason_2", "reason_3")
# No spreadsheet takes a string of these for a number or a formula.
MARKS, _MARKED_FROM = b"_.oO", (1, 5, 20)

_JUST_BACK_DAYS = 3
_STATUS = pl.col("status")


def band(risk: pl.Expr) -> pl.Expr:
    lower = pl.when(risk >= MEDIUM).then(pl.lit("medium")).when(risk < MEDIUM).then(pl.lit("low"))
    return pl.when(risk >= HIGH).then(pl.lit("high")).otherwise(lower)


def picture(by_day: Counts) -> pl.Series:
    """A mark for each day, the latest last."""
    marks = np.frombuffer(MARKS, "S1")[np.digitize(by_day, _MARKED_FROM)]
    return pl.Series(marks.view(f"S{by_day.shape[1]}")[:, 0], dtype=pl.Binary).cast(pl.String)


def explained(table: pl.DataFrame, own: Habits, usual: Habits, chosen: Ints) -> pl.DataFrame:
    """Add the `REASONS` and `suggested_action`, given each row's aspects by number."""
    words = [aspect.words(own, usual) for aspect in ASPECTS]
    shown = chosen.copy()
    # Where the model gives fewer than two reasons, the two plainest facts stand in.
    for aspect, keeping_up in (
        (FEW_DAYS, own.days >= usual.days),
        (SILENCE, own.silent <= usual.silent.clip(1)),
    ):
        fact = words[ASPECTS.index(aspect)]
        kindly = fact.str.to_lowercase().str.replace(r"nothing for (\d+ days)", "seen ${1} ago")
        relief = "Keeping up: " + kindly
        given = (shown >= 0).sum(1)
        rows = (given < 2) & (shown != ASPECTS.index(aspect)).all(1)
        shown[rows, given[rows]] = len(words)
        words.append(pl.when(pl.Series(keeping_up)).then(relief).otherwise(fact))
    texts = pl.concat([pl.select(text=text) for text in words])["text"]
    reasons = (
        pl.when(pl.Series(column >= 0)).then(
            texts.gather(column * len(table) + np.arange(len(table)))
        )
        for column in shown.T
    )
    never = (
        "No activity after " + counted(pl.col("days_silent"), "day") + " in the course",
        pl.format(
            "{}% of the class have started", (100 * pl.col("started")).cast(pl.Int64)
        ).fill_null("The class is too small to compare with"),
        None,
    )
    return table.with_columns(
        *(
            pl.when(_STATUS == NEVER_STARTED).then(instead).otherwise(reason).alias(name)
            for name, reason, instead in zip(REASONS, reasons, never, strict=True)
        ),
        suggested_action=_action(_topic(own, usual, chosen[:, 0])),
    )


def _topic(own: Habits, usual: Habits, first: Ints) -> pl.Expr:
    """What to talk about follows from the first reason, and from the story around it."""
    stopped = (first == ASPECTS.index(SILENCE)) & (2 * own.days >= usual.days) & (own.days > 2)
    returned = (first == ASPECTS.index(FEW_DAYS)) & (own.silent <= _JUST_BACK_DAYS)
    advice = pl.Series([*(aspect.advice for aspect in ASPECTS), "Ask how the course is going."])
    return (
        pl.when(pl.Series(stopped))
        .then(pl.lit("They were taking part: ask what has happened."))
        .when(pl.Series(returned))
        .then(pl.lit("They have just been back: offer help to catch up."))
        .otherwise(advice.gather(first))
    )


def _action(topic: pl.Expr) -> pl.Expr:
    cases = (
        (_STATUS == WITHDRAWN, pl.lit(None, pl.String)),
        (_STATUS == NEVER_STARTED, pl.lit("Check that they can log in and mean to take part.")),
        (_STATUS == LONG_GONE, pl.lit("Ask if they mean to return. Offer a plan to catch up.")),
        (pl.col("band") == "high", "Get in touch today. " + topic),
        (pl.col("band") == "medium", "Write this week. " + topic),
    )
    action = pl.lit("No contact is needed now.")
    for condition, text in reversed(cases):
        action = pl.when(condition).then(text).otherwise(action)
    return action
