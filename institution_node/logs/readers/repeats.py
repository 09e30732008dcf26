"""Rows that an export holds twice."""

import polars as pl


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
