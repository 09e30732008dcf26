"""Numbering the distinct values of a column, so that each is converted only once."""

from collections.abc import Callable
from threading import Lock

import polars as pl


class Numbering:
    """Gives each distinct text a number, from 0 up. Several threads may use it at once."""

    def __init__(self) -> None:
        # Polars forgets the categories when no series uses them.
        self._anchor = pl.Series([], dtype=pl.Categorical(pl.Categories.random()))

    def numbers(self, texts: pl.Series) -> pl.Series:
        return texts.cast(self._anchor.dtype).to_physical()

    def texts(self, numbers: pl.Series) -> pl.Series:
        return numbers.cast(pl.UInt32).cat.to(self._anchor.dtype).cast(pl.String)


class EachDistinct:
    """Converts columns of few distinct values at the cost of converting each value once."""

    def __init__(self, convert: Callable[[pl.Series], pl.Series]) -> None:
        self._convert, self._numbering, self._lock = convert, Numbering(), Lock()
        self._results = convert(pl.Series([], dtype=pl.String))

    def __call__(self, cells: pl.Series) -> pl.Series:
        if cells.dtype.is_numeric():
            distinct = cells.unique()
            return cells.replace_strict(distinct, self._convert(distinct))
        numbers = self._numbering.numbers(cells.cast(pl.String))
        highest = numbers.max()
        with self._lock:
            if isinstance(highest, int) and highest >= len(self._results):
                new = pl.int_range(len(self._results), highest + 1, eager=True)
                converted = self._convert(self._numbering.texts(new))
                self._results = pl.concat([self._results, converted], rechunk=True)
            results = self._results
        return results.gather(numbers).alias(cells.name)
