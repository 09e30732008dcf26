"""Why a reader leaves a sound row out: the reasons that several share, and how rows get them."""

from collections.abc import Mapping

import polars as pl

NOT_SIGNED_IN = "nobody signed in"
NO_COURSE = "outside any course"
AUTOMATIC = "not the learner's own action"
ECHO = "another record of the same action"
REPEAT = "a repeat of an earlier row"
BORROWED = "logged in as someone else"


def because(test: pl.Expr, reason: str) -> pl.Expr:
    return pl.when(test).then(pl.lit(reason))


def first_of(cases: Mapping[str, pl.Expr]) -> pl.Expr:
    """Give the name of the first case that holds for each row."""
    return pl.coalesce(because(test, name) for name, test in cases.items())
