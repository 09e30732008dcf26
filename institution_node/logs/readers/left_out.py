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


class Repeats:
    """Spots the rows that a file has already had, in 8 bytes for each."""

    def __init__(self) -> None:
        self._runs: list[pl.Series] = []  # sorted, and each over twice as long as the next

    def among(self, rows: pl.DataFrame) -> pl.Series:
        hashes = rows.hash_rows()
        repeated = ~hashes.is_first_distinct()
        for run in self._runs:
            repeated |= run.gather(run.search_sorted(hashes).clip(0, len(run) - 1)) == hashes
        new = hashes.filter(~repeated)
        while self._runs and len(self._runs[-1]) <= 2 * len(new):
            new = pl.concat([self._runs.pop(), new])
        self._runs += [new.sort()] if len(new) else []
        return repeated
