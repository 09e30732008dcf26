"""The learners who opted out, and who are dropped as their rows are read."""

import logging

import polars as pl

from institution_node.logs.enrolments import loosely

logger = logging.getLogger(__name__)

REASON = "opted out"


class OptOuts:
    """Letter case and leading zeros are ignored: a spreadsheet may have turned 007 into 7."""

    def __init__(self, excluded: pl.DataFrame) -> None:
        self.ids = excluded.select(loosely("learner").unique().sort()).to_series()

    def lines(self, learners: pl.Series) -> pl.Series:
        """Give each learner's position in `ids`, or null for one who has not opted out."""
        if self.ids.is_empty():
            return pl.repeat(None, len(learners), dtype=pl.UInt32, eager=True)
        loose = learners.to_frame("learner").select(loosely("learner")).to_series()
        positions = pl.int_range(len(self.ids), dtype=pl.UInt32, eager=True)
        return loose.replace_strict(self.ids, positions, default=None)

    def warn_of_unmatched(self, matched: set[int]) -> None:
        if unknown := len(self.ids) - len(matched):
            logger.warning(
                "%d of the %d opt-outs match no learner. Check that the list uses the logs' ids.",
                unknown,
                len(self.ids),
            )
