"""What a machine log's events mean, for logs that name their events in families."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

import polars as pl

from institution_node.logs.files.source import folded
from institution_node.logs.readers.left_out import NO_COURSE, because
from institution_node.logs.values.numbering import EachDistinct
from institution_node.settings import Settings
from models.catalogue import ACTIONS

NOTICES = ("enrolled", "withdrawn", "staff")


class Rules:
    """Patterns of event names, each with its meaning. The first that matches holds.

    A meaning is a type of action, a notice, or the reason for leaving the event out.
    """

    def __init__(
        self, patterns: Mapping[str, str], settings: Settings, types: Mapping[str, str] = {}
    ) -> None:
        """`patterns` lists those of each meaning, and `types` gives the type of further names."""
        self._meanings = {p: meaning for meaning, names in patterns.items() for p in names.split()}
        self._meanings |= types
        self._overridden = set(map(folded, settings.actions))
        self._each = EachDistinct(self._apply)
        self.actions = {p: meaning for p, meaning in self._meanings.items() if meaning in ACTIONS}

    def apply(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Turn each row's `event` into its `action`, `notice` and `left_out`."""
        return rows.hstack(self._each(rows["event"]).struct.unnest())

    def _apply(self, events: pl.Series) -> pl.Series:
        schema = dict.fromkeys(("action", "notice", "left_out"), pl.String)
        return pl.DataFrame(list(map(self._verdict, events)), schema, orient="row").to_struct()

    def _verdict(self, event: str) -> tuple[str, str | None, str | None]:
        pattern = next((p for p in self._meanings if fnmatchcase(event, p)), None)
        if pattern is None or folded(event) in self._overridden:
            return event, None, None
        if pattern in self.actions or folded(pattern) in self._overridden:
            return pattern, None, None
        meaning = self._meanings[pattern]
        return (event, meaning, None) if meaning in NOTICES else (event, None, meaning)


def batch(rows: pl.DataFrame, *reasons: pl.Expr | str) -> pl.DataFrame:
    """Keep only what a reading hands over, with the first of the reasons to leave a row out."""
    # A record with no action either is not an event at all, and so is a fault.
    elsewhere = pl.col("course").is_null() & pl.col("action").is_not_null()
    left_out = pl.coalesce(*reasons, because(elsewhere, NO_COURSE))
    notice = pl.when(left_out.is_null()).then("notice")
    columns = ("row", "fault", "learner", "course", "time", "action", "detail")
    return rows.select(*columns, notice=notice, left_out=left_out)
